"""The tasks in a folder's work files: which are waiting, which cannot run, and which failed."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from prp.errors import DeviceError, InputError, PrpError, SkippedError, StorageError
from prp.files.gimps.sharedlock import lock_path, shared_lock
from prp.files.gimps.workpaths import WorkPaths
from prp.files.gimps.worktodo import ADDITION_SUFFIXES, WorkFile
from prp.files.outcome import has_outcome
from prp.files.taskfolder import BusyError, TaskFolder
from prp.queue.delivery import deliver_waiting
from prp.queue.order import Order, least_served_first
from prp.queue.plainform import make_plain, warn_if_still_unreadable
from prp.system.disk import change_stamp
from prp.system.stopping import Stop
from prp.units import counted, format_duration
from prp.worktypes.result import Result
from prp.worktypes.table import BadLine, find_lines, parse_lines
from prp.worktypes.task import Assignment, Task, WorkLine

POLL_SECONDS = 2.0
FAILURES_IN_A_ROW = 3  # if this many different tasks fail, the device is to blame
_MOST_EXPLAINED = 20  # lines that cannot run; `prp status` explains the rest
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 10.0, 3600.0
MAKES_WAY = "The %s is saved. It goes on after the %s, for which PrimeNet is waiting."
_SUFFIXES = (".txt", *ADDITION_SUFFIXES)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Pause:
    seconds: float
    until: float


class SetAside:
    """Tasks that are in a work file but are not to run now, since they failed or were skipped.

    Without `retries`, such a task waits for the next run. With it, one that failed is tried again
    after a pause, and a skipped one goes on when no other can run.
    """

    def __init__(self, retries: bool) -> None:
        self._retries = retries
        self._pauses: dict[Assignment, _Pause] = {}
        self._skipped: list[Task] = []  # the earliest first

    def failed(self, assignment: Assignment, error: DeviceError) -> None:
        """Each failure doubles the pause, unless the last pause was long ago."""
        seconds, when = math.inf, "until the next `prp run`"
        if self._retries:
            seconds, last = FIRST_PAUSE_SECONDS, self._pauses.get(assignment)
            if last and time.monotonic() - last.until < LONGEST_PAUSE_SECONDS:
                seconds = min(2 * last.seconds, LONGEST_PAUSE_SECONDS)
            when = f"for {format_duration(seconds)}"
        self._pauses[assignment] = _Pause(seconds, until=time.monotonic() + seconds)
        log.warning(
            "%s\nThe %s is set aside %s. Its line and checkpoints stay.",
            error,
            assignment.task,
            when,
        )

    def skipped(self, assignment: Assignment, error: SkippedError) -> None:
        self.resumed(assignment)
        self._skipped.append(assignment.task)
        when = "when no other task can run" if self._retries else "in the next `prp run`"
        log.info("%s If its line is still there, it goes on %s.", error, when)

    def resumed(self, assignment: Assignment) -> None:
        self._skipped = [task for task in self._skipped if task != assignment.task]

    def _is_paused(self, assignment: Assignment) -> bool:
        pause = self._pauses.get(assignment) if self._pauses else None
        return pause is not None and time.monotonic() < pause.until

    def holds(self, assignment: Assignment) -> bool:
        return assignment.task in self._skipped or self._is_paused(assignment)

    def sift(self, assignments: list[Assignment]) -> tuple[list[Assignment], list[Assignment]]:
        """Of all the tasks in the work files, give those that may run now, and the last resorts."""
        skipped = {one.task: one for one in assignments if one.task in self._skipped}
        # A line that is deleted and put back runs again.
        self._skipped = [task for task in self._skipped if task in skipped]
        last_resorts = [skipped[task] for task in self._skipped if self._retries]
        return (
            [one for one in assignments if not self.holds(one)],
            [one for one in last_resorts if not self._is_paused(one)],
        )

    def failed_tasks(self) -> list[Task]:
        return [assignment.task for assignment in self._pauses]


def _not_held_up(assignments: list[Assignment]) -> Iterator[Assignment]:
    held_up = set()
    for assignment in assignments:
        if assignment.task.modulus not in held_up:
            yield assignment
        if assignment.task.holds_up_its_number:
            held_up.add(assignment.task.modulus)


class Queue:
    """The work files are found and read anew each time, since others may change them.

    `report` is called with the result of each task that is delivered. With `retries`, a task that
    fails is tried again after a pause.
    """

    def __init__(
        self,
        find_paths: Callable[[], list[WorkPaths]],
        stop: Stop,
        report: Callable[[Result], object],
        retries: bool = False,
    ) -> None:
        self._find_paths, self._stop, self.report = find_paths, stop, report
        self.set_aside = SetAside(retries)
        self._last_turn: Path | None = None  # the work file that gave the last task
        # Lines that cannot run, as (file, text): those of the last reading, and all ever seen.
        self._unrunnable: set[tuple[Path, str]] = set()
        self._explained: set[tuple[Path, str]] = set()
        self._assigned_lines: set[str] = set()  # all ever seen
        self._urgent: list[Assignment] = []  # those of the last reading that go first
        self._have_interrupted: set[Assignment] = set()
        self._stamps: list[tuple[int, int] | None] = []  # of the files, before the last reading

    def folders(self) -> list[Path]:
        return list(dict.fromkeys(paths.folder for paths in self._find_paths()))

    def _read(self, path: Path) -> list[str]:
        if not path.parent.is_dir():
            raise StorageError(f"The folder {path.parent} is gone. Start prp in its new place.")
        if not any(path.with_suffix(suffix).exists() for suffix in _SUFFIXES):
            return []
        with shared_lock(path, self._stop):  # without it, a line could be seen half written
            work_file = WorkFile(path)
            work_file.take_additions(self._stop)
            make_plain(work_file)
        return work_file.lines

    def _note_unrunnable(self, path: Path, line: BadLine) -> None:
        key = path, line.text
        self._unrunnable.add(key)
        if key not in self._explained and len(self._unrunnable) <= _MOST_EXPLAINED:
            shown = line.text[:120]
            log.warning(
                "prp cannot run the line %a, and leaves it in %s. %s", shown, path, line.reason
            )
        self._explained.add(key)

    def refuse(self, assignment: Assignment, reason: str) -> None:
        """Note that a line was well formed, but its task could not start."""
        assert assignment.line
        self._note_unrunnable(assignment.paths.work_file, BadLine(assignment.line.text, reason))

    def _assignments_in(self, paths: WorkPaths) -> list[Assignment]:
        found = []
        for line in parse_lines(self._read(paths.work_file)):
            if isinstance(line, WorkLine):
                found.append(Assignment.from_line(line, paths))
                if line.aid and line.text not in self._assigned_lines:
                    self._assigned_lines.add(line.text)
                    warn_if_still_unreadable(line, paths.folder)
            else:
                self._note_unrunnable(paths.work_file, line)
        return found

    def _watched_files(self) -> list[Path]:
        work_files = (paths.work_file for paths in self._find_paths())
        return [path.with_suffix(suffix) for path in work_files for suffix in _SUFFIXES]

    def _read_all(self) -> dict[Path, list[Assignment]]:
        self._unrunnable = set()
        self._stamps = list(map(change_stamp, self._watched_files()))
        by_file = {paths.work_file: self._assignments_in(paths) for paths in self._find_paths()}
        self._urgent = [one for tasks in by_file.values() for one in tasks if one.task.goes_first]
        return by_file

    def read_changes(self) -> None:
        """Follow the work files while a task runs, which must not wait for a lock meanwhile."""
        with suppress(PrpError):  # it is reported when the task has ended
            files = self._watched_files()
            is_locked = any(lock_path(path).exists() for path in files)
            if not is_locked and list(map(change_stamp, files)) != self._stamps:
                self._read_all()

    def next_interruption(self) -> Assignment | None:
        """Give a task that goes first and has its inputs, for which a running one should make way.

        Each is given only once, unless it fails and has had its pause. So one that turns out not
        to start cannot keep interrupting.
        """
        wanted = [one for one in self._urgent if not self.set_aside.holds(one)]
        self._have_interrupted &= set(wanted)
        for assignment in wanted:
            if assignment not in self._have_interrupted:
                with suppress(PrpError):
                    assignment.task.with_inputs(assignment.paths.folder)
                    self._have_interrupted.add(assignment)
                    return assignment
        return None

    def assignments(self, workers_on: Callable[[Path], int] = lambda _: 0) -> Iterator[Assignment]:
        """Give the task that is to run next, and then those to try if it cannot.

        `workers_on` tells how many tasks of a work file are running. AutoPrimeNet takes a file
        with none for a stalled worker.
        """
        order = Order(
            self._read_all(),
            goes_first=lambda assignment: assignment.task.goes_first,
            has_begun=lambda assignment: assignment.task_folder.path.exists(),
            last_turn=self._last_turn,
        )
        may_run, last_resorts = self.set_aside.sift(list(order.for_the_next_turn()))
        may_run = list(_not_held_up(may_run))
        yield from (one for one in may_run if one.task.goes_first)
        others = (one for one in may_run if not one.task.goes_first)
        yield from least_served_first(others, lambda one: one.paths.work_file, workers_on)
        yield from last_resorts

    def take_turn(self, assignment: Assignment) -> None:
        """Note that a task has had its turn, so that the next one comes from the next file."""
        self.set_aside.resumed(assignment)
        if not assignment.task.goes_first:
            self._last_turn = assignment.paths.work_file

    def still_wanted(self, assignment: Assignment) -> bool:
        """Ask this once the task is locked: another process may have finished it just before."""
        assert assignment.line
        return bool(find_lines(self._read(assignment.paths.work_file), assignment.line))

    def deliver(self, folder: TaskFolder) -> Result | None:
        """Deliver and report the outcome in a locked folder, if there is one."""
        outcome = deliver_waiting(folder, self._find_paths(), self._stop)
        if outcome is None:
            return None
        self.report(outcome.result)
        return outcome.result

    def deliver_finished(self) -> None:
        """Deliver every outcome that is waiting, from this run or from one that was killed."""
        for work_folder in self.folders():
            for folder in TaskFolder.all_in(work_folder):
                if has_outcome(folder.path):
                    with suppress(BusyError), folder.locked():
                        self.deliver(folder)

    def raise_if_work_is_left(self) -> None:
        """At the end of a run, say why the work files are not empty."""
        if failed := self.set_aside.failed_tasks():
            tasks = ", ".join(sorted(map(str, failed)))
            raise DeviceError(f"These tasks kept failing, and are set aside: {tasks}.")
        if self._unrunnable:
            files = ", ".join(sorted({str(path) for path, _ in self._unrunnable}))
            lines = counted(len(self._unrunnable), "line")
            raise InputError(f"{lines} in {files} cannot run. `prp status` says why.")

    def say_empty(self, waiting: bool) -> None:
        files = " or ".join(str(paths.work_file.absolute()) for paths in self._find_paths())
        log.info("There is no work to do in %s.%s", files, " Waiting for more." if waiting else "")
