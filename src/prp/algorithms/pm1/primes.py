"""Primes in a range, by a sieve that needs memory only for that range."""

import math
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Flags: TypeAlias = NDArray[np.bool_]

_SEGMENT = 2**22  # how many numbers are sieved at a time
_LARGEST_DIVISOR = 2**20  # of the sieve; its square is above any B1


def prime_flags(start: int, end: int) -> Flags:
    """Tell for each n in range(start, end) whether it is prime. `start` may be negative.

    Above 2^40, a number with no factor up to 2^20 passes too. That only costs stage 2 some time.
    """
    flags = np.ones(end - start, np.bool_)
    flags[: max(0, 2 - start)] = False
    if end > 4:
        largest = min(math.isqrt(end - 1), _LARGEST_DIVISOR)
        for q in np.flatnonzero(prime_flags(0, largest + 1)).tolist():
            # Strike out the multiples of q, from q^2 or from the first one in the range.
            flags[max(q * q - start, -start % q) :: q] = False
    return flags


def primes_between(low: int, high: int) -> Iterator[int]:
    """Give the primes in (low, high]."""
    for start in range(low + 1, high + 1, _SEGMENT):
        flags = prime_flags(start, min(start + _SEGMENT, high + 1))
        yield from (start + np.flatnonzero(flags)).tolist()


def prime_count(low: float, high: float) -> float:
    """Estimate how many primes lie in (low, high]."""

    def below(x: float) -> float:
        return x / (math.log(x) - 1.08) if x > 20 else 0.43 * x

    return max(0.0, below(high) - below(low))
