"""Plan the polynomial stage 2 of P-1: the step D, and how many values to compute at a time."""

import math
from dataclasses import dataclass
from functools import lru_cache

from prp.algorithms.pm1.pairplan import Costs, totient

# The choices for D. Many small prime factors leave few offsets coprime to it.
_STEPS = (6, 12, 18, *range(30, 1050, 30), *range(1050, 4621, 210))
_FEWEST_VALUES, _MOST_VALUES = 8, 128  # in a round; more would gain next to nothing
# A direct evaluation costs about as much as `degree` values do, and then a residue must be read.
# These keep that to a few percent.
_BATCH_PER_DEGREE, _SMALLEST_BATCH = 48, 8192

# Costs, in multiplications by a difference.
_PER_VALUE = 4.9  # two exchanges for a term; untangling, a carry and a multiplication for a value
_PER_SPECTRUM_READ = 0.19
_DIRECT_PER_DEGREE, _SET_UP_PER_DEGREE = 9, 30
_POWERS = 600  # of H, at the start and in the checks
_CHECKS = 9  # that even a short stage gets


@dataclass(frozen=True)
class PolynomialPlan:
    step: int  # D
    values: int  # in a round

    @property
    def offsets(self) -> list[int]:
        """A number coprime to D is m D - u or m D + u, for one of these u."""
        return [u for u in range(1, self.step // 2, 2) if math.gcd(u, self.step) == 1]

    @property
    def degree(self) -> int:
        return totient(self.step) // 2

    @property
    def buffers(self) -> int:
        """Count the coefficients and the terms."""
        return 3 * self.degree + 1 + self.values

    @property
    def batch(self) -> int:
        """One in so many values is compared with a direct evaluation."""
        return max(_SMALLEST_BATCH, _BATCH_PER_DEGREE * self.degree)

    def nearest_multiple(self, number: int) -> int:
        """Give the m whose value covers a number."""
        return (number + self.step // 2 - 1) // self.step

    def seconds(self, low: int, high: int, costs: Costs) -> float:
        """Estimate the time to cover the primes in (low, high]."""
        n, count = self.degree, (high - low) / self.step + 1
        reads = self.buffers / min(self.values, count)
        checks = _CHECKS + count / self.batch
        pairs = count * (_PER_VALUE + _PER_SPECTRUM_READ * reads) + _POWERS
        pairs += n * (_SET_UP_PER_DEGREE + checks * _DIRECT_PER_DEGREE)
        summands = (count + n) * (n + 1)
        return pairs * costs.pair + summands * costs.summand


@lru_cache(maxsize=64)
def _fitting_plans(largest_prime: int, buffers: int, highest_degree: int) -> list[PolynomialPlan]:
    plans = []
    for step in _STEPS:
        # The values cover only numbers coprime to D, so stage 1 must have covered its primes.
        if any(step % q == 0 for q in (3, 5, 7, 11, 13, 17, 19, 23, 29, 31) if q > largest_prime):
            continue
        degree = totient(step) // 2
        room = min(_MOST_VALUES, buffers - 3 * degree - 1)
        values = room - room % _FEWEST_VALUES  # the engines work out that many at a time
        if degree <= highest_degree and values >= _FEWEST_VALUES:
            plans.append(PolynomialPlan(step, values))
    return plans


def choose_polynomial(
    low: int, high: int, buffers: int, highest_degree: int, costs: Costs
) -> PolynomialPlan | None:
    """Give the quickest plan for (low, high] that fits, if any does."""
    plans = _fitting_plans(min(low, 31), buffers, highest_degree)
    return min(plans, key=lambda plan: plan.seconds(low, high, costs), default=None)
