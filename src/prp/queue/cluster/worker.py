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
from prp.files.gimps.worktodo import WorkFile
from prp.files.runs import Run
from prp.queue.onetask import compute
from prp.running.context import Context
from prp.running.settings import Settings
from prp.system.guest import lower_priority
from prp.system.processors import usable_cores
from prp.system.stopping import Stop, Stopped
from prp.version import __version__
from prp.worktypes.table import find_lines, waiting_outcome
from prp.worktypes.task import Assignment

SAVING_SECONDS = 30  # how long a closing worker waits for its task to be saved


class Keeper(WorkerPlugin):
    """Stops and saves the task when its worker closes, or a new coordinator replaces the plugin."""

    name = "prp"

    def __init__(self, catches_signals: bool) -> None:
        self._catches_signals = catches_signals

    def setup(self, worker: Any) -> None:
        self.stop, self.computing = Stop(), threading.Lock()
        logging.getLogger("prp").setLevel(logging.DEBUG)
        # Dask's profiler reads all stacks 100 times a second, and that can deadlock Python 3.11.
        if profiler := worker.periodic_callbacks.pop("profile", None):
            profiler.stop()
        if self._catches_signals:  # Ctrl-C reaches the coordinator's own workers too
            self._signals = self.stop.on_signals()
            self._signals.__enter__()

    def teardown(self, worker: Any) -> None:
        self.stop.signal = signal.SIGTERM
        if self.computing.acquire(timeout=SAVING_SECONDS):
            self.computing.release()


@dataclass(frozen=True)
class Survey:
    """What a worker says about itself when it joins."""

    name: str
    host: str
    cores: int
    gpus: dict[str, str]  # the name of each, by its selector
    wish: str | None  # the device that the worker's environment names, or "cpu"
    problem: str | None  # why it can take no work


def _storage_problem(locked: list[Path]) -> str | None:
    """Check that this worker sees these files, and the locks that the coordinator holds on them."""
    for path in locked:
        folder = path.parent.parent
        try:
            if not path.exists():
                return f"does not see the work folder at {folder}"
            with filelock.FileLock(path, timeout=0):
                return f"does not see the locks in {folder}, which keep a task from running twice"
        except filelock.Timeout:  # as it should be
            if not os.access(path.parent, os.W_OK):
                return f"cannot write to {folder}"
        except OSError as error:
            return f"cannot use {folder} ({error.strerror})"
    return None


def survey(locked: list[Path], version: str, options: Options, dask_worker: Any) -> Survey:
    devices = [] if options.on_host else list_devices()
    gpus = {device.selector: device.name for device in devices if device.is_gpu}
    problem = _storage_problem(locked) if version == __version__ else f"has prp {__version__}"
    wish = os.environ.get("PRP_DEVICE") or None
    if not options.on_host and wish not in (None, "cpu"):
        try:
            named = choose_device(Options(device=wish))
            wish = named.selector if named else None
        except PrpError:
            problem = f"has no device {wish}, which its PRP_DEVICE names"
    return Survey(
        name=str(dask_worker.name),
        host=socket.gethostname(),
        cores=usable_cores(),
        gpus=gpus,
        wish=wish,
        problem=problem,
    )


def perform(assignment: Assignment, settings: Settings, run: Run | None) -> bool | PrpError:
    """Give True if the task has ended, False if this worker is stopping, or else the error."""
    keeper: Any = get_worker().plugins[Keeper.name]
    folder, line = assignment.task_folder, assignment.line
    assert line
    if settings.priority == "lowest":
        lower_priority()
    try:
        with keeper.computing, folder.locked():
            keeper.stop.raise_if_requested()
            # If this worker was out of reach for a while, another may have done the task.
            work_file = WorkFile(assignment.paths.work_file)
            if waiting_outcome(folder) or not find_lines(work_file.lines, line):
                return True
            return compute(assignment, Context(settings, keeper.stop, run)).status != "stopped"
    except Stopped:
        return False
    except PrpError as error:
        return error
    except MemoryError:
        return DeviceError("Out of memory.")
