"""Vectors of complex numbers in any field, and the arrays that hold them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from prp.cpu import simd
from prp.cpu.residues import Residues
from prp.cpu.simd import CACHE_LINE, Array, Index, Vec
from prp.transform.fields import Field, Modular, Points

Part: TypeAlias = Any  # the real or the imaginary parts: a Vec, or in a finite field Residues

_HUGE_PAGE = 2 * 2**20
_MAPPED = 32 * 2**20  # once freed, glibc gives such a block back, but may keep a smaller one


@dataclass
class Point:
    """A complex number in each lane."""

    field: Field
    real: Part
    imag: Part
    factors: "tuple[Point, Point] | None" = None  # of a product, so that a sum can fuse with it

    @staticmethod
    def of(field: Field, real: Vec, imag: Vec) -> "Point":
        if isinstance(field, Modular):
            return Point(field, Residues(field, real), Residues(field, imag))
        return Point(field, real, imag)

    @property
    def vecs(self) -> tuple[Vec, Vec]:
        return (self.real.vec, self.imag.vec) if self.field.exact else (self.real, self.imag)

    def constant(self, point: Points) -> "Point":
        return self._with(*map(self.real.constant, point))

    def _with(self, real: Part, imag: Part) -> "Point":
        return Point(self.field, real, imag)

    def __add__(self, other: "Point") -> "Point":
        if other.factors:
            return other.factors[0].mul_add(other.factors[1], self)
        return self._with(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: "Point") -> "Point":
        if other.factors:  # a butterfly also needs the sum, and then this costs only two operations
            return self.scaled(2.0) - (self + other)
        return self._with(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: "Point") -> "Point":
        product = self.mul_add(other, None)
        return product if self.field.exact else replace(product, factors=(self, other))

    def mul_add(self, factor: "Point", addend: "Point | None") -> "Point":
        """Give self * factor + addend, which in floating point is four fused operations."""
        a, b, c, d = self.real, self.imag, factor.real, factor.imag
        real, imag = (addend.real, addend.imag) if addend else (None, None)
        return self._with(a.dot(c, -b, d, real), a.dot(d, b, c, imag))

    def nudged(self, nudge: "Point") -> "Point":
        """Multiply a root by another, which comes from `Field.nudges`."""
        return self.mul_add(nudge, None if self.field.exact else self)

    def scaled(self, factor: Part) -> "Point":
        return self._with(self.real * factor, self.imag * factor)

    def times_minus_i(self) -> "Point":
        return self._with(self.imag, -self.real)

    def conjugate(self) -> "Point":
        return self._with(self.real, -self.imag)


def transpose(tile: list[Point]) -> list[Point]:
    reals, imags = (simd.transpose([point.vecs[part] for point in tile]) for part in range(2))
    return [Point.of(tile[0].field, *parts) for parts in zip(reals, imags, strict=True)]


@dataclass
class PointArray:
    """Each item is a vector of real parts and then one of imaginary parts."""

    field: Field
    array: Array

    def after(self, items: Index | int) -> "PointArray":
        return PointArray(self.field, self.array.after(items * 2 * self.array.code.lanes))

    def __getitem__(self, at: Index | int) -> Point:
        return Point.of(self.field, self.array[at * 2], self.array[at * 2 + 1])

    def __setitem__(self, at: Index | int, point: Point) -> None:
        self.array[at * 2], self.array[at * 2 + 1] = point.vecs

    def load(self, count: int, stride: Index | int = 1) -> list[Point]:
        return [self[stride * i] for i in range(count)]

    def store(self, points: Iterable[Point], stride: Index | int = 1) -> None:
        for i, point in enumerate(points):
            self[stride * i] = point


def roots_at(field: Field, table: Array, first: Index | int, count: int) -> list[Point]:
    """Read a table of single complex numbers, each into every lane."""
    parts = [table.after(first * 2).in_every_lane(i) for i in range(2 * count)]
    return [Point.of(field, parts[2 * i], parts[2 * i + 1]) for i in range(count)]


def aligned_zeros(shape: tuple[int, ...], dtype: Any, huge: bool = False) -> NDArray[Any]:
    """Start an array on a cache line, so that no vector straddles two, or else on a huge page.

    NumPy asks Linux for huge pages only if it allocates at least two of them.
    """
    size, alignment = (
        int(np.prod(shape)) * np.dtype(dtype).itemsize,
        _HUGE_PAGE if huge else CACHE_LINE,
    )
    if size > _MAPPED // 2:  # the pages that are never touched cost nothing
        size = max(size, _MAPPED)
    raw: NDArray[Any] = np.zeros(size + 2 * alignment, np.uint8)
    return np.ndarray(shape, dtype, raw.data, -raw.ctypes.data % alignment)


def aligned(values: NDArray[Any], dtype: Any = None) -> NDArray[Any]:
    copy = aligned_zeros(values.shape, dtype or values.dtype)
    copy[...] = values
    return copy
