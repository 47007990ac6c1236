"""`prp status`: what is in a work folder, read without taking any lock."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from prp.errors import InputError, PrpError, StorageError
from prp.files.crosschecks import read_cross_checks
from prp.files.foreign.finding import find_savefiles, savefile_stems
from prp.files.gimps.workpaths import WorkPaths
from prp.files.gimps.worktodo import WorkFile
from prp.files.heartbeat import Heartbeat, read_heartbeat
from prp.files.recovery import read_recovery
from prp.files.taskfolder import TaskFolder
from prp.modulus import SpecialModulus
from prp.overview.entry import Entry
from prp.overview.forecast import Rate, Unfinished, in_running_order, set_finish_dates
from prp.overview.sampling import sample_rate
from prp.queue.linewatch import GOES_ON
from prp.running.settings import Settings
from prp.worktypes.table import (
    BY_KIND,
    BadLine,
    head_of,
    looks_like_work,
    parse_line,
    parse_once,
    waiting_outcome,
)
from prp.worktypes.task import Task, WorkLine

HEAD_LINES = 1000  # of each work file, for an overview


@dataclass(frozen=True)
class Overview:
    entries: list[Entry]  # running tasks first, and the queue in the order that it will run
    work_lines: int  # in all the work files
    is_whole: bool  # whether every one of them was read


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


class _WorkFolder:
    """It is listed once, since a look at the disk for each line of a long queue takes minutes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._task_folders = {(one.kind, one.modulus): one for one in TaskFolder.all_in(path)}
        self._stems = {file.stem for file in path.glob("*")}
        self._claimed: set[tuple[str, SpecialModulus]] = set()

    def claim(self, task: Task) -> Entry:
        """Give the entry of a line's task. If two lines share a task folder, the first has it."""
        key = task.kind, task.modulus
        if key in self._claimed:
            return _unstarted_entry(task)
        self._claimed.add(key)
        if key in self._task_folders or not self._stems.isdisjoint(savefile_stems(task.modulus)):
            return _entry(task, self.path)
        entry = _unstarted_entry(task)
        entry.folder = str(task.folder_in(self.path).path)
        return entry

    def unclaimed(self) -> list[TaskFolder]:
        return [folder for key, folder in self._task_folders.items() if key not in self._claimed]


def _line_entry(line: WorkLine, file: str, work_folder: _WorkFolder) -> Entry:
    entry = work_folder.claim(line.task)
    entry.file, entry.aid = file, line.aid
    if entry.state != "finished":
        try:
            line.task.with_inputs(work_folder.path)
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


def _entries(texts: dict[WorkPaths, list[str]]) -> Iterator[tuple[Entry, Task | None]]:
    """Give each entry with its task, which a line that cannot be read lacks."""
    work_folders = {paths.folder: _WorkFolder(paths.folder) for paths in texts}
    for paths, lines in texts.items():
        file, work_folder = str(paths.work_file), work_folders[paths.folder]
        for line in parse_once(lines):
            if isinstance(line, BadLine):
                shown = ascii(line.text[:120])
                yield Entry("unrunnable", shown, file=file, reason=line.reason), None
                continue
            yield _line_entry(line, file, work_folder), line.task
            if line.then:
                yield _line_entry(line.then, file, work_folder), line.then.task
    for work_folder in work_folders.values():
        for folder in work_folder.unclaimed():
            if folder.kind in BY_KIND:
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


def _dated(
    texts: dict[WorkPaths, list[str]], settings: Settings | None
) -> tuple[list[Entry], list[Unfinished]]:
    entries, unfinished, run_settings = [], [], settings or Settings()
    for entry, task in _entries(texts):
        entries.append(entry)
        if task and entry.state in ("running", "stopped", "waiting"):
            unfinished.append(_unfinished(entry, task, run_settings))
    set_finish_dates(unfinished, partial(sample_rate, settings) if settings else lambda _: None)
    return entries, unfinished


def read_status(all_paths: list[WorkPaths], settings: Settings | None = None) -> list[Entry]:
    """List every task, in the order of the lines.

    With the `settings` that a run would have, time the machine if the dates need that.
    """
    entries, _ = _dated({paths: WorkFile(paths.work_file).lines for paths in all_paths}, settings)
    return entries


def read_overview(
    all_paths: list[WorkPaths], settings: Settings | None = None, *, whole: bool = False
) -> Overview:
    """Unless the `whole` queue is wanted, the far end of a long work file is only counted."""
    texts, work_lines, is_whole = {}, 0, True
    for paths in all_paths:
        lines = WorkFile(paths.work_file).lines
        begun = (folder.modulus for folder in TaskFolder.all_in(paths.folder))
        texts[paths] = lines if whole else head_of(lines, HEAD_LINES, begun)
        work_lines += sum(map(looks_like_work, lines))
        is_whole &= len(texts[paths]) == len(lines)
    entries, unfinished = _dated(texts, settings)
    turns = {id(task.entry): turn for turn, task in enumerate(in_running_order(unfinished))}
    entries.sort(key=lambda entry: (entry.state != "running", turns.get(id(entry), -1)))
    return Overview(entries, work_lines, is_whole)
