"""fp64 and fp32: a part is a plain vector, and a sum must be rounded."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prp.cpu.rings.base import Fields, Width
from prp.cpu.simd import Array, Vec
from prp.transform.rings import floating
from prp.transform.rings.base import Ring


class Floating:
    def __init__(self, ring: floating.Floating) -> None:
        self.ring: Ring = ring
        self.storage = self.sums = ring.kind

    def part(self, fields: Fields) -> Vec:
        return fields[0]

    def fields(self, part: Vec) -> Fields:
        return [part]

    def weight(self, row: Fields, place: Fields, unwrapped: Vec, inverse: bool) -> Fields:
        product = row[0] * place[0]
        return [unwrapped.choose(product, product + product if inverse else product * 0.5)]

    def weigh(self, digit: Vec, weight: Fields) -> Vec:
        return digit * weight[0]

    def unweigh(self, part: Vec, weight: Fields, width: Width, worst: Array) -> list[Vec]:
        near = part * weight[0]
        whole = near.rounded()
        worst[0], worst[1] = worst[0].max(abs(near - whole)), worst[1].max(abs(near))
        return [whole]

    def take_digit(self, value: Vec, width: Width) -> tuple[Vec, Vec]:
        base, over_base = width.small_base.to(self.sums), width.over_small_base.to(self.sums)
        carry = (value * width.big.choose(over_base * 0.5, over_base)).rounded()
        return value - carry * width.big.choose(base * 2, base), carry

    def strain(self, worst: NDArray[Any]) -> float:
        """Larger sums have too few places left to show their round-off."""
        roundoff, largest_sum = worst
        return float(roundoff) if largest_sum < 2.0 ** (np.finfo(self.sums).nmant - 1) else math.inf
