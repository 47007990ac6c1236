"""Work through a queue in this process, one task at a time."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from prp.errors import DeviceError, InputError, SkippedError
from prp.files.foreign.owllog import SignsOfLife
from prp.files.taskfolder import BusyError
from prp.queue.onetask import compute, log_if_stopped
from prp.queue.worklist import FAILURES_IN_A_ROW, POLL_SECONDS, Queue
from prp.running.settings import Settings
from prp.system.stopping import Stopped
from prp.worktypes.result import Result
from prp.worktypes.task import Assignment


def _fill_wait(
    queue: Queue, settings: Settings, waiting: Assignment, is_over: Callable[[], bool]
) -> None:
    """While a P-1 waits for its GCD, run what would come next. Save that when the wait is over."""
    assert waiting.line
    signs_of_life = SignsOfLife(waiting.paths.progress_log, waiting.task.modulus)

    def wait_is_over() -> bool:
        signs_of_life.note("GCD")  # the other task may write to another log
        return is_over()

    brief = replace(settings, stop=settings.stop.or_when(wait_is_over))
    # Any of these errors will come again, and be handled, when that task has its own turn.
    with suppress(Stopped, BusyError, InputError, DeviceError, SkippedError):
        if waiting.line.then:
            # A factor would make this test needless, so it must stop short of a result.
            test = Assignment.from_line(waiting.line.then, waiting.paths)
            with test.task_folder.locked():
                compute(test, replace(brief, iters=test.task.total_iterations - 1))
        else:
            _run_next(queue, brief, is_filler=True)


def _run(queue: Queue, assignment: Assignment, settings: Settings) -> Result | None:
    """Give None if the task has left the work file in the meantime."""
    folder = assignment.task_folder
    with folder.locked():
        if (earlier := queue.deliver(folder)) is not None:
            return earlier
        if not queue.still_wanted(assignment):
            return None
        result = compute(assignment, settings)
        queue.deliver(folder)
        return result


def _run_next(queue: Queue, settings: Settings, is_filler: bool = False) -> Result | None:
    """Run the first task that can run, and give its result.

    If there is none, give None, or raise BusyError if that is because other processes have them.
    """
    busy = None
    failures = 0
    fills_waits = not (is_filler or settings.stop_after)
    for assignment in queue.assignments():
        fill_wait = partial(_fill_wait, queue, settings, assignment) if fills_waits else None
        try:
            result = _run(queue, assignment, replace(settings, fill_wait=fill_wait))
            if result is not None:
                if not is_filler:
                    queue.take_turn(assignment)
                return result
        except SkippedError as error:
            queue.set_aside.skipped(assignment, error)
            return _run_next(queue, settings, is_filler)  # the work files may have changed since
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


def work_through(queue: Queue, settings: Settings, wait: bool) -> None:
    """Run tasks until one is stopped, or until none is left. With `wait`, then look for more."""
    has_worked = said_empty = False
    while True:
        settings.stop.raise_if_requested()
        queue.deliver_finished()
        try:
            result = _run_next(queue, settings)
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
            settings.stop.sleep(POLL_SECONDS)
        elif result.status == "stopped":
            log_if_stopped(result)
            queue.report(result)
            return
        else:
            has_worked, said_empty = True, False
