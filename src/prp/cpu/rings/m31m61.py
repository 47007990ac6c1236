"""Both fields at once. Together they tell a sum of 92 bits."""

from prp.cpu.rings.base import Fields, Width
from prp.cpu.rings.m31 import FIELD as M31
from prp.cpu.rings.m61 import FIELD as M61
from prp.cpu.rings.modular import Modular, Residues
from prp.cpu.simd import Array, Vec


class Joined(Modular):
    def _from_digit(self, digit: Vec) -> Fields:
        return [M61.from_signed(digit), M31.fold((digit & M31.q) + M31.from_signed(digit >> 31))]

    def unweigh(self, part: Residues, weight: Fields, width: Width, worst: Array) -> list[Vec]:
        """The sum is r + t (2^61 - 1) for the larger residue r, and 1 / (2^61 - 1) is -2 in M31."""
        large, small = self._rotated(part.values, weight)
        gap = M31.fold(M31.fold(M31.fold(large)) + (small ^ M31.q))
        t = M31.to_signed(M31.fold(gap + gap))
        worst[0] = worst[0].max(abs(t))
        rest, bits = large - t, self._bits(width)
        high = rest >> bits
        return [rest - (high << bits), high + (t << (-bits + 61))]
