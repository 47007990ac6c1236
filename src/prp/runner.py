"""Take one test to its end: resume it, retry it after errors, and record its result."""

import logging
import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from prp import startup
from prp.algorithms.base import Test
from prp.algorithms.fermat import Fermat
from prp.algorithms.lucas import Lucas
from prp.attempt import Attempt, Work
from prp.backends import Backend, Options, choose_backend
from prp.bigint import res64
from prp.crosscheck import CrossCheck
from prp.engine import Engine, EngineInfo
from prp.errors import ComputeError, DeviceError, InputError, PrpError
from prp.exponent import require_count, require_prime
from prp.files.card import remember_card
from prp.files.logfile import logging_to
from prp.files.results import append_result
from prp.files.store import CHECKED, UNCHECKED, Store
from prp.pace import Pace, Progress, choose_block
from prp.recovery import Ladder
from prp.stopping import Stop, Stopped

_SEARCHED_BELOW = 57_885_162  # GIMPS has tested every smaller exponent twice

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TestResult:
    """`status` is "P" (prime or probable prime), "C" (composite) or "stopped"."""

    __test__ = False  # pytest would take this for a group of tests

    exponent: int
    kind: str
    status: str
    iterations: int
    res64: str
    resumed_from: int
    backend: str
    device: str
    ring: str
    length: int
    errors: int


@dataclass(frozen=True)
class Task:
    p: int
    ll: bool = False
    iters: int | None = None
    shift: int | None = None
    cross_check: bool = False

    def validate(self) -> None:
        require_prime(self.p)
        require_count(self.iters, "--iters", 0, 2**63)
        require_count(self.shift, "--shift", 0, self.p - 1)


def run_test(
    task: Task,
    options: Options,
    folder: Path,
    stop: Stop,
    on_progress: Callable[[Progress], None] | None = None,
) -> TestResult:
    task.validate()
    if task.cross_check and options.backend in ("cpu", "bigint"):
        raise InputError(
            "--cross-check sets the CPU against OpenCL. Use --backend gpu, or omit it."
        )
    backend = choose_backend(task.p, options)
    algorithm: type[Test] = Lucas if task.ll else Fermat
    store = Store(folder, algorithm.kind, task.p)
    with store.locked(), logging_to(folder):
        try:
            work = _resume(task, algorithm, store, stop, on_progress)
            return _Run(task, backend, folder, work).to_end()
        except PrpError as error:
            log.error("%s", error)
            raise


def _resume(
    task: Task,
    algorithm: type[Test],
    store: Store,
    stop: Stop,
    on_progress: Callable[[Progress], None] | None,
) -> Work:
    end = min(algorithm.last_iteration(task.p), task.p if task.iters is None else task.iters)
    saved = store.newest(CHECKED, 0, end)
    unchecked = store.newest(UNCHECKED, saved[0].iteration + 1 if saved else 1, end)
    # The block of a new test is chosen later, from the engine's speed.
    fresh = algorithm.start(task.p, 0, secrets.randbelow(task.p) if task.ll else 0)
    latest, seconds = unchecked or saved or (fresh, 0.0)
    if task.shift is not None:
        latest = replace(latest, first_shift=task.shift)
    checked = saved[0] if saved else replace(fresh, block=latest.block)
    checked = replace(checked, first_shift=latest.first_shift)
    if latest.iteration:
        log.info("Resuming M%d from iteration %d.", task.p, latest.iteration)
    return Work(algorithm, store, stop, on_progress, end, checked, latest, seconds)


class _Run:
    def __init__(self, task: Task, backend: Backend, folder: Path, work: Work) -> None:
        self._task, self._backend, self._folder, self._work = task, backend, folder, work
        self._ladder = Ladder(backend, work.store.folder)
        self._info = EngineInfo(backend.name, str(backend), "fp64", self._ladder.rung.plan.length)
        self._has_opened = False
        if backend.device:
            selector = backend.options.device
            card = f"{backend.device.name} ({backend.device.identity})"
            remember_card(folder, None if selector is None else str(selector), card)

    def to_end(self) -> TestResult:
        work, resumed_from = self._work, self._work.latest.iteration
        try:
            while not self._try_once():
                pass
        except Stopped:
            log.info("Stopped at iteration %d. The same command goes on.", work.latest.iteration)
        last, status, residue = work.latest, "stopped", work.latest.residue
        if work.checked.iteration == work.algorithm.last_iteration(last.p):
            passed, residue = work.algorithm.verdict(work.checked)
            status = "P" if passed else "C"
            log.info("M%d has status %s and res64 %s.", last.p, status, res64(residue))
            errors = self._ladder.errors
            append_result(self._folder, last, passed, residue, self._info.length, errors)
            work.store.clear(keep=passed and last.p >= _SEARCHED_BELOW)  # a discovery's evidence
        info = self._info
        return TestResult(
            *(last.p, last.kind, status, last.iteration, res64(residue), resumed_from),
            *(info.backend, info.device, info.ring, info.length, self._ladder.errors.total()),
        )

    def _try_once(self) -> bool:
        work = self._work
        engine = self._open_engine()
        if work.checked.iteration == work.end:
            return True
        speed = work.stop.watch(lambda: startup.seconds_per_iteration(engine), "timing the engine")
        if not work.latest.block:
            work.checked = work.latest = replace(work.latest, block=choose_block(engine.p, speed))
        start, errors = work.latest, self._ladder.errors.total()
        pace = Pace(engine.p, start.block, start.iteration, speed, errors)
        attempt = Attempt(work, engine, pace, self._cross_check(), self._open_other_length)
        try:
            attempt.run()
        except ComputeError as error:
            work.latest = work.checked
            work.store.discard_unchecked(work.end)
            self._ladder.failed(error, work.checked.iteration, attempt.reached)
            return False
        return True

    def _cross_check(self) -> CrossCheck | None:
        if not self._task.cross_check:
            return None
        if not self._backend.device:
            log.warning("No GPU is in use, so there is nothing to cross-check.")
            return None
        return CrossCheck(self._backend, self._ladder.rung, self._folder, self._work.stop)

    def _open_engine(self) -> Engine:
        """Open the first rung that passes the known-answer test."""
        while True:
            try:
                try:
                    rung = self._ladder.rung
                    engine = self._backend.open_tested(self._work.stop, rung.plan, rung.safe)
                    break
                except ComputeError as error:
                    self._ladder.climb(error)
            except DeviceError as error:
                if self._has_opened:
                    raise
                self._backend = self._backend.fall_back(error)
                self._ladder = Ladder(self._backend, self._work.store.folder)
        if engine.info != self._info:
            log.info("M%d, %s test: %s.", engine.p, self._work.latest.kind.upper(), engine.info)
        self._info, self._has_opened = engine.info, True
        return engine

    def _open_other_length(self) -> Engine:
        plan = self._ladder.rung.plan
        other = self._backend.name != "bigint" and plan.longer()
        if not other:
            return Backend("bigint", plan, Options()).open()
        return self._backend.open_tested(self._work.stop, other, self._ladder.rung.safe)
