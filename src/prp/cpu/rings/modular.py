"""What the exact rings share. A number modulo q = 2^e - 1 lies in [0, q]: zero has two forms."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prp.cpu.rings.base import Fields, Width
from prp.cpu.simd import Array, Vec
from prp.transform.rings import modular
from prp.transform.rings.base import Ring


@dataclass(frozen=True)
class Field:
    e: int
    # Adds up one or two products, and leaves the last fold to its caller.
    dot: Callable[[list[tuple[Vec, Vec]]], Vec]

    @property
    def q(self) -> int:
        return (1 << self.e) - 1

    def fold(self, x: Vec) -> Vec:
        """2^e is 1. This takes [0, 2q] into [0, q]."""
        return (x & self.q) + x.above(self.e)

    def rotate(self, x: Vec, places: Vec) -> Vec:
        return ((x << places) & self.q) + x.above(-places + self.e)

    def from_signed(self, x: Vec) -> Vec:
        return x + ((x >> 63) & self.q)

    def to_signed(self, x: Vec) -> Vec:
        return x.below(self.q // 2 + 1).choose(x, x - self.q)


@dataclass
class Residues:
    fields: tuple[Field, ...]
    values: Fields

    def _each(self, step: Callable[..., Vec], *others: "Residues") -> "Residues":
        rows = zip(self.fields, self.values, *(other.values for other in others), strict=True)
        return Residues(self.fields, [step(*row) for row in rows])

    def __add__(self, other: "Residues") -> "Residues":
        return self._each(lambda field, a, b: field.fold(a + b), other)

    def __neg__(self) -> "Residues":
        return self._each(lambda field, a: a ^ field.q)

    def __sub__(self, other: "Residues") -> "Residues":
        return self + -other

    def __mul__(self, other: "Residues") -> "Residues":
        return self._each(lambda field, a, b: field.fold(field.dot([(a, b)])), other)

    def dot(
        self, b: "Residues", c: "Residues", d: "Residues", plus: "Residues | None"
    ) -> "Residues":
        total = self._each(lambda field, *x: field.fold(field.dot([x[:2], x[2:]])), b, c, d)
        return total if plus is None else total + plus


class Modular:
    sums: Any = np.int64

    def __init__(self, ring: modular.Modular, storage: Any, fields: tuple[Field, ...]) -> None:
        self.ring: Ring = ring
        self.storage, self._fields = storage, fields

    def part(self, fields: Fields) -> Residues:
        return Residues(self._fields, fields)

    def fields(self, part: Residues) -> Fields:
        return part.values

    def weight(self, row: Fields, place: Fields, unwrapped: Vec, inverse: bool) -> Fields:
        def places(field: Field, a: Vec, b: Vec) -> Vec:
            total = unwrapped.choose(a + b, a + b + (1 if inverse else -1))
            total = total.below(field.e).choose(total, total - field.e)
            return total if inverse else total + ((total >> 63) & field.e)

        return [places(*each) for each in zip(self._fields, row, place, strict=True)]

    def _rotated(self, values: Fields, weight: Fields) -> Fields:
        return [f.rotate(x, by) for f, x, by in zip(self._fields, values, weight, strict=True)]

    def _from_digit(self, digit: Vec) -> Fields:
        return [self._fields[0].from_signed(digit)]

    def weigh(self, digit: Vec, weight: Fields) -> Residues:
        return self.part(self._rotated(self._from_digit(digit), weight))

    def unweigh(self, part: Residues, weight: Fields, width: Width, worst: Array) -> list[Vec]:
        whole = self._fields[0].to_signed(self._rotated(part.values, weight)[0])
        worst[0] = worst[0].max(abs(whole))
        return [whole]

    def _bits(self, width: Width) -> Vec:
        small = width.small_bits.to(self.sums)
        return width.big.choose(small + 1, small)

    def take_digit(self, value: Vec, width: Width) -> tuple[Vec, Vec]:
        bits = self._bits(width)
        carry = ((value >> (bits - 1)) + 1) >> 1
        return value - (carry << bits), carry

    def strain(self, worst: NDArray[Any]) -> float:
        return float(worst[0] / self._fields[-1].q)
