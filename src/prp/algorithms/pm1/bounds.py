"""The chance that P-1 finds a factor, and the bounds that save the most work."""

import itertools
import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from prp.units import require_count

LARGEST_B1, LARGEST_B2 = 10**12, 10**18
BITS_PER_B1 = 1.4427  # stage 1's exponent has about B1 / ln 2 bits
_SMALLEST_CHOSEN_B1 = 1000
_USUAL_RATIO = 20  # B2 / B1, where the search begins
# While twice the B2 takes less than this many times as long, the memory is not yet put to full use.
# A hunt then goes on until another split of its time would find so many times as much.
_STILL_CHEAP, _CLEARLY_MORE = 1.88, 1.1
_LONGEST_HUNT = 16  # times stage 1; near certainty, no other split can find clearly more
# A factor also saves a proof, its check and the risk of an error. This is their cost, in tests.
_PROOF_SHARE = 0.036
_POINTS_PER_UNIT, _LARGEST_U = 200, 24  # of the table of Dickman's function


def require_bounds(b1: int | None, b2: int | None) -> None:
    require_count(b1, "B1", 2, LARGEST_B1)
    require_count(b2, "B2", b1 or 2, LARGEST_B2)


@cache
def _dickman() -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Tabulate u and rho(u), the chance that a number n has no prime factor above n^(1/u).

    u rho(u) is the integral of rho from u - 1 to u, which the trapezoid rule gives.
    """
    u = np.arange(_POINTS_PER_UNIT * _LARGEST_U + 1) / _POINTS_PER_UNIT
    rho = np.ones(len(u))
    for i in range(_POINTS_PER_UNIT + 1, len(u)):
        first = i - _POINTS_PER_UNIT
        rho[i] = (rho[first] / 2 + rho[first + 1 : i].sum()) / (i - 0.5)
    return u, rho


def chance(p: int, bits: float, b1: int, b2: int) -> float:
    """Give the chance that P-1 finds a factor, if there is none below 2^bits.

    On average there are 1 / b factors of b bits. P-1 finds the factor 2kp + 1 if all primes of k
    are at most B1, except for one that may be as large as B2.
    """
    # Sum over the sizes that a factor can have, half a bit at a time.
    size_step = 0.5
    smallest = max(bits, math.log2(2 * p))
    sizes = smallest + size_step / 2 + np.arange(0, max(160, 7 * math.log2(b1)), size_step)
    sizes = sizes[sizes < p / 2 + 1]
    u = (sizes - math.log2(2 * p)) / math.log2(b1)  # k = B1^u
    in_stage_1 = np.interp(u, *_dickman())

    # Stage 2's prime is B1^v. Integrate over v, from 1 to log(B2) / log(B1), at 16 midpoints.
    width = math.log(max(b1, b2)) / math.log(b1) - 1
    v = 1 + width * (np.arange(16) + 0.5) / 16
    rest_is_smooth = np.interp(u[:, None] - v, *_dickman(), left=0)
    in_stage_2 = (rest_is_smooth / v).mean(axis=1) * width

    expected_factors = size_step * ((in_stage_1 + in_stage_2) / sizes).sum()
    return -math.expm1(-expected_factors)


def further_chance(p: int, bits: float, wanted: tuple[int, int], done: tuple[int, int]) -> float:
    """Give the chance of a factor that the wanted B1 and B2 find, and the done ones do not."""
    (b1, b2), (done_b1, done_b2) = wanted, done
    return chance(p, bits, b1, b2) - chance(p, bits, min(b1, done_b1), min(b2, done_b2))


def saving(p: int, bits: float, tests_saved: float, b1: int, b2: int) -> float:
    """Give the squarings that P-1 with these bounds saves on average, before its own cost."""
    return chance(p, bits, b1, b2) * (tests_saved + _PROOF_SHARE) * p


def _two_digits(bound: float) -> int:
    return int(float(f"{bound:.2g}"))


def best_bounds(
    p: int,
    bits: float,
    tests_saved: float,
    cost: Callable[[int, int], float],
    b1: int,
    b2: int,
    is_hunt: bool = False,
) -> tuple[int, int, bool]:
    """Choose whichever of `b1` and `b2` is 0. Give both, and whether P-1 is worth its cost.

    `cost(b1, b2)` is in squarings. If no bounds are worth their cost, give the usual ones.
    In a hunt a factor is wanted for its own sake, so a given B1 gets at least the B2 that suits it.
    """

    def gain(bounds: tuple[int, int]) -> float:
        return saving(p, bits, tests_saved, *bounds) - cost(*bounds)

    def allowed(wanted_b1: float, wanted_b2: float) -> tuple[int, int]:
        """Round two bounds and keep them in range. A bound that the caller gave is kept."""
        largest_b1 = min(LARGEST_B1, b2) if b2 else LARGEST_B1
        low = b1 or min(max(_two_digits(wanted_b1), _SMALLEST_CHOSEN_B1), largest_b1)
        high = b2 or min(max(_two_digits(wanted_b2), low), LARGEST_B2)
        return low, high

    start = b1 or (b2 // _USUAL_RATIO if b2 else p // 200)
    usual = best = allowed(start, _USUAL_RATIO * max(start, b1 or _SMALLEST_CHOSEN_B1))
    # Climb to the best pair of bounds, in ever finer steps.
    for stride in (2, 1.4, 1.1):
        while True:
            scales = itertools.product((1, 1 / stride, stride), repeat=2)
            neighbour = max((allowed(best[0] * s, best[1] * t) for s, t in scales), key=gain)
            if gain(neighbour) <= gain(best):
                break
            best = neighbour
    pays = gain(best) > 0
    low, high = best if pays else usual
    if is_hunt and b1 and not b2:
        high = max(high, _deepest_fair_b2(p, bits, cost, b1))
    return low, high, pays


def _deepest_fair_b2(p: int, bits: float, cost: Callable[[int, int], float], b1: int) -> int:
    """Raise B2 until the same time would find more with half of it and a larger B1."""

    def is_fair(b2: int) -> bool:
        half = max(b1, b2 // 2)
        stage_1, with_half, whole = (cost(b1, bound) for bound in (b1, half, b2))
        if whole > _LONGEST_HUNT * stage_1:
            return False
        is_cheap = whole - stage_1 < _STILL_CHEAP * (with_half - stage_1)
        larger_b1 = b1 + max(0, int((whole - with_half) / BITS_PER_B1))
        own = chance(p, bits, b1, b2) * (_CLEARLY_MORE if is_cheap else 1)
        return chance(p, bits, larger_b1, half) < own

    b2 = b1
    for stride in (4, 2, 1.4, 1.1):
        while b2 < LARGEST_B2 and is_fair(higher := math.ceil(b2 * stride)):
            b2 = higher
    return min(max(_two_digits(b2), b1), LARGEST_B2)
