"""`prp skip`: have the process that runs a task save it, and take the next one."""

from pathlib import Path

from prp.errors import InputError
from prp.files.skiprequest import request_skip
from prp.files.workpaths import WorkPaths
from prp.queue.entry import Entry
from prp.queue.status import read_status


def skip(all_paths: list[WorkPaths], exponent: int | None) -> Entry:
    """With no exponent and several tasks running, take the one whose line has been deleted."""
    running = [entry for entry in read_status(all_paths) if entry.state == "running"]
    wanted = [entry for entry in running if entry.file or entry.advice]
    if exponent is not None:
        wanted = [entry for entry in wanted if entry.exponent == exponent]
    if len(wanted) > 1:
        wanted = [entry for entry in wanted if not entry.file] or wanted
    if not wanted:
        what = "any task" if exponent is None else f"a task with the exponent {exponent}"
        raise InputError(f"No `prp run` is working on {what} here. Check --dir and `prp status`.")
    if len({entry.exponent for entry in wanted}) > 1:
        tasks = ", ".join(entry.task for entry in wanted)
        raise InputError(f"Several tasks are running: {tasks}. Give the exponent of one.")
    entry = wanted[0]
    assert entry.folder
    request_skip(Path(entry.folder))
    return entry
