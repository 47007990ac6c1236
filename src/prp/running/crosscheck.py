"""`--cross-check`: the CPU engine replays a stretch of the GPU's work in the background."""

import logging
import math
import time
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from prp.algorithms.base import Slices
from prp.backends import Backend, Options, choose_backend
from prp.diagnostics.checker import investigate
from prp.diagnostics.operations import every_operation
from prp.engine import Engine
from prp.errors import ComputeError, MismatchError
from prp.files.records import Count, Time, read_record, write_record
from prp.files.taskfolder import TaskFolder
from prp.running.recovery import Rung
from prp.system.helper import Helper
from prp.system.stopping import Stop
from prp.transform.plan import Plan
from prp.units import format_moment

ITERATIONS = 100
INTERVAL_SECONDS = 3000.0
_RECORD_VERSION = 1
_RECORD_NAME = "crosschecks.json"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PassedChecks:
    """crosschecks.json: how many cross-checks a task has passed, and when it passed the last."""

    count: Count
    last: Time | None  # in seconds since 1970

    @property
    def last_as_text(self) -> str | None:
        return None if self.last is None else format_moment(self.last)


def read_cross_checks(folder: Path) -> PassedChecks:
    return read_record(folder / _RECORD_NAME, _RECORD_VERSION, PassedChecks) or PassedChecks(
        count=0, last=None
    )


def _count_cross_check(folder: Path) -> None:
    """Record that one more has just passed."""
    count = read_cross_checks(folder).count + 1
    write_record(folder / _RECORD_NAME, _RECORD_VERSION, PassedChecks(count, last=time.time()))


def _replay(plan: Plan, engine: Engine, start: int, slices: Iterable[int]) -> int:
    """Square a value for a stretch, and then use every other operation that a task can need."""
    x = engine.load(start)
    for count in slices:
        engine.square(x, count, covered=True)
    return engine.read(every_operation(plan, engine, x))


def _cpu_agrees(gpu_plan: Plan, start: int, end: int) -> bool:
    # One thread leaves the other cores to the user, and to feeding the GPU.
    engine = choose_backend(gpu_plan.modulus, Options(backend="cpu", threads=1), tuned=False).open()
    try:
        return _replay(gpu_plan, engine, start, [ITERATIONS]) == end
    except ComputeError:
        return False


class CrossCheck:
    def __init__(self, backend: Backend, rung: Rung, folder: TaskFolder, stop: Stop) -> None:
        self._backend, self._rung, self._folder, self._stop = backend, rung, folder, stop
        self._began_at = -math.inf
        # Where the latest replay starts.
        self._residue = self._iteration = 0
        self.helper: Helper[bool] | None = None  # while a replay is running

    def due(self) -> bool:
        return self.helper is None and time.monotonic() - self._began_at >= INTERVAL_SECONDS

    def begin(self, engine: Engine, residue: int, iteration: int, slices: Slices) -> None:
        """Work on a copy of the residue on the GPU, and start a helper that does the same."""
        self._began_at = time.monotonic()
        self._residue, self._iteration = residue, iteration
        end = _replay(self._rung.plan, engine, residue, slices(ITERATIONS))
        self.helper = Helper(partial(_cpu_agrees, self._rung.plan, residue, end))

    def poll(self) -> None:
        """If the replay has ended, count it, or raise MismatchError if it disagrees."""
        if self.helper is None or not self.helper.done():
            return
        helper, self.helper = self.helper, None
        subject = f"{ITERATIONS} iterations from iteration {self._iteration}"
        if helper.result():
            _count_cross_check(self._folder.path)
            log.debug("Cross-check: the CPU agrees with %s.", subject)
            return
        log.warning("Cross-check: the CPU disagrees with %s. Looking for the cause.", subject)
        report = self._stop.watch(self._investigate, "looking for the cause of a mismatch")
        raise MismatchError(f"The cross-check failed (see {report})")

    def _investigate(self) -> Path:
        plan, safe, folder = self._rung.plan, self._rung.safe, self._folder.work_folder
        return investigate(self._backend, plan, safe, self._residue, ITERATIONS, folder)
