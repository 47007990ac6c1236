"""Tasks that are in a work file but are not to run now, since they failed or were skipped."""

import logging
import math
import time
from dataclasses import dataclass

from prp.errors import DeviceError, SkippedError
from prp.units import format_duration
from prp.worktypes.task import Assignment, Task

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 10.0, 3600.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Pause:
    seconds: float
    until: float


class SetAside:
    """Without `retries`, a task that fails waits for the next run, as a skipped one always does."""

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
