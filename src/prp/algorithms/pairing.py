"""Cover the primes of stage 2 with few pairs (m, j), each of which serves m D - j and m D + j."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from prp.algorithms.primes import prime_count, prime_flags

_SEGMENT = 2**22  # numbers that are paired at a time
_STEPS = (2, 6, 12, 18, 330, *range(30, 210, 30), *range(210, 2310, 210), *range(2310, 10**4, 2310))


@dataclass(frozen=True)
class Costs:
    """Seconds on one engine."""

    squaring: float
    pair: float  # multiplying by one difference
    step: float  # from one power of H to the next


@cache
def _totient(step: int) -> int:
    return sum(math.gcd(j, step) == 1 for j in range(step))


@dataclass(frozen=True)
class Pairing:
    """`step` is D, and each j has a buffer. Those beyond D / 2 give a prime more partners."""

    step: int
    buffers: int

    @property
    def offsets(self) -> list[int]:
        coprime = (j for j in itertools.count(1, 2) if math.gcd(j, self.step) == 1)
        return list(itertools.islice(coprime, self.buffers))

    def seconds(self, low: int, high: int, costs: Costs) -> float:
        """Estimate the time to cover (low, high]."""
        sparsity = self.step / _totient(self.step)
        reach = self.buffers * sparsity  # the largest j
        partners = 2 * reach / self.step * sparsity / math.log(high)  # that are prime, on average
        pairs = prime_count(low, high) * (1 - partners / (1 + partners) / 2)
        return pairs * costs.pair + ((high - low + reach) / self.step + reach / 2) * costs.step

    def walk(self, low: int, high: int) -> Iterator[tuple[int, list[int]]]:
        """Give each m in turn, with the buffers to use there, to cover the primes in (low, high].

        When m comes, every prime below m D less the largest j has been served.
        """
        step, offsets = self.step, self.offsets
        reach, rows = offsets[-1], max(1, _SEGMENT // step)
        first, end = (low + 1 + step // 2) // step, (high + step // 2) // step + 1
        left = np.zeros(0, np.bool_)
        for start in range(first, end, rows):
            count, base = min(rows, end - start), start * step - reach
            wanted = prime_flags(base, base + count * step + 2 * reach)
            wanted[: max(0, low + 1 - base)] = wanted[max(0, high + 1 - base) :] = False
            wanted[: len(left)] = left
            sides = [[wanted[reach + j :: step][:count] for j in (-j, j)] for j in offsets]
            used = np.zeros((count, len(offsets)), np.bool_)
            for i, (below, above) in enumerate(sides):
                used[:, i] = below & above
                below[used[:, i]] = above[used[:, i]] = False
            for i, (below, above) in enumerate(sides[: -(-_totient(step) // 2)]):  # with no partner
                used[:, i] |= below | above
                below[:] = above[:] = False
            left = wanted[count * step :]
            for row in range(count):
                yield start + row, np.flatnonzero(used[row]).tolist()


def choose_pairing(low: int, high: int, buffers: int, costs: Costs) -> Pairing:
    """Take the quickest that fits. D's own primes must lie below the range: no j gives them."""
    fits = (
        Pairing(step, count)
        for step in _STEPS
        if all(step % q for q in (3, 5, 7, 11, 13) if q > low)
        for count in {buffers, *(k * -(-_totient(step) // 2) for k in (1, 2, 3, 4, 6, 8, 12, 16))}
        if _totient(step) <= 2 * count <= 2 * buffers
    )
    return min(fits, key=lambda one: (one.seconds(low, high, costs), one.step, one.buffers))
