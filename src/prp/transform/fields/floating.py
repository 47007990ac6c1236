"""Complex floating point, with tables that are as exact as their type allows."""

from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any, ClassVar

import gmpy2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from prp.transform.fields.base import Field, Points

_PRECISION = 96
_ANCHORS = 1024  # roots of each order that GMP works out; the others are small turns of these

Complexes = NDArray[np.complex128]


@lru_cache(maxsize=32)
def _anchors(order: int) -> tuple[int, Complexes, Complexes]:
    """Give a step, w^e rounded for each multiple e of it, and what the rounding left out."""
    step = -(-order // _ANCHORS)
    with gmpy2.context(precision=_PRECISION):
        leap, exact = gmpy2.root_of_unity(order, order - step), [gmpy2.mpc(1)]
        for _ in range(order // step + 1):
            exact.append(exact[-1] * leap)
        rounded = [complex(root) for root in exact]
        left_out = [complex(root - near) for root, near in zip(exact, rounded, strict=True)]
    return step, np.array(rounded), np.array(left_out)


def _roots_minus_one(order: int, exponents: ArrayLike) -> Complexes:
    angles = np.asarray(exponents) * (2 * np.pi / order)
    return np.asarray(-2 * np.sin(angles / 2) ** 2 - 1j * np.sin(angles))


@dataclass(frozen=True)
class Floating(Field):
    bits_at_4m: float  # the most bits a word that it holds alone, at a length of 4M

    exact: ClassVar[bool] = False

    def conjugating_power(self, order: int) -> int:
        return -1

    def _points(self, numbers: Complexes) -> Points:
        return np.stack([numbers.real, numbers.imag], -1).astype(self.part_type)

    def roots(self, order: int, exponents: ArrayLike, divisor: int = 1) -> Points:
        step, rounded, left_out = _anchors(order)
        nearest, rest = np.divmod(np.asarray(exponents) % order + step // 2, step)
        turn = _roots_minus_one(order, np.arange(step) - step // 2)[rest]
        points = self._points(rounded[nearest] + (left_out[nearest] + rounded[nearest] * turn))
        points[np.abs(points) < 2.0**-56] = 0  # on an axis
        return np.asarray(points / self.part_type(divisor))

    def nudges(self, order: int, exponents: ArrayLike) -> Points:
        return self._points(_roots_minus_one(order, exponents))

    def half_sums_and_gaps(self, order: int) -> Points:
        return self.roots(order, np.arange(order))

    def stretch(self, order: int, exponent: int) -> float:
        """Give by what share a stored root is longer than 1, because of its rounding."""
        x, y = map(Fraction, self.roots(order, exponent).tolist())
        return float(x * x + y * y - 1) / 2

    def weights(self, phases: NDArray[np.int64], length: int, scale: Any = 1) -> NDArray[Any]:
        with gmpy2.context(precision=_PRECISION):
            factor = gmpy2.mpfr(gmpy2.mpq(scale))
            exact = [factor * gmpy2.exp2(gmpy2.mpfr(phase) / length) for phase in phases.tolist()]
        return np.array([float(weight) for weight in exact], self.part_type)
