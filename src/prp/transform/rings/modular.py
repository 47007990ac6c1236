"""Exact arithmetic in GF(q^2), the numbers x + iy modulo a Mersenne prime q = 2^e - 1.

q^2 - 1 is a multiple of 2^(e + 1), so there are roots of unity for any length here. 2 has order
e, so its N-th root is a power of 2, and a weight is a rotation. A ring may use two such fields
at once, and join their results by the Chinese remainder theorem.
"""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from prp.transform.rings.base import Points, Ring

Pair: TypeAlias = tuple[int, int]
Parts: TypeAlias = NDArray[np.uint64]

_SMALL_PRIMES = (2, 3, 5, 7, 11, 13)


def _product(a: Pair, b: Pair, q: int) -> Pair:
    return (a[0] * b[0] - a[1] * b[1]) % q, (a[0] * b[1] + a[1] * b[0]) % q


def _power(base: Pair, exponent: int, q: int) -> Pair:
    result = (1, 0)
    for bit in f"{exponent:b}":
        result = _product(_product(result, result, q), base if bit == "1" else (1, 0), q)
    return result


@cache
def _generator(q: int) -> Pair:
    """Give a number whose powers hold the roots of every order in use.

    The root of order 8 is to be (1 - i) times a power of two, so that it needs no multiplication.
    """
    size, root_of_half = q * q - 1, 1 << q.bit_length() // 2
    return next(
        g
        for g in zip(itertools.count(1), itertools.repeat(1))
        if _power(g, size // 8, q) == (root_of_half, q - root_of_half)
        and all(size % prime or _power(g, size // prime, q) != (1, 0) for prime in _SMALL_PRIMES)
    )


@lru_cache(maxsize=64)
def _root_factors(order: int, q: int) -> tuple[Parts, Parts]:
    """Two short tables whose products give every root of this order."""
    assert (q * q - 1) % order == 0
    step, root = math.isqrt(order) + 1, _power(_generator(q), (q * q - 1) // order, q)
    small, large = (
        np.array(
            list(itertools.accumulate([(1, 0), *[r] * (step - 1)], lambda a, b: _product(a, b, q))),
            np.uint64,
        )
        for r in (root, _power(root, step, q))
    )
    return small, large


@dataclass(frozen=True)
class Modular(Ring):
    exponents: tuple[int, ...]  # the e of each field

    exact: ClassVar[bool] = True

    @property
    def part_types(self) -> tuple[type[np.number[Any]], ...]:
        return tuple(np.uint64 if e > 32 else np.uint32 for e in self.exponents)

    @property
    def fields(self) -> tuple[Ring, ...]:
        return tuple(replace(self, name=f"m{e}", exponents=(e,)) for e in self.exponents)

    @property
    def moduli(self) -> Parts:
        return np.array([2**e - 1 for e in self.exponents], np.uint64)

    def max_bits(self, length: int) -> float:
        """Keep 8.5 standard deviations of a sum below 0.45 of the modulus."""
        return (sum(self.exponents) - 2.53) / 2 - math.log2(length) / 4

    def worst_case_bits(self, length: int) -> float:
        """With no more bits than this, no digits at all can take a sum past 0.45 of the modulus.

        Weighted digits stay below 2^bits, a difference doubles that, and 1.1 allows for the
        carry that some of them hold.
        """
        return (sum(self.exponents) + math.log2(0.45 / (2 * 1.1**2 * length))) / 2

    def conjugating_power(self, order: int) -> int:
        (power,) = {q % order for q in self.moduli.tolist()}
        return int(power)

    def times(self, a: Parts, b: Parts) -> Parts:
        """Multiply parts by halves, since NumPy has no wider integers. 2^(2 half) is 2."""
        half = np.array(self.exponents, np.uint64) // 2 + 1
        (a1, a0), (b1, b0) = np.divmod(a, 1 << half), np.divmod(b, 1 << half)
        high, low = np.divmod(a0 * b1 + a1 * b0, 1 << (half - 1))
        return np.asarray((a0 * b0 + 2 * a1 * b1 + (low << half) + high) % self.moduli)

    def multiply(self, a: Points, b: Points) -> Points:
        (x, y), (u, v), q = np.moveaxis(a, -2, 0), np.moveaxis(b, -2, 0), self.moduli
        parts = self.times(x, u) + q - self.times(y, v), self.times(x, v) + self.times(y, u)
        return np.stack(parts, -2) % q

    def _over(self, points: Points, divisor: int) -> Points:
        inverse = np.array([pow(divisor, -1, q) for q in self.moduli.tolist()], np.uint64)
        return self.times(points, inverse)

    def roots(self, order: int, exponents: ArrayLike, divisor: int = 1) -> Points:
        tables = [_root_factors(order, q) for q in self.moduli.tolist()]
        small, large = (np.stack(both, -1) for both in zip(*tables, strict=True))
        high, low = np.divmod(np.asarray(exponents) % order, len(small))
        return self.multiply(self._over(large, divisor)[high], small[low])

    def roots_minus_one(self, order: int, exponents: ArrayLike) -> Points:
        points = self.roots(order, exponents)
        points[..., 0, :] = (points[..., 0, :] + self.moduli - 1) % self.moduli
        return points

    def half_sums_and_gaps(self, order: int) -> Points:
        powers, q = np.arange(order), self.moduli
        up, down = (self.roots(order, sign * powers, 2)[:, 0] for sign in (1, -1))
        return np.asarray(np.stack([up + down, up + q - down], -2) % q)

    def weights(
        self, phases: NDArray[np.int64], length: int, divisor: int
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """A weight is given as its number of places to rotate by."""
        assert divisor == 1
        orders = np.array(self.exponents)
        places = phases[:, None] * [pow(length, -1, e) for e in self.exponents]
        return (places % orders).astype(np.int32), (-places % orders).astype(np.int32)
