"""Weights on their way in and out, and the split of a convolution sum into a digit and a carry.

A ring with a finite field works on sums as integers, and any other as doubles.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prp.cpu.points import Part
from prp.cpu.residues import Residues
from prp.cpu.simd import Array, Variable, Vec
from prp.transform.fields import M31, M61, Field, Modular
from prp.transform.rings import Ring

# Adding this rounds any double below 2^51 to a whole number. A larger one changes its exponent.
ROUNDER = 1.5 * 2**52
# Sums in floating point are unweighted into this unit. There the rounder is 3, whose exponent has
# just one bit, so an `or` of many rounded sums shows whether any had another exponent.
UNIT = 2.0**-51
_EXPONENT_SHIFT, _EXPONENT_OF_3 = 52, 0x400


class Strain:
    """What a thread has seen: the worst size, in UNIT, and the bits of all its rounded sums."""

    def __init__(self, worst: Array, bits: Array) -> None:
        self._arrays, self._worst, self._bits = (worst, bits), Variable(worst[0]), Variable(bits[0])
        self._new_bits: list[Vec] = []

    def note(self, size: Vec) -> None:
        self._worst.set(self._worst.get().max_size(size))

    def rounded(self, near: Vec) -> Vec:
        """Round to a multiple of UNIT. A sum that is too large can show no round-off at all."""
        lifted = near + ROUNDER * UNIT
        whole = lifted - ROUNDER * UNIT
        self.note(near - whole)
        self._new_bits.append(lifted.bits())
        if len(self._new_bits) == 2:  # AVX-512 takes both words of a point in one step
            self._bits.set(
                (self._bits.get() | self._new_bits.pop() | self._new_bits.pop()).right_now()
            )
        return whole

    def save(self) -> None:
        self._arrays[0][0], self._arrays[1][0] = self._worst.get(), self._bits.get()


def read_strain(worst: NDArray[np.float64], bits: NDArray[np.int64]) -> float:
    overflowed = (bits >> _EXPONENT_SHIFT & ~_EXPONENT_OF_3).any()
    return np.inf if overflowed else float(worst.max() / UNIT)


def sum_type(ring: Ring) -> Any:
    return np.int64 if ring.finite else np.float64


def _places(field: Modular, row: Vec, place: Vec) -> Vec:
    total = row + place
    return total.below(field.bits).choose(total, total - field.bits)


def weighted(field: Field, digit: Vec, row_weight: Vec, place_weight: Vec) -> Part:
    if isinstance(field, Modular):
        return Residues.of_signed(field, digit).rotated(_places(field, row_weight, place_weight))
    return digit.to(field.part_type) * (row_weight * place_weight)


def unweighted(field: Field, part: Part, row_weight: Vec, place_weight: Vec) -> Part:
    if isinstance(field, Modular):
        return part.rotated(_places(field, row_weight, place_weight))
    return part.to(np.float64) * (row_weight.to(np.float64) * place_weight.to(np.float64))


class Whole(NamedTuple):
    """The sum is low + high 2^61, which may be far too long for a lane. A double is in UNIT."""

    low: Vec
    high: Vec | None = None


def join(ring: Ring, views: dict[Field, Part], strain: Strain) -> Whole:
    """Take a sum as each field sees it. The files in gpu/kernels/rings/ explain the formulas."""
    if not ring.finite:
        return Whole(strain.rounded(*views.values()))
    low = views[ring.finite[-1]].centred()
    if len(ring.finite) == 1:
        share, multiple = low.to(np.float64) * (UNIT / ring.modulus), None
    else:
        gap = Residues.of_signed(M31, low) - views[M31]
        multiple = (gap + gap).centred()
        share = multiple.to(np.float64) * (UNIT / M31.q)
    if ring.floating:
        k = (strain.rounded(views[ring.floating] - share) * (1 / UNIT)).to(np.int32)
        multiple = k if multiple is None else multiple + (k << 31) - k
    else:
        strain.note(share)
    return Whole(low) if multiple is None else Whole(low - multiple, multiple)


def take_digit(ring: Ring, number: Vec, width: Array) -> tuple[Vec, Vec]:
    """Split a number into the digit nearest to zero and a carry. `width` is from Words.widths."""
    if ring.finite:
        bits, half_base = width[0], width[1]
        carry = (number + half_base) >> bits
        return number - (carry << bits), carry
    base, over_base = width[0], width[1]
    carry = (number * over_base + ROUNDER) - ROUNDER
    return number - carry * base, carry


def carry_through(
    ring: Ring, whole: Whole, factor: Vec, carry: Vec, width: Array, strain: Strain
) -> tuple[Vec, Vec]:
    """Give the digit and the carry of whole * factor + carry."""
    if whole.high is None:
        return take_digit(
            ring, carry + whole.low * (factor if ring.finite else factor * (1 / UNIT)), width
        )
    low, high = take_digit(ring, whole.low, width)
    if len(ring.fields) == 3:  # three times the carry must fit a lane, and at 0.5 it would not
        strain.note((whole.high << 6 >> width[0]).to(np.float64) * (3 / 2**9 * UNIT))
    high += whole.high << (-width[0] + M61.bits)
    digit, carry = take_digit(ring, carry + low * factor, width)
    return digit, carry + high * factor
