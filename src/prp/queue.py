"""The tasks in a folder's work files: which are waiting, which cannot run, and which failed."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from prp.errors import DeviceError, InputError
from prp.files.desk import Desk
from prp.files.outcome import NAME as OUTCOME
from prp.files.results import Fields
from prp.files.sharedlock import shared_lock
from prp.files.store import BusyError, Store
from prp.files.workline import Line
from prp.files.worktodo import WorkFile
from prp.runner import Order, choose_for, compute, deliver_waiting
from prp.task import Setup

POLL_SECONDS = 2.0
FAILURES_IN_A_ROW = 3  # of different tasks: then the device is to blame
_EXPLAINED_LINES = 20

log = logging.getLogger(__name__)


class Queue:
    def __init__(self, desks: Callable[[], list[Desk]], setup: Setup) -> None:
        self._desks, self._setup = desks, setup
        self.set_aside: set[Order] = set()
        self.unrunnable: set[tuple[Path, str]] = set()  # as of the last look
        self._explained: set[tuple[Path, str]] = set()

    def _read(self, desk: Desk) -> WorkFile:
        if not any(desk.work.with_suffix(end).exists() for end in (".txt", ".add", ".add.txt")):
            return WorkFile(desk.work)
        with shared_lock(desk.work, self._setup.stop):  # or a line could be seen half written
            work = WorkFile(desk.work)
            work.take_additions(self._setup.stop)
        return work

    def refuse(self, path: Path, text: str, reason: str) -> None:
        key = path, text.strip()
        self.unrunnable.add(key)
        if key not in self._explained:
            if len(self.unrunnable) <= _EXPLAINED_LINES:
                log.warning("%s keeps a line that cannot run: %a. %s", path, key[1][:120], reason)
            self._explained.add(key)

    def orders(self) -> Iterator[Order]:
        """Read the work files anew. Certs come first: they are short, and others wait for them."""
        found: list[tuple[Desk, Line]] = []
        self.unrunnable = set()
        for desk in self._desks():
            work = self._read(desk)
            for text, line in zip(work.lines, work.parsed(), strict=True):
                if isinstance(line, Line):
                    found.append((desk, line))
                elif line:
                    self.refuse(desk.work, text, line)
        found.sort(key=lambda pair: pair[1].task.kind != "cert")
        orders = (Order(line.task, desk, line, takes_over=True) for desk, line in found)
        return (order for order in orders if order not in self.set_aside)

    def still_wanted(self, order: Order) -> bool:
        """Ask once the task is locked: another process may have finished it in between."""
        return order.line is not None and bool(self._read(order.desk).find(order.line))

    def deliver_finished(self) -> Iterator[Fields]:
        """Deliver every outcome that is waiting, from this run or from one that was killed."""
        for folder in dict.fromkeys(desk.folder for desk in self._desks()):
            for store in Store.all_in(folder):
                if (store.folder / OUTCOME).exists():
                    with suppress(BusyError), store.locked():
                        if outcome := deliver_waiting(folder, store, self._setup):
                            yield outcome.summary

    def give_up(self, order: Order, error: DeviceError) -> None:
        self.set_aside.add(order)
        log.warning(
            "%s\n%s is set aside until the next `prp run`. Its line and checkpoints stay.",
            *(error, order.task),
        )

    def end(self) -> None:
        """Raise the error that tells why the work files are not empty, if there is one."""
        if self.set_aside:
            tasks = ", ".join(sorted(str(order.task) for order in self.set_aside))
            raise DeviceError(f"These tasks kept failing, and are set aside: {tasks}.")
        if self.unrunnable:
            files = ", ".join(sorted({str(path) for path, _ in self.unrunnable}))
            count = f"{len(self.unrunnable)} line{'s' * (len(self.unrunnable) > 1)}"
            raise InputError(f"{count} in {files} cannot run. `prp status` gives the reasons.")

    def say_empty(self, waiting: bool) -> None:
        files = " or ".join(str(desk.work.absolute()) for desk in self._desks())
        log.info("There is no work to do in %s.%s", files, " Waiting for more." * waiting)


def pause(setup: Setup, seconds: float) -> None:
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        setup.stop.raise_if_requested()
        time.sleep(0.05)


def _run_next(queue: Queue, setup: Setup) -> Fields | BusyError | None:
    """Give the summary of the first task that can run, or else say whether any is taken."""
    busy, failures = None, 0
    for order in queue.orders():
        assert order.line
        try:
            with order.store.locked():
                if earlier := deliver_waiting(order.desk.folder, order.store, setup):
                    return earlier.summary
                if queue.still_wanted(order):
                    summary = compute(order, choose_for(order, setup), setup)
                    deliver_waiting(order.desk.folder, order.store, setup)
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


def work_through(queue: Queue, setup: Setup, wait: bool) -> Iterator[Fields]:
    """Run one task after another in this process, and give the summary of each."""
    worked = idle = False
    while True:
        setup.stop.raise_if_requested()
        yield from queue.deliver_finished()
        summary = _run_next(queue, setup)
        if isinstance(summary, dict):
            worked, idle = True, False
            yield summary
            if summary["status"] == "stopped":
                return
            continue
        if summary and not (wait or worked):
            raise summary
        if not idle:
            queue.say_empty(wait)
        if not wait:
            return queue.end()
        idle = True
        pause(setup, POLL_SECONDS)
