"""What runs inside a Dask worker: it computes outcomes, and leaves their delivery to others."""

import logging
import os
import signal
import socket
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
from distributed import WorkerPlugin, get_worker

from prp.backends import Options, choose_device, list_devices
from prp.errors import DeviceError, PrpError
from prp.files.outcome import read_outcome
from prp.files.worktodo import WorkFile
from prp.queue.runner import choose_for, compute
from prp.running.order import Order
from prp.running.task import Settings, Setup
from prp.system.processors import usable_cores
from prp.system.stopping import Stop, Stopped
from prp.version import __version__

SAVING_SECONDS = 30


class Keeper(WorkerPlugin):
    """Has the task saved when its worker closes, or when a new coordinator replaces this plugin."""

    name = "prp"

    def __init__(self, heeds_signals: bool) -> None:
        self._heeds_signals = heeds_signals

    def setup(self, worker: Any) -> None:
        self.stop, self.computing = Stop(), threading.Lock()
        logging.getLogger("prp").setLevel(logging.INFO)
        if self._heeds_signals:  # Ctrl-C reaches the coordinator's own workers too
            self._signals = self.stop.on_signals()
            self._signals.__enter__()

    def teardown(self, worker: Any) -> None:
        self.stop.signal = signal.SIGTERM
        if self.computing.acquire(timeout=SAVING_SECONDS):
            self.computing.release()


@dataclass(frozen=True)
class Survey:
    name: str
    host: str
    cores: int
    gpus: dict[str, str]  # selector and name
    wish: str | None  # the device that the worker's environment names, or "cpu"
    problem: str | None


def _storage_problem(locked: list[Path]) -> str | None:
    """The coordinator holds a lock on each of these files."""
    for path in locked:
        folder = path.parent.parent
        try:
            if not path.exists():
                return f"does not see the work folder at {folder}"
            with filelock.FileLock(path, timeout=0):
                return f"does not see the locks in {folder}, which keep a task from running twice"
        except filelock.Timeout:
            if not os.access(path.parent, os.W_OK):
                return f"cannot write to {folder}"
        except OSError as error:
            return f"cannot use {folder} ({error.strerror})"
    return None


def survey(locked: list[Path], version: str, options: Options, dask_worker: Any) -> Survey:
    devices = [] if options.backend in ("cpu", "bigint") else list_devices()
    gpus = {device.selector: device.name for device in devices if device.is_gpu}
    problem = _storage_problem(locked) if version == __version__ else f"has prp {__version__}"
    wish = os.environ.get("PRP_DEVICE") or None
    if options.backend not in ("cpu", "bigint") and wish not in (None, "cpu"):
        try:
            named = choose_device(Options(device=wish))
            wish = named.selector if named else None
        except PrpError:
            problem = f"has no device {wish}, which its PRP_DEVICE names"
    return Survey(str(dask_worker.name), socket.gethostname(), usable_cores(), gpus, wish, problem)


def perform(order: Order, options: Options, settings: Settings) -> bool | PrpError:
    """Give True if the task has ended, False if this worker is to stop, or else the error."""
    keeper: Any = get_worker().plugins[Keeper.name]
    setup = Setup(options, settings, keeper.stop)
    assert order.line
    try:
        with keeper.computing, order.store.locked():
            keeper.stop.raise_if_requested()
            # It may have been done elsewhere, if this worker was out of reach for a while.
            if read_outcome(order.store.folder) or not WorkFile(order.desk.work).find(order.line):
                return True
            return bool(compute(order, choose_for(order, setup), setup)["status"] != "stopped")
    except Stopped:
        return False
    except PrpError as error:
        return error
    except MemoryError:
        return DeviceError("Out of memory.")
