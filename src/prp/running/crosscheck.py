"""`--cross-check`: the CPU oracle replays a stretch of the GPU's work in the background."""

import logging
import math
import time
from functools import partial
from pathlib import Path

from prp.algorithms.base import Slices
from prp.backends import Backend, Options
from prp.diagnostics.checker import investigate
from prp.engine import Engine
from prp.errors import ComputeError, MismatchError
from prp.running.recovery import Rung
from prp.system.helper import Job
from prp.system.stopping import Stop
from prp.transform.plan import Plan

ITERATIONS = 100
INTERVAL_SECONDS = 3000.0

log = logging.getLogger(__name__)


def _oracle_agrees(plan: Plan, start: int, end: int) -> bool:
    # One thread leaves the other cores to the user, and to feeding the GPU.
    oracle = Backend("cpu", plan, Options(threads=1)).open()
    x = oracle.load(start)
    oracle.square(x, ITERATIONS)
    try:
        return oracle.read(x) == end
    except ComputeError:
        return False


class CrossCheck:
    def __init__(self, backend: Backend, rung: Rung, folder: Path, stop: Stop) -> None:
        self._backend, self._rung, self._folder, self._stop = backend, rung, folder, stop
        self._started = -math.inf
        self._start = self._iteration = 0
        self.job: Job | None = None

    def due(self) -> bool:
        return self.job is None and time.monotonic() - self._started >= INTERVAL_SECONDS

    def begin(self, engine: Engine, residue: int, iteration: int, slices: Slices) -> None:
        self._started, self._start, self._iteration = time.monotonic(), residue, iteration
        x = engine.load(residue)
        for count in slices(ITERATIONS):
            engine.square(x, count)
        self.job = Job(partial(_oracle_agrees, self._rung.plan, residue, engine.read(x)))

    def poll(self) -> None:
        if self.job is None or not self.job.done():
            return
        job, self.job = self.job, None
        subject = f"{ITERATIONS} iterations from iteration {self._iteration}"
        if job.result():
            log.info("Cross-check: the CPU agrees with %s.", subject)
            return
        log.warning("Cross-check: the CPU disagrees with %s. Looking for the cause.", subject)
        rung = self._rung
        search = partial(
            investigate, self._backend, rung.plan, rung.safe, self._start, ITERATIONS, self._folder
        )
        report = self._stop.watch(search, "looking for the cause of a mismatch")
        raise MismatchError(f"The cross-check failed (see {report})")
