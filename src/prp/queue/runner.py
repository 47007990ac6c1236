"""Take one task to its end: compute its outcome, and deliver that."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from prp.backends import Backend, choose_backend
from prp.errors import PrpError
from prp.files.heartbeat import beating
from prp.files.logfile import logging_to
from prp.files.results import Fields
from prp.queue.delivery import deliver_waiting
from prp.running.driver import Driver
from prp.running.order import Order
from prp.running.pace import Progress
from prp.running.task import Setup
from prp.system.disk import make_folder
from prp.units import require_count
from prp.worktypes.factoring import compute_factors
from prp.worktypes.primality import compute_cert, compute_test, read_cert_start

_COMPUTE = {"prp": compute_test, "ll": compute_test, "cert": compute_cert, "pm1": compute_factors}

log = logging.getLogger(__name__)


def choose_for(order: Order, setup: Setup) -> Backend:
    """Refuse a task that cannot start, before anything is written."""
    task = order.task
    if task.kind == "cert":
        read_cert_start(order)
    require_count(setup.settings.shift, "--shift", 0, task.p - 1)
    return choose_backend(task.modulus, setup.options, least_length=task.least_length)


def compute(order: Order, backend: Backend, setup: Setup) -> Fields:
    """Give a summary. Unless its status is "stopped", an outcome now waits in the locked store."""
    folder = order.store.folder
    with beating(folder, str(order.task), str(backend)) as beat:

        def on_progress(progress: Progress) -> None:
            beat(progress)
            if setup.on_progress:
                setup.on_progress(progress)

        log.info("Working on the %s.", order.task)
        driver = Driver(backend, replace(setup, on_progress=on_progress), order.desk.folder, folder)
        return _COMPUTE[order.task.kind](order, driver)


@contextmanager
def keeping_a_log(folder: Path) -> Iterator[None]:
    make_folder(folder)
    with logging_to(folder):
        try:
            yield
        except PrpError as error:
            log.error("%s", error)
            raise


def say_stopped(summary: Fields) -> None:
    if summary["status"] == "stopped":
        log.info("Stopped at iteration %d. The same command goes on.", summary["iterations"])


def run_order(order: Order, setup: Setup) -> Fields:
    """Run a task that was given on the command line."""
    backend, folder, store = choose_for(order, setup), order.desk.folder, order.store
    with store.locked(), keeping_a_log(folder):
        earlier = deliver_waiting(folder, store, setup.stop)
        if earlier and earlier.task == order.key:
            return earlier.summary
        make_folder(store.folder)
        summary = compute(order, backend, setup)
        deliver_waiting(folder, store, setup.stop)
        say_stopped(summary)
        return summary
