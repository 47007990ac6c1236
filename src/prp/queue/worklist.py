"""The tasks in a folder's work files: which are waiting, which cannot run, and which failed."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from prp.errors import DeviceError, InputError, SkippedError, StorageError
from prp.files.gimps.sharedlock import shared_lock
from prp.files.gimps.workpaths import WorkPaths
from prp.files.gimps.worktodo import ADDITION_SUFFIXES, WorkFile
from prp.files.outcome import has_outcome
from prp.files.taskfolder import BusyError, TaskFolder
from prp.queue.delivery import deliver_waiting
from prp.queue.order import Order
from prp.system.stopping import Stop
from prp.units import counted, format_duration
from prp.worktypes.result import Result
from prp.worktypes.table import BadLine, find_lines, parse_lines
from prp.worktypes.task import Assignment, Task, WorkLine

POLL_SECONDS = 2.0
FAILURES_IN_A_ROW = 3  # if this many different tasks fail, the device is to blame
_MOST_EXPLAINED = 20  # lines that cannot run; `prp status` explains the rest
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 10.0, 3600.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Pause:
    seconds: float
    until: float


class SetAside:
    """Tasks that are in a work file but are not to run now, since they failed or were skipped.

    Without `retries`, a task that fails waits for the next run, as a skipped one always does.
    """

    def __init__(self, retries: bool) -> None:
        self._retries = retries
        self._pauses: dict[Assignment, _Pause] = {}
        self._skipped: set[Task] = set()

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
        self._skipped.add(assignment.task)
        log.info("%s If its line is still there, the next `prp run` goes on with it.", error)

    def sift(self, assignments: list[Assignment]) -> list[Assignment]:
        """Of all the tasks in the work files, give those that may run now."""
        self._skipped &= {one.task for one in assignments}  # a line that is put back runs again
        paused = {one for one, pause in self._pauses.items() if time.monotonic() < pause.until}
        return [one for one in assignments if one not in paused and one.task not in self._skipped]

    def failed_tasks(self) -> list[Task]:
        return [assignment.task for assignment in self._pauses]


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

    def folders(self) -> list[Path]:
        return list(dict.fromkeys(paths.folder for paths in self._find_paths()))

    def _read(self, path: Path) -> list[str]:
        if not path.parent.is_dir():
            raise StorageError(f"The folder {path.parent} is gone. Start prp in its new place.")
        if not any(path.with_suffix(suffix).exists() for suffix in (".txt", *ADDITION_SUFFIXES)):
            return []
        with shared_lock(path, self._stop):  # without it, a line could be seen half written
            work_file = WorkFile(path)
            work_file.take_additions(self._stop)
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
            else:
                self._note_unrunnable(paths.work_file, line)
        return found

    def assignments(self) -> Iterator[Assignment]:
        """Give the task that is to run next, and then those to try if it cannot."""
        self._unrunnable = set()
        order = Order(
            {paths.work_file: self._assignments_in(paths) for paths in self._find_paths()},
            goes_first=lambda assignment: assignment.task.goes_first,
            has_begun=lambda assignment: assignment.task_folder.path.exists(),
            last_turn=self._last_turn,
        )
        held_up = set()
        for assignment in self.set_aside.sift(list(order.for_the_next_turn())):
            if assignment.task.modulus not in held_up:
                yield assignment
            if assignment.task.holds_up_its_number:
                held_up.add(assignment.task.modulus)

    def take_turn(self, assignment: Assignment) -> None:
        """Note that a task has had its turn, so that the next one comes from the next file."""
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
