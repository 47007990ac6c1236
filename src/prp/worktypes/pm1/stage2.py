"""Run stage 2 of P-1 by the chosen method, and by a humbler one if memory or the device fails."""

import gc
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from prp.algorithms.base import State
from prp.algorithms.pm1.pairing import PairingStage2
from prp.algorithms.pm1.pairplan import Pairing, choose_pairing
from prp.algorithms.pm1.polynomial import PolynomialStage2
from prp.algorithms.pm1.polyplan import PolynomialPlan
from prp.algorithms.pm1.shortcut import Shortcut
from prp.engine import Engine
from prp.errors import DeviceError
from prp.files.records import Count, read_record, write_record
from prp.running.computation import Watcher, resume
from prp.running.driver import Driver
from prp.units import format_size
from prp.worktypes.pm1.method import Stage2Chooser, Stretch

_MOST_ERRORS = 3  # after so many, the polynomial's own kernels may be at fault
_POLL_SECONDS = 0.01  # a look at the request files takes longer than a small product
_COVERAGE_VERSION = 1
_COVERAGE_NAME = "coverage.json"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PolynomialSize:
    """What a result line says about a polynomial stage 2."""

    degree: Count
    terms: Count  # that the polynomial is multiplied by in one round
    length: Count  # of the transform


@dataclass(frozen=True)
class Coverage:
    """coverage.json: how a finished stage 2 ended, for its result line."""

    asked: Count  # the B2 that the stage was run for
    covered: Count  # a polynomial's last value reaches a little further
    d: Count
    polynomial: PolynomialSize | None = None


def _read_coverage(folder: Path, b2: int) -> Coverage | None:
    """Give None unless the stage in this folder last ended at this B2."""
    coverage = read_record(folder / _COVERAGE_NAME, _COVERAGE_VERSION, Coverage)
    return coverage if coverage and coverage.asked == b2 <= coverage.covered else None


class Stage2Run(Watcher):
    """Covers the primes in (low, b2]. Its computation stops as soon as `needless()` is true."""

    def __init__(
        self,
        driver: Driver,
        chooser: Stage2Chooser,
        *,
        h: int,
        b1: int,
        low: int,
        b2: int,
        shortcut: Shortcut | None,
        needless: Callable[[], bool],
    ) -> None:
        self._driver, self._chooser, self._h, self._b2 = driver, chooser, h, b2
        self._h_fingerprint, self._shortcut = hash(h), shortcut
        self._errors_before = driver.errors.total()
        self._stage: PairingStage2 | PolynomialStage2 | None = None
        self._step = 0
        self._size: PolynomialSize | None = None
        skipping = (shortcut.prime, shortcut.start) if shortcut else ()
        history = driver.stage_history("stage2", b1, low, *skipping)
        self.computation = resume(
            self._open,
            history,
            driver.context.stopping_when(needless),
            start=PairingStage2.start(driver.modulus, shortcut.start if shortcut else low, b2),
            total=b2,
            stage="stage 2",
        )
        self.computation.watchers.append(self)
        # It is known once the stage has ended, in this run or an earlier one.
        self.coverage = _read_coverage(history.folder, b2) if history else None
        reached = min(self.computation.latest.iteration, b2 - 1)
        choice = chooser.best(Stretch(reached, b2, shortcut))
        self.transform = choice.transform
        squarings = choice.seconds / chooser.costs.squaring
        self.computation.squarings_per_iteration = squarings / (b2 - reached)
        if isinstance(plan := choice.method, PolynomialPlan):
            self.computation.least_stride = plan.numbers_between_checks
        self._reported_at = self._looked_at = time.monotonic()

    def _raise_if_stopped(self) -> None:
        has_just_looked = time.monotonic() < self._looked_at + _POLL_SECONDS
        if has_just_looked and not self._driver.stop.is_signalled():
            return
        self.computation.context.stop_or_pause(self.computation.save_before_pause)
        self._looked_at = time.monotonic()
        if self.computation.report_progress and self._looked_at > self._reported_at + 1:
            self._reported_at = self._looked_at
            self.computation.report_progress()  # or else a long round would look like a dead run

    def went_back(self, iteration: int, end: int) -> None:
        """Checks come sooner after an error, whatever they cost."""
        self.computation.least_stride //= 8

    def flush(self) -> None:
        """Save no product that may rest on a changed H. Its checkpoint has the true one."""
        if hash(self._h) != self._h_fingerprint:
            raise DeviceError(
                "The result of stage 1 has changed in this computer's memory. Test the memory; "
                "the same command goes on from the last checkpoint."
            )

    def _open_polynomial(
        self, engine: Engine, state: State, plan: PolynomialPlan
    ) -> PolynomialStage2:
        stage = PolynomialStage2(
            engine,
            state,
            h=self._h,
            b2=self._b2,
            plan=plan,
            raise_if_stopped=self._raise_if_stopped,
        )
        size = format_size(plan.buffers * engine.prepared_bytes)
        log.debug(
            f"Stage 2 has D = {plan.step}, a polynomial of degree {plan.degree}"
            f"{' with plain sums' if plan.plain else ''}, and {plan.buffers} buffers in {size}."
        )
        self._step = plan.step
        self._size = PolynomialSize(plan.degree, 2 * plan.degree + plan.values, engine.info.length)
        return stage

    def _open_pairing(self, engine: Engine, state: State, pairing: Pairing) -> PairingStage2:
        def pairing_from(bound: int, buffers: int) -> Pairing:
            return choose_pairing(bound, self._b2, buffers, self._chooser.costs, self._shortcut)

        stage = PairingStage2(
            engine,
            state,
            h=self._h,
            b2=self._b2,
            buffers=pairing.buffers,
            choose_pairing=pairing_from,
            raise_if_stopped=self._raise_if_stopped,
            shortcut=self._shortcut,
        )
        self._step, buffers = stage.pairing.step, stage.pairing.buffers
        size = format_size(buffers * engine.prepared_bytes)
        log.debug("Stage 2 has D = %d, and %d buffers in %s.", self._step, buffers, size)
        return stage

    def _open(self, engine: Engine, state: State) -> PairingStage2 | PolynomialStage2:
        if self._driver.errors.total() - self._errors_before >= _MOST_ERRORS:
            self._chooser.give_up_polynomials()
        if self._stage:
            self.release()
            gc.collect()
        while self._stage is None:
            stretch = Stretch(state.iteration, self._b2, self._shortcut)
            method = self._chooser.best_as_opened(stretch, self.transform)
            if isinstance(method, Pairing):
                self._stage = self._open_pairing(engine, state, method)
                break
            try:
                self._stage = self._open_polynomial(engine, state, method)
            except MemoryError:
                buffers = self._chooser.most_buffers = method.buffers * 3 // 4
                log.warning("Memory ran out, so stage 2 uses at most %d buffers.", buffers)
        return self._stage

    def release(self) -> None:
        self._stage = None

    def checked(self, state: State, seconds_per_iteration: float, engine: Engine) -> None:
        if state.iteration == self._b2:
            stage = self._stage
            self.coverage = Coverage(self._b2, self._b2, self._step)
            if isinstance(stage, PolynomialStage2):
                self.coverage = Coverage(self._b2, stage.covered, self._step, self._size)
            if history := self.computation.history:
                write_record(history.folder / _COVERAGE_NAME, _COVERAGE_VERSION, self.coverage)
