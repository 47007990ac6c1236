"""Work through a queue in this process, one task at a time."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from prp.errors import DeviceError, InputError, SkippedError
from prp.files.foreign.owllog import SignsOfLife
from prp.files.taskfolder import BusyError
from prp.queue.onetask import compute, log_if_stopped
from prp.queue.worklist import FAILURES_IN_A_ROW, POLL_SECONDS, Queue
from prp.running.context import Context
from prp.running.progress import Listener
from prp.system.stopping import Stopped
from prp.worktypes.result import Result
from prp.worktypes.task import Assignment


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


def _run(queue: Queue, assignment: Assignment, context: Context) -> Result | None:
    """Give None if the task has left the work file in the meantime."""
    folder = assignment.task_folder
    with folder.locked():
        if (earlier := queue.deliver(folder)) is not None:
            return earlier
        if not queue.still_wanted(assignment):
            return None
        result = compute(assignment, context)
        queue.deliver(folder)
        return result


def _run_next(queue: Queue, context: Context, is_filler: bool = False) -> Result | None:
    """Run the first task that can run, and give its result.

    If there is none, give None, or raise BusyError if that is because other processes have them.
    """
    busy = None
    failures = 0
    fills_waits = not (is_filler or context.settings.stop_after)
    for assignment in queue.assignments():
        filler = _Filler(queue, context, assignment)
        its_context = context.with_listener(filler) if fills_waits else context
        try:
            result = _run(queue, assignment, its_context)
            if result is not None:
                if not is_filler:
                    queue.take_turn(assignment)
                return result
        except SkippedError as error:
            queue.set_aside.skipped(assignment, error)
            return _run_next(queue, context, is_filler)  # the work files may have changed since
        except BusyError as error:
            busy = error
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
