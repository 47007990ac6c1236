"""The tasks in a folder's work files: which are waiting, which cannot run, and which failed."""

import logging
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
from prp.files.worktodo import ADDITIONS, WorkFile
from prp.queue.delivery import deliver_waiting
from prp.running.order import Order
from prp.system.stopping import Stop

POLL_SECONDS = 2.0
FAILURES_IN_A_ROW = 3  # of different tasks: then the device is to blame
_EXPLAINED_LINES = 20

log = logging.getLogger(__name__)


class Queue:
    def __init__(
        self, desks: Callable[[], list[Desk]], stop: Stop, report: Callable[[Fields], object]
    ) -> None:
        self._desks, self._stop, self.report = desks, stop, report
        self.set_aside: set[Order] = set()
        self.unrunnable: set[tuple[Path, str]] = set()  # as of the last look
        self._explained: set[tuple[Path, str]] = set()

    def folders(self) -> list[Path]:
        return list(dict.fromkeys(desk.folder for desk in self._desks()))

    def _read(self, desk: Desk) -> WorkFile:
        if not any(desk.work.with_suffix(end).exists() for end in (".txt", *ADDITIONS)):
            return WorkFile(desk.work)
        with shared_lock(desk.work, self._stop):  # or a line could be seen half written
            work = WorkFile(desk.work)
            work.take_additions(self._stop)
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

    def deliver(self, folder: Path, store: Store) -> Fields | None:
        """Deliver and report the outcome in a locked store, if there is one."""
        if outcome := deliver_waiting(folder, store, self._stop):
            self.report(outcome.summary)
        return outcome.summary if outcome else None

    def deliver_finished(self) -> None:
        """Deliver every outcome that is waiting, from this run or from one that was killed."""
        for folder in self.folders():
            for store in Store.all_in(folder):
                if (store.folder / OUTCOME).exists():
                    with suppress(BusyError), store.locked():
                        self.deliver(folder, store)

    def give_up(self, order: Order, error: DeviceError) -> None:
        self.set_aside.add(order)
        log.warning(
            "%s\nThe %s is set aside until the next `prp run`. Its line and checkpoints stay.",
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
