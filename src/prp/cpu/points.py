"""Complex numbers over any ring, LANES at a time, and arrays of them for traced functions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prp.cpu import simd
from prp.cpu.rings import ARITHMETIC, BY_STORAGE
from prp.cpu.rings.base import Arithmetic, Part
from prp.cpu.simd import LANES, Array, Index, Vec, aligned_zeros
from prp.transform.rings import base


@dataclass
class CVec:
    arithmetic: Arithmetic
    real: Part
    imag: Part

    @staticmethod
    def of(arithmetic: Arithmetic, vecs: list[Vec]) -> "CVec":
        half = len(vecs) // 2
        return CVec(arithmetic, arithmetic.part(vecs[:half]), arithmetic.part(vecs[half:]))

    @property
    def vecs(self) -> list[Vec]:
        return [*self.arithmetic.fields(self.real), *self.arithmetic.fields(self.imag)]

    def constant(self, point: base.Points) -> "CVec":
        """Give a point from one of the ring's tables, in every lane."""
        return CVec.of(self.arithmetic, [self.vecs[0].constant(x) for x in point.ravel()])

    def _with(self, real: Part, imag: Part) -> "CVec":
        return CVec(self.arithmetic, real, imag)

    def __add__(self, other: "CVec") -> "CVec":
        return self._with(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: "CVec") -> "CVec":
        return self._with(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: "CVec") -> "CVec":
        return self.mul_add(other, None)

    def mul_add(self, factor: "CVec", addend: "CVec | None") -> "CVec":
        """Give self * factor + addend, which in floating point is four fused operations."""
        a, b, c, d = self.real, self.imag, factor.real, factor.imag
        real, imag = (addend.real, addend.imag) if addend else (None, None)
        return self._with(a.dot(c, -b, d, real), a.dot(d, b, c, imag))

    def scaled(self, factor: Part) -> "CVec":
        return self._with(self.real * factor, self.imag * factor)

    def plus_real(self, addend: Part) -> "CVec":
        return self._with(self.real + addend, self.imag)

    def times_minus_i(self) -> "CVec":
        return self._with(self.imag, -self.real)

    def conjugate(self) -> "CVec":
        return self._with(self.real, -self.imag)


def transpose(tile: list[CVec]) -> list[CVec]:
    planes = [simd.transpose(list(plane)) for plane in zip(*(u.vecs for u in tile), strict=True)]
    return [CVec.of(tile[0].arithmetic, list(vecs)) for vecs in zip(*planes, strict=True)]


class PointArray:
    """The shape is (n, part and field, LANES), or (n, part, field, 1) to fill every lane alike.

    A list of indices stands for a list of elements.
    """

    def __init__(self, array: Array) -> None:
        self.arithmetic, self._array = BY_STORAGE[array.dtype], array
        self._size = 2 * len(self.arithmetic.ring.part_types)

    def __getitem__(self, at: Index | int | list[Index]) -> Any:
        if isinstance(at, list):
            return [self[one] for one in at]
        load = self._array.vector if self._array.dimensions == 3 else self._array.number
        return CVec.of(self.arithmetic, [load(at * self._size + i) for i in range(self._size)])

    def __setitem__(self, at: Index | int | list[Index], item: Any) -> None:
        for one, point in zip(at, item, strict=True) if isinstance(at, list) else [(at, item)]:
            for i, vec in enumerate(point.vecs):
                self._array[one * self._size + i] = vec

    def prefetch(self, at: Index) -> None:
        self._array.prefetch(at * self._size, self._size)


class Roots(NamedTuple):
    """A table from tables.twiddles or tables.nudges, in both directions."""

    forward: Any
    inverse: Any

    def at(self, index: Index, inverse: bool) -> CVec:
        has_inverses = self.forward.arithmetic.ring.exact
        root: CVec = (self.inverse if inverse and has_inverses else self.forward)[index]
        return root.conjugate() if inverse and not has_inverses else root


def traced(function: Callable[..., None]) -> Callable[..., None]:
    return simd.trace(function, lambda array: PointArray(array) if array.dimensions > 2 else array)


def new_points(ring: base.Ring, count: int) -> NDArray[Any]:
    return aligned_zeros((count, 2 * len(ring.part_types), LANES), ARITHMETIC[ring.name].storage)


def in_lanes(ring: base.Ring, points: base.Points) -> NDArray[Any]:
    """Pack each LANES points of a table into one element."""
    rows = points.reshape(-1, LANES, 2 * len(ring.part_types))
    packed = new_points(ring, len(rows))
    packed[...] = rows.transpose(0, 2, 1)
    return packed


def in_every_lane(ring: base.Ring, points: base.Points) -> NDArray[Any]:
    flat = points.reshape(-1, 2, len(ring.part_types), 1)
    return np.ascontiguousarray(flat, ARITHMETIC[ring.name].storage)


def both_ways(
    pack: Callable[[base.Ring, base.Points], NDArray[Any]], ring: base.Ring, table: base.Points
) -> Roots:
    packed = [pack(ring, direction) for direction in table]
    return Roots(packed[0], packed[-1])
