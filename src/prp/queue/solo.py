"""Work through a queue in this process, one task at a time."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from prp.errors import DeviceError, InputError
from prp.files.results import Fields
from prp.files.store import BusyError
from prp.queue.runner import choose_for, compute, say_stopped
from prp.queue.worklist import FAILURES_IN_A_ROW, POLL_SECONDS, Queue
from prp.running.order import Order
from prp.running.task import Setup
from prp.system.stopping import Stopped


def _fill_in(queue: Queue, setup: Setup, order: Order, done: Callable[[], bool]) -> None:
    """While a P-1 waits for its GCD, give the device what would come next, and then save that."""
    assert order.line
    brief = replace(setup, stop=setup.stop.or_when(done))
    with suppress(Stopped, BusyError, InputError, DeviceError):  # errors can wait for their turn
        if then := order.line.then:  # a factor would make the test needless, so it must not end
            test = Order(then.task, order.desk, then, takes_over=True)
            brief = replace(brief, settings=replace(setup.settings, iters=then.task.p - 3))
            with test.store.locked():
                compute(test, choose_for(test, brief), brief)
        else:
            _run_next(queue, brief, fills_in=False)


def _run_next(queue: Queue, setup: Setup, fills_in: bool) -> Fields | BusyError | None:
    """Give the summary of the first task that can run, or else say whether any is taken."""
    busy, failures = None, 0
    for order in queue.orders():
        assert order.line
        own = replace(setup, meanwhile=partial(_fill_in, queue, setup, order) if fills_in else None)
        try:
            with order.store.locked():
                summary = queue.deliver(order.desk.folder, order.store)
                if not summary and queue.still_wanted(order):
                    summary = compute(order, choose_for(order, own), own)
                    queue.deliver(order.desk.folder, order.store)
                if summary:
                    return summary
        except BusyError as error:
            busy = error
        except InputError as error:
            queue.refuse(order.desk.work, order.line.text, str(error))
        except DeviceError as error:
            failures += 1
            if failures == FAILURES_IN_A_ROW:
                raise
            queue.give_up(order, error)
    return busy


def work_through(queue: Queue, setup: Setup, wait: bool) -> None:
    worked = idle = False
    while True:
        setup.stop.raise_if_requested()
        queue.deliver_finished()
        summary = _run_next(queue, setup, fills_in=not setup.settings.stop_after)
        if isinstance(summary, dict):
            worked, idle = True, False
            if summary["status"] == "stopped":
                say_stopped(summary)
                queue.report(summary)
                return
            continue
        if summary and not (wait or worked):
            raise summary
        if not idle:
            queue.say_empty(wait)
        if not wait:
            return queue.end()
        idle = True
        setup.stop.sleep(POLL_SECONDS)
