"""`prp status`: what is in a work folder, read without taking any lock."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, groupby, zip_longest
from pathlib import Path

from prp.errors import InputError, PrpError, StorageError
from prp.files.crosschecks import read_cross_checks
from prp.files.foreign import find_savefiles
from prp.files.heartbeat import Heartbeat, read_heartbeat
from prp.files.recovery import read_recovery
from prp.files.taskfolder import TaskFolder
from prp.files.workpaths import WorkPaths
from prp.files.worktodo import WorkFile
from prp.queue.linewatch import GOES_ON
from prp.units import format_moment
from prp.worktypes.table import BY_KIND, BadLine, parse_line, parse_lines, waiting_outcome
from prp.worktypes.task import Task, WorkLine

# In these stages an iteration is one squaring, so their speed says something about other tasks.
_SQUARING_STAGES = ("", "stage 1", "verification")


@dataclass
class Entry:
    """One task. docs/commands.md lists the states."""

    state: str
    task: str
    exponent: int | None = None
    kind: str | None = None
    file: str | None = None  # the work file, if the task is in one
    aid: str | None = None
    reason: str | None = None  # why it cannot run
    stage: str = ""
    iteration: int = 0
    total: int = 0
    ms_per_iter: float | None = None
    errors: int = 0
    cross_checks: int = 0
    last_cross_check: str | None = None
    device: str | None = None
    host: str | None = None
    finish: str | None = None
    folder: str | None = None  # of its checkpoints
    advice: str | None = None  # for a task whose line has been deleted


def _unstarted_entry(task: Task) -> Entry:
    return Entry(
        state="waiting",
        task=str(task),
        exponent=task.modulus.exponent,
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


def _entry_without_line(folder: TaskFolder) -> Entry:
    """Either the task was begun on the command line, or its line has been deleted."""
    beat = read_heartbeat(folder.path)
    line = parse_line(beat.line) if beat and beat.line else None
    if not (
        isinstance(line, WorkLine) and line.task.folder_in(folder.work_folder).path == folder.path
    ):
        return _entry(BY_KIND[folder.kind](folder.modulus), folder.work_folder)
    entry = _entry(line.task, folder.work_folder)
    if entry.state == "running":
        entry.advice = f"Its line has been deleted. {GOES_ON}"
    elif entry.state == "stopped":
        entry.state = "abandoned"
        entry.advice = (
            f"To resume it, put the line {line.text} back into a work file. "
            f"To delete it, remove the folder {folder.path}."
        )
    return entry


def _entries(all_paths: list[WorkPaths]) -> Iterator[Entry]:
    claimed: set[Path] = set()
    for paths in all_paths:
        for line in parse_lines(WorkFile(paths.work_file).lines):
            if isinstance(line, BadLine):
                shown = ascii(line.text[:120])
                yield Entry("unrunnable", shown, file=str(paths.work_file), reason=line.reason)
                continue
            yield _line_entry(line, paths, claimed)
            if line.then:
                yield _line_entry(line.then, paths, claimed)
    for work_folder in dict.fromkeys(paths.folder for paths in all_paths):
        for folder in TaskFolder.all_in(work_folder):
            if folder.path not in claimed and folder.kind in BY_KIND:
                with suppress(PrpError):
                    entry = _entry_without_line(folder)
                    if entry.state != "waiting":
                        yield entry


@dataclass(order=True)
class _Device:
    """A device in the forecast. The least is the first to come free."""

    free_at: float
    ms_per_cost: float


def _cost(entry: Entry) -> float:
    """The time of a squaring is roughly proportional to this."""
    p = entry.exponent or 2
    return p * math.log(p)


def _set_finish(entry: Entry, start: float, ms_per_iter: float) -> float:
    end = start + (entry.total - entry.iteration) * ms_per_iter / 1000
    with suppress(OverflowError, OSError, ValueError):  # beyond the calendar
        if entry.total:  # the bounds of a P-1 are not known until it starts
            entry.finish = format_moment(end)
    return end


def _in_turns(entries: list[Entry]) -> Iterator[Entry]:
    """Take one task from each work file in turn."""
    by_file = (list(group) for file, group in groupby(entries, lambda entry: entry.file) if file)
    return filter(None, chain.from_iterable(zip_longest(*by_file)))


def _forecast(entries: list[Entry]) -> None:
    """Give each waiting task to the first device to come free, at that device's speed."""
    now = time.time()
    devices = []
    idle_device = None  # if nothing is running, assume the speed of the first stopped task
    for entry in entries:
        if not entry.ms_per_iter or entry.state not in ("running", "stopped"):
            continue
        end = _set_finish(entry, now, entry.ms_per_iter)
        if entry.stage in _SQUARING_STAGES:
            ms_per_cost = entry.ms_per_iter / _cost(entry)
            if entry.state == "running":
                devices.append(_Device(end, ms_per_cost))
            elif idle_device is None:
                idle_device = _Device(now, ms_per_cost)
    if not devices:
        if idle_device is None:
            return
        devices.append(idle_device)
    for entry in _in_turns(entries):
        if entry.state in ("waiting", "stopped"):
            device = min(devices)
            ms_per_iter = entry.ms_per_iter or 0
            if entry.stage in _SQUARING_STAGES:
                ms_per_iter = device.ms_per_cost * _cost(entry)
            device.free_at = _set_finish(entry, device.free_at, ms_per_iter)


def read_status(all_paths: list[WorkPaths]) -> list[Entry]:
    entries = list(_entries(all_paths))
    _forecast(entries)
    return entries
