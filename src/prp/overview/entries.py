"""Each task as `prp status` shows it, from its work line and from what its folder holds."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from prp.errors import InputError, PrpError, StorageError
from prp.files.foreign.finding import find_savefiles, savefile_stems
from prp.files.gimps.workpaths import WorkPaths
from prp.files.heartbeat import Heartbeat, read_heartbeat
from prp.files.taskfolder import TaskFolder
from prp.modulus import SpecialModulus
from prp.queue.onetask import GOES_ON
from prp.running.crosscheck import read_cross_checks
from prp.running.recovery import read_recovery
from prp.worktypes.table import (
    BY_KIND,
    BadLine,
    parse_line,
    parse_once,
    waiting_outcome,
)
from prp.worktypes.task import Task, WorkLine


@dataclass
class Entry:
    """Its fields are the keys of the JSON output. docs/commands.md lists the states."""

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
    # Why a running task stands still: "request", "battery" or "suspended". This is not a state, so
    # that a script which starts prp when nothing is running does not start a second one.
    paused: str | None = None
    number: str | None = None  # its name, such as M9941 or F20


def _unstarted_entry(task: Task) -> Entry:
    return Entry(
        state="waiting",
        task=str(task),
        exponent=task.modulus.exponent,
        number=str(task.modulus),
        kind=task.kind,
        stage=task.first_stage,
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


def read_entries(texts: dict[WorkPaths, list[str]]) -> Iterator[tuple[Entry, Task | None]]:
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
