"""Vectors of numbers modulo q = 2^bits - 1. They lie in [0, q], so zero has two forms."""

from dataclasses import dataclass, replace
from typing import Any

from prp.cpu.simd import Vec
from prp.transform.fields import Modular


@dataclass
class Residues:
    """They have the operations of Vec that a transform needs."""

    field: Modular
    vec: Vec

    @staticmethod
    def of_signed(field: Modular, number: Vec) -> "Residues":
        """Take any number whose size is below q 2^bits."""
        high = number >> field.bits
        high += (high >> 63) & field.q
        return Residues(field, number & field.q) + Residues(field, high)

    def centred(self) -> Vec:
        """Give the number nearest to zero that has this residue."""
        return self.vec.below(self.field.q // 2 + 1).choose(self.vec, self.vec - self.field.q)

    def constant(self, number: Any) -> "Residues":
        return replace(self, vec=self.vec.constant(number))

    def _folded(self, number: Vec) -> "Residues":
        """2^bits is 1. This takes [0, 2q] into [0, q]."""
        return replace(self, vec=(number & self.field.q) + number.unsigned_shift(self.field.bits))

    def rotated(self, places: Vec) -> "Residues":
        """Multiply by 2^places, for up to `bits` places."""
        wrapped = self.vec.unsigned_shift(-places + self.field.bits)
        return replace(self, vec=((self.vec << places) & self.field.q) + wrapped)

    def __add__(self, other: "Residues") -> "Residues":
        return self._folded(self.vec + other.vec)

    def __neg__(self) -> "Residues":
        return replace(self, vec=self.vec ^ self.field.q)

    def __sub__(self, other: "Residues") -> "Residues":
        return self + -other

    def __mul__(self, other: "Residues") -> "Residues":
        return self._sum_of_products([(self.vec, other.vec)])

    def dot(
        self,
        factor: "Residues",
        other: "Residues",
        other_factor: "Residues",
        plus: "Residues | None",
    ) -> "Residues":
        total = self._sum_of_products([(self.vec, factor.vec), (other.vec, other_factor.vec)])
        return total if plus is None else total + plus

    def _sum_of_products(self, pairs: list[tuple[Vec, Vec]]) -> "Residues":
        """Take one or two products. Nothing here reaches 2^64."""
        outer = middle = self.vec.constant(0)
        if self.field.bits == 31:
            total = sum((a.short_product(b) for a, b in pairs), outer)
            return self._folded((total & self.field.q) + self._folded(total.unsigned_shift(31)).vec)
        for a, b in pairs:  # cut at bit 31, the high halves meet at 2^62, which is 2
            (a0, a1), (b0, b1) = ((x & (2**31 - 1), x.unsigned_shift(31)) for x in (a, b))
            outer += a0.short_product(b0) + a1.short_product(b1 + b1)
            middle += a0.short_product(b1) + a1.short_product(b0)
        total = outer + ((middle << 31) & self.field.q) + middle.unsigned_shift(30)
        return self._folded(self._folded(total).vec)
