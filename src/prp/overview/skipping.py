"""`prp skip`: have the process that runs a task save it, and take the next one."""

from pathlib import Path

from prp.errors import InputError
from prp.files.gimps.workpaths import WorkPaths
from prp.modulus import SpecialModulus
from prp.names import is_named
from prp.overview.entries import Entry
from prp.overview.report import read_overview
from prp.queue.control import request_skip


def skip(all_paths: list[WorkPaths], modulus: SpecialModulus | None) -> Entry:
    """With no number and several tasks running, take the one whose line has been deleted."""
    running = [entry for entry in read_overview(all_paths).entries if entry.state == "running"]
    wanted = [entry for entry in running if entry.file or entry.advice]
    if modulus:
        wanted = [entry for entry in wanted if is_named(entry.number, modulus)]
    if len(wanted) > 1:
        wanted = [entry for entry in wanted if not entry.file] or wanted
    if not wanted:
        what = f"a task of {modulus}" if modulus else "any task"
        raise InputError(f"No `prp run` is working on {what} here. Check --dir and `prp status`.")
    if len({entry.number for entry in wanted}) > 1:
        tasks = ", ".join(entry.task for entry in wanted)
        raise InputError(f"Several tasks are running: {tasks}. Give the exponent or name of one.")
    entry = wanted[0]
    assert entry.folder
    request_skip(Path(entry.folder))
    return entry
