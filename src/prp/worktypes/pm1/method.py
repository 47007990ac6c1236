"""Choose stage 2's method and its length, from the measured speed and the memory allowed."""

import bisect
import logging
from dataclasses import dataclass, replace
from functools import partial

from prp.algorithms.pm1.pairing import Squares
from prp.algorithms.pm1.pairplan import Costs, Pairing, choose_pairing
from prp.algorithms.pm1.polyplan import PolynomialPlan, choose_polynomial
from prp.diagnostics.startup import rough_seconds
from prp.engine import Engine
from prp.errors import ComputeError, DeviceError
from prp.running.driver import Driver
from prp.transform.plan import Plan
from prp.worktypes.pm1 import memory

_LONGEST = 1.6  # times the task's own length; no polynomial is worth more
_HIGHEST_DEGREE = 512
_HOPEFUL_SUMMAND = 0.005  # in multiplications: it is timed only if a polynomial could win at this

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Choice:
    method: Pairing | PolynomialPlan
    transform: Plan
    seconds: float


def _quickest(*choices: Choice | None) -> Choice:
    return min(filter(None, choices), key=lambda choice: choice.seconds)


def highest_degree(transform: Plan) -> int:
    """Give the highest degree of a polynomial whose sums the transform has room for, or 0."""
    if not transform.length:  # big integers
        return _HIGHEST_DEGREE
    degrees = range(1, _HIGHEST_DEGREE + 1)
    return bisect.bisect(degrees, False, key=lambda n: not transform.holds_sums_of(2 * n + 1))


def time_costs(engine: Engine) -> Costs:
    """Time what P-1 is made of."""
    x = engine.load(engine.modulus.dense_residue(seed=1))  # GMP would be quick with a short number
    steps, other = Squares(engine, x, 2, 1), engine.prepare(x)  # equal ones would make x zero

    def pairs(count: int) -> None:
        for _ in range(count):
            engine.mul(x, steps.prepared, minus=other)

    repeats = partial(engine.square, x), pairs, lambda count: steps.advance_to(steps.n + count)
    return Costs(*(rough_seconds(engine, repeat) for repeat in repeats))


def _seconds_per_summand(costs: Costs, engine: Engine) -> float:
    """Time one coefficient's part in one value of a polynomial. Three slots stand in for all."""
    coefficient, term, output = engine.bank(3)
    for slot in (coefficient, term):
        engine.prepare(engine.load(engine.modulus.dense_residue(seed=1)), into=slot)
    is_slow = costs.pair > 0.005  # then a few values take long enough
    values, degree = (8, 24) if is_slow else (64, 64)

    def seconds(degree: int) -> float:
        def convolve(count: int) -> None:
            lists = [output] * values, [coefficient] * (degree + 1), [term] * (values + 2 * degree)
            for _ in range(count):
                engine.convolve(*lists, lambda: None)

        return rough_seconds(engine, convolve)

    # Both have the same fixed costs. The bound is for a machine that is disturbed in between.
    longer = seconds(2 * degree)
    return max(longer - seconds(degree), longer / 4) / (values * degree)


class Stage2Chooser:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        costs = driver.time_engine(time_costs)
        # For big integers and the oracle, each summand of a polynomial is a whole product.
        self._knows_summand = not driver.backend.has_variants
        share = 1 if self._knows_summand else _HOPEFUL_SUMMAND
        self.costs = replace(costs, summand=share * costs.pair)
        self._own = driver.ladder.rung.plan
        self._usable_bytes = memory.usable_bytes(driver.backend, driver.settings.memory)
        self._spectrum_bytes = driver.engine().prepared_bytes
        memory.warn_if_short(driver.backend, self._usable_bytes, self._spectrum_bytes)
        self.most_buffers = memory.MOST_BUFFERS  # this is lowered if an allocation fails
        self._degrees = {one: highest_degree(one) for one in self._transforms()}

    def _transforms(self) -> list[Plan]:
        """A polynomial adds up many products, so it may need a longer transform than a test."""
        transforms = [self._own]
        if self._own.length and self._driver.settings.options.length is None:
            while (
                longer := transforms[-1].longer()
            ) and longer.length <= _LONGEST * self._own.length:
                transforms.append(longer)
        return transforms

    def _scale(self, transform: Plan) -> float:
        return transform.length / self._own.length if self._own.length else 1

    def _buffers(self, spectrum_bytes: float) -> int:
        fitting = memory.buffers_in(self._driver.backend, self._usable_bytes, int(spectrum_bytes))
        return max(1, min(fitting, self.most_buffers))

    def _pairing(self, low: int, high: int, spectrum_bytes: int) -> Choice:
        pairing = choose_pairing(low, high, self._buffers(spectrum_bytes), self.costs)
        return Choice(pairing, self._own, pairing.seconds(low, high, self.costs))

    def _polynomial(
        self, low: int, high: int, transform: Plan, spectrum_bytes: float
    ) -> Choice | None:
        buffers, degree = self._buffers(spectrum_bytes), self._degrees.get(transform, 0)
        plan = choose_polynomial(low, high, buffers, degree, self.costs)
        if plan is None:
            return None
        return Choice(plan, transform, plan.seconds(low, high, self.costs) * self._scale(transform))

    def best(self, low: int, high: int) -> Choice:
        """Choose for the primes in (low, high], at any length."""
        size = self._spectrum_bytes
        polynomials = (
            self._polynomial(low, high, one, size * self._scale(one)) for one in self._degrees
        )
        return _quickest(self._pairing(low, high, size), *polynomials)

    def best_as_opened(self, low: int, high: int, transform: Plan) -> Pairing | PolynomialPlan:
        """Choose for the driver's engine. After errors, that is longer than was planned."""
        size = self._driver.engine().prepared_bytes
        polynomial = self._polynomial(low, high, transform, size)
        return _quickest(self._pairing(low, high, size), polynomial).method

    def give_up_polynomials(self) -> None:
        self._degrees = {}

    def time_polynomial(self, low: int, high: int) -> bool:
        """Measure what a polynomial costs, if one may win. Give whether that is news."""
        if self._knows_summand or high <= low:
            return False
        if isinstance(self.best(low, high).method, Pairing):
            return False
        self._knows_summand = True
        try:
            summand = self._driver.time_engine(partial(_seconds_per_summand, self.costs))
            self.costs = replace(self.costs, summand=summand)
        except (ComputeError, DeviceError, MemoryError) as error:
            log.warning("Stage 2 does without a polynomial. %s", str(error).partition("\n")[0])
            self.give_up_polynomials()
        return True
