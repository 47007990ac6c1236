"""One run of P-1: choose the bounds, run both stages, and take a GCD after each."""

import logging
import re
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import gmpy2

from prp.algorithms import bounds
from prp.algorithms.base import State
from prp.algorithms.factors import new_factors
from prp.algorithms.pairing import Costs, Pairing, choose_pairing
from prp.algorithms.stage1 import Stage1, exponent_bits
from prp.algorithms.stage2 import Stage2
from prp.diagnostics import startup
from prp.engine import Engine
from prp.errors import DeviceError
from prp.files.stage2cost import write_stage_2_squarings
from prp.modulus import Modulus, factor_product
from prp.running.computation import Computation, resume
from prp.running.driver import Driver
from prp.running.pausing import stop_or_pause
from prp.running.progress import Progress
from prp.system.helper import Helper
from prp.system.stopping import Stopped
from prp.units import format_duration, format_size
from prp.worktypes import memory
from prp.worktypes.task import Assignment

INLINE_GCD_BITS = 1_000_000  # a GCD this small takes less than starting a helper

log = logging.getLogger(__name__)


class _Gcd:
    """A GCD that is under way, in a helper process if it is large."""

    def __init__(self, modulus: Modulus, find_factors: Callable[[], list[int]]) -> None:
        self._modulus = modulus
        self._helper = Helper(find_factors) if modulus.exponent > INLINE_GCD_BITS else None
        self._found = [] if self._helper else find_factors()

    def done(self) -> bool:
        return self._helper is None or self._helper.done()

    def factors(self) -> list[str]:
        found = self._helper.result() if self._helper else self._found
        for factor in found:
            if not (factor < self._modulus.value and self._modulus.is_multiple_of(factor)):
                raise DeviceError("A GCD gave a false factor. Test the processor and its memory.")
        return [gmpy2.digits(factor) for factor in found]

    def has_factors(self) -> bool:
        """Answer without waiting, so False while the GCD is still running."""
        return self.done() and bool(self.factors())

    def cancel(self) -> None:
        if self._helper:
            self._helper.cancel()


class Search:
    """The public attributes say how far the search has got, also after it is stopped."""

    def __init__(self, assignment: Assignment, driver: Driver, b2_start: int) -> None:
        self._assignment, self._driver, self._b2_start = assignment, driver, b2_start
        self._modulus, self._settings = assignment.task.modulus, driver.settings
        self._costs: Costs  # these two are measured by `choose_bounds`
        self._buffers: int
        self.b1 = self.b2 = 0
        self.chance = 0.0
        self.stage = 1
        self.iterations = self.resumed_from = 0
        self.factors: list[str] = []
        driver.folder.reuse_ended_stages()

    def choose_bounds(self, *, b1: int, b2: int, bits: float, tests_saved: float) -> bool:
        """Choose whichever bound is 0. Give False if it is better to go straight to the test."""
        p, driver = self._modulus.exponent, self._driver
        self._costs = driver.time_engine(startup.costs)
        self._buffers = memory.allowed_buffers(
            driver.backend, driver.engine(), self._settings.memory
        )

        def squarings(b1: int, b2: int) -> float:
            return self._seconds(b1, b2) / self._costs.squaring

        b1 = b1 or self._saved_b1()
        line = self._assignment.line
        may_skip = bool(line and line.then) and not (b1 or b2)
        b1, b2, pays = bounds.best_bounds(p, bits, tests_saved, squarings, b1, b2)
        if may_skip and not pays:
            return False
        self.b1, self.b2 = b1, max(b1, b2)
        self.chance = bounds.chance(p, bits, b1, b2)
        stage_2_seconds = self._stage_2_seconds(max(b1, self._b2_start), b2)
        write_stage_2_squarings(driver.folder.path, round(stage_2_seconds / self._costs.squaring))
        seconds = self._seconds(b1, b2) * 100 / self._settings.throttle
        log.info(
            f"P-1 with B1 = {self.b1} and B2 = {self.b2} takes about "
            f"{format_duration(seconds)}. If there is no factor below 2^{bits:g}, "
            f"it has a {self.chance:.2%} chance of one."
        )
        return True

    def _saved_b1(self) -> int:
        """Give the largest B1 for which stage 1 has a checkpoint, or 0."""
        folder = self._driver.folder
        names = [re.fullmatch(r"stage1-([0-9]+)", path.name) for path in folder.path.iterdir()]
        begun = [int(name[1]) for name in names if name]
        return max((b1 for b1 in begun if folder.stage_history("stage1", b1).reached()), default=0)

    def _seconds(self, b1: int, b2: int) -> float:
        """Estimate the time of both stages."""
        stage_1 = b1 * bounds.BITS_PER_B1 * self._costs.squaring
        return stage_1 + self._stage_2_seconds(max(b1, self._b2_start), b2)

    def _stage_2_seconds(self, low: int, b2: int) -> float:
        if b2 <= low:
            return 0
        return choose_pairing(low, b2, self._buffers, self._costs).seconds(low, b2, self._costs)

    def run(self) -> None:
        """Stage 2 starts while stage 1's GCD is running, and is dropped if that finds a factor."""
        with ExitStack() as cleanup:
            h = self._stage_1()
            first = self._start_gcd(h - 1, self.b1, cleanup)
            second = None
            low = max(self.b1, self._b2_start)
            if self.b2 > low and not first.has_factors():
                try:
                    product = self._stage_2(h, low, needless=first.has_factors)
                    second = self._start_gcd(product, self.b2, cleanup)
                except Stopped:
                    if not first.has_factors():
                        raise

            def is_decided() -> bool:
                if first.has_factors():
                    return True
                return first.done() and (second is None or second.done())

            self._wait_until(is_decided)
            self.factors = first.factors()
            if second and not self.factors:
                self.factors = second.factors()
            else:
                self.stage = 1

    def _finish_stage(self, computation: Computation, stage: int) -> int:
        self.stage, self.resumed_from = stage, computation.resumed_from
        try:
            self._assignment.finish(computation, self._driver)
        finally:
            self.iterations = computation.latest.iteration
        if not computation.done:  # because of --stop-after
            raise Stopped
        computation.history.discard_before(computation.total)
        return computation.checked.residue

    def _stage_1(self) -> int:
        bits = self._settings.stop.watch(
            partial(exponent_bits, self._modulus, self.b1), "computing stage 1's exponent"
        )
        computation = resume(
            partial(Stage1, bits=bits),
            self._driver.folder.stage_history("stage1", self.b1),
            self._settings,
            start=Stage1.start(self._modulus),
            total=len(bits),
            stage="stage 1",
        )
        return self._finish_stage(computation, 1)

    def _stage_2(self, h: int, low: int, needless: Callable[[], bool]) -> int:
        """Cover the primes in (low, B2]. Raise Stopped as soon as `needless()` is true."""
        driver, stop = self._driver, self._settings.stop.or_when(needless)
        settings = replace(self._settings, stop=stop)

        def pairing_from(bound: int, buffers: int) -> Pairing:
            return choose_pairing(bound, self.b2, buffers, self._costs)

        def open_stage(engine: Engine, state: State) -> Stage2:
            stage = Stage2(
                engine,
                state,
                h=h,
                b2=self.b2,
                buffers=self._buffers,
                choose_pairing=pairing_from,
                raise_if_stopped=partial(stop_or_pause, settings),
            )
            step, buffers = stage.pairing.step, stage.pairing.buffers
            size = format_size(buffers * engine.prepared_bytes)
            log.info("Stage 2 has D = %d, and %d buffers in %s.", step, buffers, size)
            return stage

        computation = resume(
            open_stage,
            driver.folder.stage_history("stage2", self.b1, low),
            settings,
            start=Stage2.start(self._modulus, low, self.b2),
            total=self.b2,
            stage="stage 2",
        )
        squarings = self._stage_2_seconds(low, self.b2) / self._costs.squaring
        computation.squarings_per_iteration = squarings / (self.b2 - low)
        with memory.taking_turns(driver.backend, stop):
            try:
                return self._finish_stage(computation, 2)
            finally:
                driver.release()

    def _start_gcd(self, multiple: int, b2: int, cleanup: ExitStack) -> _Gcd:
        known = factor_product(self._assignment.task.factors)
        gcd = _Gcd(self._modulus, partial(new_factors, multiple, self._modulus, known, self.b1, b2))
        cleanup.callback(gcd.cancel)
        return gcd

    def _wait_until(self, is_over: Callable[[], bool]) -> None:
        settings, exponent = self._settings, self._modulus.exponent
        waiting = Progress(
            exponent, iteration=0, total=1, ms_per_iter=0, stage="GCD", number=str(self._modulus)
        )
        if not is_over():
            log.info("Taking the GCD of %s in the background.", self._modulus)
            settings.report(waiting)
            if settings.fill_wait:
                self._driver.release()
                settings.fill_wait(is_over)
        while not is_over():
            settings.report(waiting)
            settings.stop.sleep(0.1)
