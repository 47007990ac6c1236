"""One run of P-1: choose the bounds, run both stages, and take a GCD after each."""

import logging
import math
import shutil
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import gmpy2
import numpy as np

from prp.algorithms.base import State
from prp.algorithms.pm1 import bounds
from prp.algorithms.pm1.extension import Extension
from prp.algorithms.pm1.factors import Splitter, discoveries, is_algebraic
from prp.algorithms.pm1.gcd import Multiple
from prp.algorithms.pm1.stage1 import Stage1, exponent_bits, exponent_length
from prp.files.foreign.owllog import LogForm
from prp.files.history import CHECKED
from prp.modulus import factor_product
from prp.running.computation import Computation, resume
from prp.running.driver import Driver
from prp.running.progress import Progress
from prp.system.stopping import Stopped
from prp.units import format_duration
from prp.worktypes.enginetask import finish_and_report
from prp.worktypes.pm1 import memory
from prp.worktypes.pm1.duration import write_stage_2_squarings
from prp.worktypes.pm1.keptwork import KeptWork, extension_squarings, next_leg
from prp.worktypes.pm1.method import Stage2Chooser, Stretch
from prp.worktypes.pm1.stage2 import Coverage, PolynomialSize, Stage2Run
from prp.worktypes.pm1.stagegcd import StageGcd
from prp.worktypes.task import Assignment, Task

# Timings vary, and the best B1 with them. One that is not this much larger is no reason to change.
_CLEARLY_LARGER = 1.5
_CLEARLY_SLOWER = 1.2  # likewise, to leave a stage 2 that has begun
_LOG_FORMS = {  # by stage
    1: LogForm("P1 {details}", heading="P1(0) {total} bits"),
    2: LogForm("P2 {iteration}/{total}:"),
}

log = logging.getLogger(__name__)


class _Bounds(NamedTuple):
    b1: int
    b2: int
    pays: bool  # whether the whole search is worth its cost


class Search:
    """The public attributes say how far the search has got, also after it is stopped."""

    def __init__(
        self, task: Task, assignment: Assignment | None, driver: Driver, b2_start: int
    ) -> None:
        self._assignment, self._driver, self._b2_start = assignment, driver, b2_start
        self._modulus, self._settings = task.modulus, driver.settings
        self._chooser: Stage2Chooser  # it times the engine, and so waits for `choose_bounds`
        self.b1 = self.b2 = 0
        self.d: int | None = None
        self.polynomial: PolynomialSize | None = None
        self.stage_1_length: int | None = None  # known once that stage has ended
        self.chance: float | None = None
        self.unvouched = 0  # the iterations of stage 1 that another program did
        self._stage_2_squarings_left = 0.0
        self.stage = 1
        self.iterations = self.resumed_from = 0
        self.factors: list[str] = []
        self._known = factor_product(task.factors)
        self._kept = KeptWork(driver.folder)

    def choose_bounds(
        self, *, b1: int, b2: int, bits: float, tests_saved: float, is_hunt: bool
    ) -> bool:
        """Choose whichever bound is 0. Give False if it is better to go straight to the test.

        Kept work is a floor for each bound that is chosen.
        """
        self._chooser = Stage2Chooser(self._driver)
        best_with = partial(self._best_bounds, b2=b2, bits=bits, tests_saved=tests_saved)
        chosen = best_with(b1, is_hunt=is_hunt)
        line = self._assignment.line if self._assignment else None
        may_skip = bool(line and line.then) and not (b1 or b2)
        if self._kept.largest_b1 and not b1:
            kept = best_with(self._kept.largest_b1)
            gain = partial(self._gain, bits=bits, tests_saved=tests_saved)
            # If no bounds pay, the usual ones are taken, unless only more of stage 2 is asked for.
            is_better = gain(chosen) > gain(kept) if chosen.pays else not b2
            if not (is_better and chosen.b1 > _CLEARLY_LARGER * kept.b1):
                chosen, may_skip = kept, False
        if may_skip and not chosen.pays:
            return False
        self.b1, self.b2 = chosen.b1, chosen.b2
        return True

    def _stage_2_start(self, b1: int) -> int:
        return max(b1, self._b2_start)

    def _best_bounds(
        self, b1: int, *, b2: int, bits: float, tests_saved: float, is_hunt: bool = False
    ) -> _Bounds:
        def squarings(b1: int, b2: int) -> float:
            """Whether a search is worth its cost must not change as it goes on."""
            return b1 * bounds.BITS_PER_B1 + self._stage_2_squarings(self._stage_2_start(b1), b2)

        p = self._modulus.exponent
        choose = partial(bounds.best_bounds, p, bits, tests_saved, squarings, b1, b2, is_hunt)
        best = _Bounds(*choose())
        if self._chooser.time_polynomial(self._stage_2_start(best.b1), best.b2):
            best = _Bounds(*choose())
        kept_b2 = 0 if b2 else self._kept.largest_b2(best.b1, self._stage_2_start(best.b1))
        return best._replace(b2=max(best.b1, best.b2, kept_b2))

    def _squarings_left(self, b1: int, b2: int) -> tuple[float, float]:
        """Give the time of each stage, without the work that is kept."""
        route = self._driver.stop.watch(partial(self._kept.route_to, b1), "reading stage 1")
        return route.squarings, self._squarings_for(self._stretches(b1, b2))

    def _squarings_for(self, stretches: list[Stretch]) -> float:
        seconds = sum(self._chooser.best(one).seconds for one in stretches if one.low < one.high)
        return seconds / self._chooser.costs.squaring

    def _stretches(self, b1: int, b2: int) -> list[Stretch]:
        """Give the quickest way to finish stage 2.

        A kept shortcut rules out some D, so with far more memory a new start may be quicker.
        """
        low = self._stage_2_start(b1)
        if b2 <= low:
            return []
        ways = []
        for shortcut, reached in self._kept.stage_2s(b1, low).items():
            # If B2 has been lowered, some skipped primes have no multiple below it.
            skipped = [Stretch(low, shortcut.start)] if shortcut and b2 < shortcut.end else []
            if reached <= b2:
                ways.append([*skipped, Stretch(reached, b2, shortcut)])
        anew = [self._chooser.best_from_the_start(low, b2)[0]]
        kept = min(ways, key=self._squarings_for, default=anew)
        is_slow = self._squarings_for(kept) > _CLEARLY_SLOWER * self._squarings_for(anew)
        return anew if is_slow else kept

    def _gain(self, option: _Bounds, bits: float, tests_saved: float) -> float:
        saved = bounds.saving(self._modulus.exponent, bits, tests_saved, option.b1, option.b2)
        return saved - sum(self._squarings_left(option.b1, option.b2))

    def announce(self, bits: float | None, done: tuple[int, int] | None) -> None:
        """Give the time and the odds. `done` has the B1 and B2 of an earlier, finished run."""
        stage_1, stage_2 = self._squarings_left(self.b1, self.b2)
        self._stage_2_squarings_left = stage_2
        self._note_what_follows(self.b1)
        if bits:
            start = min(self._stage_2_start(self.b1), self.b2)
            self.chance = self._chance_up_to(self.b2, bits, done)
            self.chance -= self._chance_up_to(start, bits, done)
            self.chance += self._chance_up_to(self.b1, bits, done)
            news = " that the earlier run did not find" if done else ""
            odds = (
                f"If there is no factor below 2^{bits:g}, "
                f"it has a {self.chance:.2%} chance of one{news}."
            )
        else:
            line = self._assignment and self._assignment.line
            where = "in the work line's bits field" if line else "with --bits"
            odds = f"For its chance of a factor, say {where} how far the number has been searched."
        seconds = (stage_1 + stage_2) * self._chooser.costs.squaring * 100 / self._settings.throttle
        log.info(
            f"P-1 with B1 = {self.b1} and B2 = {self.b2} takes about "
            f"{format_duration(seconds)}. {odds}"
        )

    def _chance_up_to(self, b2: int, bits: float, done: tuple[int, int] | None) -> float:
        p = self._modulus.exponent
        if done:
            return bounds.further_chance(p, bits, (self.b1, b2), done)
        return bounds.chance(p, bits, self.b1, b2)

    def _note_what_follows(self, b1: int) -> None:
        """Tell `prp status` how much work is left once stage 1 has reached this bound."""
        if folder := self._driver.folder:
            squarings = extension_squarings(b1, self.b1) + self._stage_2_squarings_left
            write_stage_2_squarings(folder.path, min(round(squarings), sys.maxsize))

    def _stage_2_squarings(self, low: int, b2: int) -> float:
        seconds = self._chooser.best_from_the_start(low, b2)[1] if b2 > low else 0
        return seconds / self._chooser.costs.squaring

    def run(self, *, must_reach_b2: bool) -> None:
        """Stage 2 starts while stage 1's GCD is running.

        Unless it must reach B2, it is dropped if that GCD has a factor which is not algebraic.
        """
        with ExitStack() as cleanup:
            h = self._stage_1()
            self.stage_1_length = self._driver.info.length
            first = self._start_gcd(Multiple.of(h - 1), self._known, self.b1, cleanup)

            @cache
            def first_ends_the_search() -> bool:
                factors = self._note_factors(first.parts)
                is_news = not all(is_algebraic(factor, self._modulus) for factor in factors)
                return is_news and not must_reach_b2

            def needless() -> bool:
                return first.done() and first_ends_the_search()

            product = None
            low = self._stage_2_start(self.b1)
            if self.b2 > low and not needless():
                try:
                    product = self._stage_2(h, needless)
                except Stopped:
                    if not needless():
                        raise
            self._wait_until(first.done)
            if first_ends_the_search() or product is None:
                if self.b2 > low:
                    log.info("Stage 2 is dropped, since stage 1 has found a factor.")
                self.stage = 1
                return
            known = self._known * math.prod(first.parts)
            second = self._start_gcd(product, known, self.b2, cleanup)
            self._wait_until(second.done)
            self._note_factors(first.parts + second.parts)

    def _note_factors(self, parts: list[int]) -> list[int]:
        """Log the factors at once, since a stage 2 may follow that takes long or fails."""
        factors = discoveries(parts, self._modulus, self._known)
        earlier, self.factors = self.factors, [gmpy2.digits(factor) for factor in factors]
        for factor in self.factors:
            if factor not in earlier:
                log.info("Found the factor %s of %s.", factor, self._modulus)
        return factors

    def _finish_stage(self, computation: Computation, stage: int) -> int:
        self.stage, self.resumed_from = stage, computation.resumed_from
        try:
            finish_and_report(computation, self._driver, self._assignment, _LOG_FORMS[stage])
        finally:
            self.iterations = computation.latest.iteration
        if not computation.done:  # because of --stop-after
            raise Stopped
        if computation.history:
            computation.history.discard_before(computation.total)
        return computation.checked.residue

    def _stage_1(self) -> int:
        first_b1 = reached = self._kept.route_to(self.b1).first_b1
        state = self._leg(first_b1)
        self.unvouched = state.unvouched
        while reached < self.b1:
            from_b1, reached = reached, next_leg(reached, self.b1)
            state = self._leg(reached, from_b1, state.residue)
            self._keep_as_finished(state, reached, from_b1)
            if from_b1 != first_b1:  # it was only a step on the way
                self._discard_stage_1(from_b1)
        return state.residue

    def _leg(self, b1: int, from_b1: int = 0, h: int = 0) -> State:
        """Take stage 1 to this bound: from the start, or from the result `h` of a lower one."""
        modulus, driver = self._modulus, self._driver
        finished = None if from_b1 else self._kept.stage_1_result(b1)
        if finished and b1 < self.b1:
            log.debug("Stage 1 goes on from the kept one with B1 = %d.", b1)
            return finished
        if b1 < self.b1:
            log.info("Stage 1 runs in parts. This one ends at B1 = %d.", b1)
        self._note_what_follows(b1)
        bits = np.empty(0, np.uint8)
        if not finished:
            exponent = partial(exponent_bits, modulus, b1, from_b1)
            bits = driver.stop.watch(exponent, "computing stage 1's exponent")
        computation = resume(
            partial(Extension if from_b1 else Stage1, bits=bits),
            driver.stage_history("stage1", b1, *([from_b1] if from_b1 else [])),
            driver.context,
            start=Extension.start_from(modulus, h) if from_b1 else Stage1.start(modulus),
            total=finished.iteration if finished else len(bits),
            stage="stage 1",
        )
        self._finish_stage(computation, 1)
        return computation.checked

    def _keep_as_finished(self, extended: State, b1: int, from_b1: int) -> None:
        """The result of an extension is kept like that of any other stage 1."""
        if history := self._driver.stage_history("stage1", b1):
            end = exponent_length(self._modulus, b1)
            finished = replace(extended, iteration=end, origin=None, unvouched=self.unvouched)
            history.save(CHECKED, finished, 0)
            history.discard_before(end)
            self._discard_stage_1(b1, from_b1)

    def _discard_stage_1(self, *bounds: int) -> None:
        if history := self._driver.stage_history("stage1", *bounds):
            shutil.rmtree(history.folder, ignore_errors=True)

    def _stage_2(self, h: int, needless: Callable[[], bool]) -> Multiple:
        """Raise Stopped as soon as `needless()` is true."""
        product = Multiple.of(1)
        for stretch in self._stretches(self.b1, self.b2):
            residue, coverage = self._cover(stretch, h, needless)
            product *= Multiple.of(residue)
        if coverage:
            self.b2, self.d, self.polynomial = coverage.covered, coverage.d, coverage.polynomial
        return product

    def _cover(
        self, stretch: Stretch, h: int, needless: Callable[[], bool]
    ) -> tuple[int, Coverage | None]:
        driver = self._driver
        stage = Stage2Run(
            driver,
            self._chooser,
            h=h,
            b1=self.b1,
            low=self._stage_2_start(self.b1),
            b2=stretch.high,
            shortcut=stretch.shortcut,
            needless=needless,
        )
        with memory.taking_turns(driver.backend, stage.computation.context.stop):
            try:
                if not stage.computation.done:
                    driver.lengthen(stage.transform)
                product = self._finish_stage(stage.computation, 2)
            finally:
                stage.release()
                driver.release()
        return product, stage.coverage

    def _start_gcd(self, multiple: Multiple, known: int, b2: int, cleanup: ExitStack) -> StageGcd:
        splitter = Splitter(self._modulus, self.b1, self._b2_start, b2)
        gcd = StageGcd(multiple, known, splitter, self._driver)
        cleanup.callback(gcd.cancel)
        return gcd

    def _wait_until(self, is_over: Callable[[], bool]) -> None:
        context, exponent = self._driver.context, self._modulus.exponent
        waiting = Progress(
            exponent, iteration=0, total=1, ms_per_iter=0, stage="GCD", number=str(self._modulus)
        )
        if not is_over():
            log.debug("Taking the GCD of %s in the background.", self._modulus)
            context.report(waiting)
            context.report_idle(is_over, free_device=self._driver.release)
        while not is_over():
            context.report(waiting)
            context.stop.sleep(0.1)
