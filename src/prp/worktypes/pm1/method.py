"""Choose stage 2's method and its length, from the measured speed and the memory allowed."""

import bisect
import logging
import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from prp.algorithms.pm1.pairing import Squares
from prp.algorithms.pm1.pairplan import Costs, Pairing, choose_pairing
from prp.algorithms.pm1.polyplan import HIGHEST_PLAIN_DEGREE, PolynomialPlan, choose_polynomial
from prp.algorithms.pm1.shortcut import Shortcut, shortcut_for
from prp.diagnostics.startup import rough_seconds
from prp.engine import Engine, cyclic_length
from prp.errors import ComputeError, DeviceError
from prp.running.driver import Driver
from prp.transform.plan import Plan
from prp.worktypes.pm1 import memory

_LONGEST = 1.6  # times the task's own length; no polynomial is worth more
_HIGHEST_DEGREE = 2**24  # its slots would take 200 GiB, even for the smallest number
_MOST_BABY_STEPS = 2000
# In squarings. A polynomial is timed only if it could win at these costs.
_HOPEFUL_LINK, _HOPEFUL_LEVEL, _HOPEFUL_SUMMAND = 1, 0.03, 0.005
# Stage 2 is slower than its timings, which have no checksums and keep their operands in the cache.
_SLOWDOWNS = {"cpu": 1.2, "gpu": 1.06}
_TIMING_SECONDS = 0.1  # roughly, for one product of polynomials

log = logging.getLogger(__name__)


class Stretch(NamedTuple):
    """What stage 2 still has to cover: the primes in (low, high], and the shortcut's multiples."""

    low: int
    high: int
    shortcut: Shortcut | None = None


@dataclass(frozen=True)
class Choice:
    method: Pairing | PolynomialPlan
    transform: Plan
    seconds: float


def _quickest(*choices: Choice | None) -> Choice:
    return min(filter(None, choices), key=lambda choice: choice.seconds)


def highest_degree(transform: Plan, plain: bool = False) -> int:
    """Give the highest degree of a polynomial whose sums the transform has room for, or 0."""
    if not transform.length:  # big integers
        return _HIGHEST_DEGREE
    degrees = range(1, (HIGHEST_PLAIN_DEGREE if plain else _HIGHEST_DEGREE) + 1)
    holds = partial(transform.holds_sums_of, plain=plain)
    return bisect.bisect(degrees, False, key=lambda n: not holds(2 * n + 1))


def _slowdown(engine: Engine) -> float:
    return _SLOWDOWNS.get(engine.info.backend, 1)


def time_costs(engine: Engine) -> Costs:
    """Time what P-1 is made of."""
    x = engine.load(engine.modulus.dense_residue(seed=1))  # GMP would be quick with a short number
    steps, other = Squares(engine, x, 2, 1), engine.prepare(x)  # equal ones would make x zero

    def pairs(count: int) -> None:
        for _ in range(count):
            engine.mul(x, steps.prepared, minus=other)

    repeats = partial(engine.square, x), pairs, lambda count: steps.advance_to(steps.n + count)
    squaring, pair, step = (rough_seconds(engine, repeat) for repeat in repeats)
    return Costs(squaring, pair * _slowdown(engine), step * _slowdown(engine))


def _with_polynomial_costs(costs: Costs, points: int, plain: bool, engine: Engine) -> Costs:
    """Time the parts of a polynomial whose lines have so many points. Three slots stand for all."""
    x = engine.load(engine.modulus.dense_residue(seed=1))
    coefficient, term, output = engine.bank(3)
    for slot in (coefficient, term):
        engine.prepare(x, into=slot)

    def links(count: int) -> None:
        engine.mul_each(x, [term] * count, [output] * count)

    link = min(rough_seconds(engine, links) for _ in range(3))  # most of the time goes into these

    def seconds(values: int, degree: int, terms: int, plain: bool) -> float:
        def convolve(count: int) -> None:
            lists = [output] * values, [coefficient] * (2 * degree + 1), [term] * terms
            for _ in range(count):
                engine.convolve(*lists, terms - values, lambda: None, plain)

        return rough_seconds(engine, convolve)

    length = cyclic_length(max(32, min(points, int(_TIMING_SECONDS / link))))
    across = seconds(1, length // 4, length, plain=False)
    costs = replace(
        costs, link=link * _slowdown(engine), level=across / (length * math.log2(length))
    )
    if not plain:
        return costs
    values, degree = (8, 24) if costs.pair > 0.005 else (64, 64)  # a slow device needs only a few
    # Both have the same fixed costs. The bound is for a machine that is disturbed in between.
    shorter, longer = (seconds(values, n, values + 2 * n, True) for n in (degree, 2 * degree))
    return replace(costs, summand=max(longer - shorter, longer / 4) / (values * degree))


class Stage2Chooser:
    def __init__(self, driver: Driver) -> None:
        self._driver, self._own = driver, driver.ladder.rung.plan
        costs, self._has_timed_polynomial = driver.time_engine(time_costs), False
        self.costs = replace(
            costs,
            link=_HOPEFUL_LINK * costs.squaring,
            level=_HOPEFUL_LEVEL * costs.squaring,
            summand=_HOPEFUL_SUMMAND * costs.squaring,
        )
        self._usable_bytes = memory.usable_bytes(driver.backend, driver.settings.memory)
        self._spectrum_bytes = driver.engine().prepared_bytes
        memory.warn_if_short(driver.backend, self._usable_bytes, self._spectrum_bytes)
        self.most_buffers = memory.most_slots()  # this is lowered if an allocation fails
        self._has_plain_sums = bool(driver.backend.device)
        # For each transform, and for each kind of sum, the degrees that no shorter one holds.
        self._degrees: dict[tuple[Plan, bool], range] = {}
        for plain in (False, True) if self._has_plain_sums else (False,):
            lowest = 1
            for transform in self._transforms():
                degrees = range(lowest, highest_degree(transform, plain) + 1)
                self._degrees[transform, plain], lowest = degrees, max(lowest, degrees.stop)

    def _longer(self, transform: Plan) -> Plan | None:
        """The CPU engine has lengths between the usual ones, some of which are quick."""
        if self._driver.backend.name == "cpu":
            quickest = self._driver.backend.family().plans(transform, transform.length + 1)[0]
            if quickest != transform:
                return quickest
        return transform.longer()

    def _transforms(self) -> list[Plan]:
        """A polynomial adds up many products, so it may need a longer transform than a test."""
        transforms = [self._own]
        if self._own.length and self._driver.settings.options.length is None:
            longest = _LONGEST * self._own.length
            while (longer := self._longer(transforms[-1])) and longer.length <= longest:
                transforms.append(longer)
        return transforms

    def _scale(self, transform: Plan) -> float:
        return transform.length / self._own.length if self._own.length else 1

    def _pairing(self, stretch: Stretch, spectrum_bytes: int) -> Choice:
        low, high, shortcut = stretch
        fitting = memory.buffers_in(self._driver.backend, self._usable_bytes, spectrum_bytes)
        buffers = max(1, min(fitting, self.most_buffers, _MOST_BABY_STEPS))
        pairing = choose_pairing(low, high, buffers, self.costs, shortcut)
        return Choice(pairing, self._own, pairing.seconds(low, high, self.costs))

    def _polynomial(
        self, stretch: Stretch, transform: Plan, plain: bool, degrees: range, spectrum_bytes: int
    ) -> Choice | None:
        low, high, shortcut = stretch
        fitting = memory.slots_in(self._driver.backend, self._usable_bytes, spectrum_bytes)
        buffers = min(fitting, self.most_buffers)
        plan = choose_polynomial(low, high, buffers, degrees, self.costs, plain, shortcut)
        if plan is None:
            return None
        return Choice(plan, transform, plan.seconds(low, high, self.costs) * self._scale(transform))

    def best(self, stretch: Stretch) -> Choice:
        """Choose at any length."""
        size = self._spectrum_bytes
        polynomials = (
            self._polynomial(stretch, one, plain, degrees, int(size * self._scale(one)))
            for (one, plain), degrees in self._degrees.items()
        )
        return _quickest(self._pairing(stretch, size), *polynomials)

    def best_from_the_start(self, low: int, high: int) -> tuple[Stretch, float]:
        """Give what a new stage 2 for the primes in (low, high] must cover, and its seconds."""
        choice = self.best(Stretch(low, high))
        plan = choice.method
        if isinstance(plan, Pairing) or not (shortcut := shortcut_for(plan.step, low, high)):
            return Stretch(low, high), choice.seconds
        seconds = plan.seconds(shortcut.start, high, self.costs) * self._scale(choice.transform)
        return Stretch(shortcut.start, high, shortcut), seconds

    def best_as_opened(self, stretch: Stretch, transform: Plan) -> Pairing | PolynomialPlan:
        """Choose for the driver's engine. After errors, that is longer than was planned."""
        size = self._driver.engine().prepared_bytes
        polynomials = (
            self._polynomial(stretch, transform, plain, range(1, degrees.stop), size)
            for (one, plain), degrees in self._degrees.items()
            if one == transform
        )
        return _quickest(self._pairing(stretch, size), *polynomials).method

    def give_up_polynomials(self) -> None:
        self._degrees = {}

    def time_polynomial(self, low: int, high: int) -> bool:
        """Measure what a polynomial costs, if one may win. Give whether that is news."""
        if self._has_timed_polynomial or high <= low:
            return False
        plan = self.best(Stretch(low, high)).method
        if isinstance(plan, Pairing):
            return False
        self._has_timed_polynomial, points = True, 2 * plan.degree + plan.values
        try:
            timing = partial(_with_polynomial_costs, self.costs, points, self._has_plain_sums)
            self.costs = self._driver.time_engine(timing)
        except (ComputeError, DeviceError, MemoryError) as error:
            log.warning("Stage 2 does without a polynomial. %s", str(error).partition("\n")[0])
            self.give_up_polynomials()
        return True
