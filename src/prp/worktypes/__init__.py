"""The kinds of work that prp can do.

Each is a subclass of `task.Task`, with a row in `table.py`. One that computes on an engine
starts from `enginetask.EngineTask`.
"""
