"""The lattice method: only those candidates modulo which 2 is an eighth power, or a cube.

Modulo a prime factor f of 2^p - 1, the number 2 has order p. So it is a d-th power for every d
that divides (f - 1) / p. For a Wagstaff number the same holds for -2. By classical criteria,

    if f = 1 mod 8, then f = x^2 + 64 y^2, and else if f = 1 mod 3, then f = x^2 + 27 y^2,

where x and y lie in the residue classes that `families` lists. Since f = 1 mod p, the point (x, y)
also lies on the conic x^2 + D y^2 = 1 modulo p. So each point of the conic gives a grid of
candidates, and a level is the ring between two ellipses on that grid.
"""

import itertools
import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, TypeAlias

import gmpy2
import numpy as np

from prp.algorithms.trial.tiles import COLUMNS, ROWS, Form, Grid, Ints, Mask
from prp.modulus import SpecialModulus
from prp.system.jit import entry, kernel

Point: TypeAlias = tuple[int, int]


class Axis(NamedTuple):
    """The numbers u, or the numbers v: those that are `residue` modulo `period`."""

    coefficient: int
    residue: int
    period: int


class Family(NamedTuple):
    """The columns get the axis with fewer values in a level, since a tile is tall."""

    columns: Axis
    rows: Axis


def families(modulus: SpecialModulus) -> tuple[Family, ...]:
    """The residue of x also fixes its sign, so that no candidate comes twice."""
    is_mersenne = modulus.is_mersenne
    return (
        Family(Axis(64, 0, 2), Axis(1, 1, 8)),
        Family(Axis(64, 1 if is_mersenne else 0, 2), Axis(1, 5, 8)),
        Family(Axis(1, 2 if is_mersenne else 8, 12), Axis(27, 1, 2)),
    )


def _prime_divisors(n: int) -> list[int]:
    small = [d for d in range(1, math.isqrt(n) + 1) if n % d == 0]
    return [d for d in {*small, *(n // d for d in small)} if gmpy2.is_prime(d)]


@dataclass(frozen=True)
class Conic:
    """The points with x^2 + d y^2 = 1 modulo p. As x + y sqrt(-d), they form a cyclic group."""

    p: int
    d: int

    @cached_property
    def order(self) -> int:
        return self.p - int(gmpy2.legendre(-self.d, self.p))

    def times(self, one: Point, other: Point) -> Point:
        (x, y), (z, w) = one, other
        return (x * z - self.d * y * w) % self.p, (x * w + y * z) % self.p

    def power(self, point: Point, exponent: int) -> Point:
        result = 1, 0
        for bit in f"{exponent:b}":
            result = self.times(result, result)
            result = self.times(result, point) if bit == "1" else result
        return result

    @cached_property
    def generator(self) -> Point:
        """The first point (t + sqrt(-d)) / (t - sqrt(-d)) whose powers are all the points."""
        cofactors = [self.order // q for q in _prime_divisors(self.order)]
        for t in itertools.count(1):
            if norm := (t * t + self.d) % self.p:
                point = self.times((t * t - self.d, 2 * t), (pow(norm, -1, self.p), 0))
                if all(self.power(point, cofactor) != (1, 0) for cofactor in cofactors):
                    break
        return point


conic_of = lru_cache(maxsize=16)(Conic)


@kernel
def _next_in_sequence(first: int, second: int, trace: int, ratio: int, p: int) -> int:
    """Give trace second - first modulo p. `ratio` is trace / p, in units of 2^-32."""
    # The quotient may be 1 too small. The products may wrap, but their difference is small.
    third = trace * second - (ratio * second >> 32 & 0xFFFF_FFFF) * p - first
    return third + p if third < 0 else third - p if third >= p else third


@entry
def _fill_corners(corners: Ints, trace: int, ratio: int, p: int, axes: Ints) -> None:
    """Give start + period ((c - offset) mod p) on each axis, for each term c of its sequence.

    Each coordinate of the powers of a point obeys c[n + 1] = trace c[n] - c[n - 1] modulo p.
    A row of `axes` is (first term, second term, offset, start, period).
    """
    u, next_u, u_offset, u_start, u_period = axes[0]
    v, next_v, v_offset, v_start, v_period = axes[1]
    for corner in corners:
        corner[0] = u_start + u_period * (u - u_offset + p * (u < u_offset))
        corner[1] = v_start + v_period * (v - v_offset + p * (v < v_offset))
        u, next_u = next_u, _next_in_sequence(u, next_u, trace, ratio, p)
        v, next_v = next_v, _next_in_sequence(v, next_v, trace, ratio, p)


@dataclass(frozen=True)
class Ring:
    """All of one family's candidates in a level. They are cut into boxes that fit a tile."""

    modulus: SpecialModulus
    bits: int
    family: Family

    def reach(self, axis: Axis) -> int:
        """Give how many steps it takes from 0 to beyond the level."""
        return math.isqrt(2**self.bits // axis.coefficient) // self.step(axis) + 1

    def step(self, axis: Axis) -> int:
        return axis.period * self.modulus.exponent

    @cached_property
    def conic(self) -> Conic:
        columns, rows = self.family
        return conic_of(self.modulus.exponent, columns.coefficient * rows.coefficient)

    @cached_property
    def spans(self) -> tuple[int, int]:
        """The numbers of columns and of rows, from one side of the ring to the other."""
        return 2 * self.reach(self.family.columns) + 1, 2 * self.reach(self.family.rows) + 1

    @cached_property
    def boxes_across(self) -> tuple[int, int]:
        return -(-self.spans[0] // COLUMNS), -(-self.spans[1] // ROWS)

    @cached_property
    def box_size(self) -> tuple[int, int]:
        (columns, rows), (across, down) = self.spans, self.boxes_across
        return -(-columns // across), -(-rows // down)

    @property
    def boxes(self) -> int:
        return math.prod(self.boxes_across)

    @property
    def cells_per_box(self) -> int:
        """On average. The ring is half of an ellipse's area."""
        return round(math.pi / 8 * math.prod(self.box_size))

    @cached_property
    def grid(self) -> Grid:
        columns, rows = self.family
        form = Form(columns.coefficient, rows.coefficient)
        steps = self.step(columns), self.step(rows)
        return Grid(self.modulus, self.bits, *steps, form, columns=self.box_size[0])


@dataclass(frozen=True)
class Box:
    """The same box of a ring for each point of the conic: tile n is that of generator^n."""

    ring: Ring
    number: int

    @property
    def grid(self) -> Grid:
        return self.ring.grid

    @property
    def tiles(self) -> int:
        """The other half of the points differ from these only in the sign of y."""
        return self.ring.conic.order // 2 + 1

    @property
    def usual_cells(self) -> int:
        return self.ring.cells_per_box

    @cached_property
    def starts(self) -> tuple[int, int]:
        """The least values of u and v. A tile's corner lies less than one step beyond them."""
        ring = self.ring
        places = divmod(self.number, ring.boxes_across[1])
        u, v = (
            axis.residue + (place * size - ring.reach(axis)) * ring.step(axis)
            for axis, place, size in zip(ring.family, places, ring.box_size, strict=True)
        )
        return u, v

    @cached_property
    def mask(self) -> Mask:
        """A cell is wanted if it lies in the level for any corner."""
        ring, least, most = self.ring, [], []
        for axis, start, size in zip(ring.family, self.starts, ring.box_size, strict=True):
            edges = float(start) + ring.step(axis) * np.arange(size + 1)
            nearest = np.clip(0, edges[:-1], edges[1:])
            least.append(axis.coefficient * nearest**2)
            most.append(axis.coefficient * np.maximum(edges[:-1] ** 2, edges[1:] ** 2))
        top, margin = 2.0**ring.bits, 1 + 1e-12  # for the rounding of these floats
        below_top = least[0] + least[1][:, None] < top * margin
        return Mask.of(below_top & (most[0] + most[1][:, None] > top / 2 / margin))

    def corners(self, first: int, count: int) -> Ints:
        conic, p = self.ring.conic, self.ring.modulus.exponent
        point = conic.power(conic.generator, first)
        points = point, conic.times(point, conic.generator)
        axes, corners = [], np.empty((count, 2), np.int64)
        for axis, start in zip(self.ring.family, self.starts, strict=True):
            # A corner is start + period m, with the m below p that puts it on the conic.
            inverse, coordinate = pow(axis.period, -1, p), 0 if axis.coefficient == 1 else 1
            terms = [point[coordinate] * inverse % p for point in points]
            axes.append([*terms, start * inverse % p, start, axis.period])
        trace = 2 * conic.generator[0] % p
        _fill_corners(corners, trace, (trace << 32) // p, p, np.array(axes))
        return corners
