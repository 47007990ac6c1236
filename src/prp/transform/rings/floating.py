"""Complex floating point, with correctly rounded tables."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

import gmpy2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from prp.transform.rings.base import Points, Ring

_PRECISION = 96


@lru_cache(maxsize=16)
def _root_factors(order: int) -> tuple[list[Any], list[Any]]:
    """Two short tables whose products give every root of this order."""
    step = math.isqrt(order) + 1
    with gmpy2.context(precision=_PRECISION):
        root = gmpy2.root_of_unity(order, order - 1)
        small, large = [gmpy2.mpc(1)], [gmpy2.mpc(1)]
        for _ in range(step):
            small.append(small[-1] * root)
        leap = small.pop()
        for _ in range(step):
            large.append(large[-1] * leap)
    return small, large


@dataclass(frozen=True)
class Floating(Ring):
    kind: type[np.floating[Any]]
    bits_at_4m: float

    exact: ClassVar[bool] = False

    @property
    def part_types(self) -> tuple[type[np.number[Any]], ...]:
        return (self.kind,)

    def max_bits(self, length: int) -> float:
        return self.bits_at_4m - 0.275 * math.log2(length / 2**22)

    def conjugating_power(self, order: int) -> int:
        return -1

    def _points(self, real: ArrayLike, imag: ArrayLike) -> Points:
        return np.stack([real, imag], -1)[..., None].astype(self.kind)

    def roots(self, order: int, exponents: ArrayLike, divisor: int = 1) -> Points:
        small, large = _root_factors(order)
        distinct, places = np.unique(np.asarray(exponents) % order, return_inverse=True)
        with gmpy2.context(precision=_PRECISION):
            values = [
                complex(large[e // len(small)] * small[e % len(small)]) for e in distinct.tolist()
            ]
        table = np.array(values, np.complex128)
        parts = table.view(np.float64)
        parts[np.abs(parts) < 2.0**-60] = 0
        table = table[places].reshape(np.shape(exponents))
        return self._points(table.real / divisor, table.imag / divisor)

    def roots_minus_one(self, order: int, exponents: ArrayLike) -> Points:
        """For a small angle, r + r (w^e - 1) is nearly as exact as a stored root."""
        angle = np.asarray(exponents) * (2 * np.pi / order)
        return self._points(-2 * np.sin(angle / 2) ** 2, -np.sin(angle))

    def half_sums_and_gaps(self, order: int) -> Points:
        return self.roots(order, np.arange(order))

    def weights(
        self, phases: NDArray[np.int64], length: int, divisor: int
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        with gmpy2.context(precision=_PRECISION):
            exact = [gmpy2.exp2(gmpy2.mpfr(e) / length) for e in phases.tolist()]
            both = [[float(weight), float(1 / (weight * divisor))] for weight in exact]
        table = np.array(both, self.kind)
        return table[:, :1], table[:, 1:]
