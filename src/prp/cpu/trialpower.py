"""2^p modulo many candidates at once, with each number held in two doubles.

A number is high + low. The high part is a multiple of a power of two B, which is near the square
root of f, and the low part is no larger than B. A fused multiply-add gives the exact rest of a
rounded product, so all sums are exact. Only the quotients are estimates, which leave |x| < 0.8 f.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from prp.algorithms.trial.engine import LIMB_MASK
from prp.algorithms.trial.tiles import COLUMNS, Grid
from prp.cpu.codelets import Call, Program, codelet
from prp.cpu.simd import Array, Index, Variable, Vec, widest_lanes
from prp.cpu.sums import ROUNDER

# A squaring is a long chain of dependent steps, so several vectors go through it side by side.
_VECTORS = 8


class Number(NamedTuple):
    high: Vec
    low: Vec


class Rounders(NamedTuple):
    """Adding one of these rounds a sum to a multiple of 1, of B or of B^2."""

    one: Vec
    base: Vec
    base_squared: Vec


def _add_product(total: Vec, a: Vec, b: Vec) -> tuple[Vec, Vec]:
    """`total` includes a rounder. Give the new total, and what its rounding has left out."""
    rounded = a.times_plus(b, total)
    return rounded, a.times_plus(b, total - rounded)


def _plain(product: Vec) -> Vec:
    """Keep a product from being fused with a later sum."""
    return Vec(product.builder, product.value)


class Divisor(NamedTuple):
    minus_f: Number
    reciprocal: Vec
    digit_rounder: Vec  # to a multiple of B; it also makes up for the rounder that `top` lacks

    @staticmethod
    def of(f: Number, rounders: Rounders) -> "Divisor":
        reciprocal = f.low.constant(1) / (f.high + f.low)
        digit_rounder = rounders.base_squared.times_plus(reciprocal, rounders.base)
        return Divisor(Number(-f.high, -f.low), reciprocal, digit_rounder)


def square(x: Number, scale: Vec, divisor: Divisor, rounders: Rounders) -> Number:
    """Give x^2 scale modulo f, by a long division whose quotient has two digits in base B.

    A rounder is not added and taken off again, but borrowed from a term that is added later.
    """
    minus_f, reciprocal, digit_rounder = divisor
    high, low = _plain(x.high * scale), _plain(x.low * scale)

    # The multiples of B^2: `top` lends its rounder to `total`.
    top = high.times_plus(x.high, -rounders.base_squared)
    total = high.times_plus(x.high, -top)
    upper_digit = top.times_plus(reciprocal, digit_rounder) - rounders.base
    top = upper_digit.times_plus(minus_f.high, top)  # exact, since these nearly cancel
    total, one_rest = _add_product(total, high + high, x.low)
    total, other_rest = _add_product(total, upper_digit, minus_f.low)

    # The multiples of B: `upper` lends its rounder to `lower`.
    upper = total + (top - rounders.base)
    lower, one_rest = _add_product(one_rest + rounders.base + other_rest, low, x.low)
    lower_digit = (upper + lower).times_plus(reciprocal, rounders.one) - rounders.one
    upper = lower_digit.times_plus(minus_f.high, upper)  # exact, since these nearly cancel
    lower, other_rest = _add_product(lower, lower_digit, minus_f.low)
    return Number(upper + lower, one_rest + other_rest)


def candidates(cells: Vec, terms: Array, rounder: Vec) -> Number:
    """Give a constant, plus a product of two linear terms for the column and one for the row."""
    total, low = terms.in_every_lane(0) + rounder, terms.in_every_lane(1)
    for at, place in ((2, cells & (COLUMNS - 1)), (6, cells >> (COLUMNS.bit_length() - 1))):
        steps = place.to(np.int32).to(np.float64)
        one, other = (
            steps.times_plus(terms.in_every_lane(i + 1), terms.in_every_lane(i))
            for i in (at, at + 2)
        )
        total, rest = _add_product(total, one, other)
        low = low + rest
    carry = low + rounder - rounder
    return Number(total - rounder + carry, low - carry)


def _low_bits(number: Number, rounders: Rounders, integers: Array) -> Vec:
    """With its rounder added, a double's lowest bits are those of the integer that it holds."""
    high, low = (number.high + rounders.base).bits(), (number.low + rounders.one).bits()
    return (high << integers.in_every_lane(0)) + low


@codelet
def _power(
    call: Call,
    *,
    cells: Array,
    residues: Array,
    distances: Array,
    terms: Array,
    constants: Array,
    integers: Array,
    scales: Array,
    squarings: Index,
) -> None:
    """`call.item` is the number of cells."""
    for vector in call.loop(call.item + (call.lanes - 1) >> call.lanes.bit_length() - 1):
        rounders = Rounders(*map(constants.in_every_lane, range(3)))
        f = candidates(cells[vector], terms, rounders.base)
        divisor = Divisor.of(f, rounders)
        high, low = (Variable(constants.in_every_lane(i)) for i in (3, 4))
        for step in call.loop(squarings):
            scale = scales.in_every_lane(step)
            x = square(Number(high.get(), low.get()), scale, divisor, rounders)
            high.set(x.high)
            low.set(x.low)
        residue = _low_bits(Number(high.get(), low.get()), rounders, integers)
        residues[vector] = residue
        # Times f, so that even a residue that is stuck at one value gives its share of near misses.
        distance = residue - integers.in_every_lane(1)
        distances[vector] = distance.short_product(_low_bits(f, rounders, integers)) & LIMB_MASK


class Powering:
    """Running `program` puts the low bits of 2^p into `residues`, for each of the `cells`.

    It also fills `distances`: see `near` in engine.py.
    """

    def __init__(self, grid: Grid, capacity: int) -> None:
        self._grid, p = grid, grid.modulus.exponent
        base_bits = grid.bits // 2
        self._base = base = 2**base_bits
        # Start from the longest power of two whose square leaves digits of at most 50 bits.
        least_bits = grid.bits - 3  # of a candidate at a tile's edge
        longest = (48 + least_bits + base_bits + min(0, least_bits - 2 * base_bits)) // 2
        squarings = max(1, (p // (longest + 1)).bit_length())
        first = 2 ** (p >> squarings)
        constants = [
            ROUNDER,
            ROUNDER * base,
            ROUNDER * base**2,
            first - first % base,
            first % base,
        ]
        self.cells, self.residues, self.distances = np.zeros((3, capacity), np.int32)
        self._terms = np.zeros(10)
        step = _power(
            _VECTORS * widest_lanes(),
            cells=self.cells,
            residues=self.residues,
            distances=self.distances,
            terms=self._terms,
            constants=np.array(constants, np.float64),
            integers=np.array([base_bits, grid.modulus.wrap], np.int32),
            scales=np.array([1.0 + (p >> bit & 1) for bit in reversed(range(squarings))]),
            squarings=squarings,
        )
        self.program = Program([step])

    def set_corner(self, corner: Sequence[int]) -> None:
        grid, (a, b) = self._grid, corner
        if grid.form:
            u, v = (a, grid.column_step), (b, grid.row_step)
            times_u, times_v = (
                [coefficient * number for number in term]
                for coefficient, term in zip(grid.form, (u, v), strict=True)
            )
            self._terms[:] = 0, 0, *u, *times_u, *v, *times_v
        else:
            first, step = grid.candidate(corner, 0), grid.column_step
            low = first % self._base
            self._terms[:] = float(first - low), low, step, 0, 0, 1, step, 0, 0, COLUMNS
