"""A ring is the fields in which a product is computed, side by side.

Each field gives its own view of every convolution sum: a finite field gives the sum modulo its
prime, and floating point gives an estimate. The carry joins those views into the whole sum, so
more fields hold more bits a word. docs/algorithm.md compares the rings.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from prp.transform import fields
from prp.transform.fields import Field, Floating, Modular

_4M = 2**22
# A carry is about 2^bits sqrt(length), and three times that must fit in 64 bits.
_MOST_BITS_AT_4M = 49.1
# An error past 0.55 looks like a small one. In a long transform it comes with many errors near 0.5,
# which give it away. A short one cannot count on that, so it keeps a wider margin.
_FEW_WORDS = 16 * 1024


def most_bits_for_carry(length: int) -> float:
    return _MOST_BITS_AT_4M - math.log2(length / _4M) / 2


@dataclass(frozen=True)
class Ring:
    fields: tuple[Field, ...]  # floating point first, if there is any
    odd_factors: tuple[int, ...]  # a length is one of these times a power of two
    longest: int

    @property
    def name(self) -> str:
        return "".join(field.name for field in self.fields)

    @property
    def floating(self) -> Floating | None:
        return next((field for field in self.fields if isinstance(field, Floating)), None)

    @property
    def finite(self) -> tuple[Modular, ...]:
        return tuple(field for field in self.fields if isinstance(field, Modular))

    @property
    def exact(self) -> bool:
        return self.floating is None

    @property
    def modulus(self) -> int:
        """The finite fields together tell a sum modulo this."""
        return math.prod(field.q for field in self.finite)

    @property
    def needs_fp64(self) -> bool:
        return fields.FP64 in self.fields

    @property
    def point_bytes(self) -> int:
        return sum(field.point_bytes for field in self.fields)

    @property
    def digit_type(self) -> type[np.signedinteger[Any]]:
        return np.int64 if len(self.fields) > 1 else np.int32

    def max_bits(self, length: int) -> float:
        """Give the most bits a word that a length is trusted with (docs/performance.md)."""
        finite_bits, octaves = sum(field.bits for field in self.finite), math.log2(length / _4M)
        if self.floating is None:  # keep 8.5 standard deviations of a sum below 0.45 of the modulus
            return (finite_bits - 13.53) / 2 - octaves / 4
        bits = self.floating.bits_at_4m + finite_bits / 2 - 0.275 * octaves
        if length < _FEW_WORDS:
            bits -= 0.2
        return min(bits, most_bits_for_carry(length))

    def worst_case_bits(self, length: int) -> float:
        """With no more bits than this, no digits at all strain a sum past its limit.

        The largest digits, all alike, give sums 3 sqrt(length) times as large as random ones do.
        Round-off grows with them. In an exact ring, weighted digits stay below 2^bits, a difference
        doubles that, and 1.1 allows for the carry that some of them hold.
        """
        if self.floating:
            return self.max_bits(length) - math.log(3 * math.sqrt(length), 4)
        return math.log2(self.modulus * 0.45 / (2 * 1.1**2 * length)) / 2


_ANY_ODD = (1, 3, 5, 7, 9, 11, 13, 15)
# Both finite fields have roots of order 9, and the larger has them of order 5. They have those of
# order 7 and 11 too, but such lengths are no faster than the next.
_ODD_IN_M61, _ODD_IN_M31 = (1, 3, 5, 9), (1, 3, 9)
_M = 2**20

FP64 = Ring((fields.FP64,), _ANY_ODD, 88 * _M)
FP32 = Ring((fields.FP32,), _ANY_ODD, 32 * _M)
M31 = Ring((fields.M31,), _ODD_IN_M31, 32 * _M)
M61 = Ring((fields.M61,), _ODD_IN_M61, 88 * _M)
M31M61 = Ring((fields.M31, fields.M61), _ODD_IN_M31, 48 * _M)
FP32M61 = Ring((fields.FP32, fields.M61), _ODD_IN_M61, 48 * _M)
FP32M31M61 = Ring((fields.FP32, fields.M31, fields.M61), _ODD_IN_M31, 36 * _M)

RINGS = {ring.name: ring for ring in (FP64, FP32, M31, M61, M31M61, FP32M61, FP32M31M61)}
