"""Exact arithmetic in GF(q^2): the numbers x + iy modulo a Mersenne prime q = 2^bits - 1.

q^2 - 1 is a multiple of 2^(bits + 1), so there are roots of unity for any length in use. The
number 2 has order `bits`, so its N-th root is a power of 2, and a weight only rotates bits.
"""

import itertools
import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from prp.transform.fields.base import Field, Points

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


def _first_powers(base: Pair, count: int, q: int) -> Parts:
    powers = [(1, 0)]
    while len(powers) < count:
        powers.append(_product(powers[-1], base, q))
    return np.array(powers, np.uint64)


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
    """Give two short tables whose products are all the roots of this order."""
    assert (q * q - 1) % order == 0
    step, root = math.isqrt(order) + 1, _power(_generator(q), (q * q - 1) // order, q)
    return _first_powers(root, step, q), _first_powers(_power(root, step, q), step, q)


@dataclass(frozen=True)
class Modular(Field):
    bits: int

    exact: ClassVar[bool] = True

    @property
    def q(self) -> int:
        return (1 << self.bits) - 1

    def conjugating_power(self, order: int) -> int:
        return self.q % order

    def times(self, a: Parts, b: Parts | int) -> Parts:
        """Multiply parts by their halves, since NumPy has no wider integers. 2^(2 half) is 2."""
        half = self.bits // 2 + 1
        (a1, a0), (b1, b0) = divmod(a, 1 << half), divmod(np.uint64(b), 1 << half)
        high, low = divmod(a0 * b1 + a1 * b0, 1 << (half - 1))
        return np.asarray((a0 * b0 + 2 * a1 * b1 + (low << half) + high) % self.q)

    def multiply(self, a: Points, b: Points) -> Points:
        x, y, u, v = a[..., 0], a[..., 1], b[..., 0], b[..., 1]
        real = self.times(x, u) + self.q - self.times(y, v)
        return np.stack([real, self.times(x, v) + self.times(y, u)], -1) % self.q

    def roots(self, order: int, exponents: ArrayLike, divisor: int = 1) -> Points:
        small, large = _root_factors(order, self.q)
        high, low = np.divmod(np.asarray(exponents) % order, len(small))
        return self.multiply(self.times(large, pow(divisor, -1, self.q))[high], small[low])

    def nudges(self, order: int, exponents: ArrayLike) -> Points:
        return self.roots(order, exponents)

    def half_sums_and_gaps(self, order: int) -> Points:
        up, down = (self.roots(order, sign * np.arange(order), 2)[:, 0] for sign in (1, -1))
        return np.asarray(np.stack([up + down, up + self.q - down], -1) % self.q)

    def weights(self, phases: NDArray[np.int64], length: int, scale: Any = 1) -> NDArray[Any]:
        """A weight is given as the number of places to rotate by. `scale` is a power of two."""
        up, down = (part.bit_length() for part in Fraction(scale).as_integer_ratio())
        assert Fraction(2**up, 2**down) == scale
        return ((phases * pow(length, -1, self.bits) + up - down) % self.bits).astype(np.uint32)
