"""Work through a queue in this process, one task at a time."""

import gc
import logging
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from prp.errors import DeviceError, InputError, SkippedError
from prp.files.foreign.owllog import SignsOfLife
from prp.files.taskfolder import BusyError
from prp.queue.onetask import compute, log_if_stopped
from prp.queue.worklist import FAILURES_IN_A_ROW, MAKES_WAY, POLL_SECONDS, Queue
from prp.running.context import Context
from prp.running.progress import Listener, Progress
from prp.system.stopping import Stopped
from prp.worktypes.result import Result
from prp.worktypes.task import Assignment

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Filler(Listener):
    """While a task leaves its device idle, this runs what would come next, and then saves that."""

    queue: Queue
    context: Context
    waiting: Assignment

    def on_idle(self, is_over: Callable[[], bool], free_device: Callable[[], None]) -> None:
        waiting = self.waiting
        assert waiting.line
        free_device()
        signs_of_life = SignsOfLife(waiting.paths.progress_log, waiting.task.modulus)

        def wait_is_over() -> bool:
            signs_of_life.note("GCD")  # the other task may write to another log
            return is_over()

        brief = self.context.stopping_when(wait_is_over)
        # Any of these errors will come again, and be handled, when that task has its own turn.
        with suppress(Stopped, BusyError, InputError, DeviceError, SkippedError):
            if waiting.line.then:
                # A factor would make this test needless, so it must stop short of a result.
                test = Assignment.from_line(waiting.line.then, waiting.paths)
                settings = replace(brief.settings, iters=test.task.total_iterations - 1)
                with test.task_folder.locked():
                    compute(test, replace(brief, settings=settings))
            else:
                _run_next(self.queue, brief, is_filler=True)


class _Lookout(Listener):
    """While a task runs, this looks in the work files for one that goes first, such as a Cert."""

    def __init__(self, queue: Queue) -> None:
        self._queue, self._looked_at = queue, time.monotonic()
        self.found: Assignment | None = None

    def on_progress(self, progress: Progress) -> None:
        if not self.found and time.monotonic() - self._looked_at >= POLL_SECONDS:
            self._queue.read_changes()
            self.found, self._looked_at = self._queue.next_interruption(), time.monotonic()

    def has_found(self) -> bool:
        return self.found is not None


def _compute_making_way(queue: Queue, assignment: Assignment, context: Context) -> Result:
    """Compute a task, with a break for any that goes first. It keeps its lock meanwhile."""
    while True:
        lookout = _Lookout(queue)
        watched = context.with_listener(lookout).stopping_when(lookout.has_found)
        try:
            result = compute(assignment, watched)
            if result.status != "stopped" or not lookout.found:
                return result
        except Stopped:
            if not lookout.found:
                raise
        context.stop.raise_if_requested()
        log.info(MAKES_WAY, assignment.task, lookout.found.task)
        gc.collect()  # the other task may need the engine's memory
        with suppress(BusyError):
            while (urgent := _run_next(queue, context, only_urgent=True)) is not None:
                if urgent.status == "stopped":
                    return urgent


def _run(queue: Queue, assignment: Assignment, context: Context, makes_way: bool) -> Result | None:
    """Give None if the task has left the work file in the meantime."""
    folder = assignment.task_folder
    with folder.locked():
        if (earlier := queue.deliver(folder)) is not None:
            return earlier
        if not queue.still_wanted(assignment):
            return None
        if makes_way and not assignment.task.goes_first:
            result = _compute_making_way(queue, assignment, context)
        else:
            result = compute(assignment, context)
        queue.deliver(folder)
        return result


def _run_next(
    queue: Queue, context: Context, is_filler: bool = False, only_urgent: bool = False
) -> Result | None:
    """Run the first task that can run, and give its result.

    If there is none, give None, or raise BusyError if that is because other processes have them.
    """
    busy = None
    failures = 0
    shares_its_turn = not (is_filler or context.settings.stop_after)
    other_processes: Counter[Path] = Counter()  # by work file
    for assignment in queue.assignments(other_processes.__getitem__):
        if only_urgent and not assignment.task.goes_first:
            break
        filler = _Filler(queue, context, assignment)
        its_context = context.with_listener(filler) if shares_its_turn else context
        try:
            result = _run(queue, assignment, its_context, makes_way=shares_its_turn)
            if result is not None:
                if not is_filler:
                    queue.take_turn(assignment)
                return result
        except SkippedError as error:
            queue.set_aside.skipped(assignment, error)
            # The work files may have changed since they were read.
            return _run_next(queue, context, is_filler, only_urgent)
        except BusyError as error:
            busy = error
            other_processes[assignment.paths.work_file] += 1
        except InputError as error:
            queue.refuse(assignment, str(error))
        except DeviceError as error:
            failures += 1
            if failures == FAILURES_IN_A_ROW:
                raise
            queue.set_aside.failed(assignment, error)
    if busy:
        raise busy
    return None


def work_through(queue: Queue, context: Context, wait: bool) -> None:
    """Run tasks until one is stopped, or until none is left. With `wait`, then look for more."""
    has_worked = said_empty = False
    while True:
        context.stop.raise_if_requested()
        queue.deliver_finished()
        try:
            result = _run_next(queue, context)
        except BusyError:
            if not (wait or has_worked):
                raise
            result = None
        if result is None:
            if not said_empty:
                queue.say_empty(wait)
                said_empty = True
            if not wait:
                queue.raise_if_work_is_left()
                return
            context.stop.sleep(POLL_SECONDS)
        elif result.status == "stopped":
            log_if_stopped(result)
            queue.report(result)
            return
        else:
            has_worked, said_empty = True, False
