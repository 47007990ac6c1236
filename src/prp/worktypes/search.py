"""One run of P-1: choose the bounds, run both stages, and take a GCD after each."""

import logging
import shutil
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import gmpy2

from prp.algorithms import bounds
from prp.algorithms.extension import Extension
from prp.algorithms.factors import new_factors
from prp.algorithms.stage1 import Stage1, exponent_bits, exponent_length
from prp.errors import DeviceError
from prp.files.history import CHECKED
from prp.files.stage2cost import write_stage_2_squarings
from prp.modulus import Modulus, factor_product
from prp.running.computation import Computation, resume
from prp.running.driver import Driver
from prp.running.progress import Progress
from prp.system.helper import Helper
from prp.system.stopping import Stopped
from prp.units import format_duration
from prp.worktypes import memory
from prp.worktypes.keptwork import KeptWork
from prp.worktypes.secondstage import SecondStage
from prp.worktypes.stage2choice import Stage2Chooser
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
        self._chooser: Stage2Chooser  # it times the engine, and so waits for `choose_bounds`
        self.b1 = self.b2 = 0
        self.d: int | None = None
        self.chance = 0.0
        self.stage = 1
        self.iterations = self.resumed_from = 0
        self.factors: list[str] = []
        self._kept = KeptWork(driver.folder)

    def choose_bounds(self, *, b1: int, b2: int, bits: float, tests_saved: float) -> bool:
        """Choose whichever bound is 0. Give False if it is better to go straight to the test."""
        p, driver = self._modulus.exponent, self._driver
        self._chooser = chooser = Stage2Chooser(driver)

        def squarings(b1: int, b2: int) -> float:
            """Whether a search is worth its cost must not change as it goes on."""
            stage_2 = self._stage_2_seconds(max(b1, self._b2_start), b2) / chooser.costs.squaring
            return b1 * bounds.BITS_PER_B1 + stage_2

        given = b1 or self._kept.largest_b1, b2
        line = self._assignment.line
        may_skip = bool(line and line.then) and not any(given)
        b1, b2, pays = bounds.best_bounds(p, bits, tests_saved, squarings, *given)
        if chooser.time_polynomial(max(b1, self._b2_start), b2):
            b1, b2, pays = bounds.best_bounds(p, bits, tests_saved, squarings, *given)
        if may_skip and not pays:
            return False
        self.b1, self.b2 = b1, max(b1, b2)
        self.chance = bounds.chance(p, bits, b1, b2)
        self._announce(bits)
        return True

    def _announce(self, bits: float) -> None:
        """The time leaves out the work that is kept."""
        squaring, low = self._chooser.costs.squaring, max(self.b1, self._b2_start)
        stage_2 = self._stage_2_seconds(self._kept.stage_2_reached(self.b1, low, self.b2), self.b2)
        write_stage_2_squarings(self._driver.folder.path, round(stage_2 / squaring))
        route = self._settings.stop.watch(partial(self._kept.route_to, self.b1), "reading stage 1")
        seconds = (route.squarings * squaring + stage_2) * 100 / self._settings.throttle
        log.info(
            f"P-1 with B1 = {self.b1} and B2 = {self.b2} takes about "
            f"{format_duration(seconds)}. If there is no factor below 2^{bits:g}, "
            f"it has a {self.chance:.2%} chance of one."
        )

    def _stage_2_seconds(self, low: int, b2: int) -> float:
        return self._chooser.best(low, b2).seconds if b2 > low else 0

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
        modulus, folder = self._modulus, self._driver.folder
        from_b1 = self._kept.route_to(self.b1).from_b1
        bits = self._settings.stop.watch(
            partial(exponent_bits, modulus, self.b1, from_b1), "computing stage 1's exponent"
        )
        history = own_history = folder.stage_history("stage1", self.b1)
        algorithm, start = Stage1, Stage1.start(modulus)
        if from_b1:
            log.debug("Stage 1 goes on from the kept one with B1 = %d.", from_b1)
            history = folder.stage_history("stage1", self.b1, from_b1)
            h = self._kept.stage_1_result(from_b1) or 0
            algorithm, start = Extension, Extension.start_from(modulus, h)
        computation = resume(
            partial(algorithm, bits=bits),
            history,
            self._settings,
            start=start,
            total=len(bits),
            stage="stage 1",
        )
        h = self._finish_stage(computation, 1)
        if from_b1:  # it is kept like any other finished stage 1
            end = exponent_length(modulus, self.b1)
            own_history.save(CHECKED, replace(computation.checked, iteration=end, origin=None), 0)
            own_history.discard_before(end)
            shutil.rmtree(history.folder, ignore_errors=True)
        return h

    def _stage_2(self, h: int, low: int, needless: Callable[[], bool]) -> int:
        """Cover the primes in (low, B2]. Raise Stopped as soon as `needless()` is true."""
        driver = self._driver
        stage = SecondStage(
            driver, self._chooser, h=h, b1=self.b1, low=low, b2=self.b2, needless=needless
        )
        with memory.taking_turns(driver.backend, stage.computation.settings.stop):
            try:
                if not stage.computation.done:
                    driver.lengthen(stage.transform)
                product = self._finish_stage(stage.computation, 2)
            finally:
                stage.release()
                driver.release()
        if stage.coverage:
            self.b2, self.d = stage.coverage.covered, stage.coverage.d
        return product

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
            log.debug("Taking the GCD of %s in the background.", self._modulus)
            settings.report(waiting)
            if settings.fill_wait:
                self._driver.release()
                settings.fill_wait(is_over)
        while not is_over():
            settings.report(waiting)
            settings.stop.sleep(0.1)
