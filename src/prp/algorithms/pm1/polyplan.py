"""Plan the polynomial stage 2 of P-1: the step D, and how many values to compute at a time."""

import itertools
import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

from prp.algorithms.pm1.pairplan import Costs, totient
from prp.algorithms.pm1.shortcut import SMALL_PRIMES, Shortcut, allows
from prp.engine import cyclic_length

HIGHEST_PLAIN_DEGREE = 512
_FEWEST_VALUES = 8  # in a round. Plain sums are worked out so many at a time.
_MOST_PLAIN_VALUES, _MOST_VALUES_PER_DEGREE = 128, 32  # more would gain next to nothing
_VALUES_PER_DEGREE_BETWEEN_CHECKS = 48  # a check works out one value directly; this makes that 1%

# Costs, in links: multiplications that also fill a slot.
_PER_VALUE = 4  # two for its term, one for its carry, and one to multiply it in
_PER_SPECTRUM_READ = 0.15
_SET_UP_LINKS_PER_DEGREE = 17
_PER_NEW_SLOT = 1.5  # the system must find its memory, and clear it
# These are in single multiplications, which for a small number take much longer than a link.
_SET_UP_CALLS_PER_DEGREE = 4
_POWERS = 600  # of H, at the start and in the checks


class Progression(NamedTuple):
    """The numbers 0, gap, 2 gap, and so on."""

    gap: int
    length: int

    @property
    def span(self) -> int:
        return self.gap * (self.length - 1)


@cache
def _offsets(step: int) -> tuple[int, tuple[Progression, ...]]:
    """Take each class that is coprime to D once, up to its sign, by the Chinese remainder theorem.

    For a prime power q = p^e in D, those modulo q are D / q times 1 + i + p j, with i < p - 1.
    """
    first, progressions = 0, []
    for prime in SMALL_PRIMES:
        if (prime_power := math.gcd(step, prime ** step.bit_length())) > 1:
            unit = step // prime_power
            first += unit
            if prime > 3:  # modulo 3, the sign gives the other class
                progressions.append(Progression(unit, prime - 1))
            if prime_power > prime:
                progressions.append(Progression(unit * prime, prime_power // prime))
    return first % step, tuple(progressions)


@dataclass(frozen=True)
class PolynomialPlan:
    step: int  # D
    values: int  # in a round
    plain: bool = False  # whether a value is a plain sum, with no transform across the spectra

    @property
    def first_offset(self) -> int:
        """A number coprime to D is m D - u or m D + u, for one of the offsets u."""
        return _offsets(self.step)[0]

    @property
    def progressions(self) -> tuple[Progression, ...]:
        """An offset is the first one, plus a member of each of these."""
        return _offsets(self.step)[1]

    @property
    def reach(self) -> int:
        """Give the largest offset, which is a few times D."""
        return self.first_offset + sum(progression.span for progression in self.progressions)

    @property
    def degree(self) -> int:
        return totient(self.step) // 2

    @property
    def buffers(self) -> int:
        """Count the coefficients and the terms."""
        return 3 * self.degree + 1 + self.values

    @property
    def numbers_between_checks(self) -> int:
        return _VALUES_PER_DEGREE_BETWEEN_CHECKS * self.degree * self.step

    def multiples(self, low: int, high: int) -> range:
        """Give the m whose values cover (low, high]. The value of -m is that of m."""
        first, last = (low - self.reach) // self.step + 1, (high + self.reach) // self.step
        return range(max(0, first), last + 1)

    def _round_seconds(self, values: int, costs: Costs) -> float:
        n = self.degree
        if self.plain:
            own = values * ((n + 1) * costs.summand + _PER_VALUE * costs.link)
        else:
            length = cyclic_length(2 * n + values)
            own = length * math.log2(length) * costs.level + values * _PER_VALUE * costs.link
        return own + _PER_SPECTRUM_READ * (3 * n + values) * costs.link

    def _set_up_seconds(self, values: int, costs: Costs) -> float:
        """The lines of its products have about 5 n points in all."""
        n = self.degree
        links = n * _SET_UP_LINKS_PER_DEGREE + (3 * n + values) * _PER_NEW_SLOT
        calls = n * _SET_UP_CALLS_PER_DEGREE + _POWERS
        return links * costs.link + 5 * n * math.log2(2 * n) * costs.level + calls * costs.pair

    def seconds(self, low: int, high: int, costs: Costs) -> float:
        """Estimate the time to cover the primes in (low, high]."""
        rounds, rest = divmod(len(self.multiples(low, high)) - 1, self.values)
        full, last = (self._round_seconds(values, costs) for values in (self.values, rest + 1))
        return self._set_up_seconds(self.values if rounds else rest, costs) + rounds * full + last


@cache
def _steps(largest_prime: int) -> list[int]:
    """List the choices for D. Each is the largest of its degree, and beats all lower degrees.

    The values cover only numbers coprime to D, so stage 1 must have covered the primes of D.
    """
    primes = [q for q in SMALL_PRIMES if q <= largest_prime]
    multipliers = [k for k in range(1, 40) if pow(math.prod(primes), 5, k) == 0]
    primorials = list(itertools.accumulate(primes, operator.mul))[1:]
    candidates = {k * primorial for primorial in primorials for k in multipliers}
    steps = [0]
    for step in sorted(candidates, key=lambda step: (totient(step), -step)):
        if step > steps[-1]:
            steps.append(step)
    return steps[1:]


def _values_to_try(degree: int, room: int, plain: bool) -> Iterator[int]:
    if plain:
        yield min(_MOST_PLAIN_VALUES, room - room % _FEWEST_VALUES)
        return
    most = min(room, _MOST_VALUES_PER_DEGREE * degree)
    yield most
    # A few less may fill a shorter line. Each has at least two thirds of the next one's points.
    line = cyclic_length((2 * degree + most) * 2 // 3)
    while line < 2 * degree + most:
        if line - 2 * degree >= _FEWEST_VALUES:
            yield line - 2 * degree
        line = cyclic_length(line + 1)


@lru_cache(maxsize=256)
def _fitting_plans(
    largest_prime: int, buffers: int, degrees: range, plain: bool
) -> list[PolynomialPlan]:
    plans = []
    for step in _steps(largest_prime):
        degree = totient(step) // 2
        room = buffers - 3 * degree - 1
        if degree in degrees and room >= _FEWEST_VALUES:
            plans += [PolynomialPlan(step, n, plain) for n in _values_to_try(degree, room, plain)]
    return plans


def choose_polynomial(
    low: int,
    high: int,
    buffers: int,
    degrees: range,
    costs: Costs,
    plain: bool = False,
    shortcut: Shortcut | None = None,
) -> PolynomialPlan | None:
    """Give the quickest plan for (low, high] that fits, if any does."""
    plans = _fitting_plans(min(low, SMALL_PRIMES[-1]), buffers, degrees, plain)
    allowed = (plan for plan in plans if allows(shortcut, plan.step, low))
    best = min(allowed, key=lambda plan: plan.seconds(low, high, costs), default=None)
    if best is None:
        return None
    needed = max(_FEWEST_VALUES, len(best.multiples(low, high)))
    return PolynomialPlan(best.step, min(best.values, needed), plain)
