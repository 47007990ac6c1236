"""Plan stage 2 of P-1, so that one multiplication often serves two primes.

The multiplication for a pair (m, j) serves both m D - j and m D + j. Each offset j takes a buffer
on the device. More buffers give each prime more chances of a partner that is prime too.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from prp.algorithms.pm1.primes import Flags, prime_count, prime_flags
from prp.algorithms.pm1.shortcut import SMALL_PRIMES, Shortcut, allows

_SEGMENT = 2**22  # how many numbers are sieved and paired at a time
# The choices for D. Many small prime factors leave few offsets coprime to it.
_STEPS = (2, 6, 12, 18, 330, *range(30, 210, 30), *range(210, 2310, 210), *range(2310, 10**4, 2310))


@dataclass(frozen=True)
class Costs:
    """The seconds that each operation of P-1 takes on one engine."""

    squaring: float
    pair: float  # multiplying by one difference
    step: float  # going from one m, or one j, to the next
    # A polynomial also needs these.
    link: float = math.inf  # one multiplication of many, which also fills a slot
    level: float = math.inf  # one slot's part in one radix-2 level of a transform across spectra
    summand: float = math.inf  # one coefficient's part in one plain sum


@cache
def totient(step: int) -> int:
    """Count the numbers below D that are coprime to it. D has only small prime factors."""
    count = step
    for q in SMALL_PRIMES:
        if step % q == 0:
            count -= count // q
    return count


def _fewest_buffers(step: int) -> int:
    """Count the offsets up to D / 2. With those, every prime is m D - j or m D + j for some m."""
    return math.ceil(totient(step) / 2)


@dataclass(frozen=True)
class Pairing:
    step: int  # D
    buffers: int  # one for each offset j

    @property
    def offsets(self) -> list[int]:
        coprime = (j for j in itertools.count(1, 2) if math.gcd(j, self.step) == 1)
        return list(itertools.islice(coprime, self.buffers))

    def seconds(self, low: int, high: int, costs: Costs) -> float:
        """Estimate the time to cover the primes in (low, high]."""
        sparsity = self.step / totient(self.step)
        reach = self.buffers * sparsity  # the largest j
        # How many of a prime's possible partners are prime too, on average.
        partners = 2 * reach / self.step * sparsity / math.log(high)
        paired_share = partners / (1 + partners)
        pairs = prime_count(low, high) * (1 - paired_share / 2)
        steps = (high - low + reach) / self.step + reach / 2
        return pairs * costs.pair + steps * costs.step

    def walk(
        self, low: int, high: int, shortcut: Shortcut | None = None
    ) -> Iterator[tuple[int, list[int]]]:
        """Cover the primes in (low, high]: give each m in turn, with the indices of its offsets.

        By the time that m is given, every prime below m D - (the largest j) has been served.
        """
        step, offsets = self.step, self.offsets
        reach = offsets[-1]
        first_m = (low + 1 + step // 2) // step
        end_m = (high + step // 2) // step + 1
        rows_per_segment = max(1, _SEGMENT // step)
        carried_over = np.zeros(0, np.bool_)  # segments overlap by twice the reach
        for m in range(first_m, end_m, rows_per_segment):
            rows = min(rows_per_segment, end_m - m)
            # unserved[i] says whether base + i is a prime that still needs a multiplication.
            base = m * step - reach
            unserved = prime_flags(base, base + rows * step + 2 * reach)
            if shortcut:
                shortcut.add_multiples(unserved, base)
            unserved[: max(0, low + 1 - base)] = False
            unserved[max(0, high + 1 - base) :] = False
            unserved[: len(carried_over)] = carried_over
            used = self._serve(unserved, rows, offsets)
            carried_over = unserved[rows * step :]
            for row in range(rows):
                yield m + row, np.flatnonzero(used[row]).tolist()

    def _serve(self, unserved: Flags, rows: int, offsets: list[int]) -> Flags:
        """Choose the pairs for one segment, and strike their primes out of `unserved`."""
        reach = offsets[-1]
        # For each j, views of the flags of m D - j and of m D + j, with an entry for each m.
        sides = [
            (unserved[reach - j :: self.step][:rows], unserved[reach + j :: self.step][:rows])
            for j in offsets
        ]
        used = np.zeros((rows, len(offsets)), np.bool_)
        # First take the pairs in which both numbers are prime.
        for i, (below, above) in enumerate(sides):
            both = below & above
            used[:, i] = both
            below[both] = above[both] = False
        # Each prime that found no partner gets a multiplication of its own, at the nearest m.
        for i, (below, above) in enumerate(sides[: _fewest_buffers(self.step)]):
            used[:, i] |= below | above
            below[:] = above[:] = False
        return used


def choose_pairing(
    low: int, high: int, buffers: int, costs: Costs, shortcut: Shortcut | None = None
) -> Pairing:
    """Give the quickest pairing for (low, high] that needs at most `buffers` buffers."""
    choices = []
    for step in _STEPS:
        # Offsets are coprime to D, so no pair serves a prime that divides D.
        if any(step % q == 0 for q in (3, 5, 7, 11, 13) if q > low):
            continue
        if not allows(shortcut, step, low):
            continue
        fewest = _fewest_buffers(step)
        counts = {buffers} | {multiple * fewest for multiple in (1, 2, 3, 4, 6, 8, 12, 16)}
        choices += [Pairing(step, count) for count in counts if fewest <= count <= buffers]
    return min(choices, key=lambda one: (one.seconds(low, high, costs), one.step, one.buffers))
