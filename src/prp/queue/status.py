"""`prp status`: what is in a work folder, read without taking any lock."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from prp.errors import InputError, PrpError, StorageError
from prp.files.crosschecks import read_cross_checks
from prp.files.foreign import find_savefiles
from prp.files.heartbeat import Heartbeat, read_heartbeat
from prp.files.recovery import read_recovery
from prp.files.taskfolder import TaskFolder
from prp.files.workpaths import WorkPaths
from prp.files.worktodo import WorkFile
from prp.queue.entry import Entry
from prp.queue.forecast import Rate, Unfinished, set_finish_dates
from prp.queue.linewatch import GOES_ON
from prp.queue.sampling import sample_rate
from prp.running.settings import Settings
from prp.worktypes.table import BY_KIND, BadLine, parse_line, parse_lines, waiting_outcome
from prp.worktypes.task import Task, WorkLine


def _unstarted_entry(task: Task) -> Entry:
    return Entry(
        state="waiting",
        task=str(task),
        exponent=task.modulus.exponent,
        number=str(task.modulus),
        kind=task.kind,
        total=task.total_iterations,
    )


def _saved_iteration(folder: TaskFolder) -> int:
    """Give the furthest iteration in a checkpoint, or in a savefile that prp would take over."""
    savefiles = find_savefiles(folder, refuse=lambda _: None)
    return max([folder.history.reached(), *(savefile.iteration for savefile in savefiles)])


def _add_heartbeat(entry: Entry, beat: Heartbeat) -> None:
    entry.device, entry.host = beat.device, beat.host
    entry.ms_per_iter = beat.ms_per_iter or None
    if beat.running:
        entry.state = "running"
        entry.paused = "suspended" if beat.suspended else beat.paused
    # For a stopped test, the checkpoints say where it will go on. They do not show other stages.
    if beat.total and (beat.running or beat.stage or not entry.total):
        entry.stage, entry.iteration = beat.stage, beat.iteration
        if beat.stage:
            entry.total = beat.total


def _entry(task: Task, work_folder: Path) -> Entry:
    folder, entry = task.folder_in(work_folder), _unstarted_entry(task)
    entry.folder, entry.iteration = str(folder.path), _saved_iteration(folder)
    if beat := read_heartbeat(folder.path):
        _add_heartbeat(entry, beat)
    if entry.iteration and entry.state == "waiting":
        entry.state = "stopped"
    with suppress(StorageError):  # show the rest of a folder that is only partly readable
        if waiting_outcome(folder):
            entry.state, entry.iteration = "finished", entry.total
        if recovery := read_recovery(folder.path):
            entry.errors = sum(recovery.errors.values())
        cross_checks = read_cross_checks(folder.path)
        entry.cross_checks, entry.last_cross_check = cross_checks.count, cross_checks.last_as_text
    return entry


def _line_entry(line: WorkLine, paths: WorkPaths, claimed: set[Path]) -> Entry:
    """`claimed` holds the task folders of earlier lines. Two lines may share one."""
    folder = line.task.folder_in(paths.folder).path
    entry = _unstarted_entry(line.task) if folder in claimed else _entry(line.task, paths.folder)
    claimed.add(folder)
    entry.file, entry.aid = str(paths.work_file), line.aid
    if entry.state != "finished":
        try:
            line.task.with_inputs(paths.folder)
        except InputError as error:
            entry.state, entry.reason = "unrunnable", str(error)
    return entry


def _entry_without_line(folder: TaskFolder) -> tuple[Entry, Task]:
    """Either the task was begun on the command line, or its line has been deleted."""
    beat = read_heartbeat(folder.path)
    line = parse_line(beat.line) if beat and beat.line else None
    if not (
        isinstance(line, WorkLine) and line.task.folder_in(folder.work_folder).path == folder.path
    ):
        # The folder's name does not tell a Wagstaff number from 2^p + 1, but the task's does.
        wagstaff = bool(beat and f"W{folder.modulus.exponent}" in beat.task)
        task = BY_KIND[folder.kind](replace(folder.modulus, wagstaff=wagstaff))
        return _entry(task, folder.work_folder), task
    entry = _entry(line.task, folder.work_folder)
    if entry.state == "running":
        entry.advice = f"Its line has been deleted. {GOES_ON}"
    elif entry.state == "stopped":
        entry.state = "abandoned"
        entry.advice = (
            f"To resume it, put the line {line.text} back into a work file. "
            f"To delete it, remove the folder {folder.path}."
        )
    return entry, line.task


def _entries(all_paths: list[WorkPaths]) -> Iterator[tuple[Entry, Task | None]]:
    """Give each entry with its task, which a line that cannot be read lacks."""
    claimed: set[Path] = set()
    for paths in all_paths:
        for line in parse_lines(WorkFile(paths.work_file).lines):
            if isinstance(line, BadLine):
                shown = ascii(line.text[:120])
                entry = Entry("unrunnable", shown, file=str(paths.work_file), reason=line.reason)
                yield entry, None
                continue
            yield _line_entry(line, paths, claimed), line.task
            if line.then:
                yield _line_entry(line.then, paths, claimed), line.then.task
    for work_folder in dict.fromkeys(paths.folder for paths in all_paths):
        for folder in TaskFolder.all_in(work_folder):
            if folder.path not in claimed and folder.kind in BY_KIND:
                with suppress(PrpError):
                    entry, task = _entry_without_line(folder)
                    if entry.state != "waiting":
                        yield entry, task


def _unfinished(entry: Entry, task: Task, settings: Settings) -> Unfinished:
    exponent, folder = task.modulus.exponent, Path(entry.folder or "")
    beat = read_heartbeat(folder) if entry.device else None
    ms_per_squaring = beat.squaring_speed if beat else 0
    return Unfinished(
        entry,
        exponent,
        later_squarings=task.squarings_after(entry.stage, folder, settings),
        rate=Rate(exponent, ms_per_squaring) if ms_per_squaring else None,
        goes_first=task.goes_first,
    )


def read_status(all_paths: list[WorkPaths], settings: Settings | None = None) -> list[Entry]:
    """With the `settings` that a run would have, time the machine if the dates need that."""
    found = list(_entries(all_paths))
    unfinished = [
        _unfinished(entry, task, settings or Settings())
        for entry, task in found
        if task and entry.state in ("running", "stopped", "waiting")
    ]
    set_finish_dates(unfinished, partial(sample_rate, settings) if settings else lambda _: None)
    return [entry for entry, _ in found]
