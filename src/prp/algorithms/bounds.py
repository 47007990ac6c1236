"""The chance that P-1 finds a factor, and the bounds that save the most work."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

LARGEST_B1, LARGEST_B2 = 10**8, 10**12
BITS_PER_B1 = 1.4427  # of the exponent in stage 1
_SMALLEST_CHOICE = 1000
_USUAL_RATIO = 20
_PROOF_SHARE = 0.036  # a factor also saves a test's proof, its checking and its risk of error
_GRID, _LARGEST_U = 200, 24


def usual_bits(p: int) -> float:
    """Guess how far a number has been trial factored, for a task that does not say."""
    return min(77 + 3 * math.log2(p / 130e6), 2.85 * math.log2(p)) // 1


@cache
def _dickman() -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Tabulate rho(u), the chance that n has no prime above n^(1/u).

    u rho(u) is the integral of rho from u - 1 to u.
    """
    u = np.arange(_GRID * _LARGEST_U + 1) / _GRID
    rho = np.ones(len(u))
    for i in range(_GRID + 1, len(u)):
        rho[i] = (rho[i - _GRID] / 2 + rho[i - _GRID + 1 : i].sum()) / (i - 0.5)
    return u, rho


def chance(p: int, bits: float, b1: int, b2: int) -> float:
    """Factors of b bits come at a rate of 1 / b, and P-1 finds those whose k is smooth."""
    first = max(bits, math.log2(2 * p))
    b = first + 0.25 + np.arange(0, 160, 0.5)
    b = b[b < p / 2 + 1]
    u = (b - math.log2(2 * p)) / math.log2(b1)
    smooth = np.interp(u, *_dickman())
    ratio = math.log(max(b1, b2)) / math.log(b1)
    large = 1 + (ratio - 1) * (np.arange(16) + 0.5) / 16  # the large prime is b1 to this power
    rest = np.interp(u[:, None] - large, *_dickman(), left=0)
    smooth += (rest / large).mean(axis=1) * (ratio - 1)
    return -math.expm1(-0.5 * (smooth / b).sum())


def _round(bound: float) -> int:
    return int(float(f"{bound:.2g}"))


def best_bounds(
    p: int, bits: float, saved: float, cost: Callable[[int, int], float], b1: int, b2: int
) -> tuple[int, int, bool]:
    """Fill in whichever bound is 0, and tell whether P-1 pays. `cost` is in squarings."""

    def gain(bounds: tuple[int, int]) -> float:
        return chance(p, bits, *bounds) * (saved + _PROOF_SHARE) * p - cost(*bounds)

    def moved(bounds: tuple[int, int], first: float, second: float) -> tuple[int, int]:
        low = b1 or min(max(_round(bounds[0] * first), _SMALLEST_CHOICE), LARGEST_B1, b2 or 2**63)
        return low, b2 or min(max(_round(bounds[1] * second), low), LARGEST_B2)

    start = b1 or (b2 // _USUAL_RATIO if b2 else p // 200)
    usual = best = moved((start, _USUAL_RATIO * max(start, b1 or _SMALLEST_CHOICE)), 1, 1)
    for stride in (2, 1.4, 1.1):
        ways = [(stride**i, stride**k) for i in (0, -1, 1) for k in (0, -1, 1)]
        while gain(better := max((moved(best, *way) for way in ways), key=gain)) > gain(best):
            best = better
    return (*best, True) if gain(best) > 0 else (*usual, False)
