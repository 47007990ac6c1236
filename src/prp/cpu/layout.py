"""The shape of the CPU's matrix, and the tables that go with it.

As on the GPU, a pair holds two sides: a row, and the conjugate of its partner. The lanes of
strip s are columns s, s + strips, s + 2 strips, ..., so a carry stays in its lane from one strip
to the next. A band is LANES pairs. The matrix is stored as [band][strip][side][pair in band].
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prp.cpu.fft import Line, plan_line
from prp.cpu.points import both_ways, in_every_lane, in_lanes
from prp.cpu.simd import LANES, aligned_zeros
from prp.transform.plan import Plan, first_radix
from prp.transform.rings.base import Ring
from prp.transform.tables import RowOrder, nudges, place_weights, row_weights, twiddles

TILE = 2 * LANES
NEAR_STEPS = 16  # a strip's number is far * NEAR_STEPS + near


class Shape(NamedTuple):
    height: int
    strips: int
    bands: int
    band_pitch: int  # one tile more than a band needs, to spread a strip over the cache
    far_steps: int


class Weights(NamedTuple):
    """See tables.Weights. A place has a Vec for each field, of the even word and then the odd."""

    length: Any
    big_words: Any
    small_bits: Any
    small_base: Any
    over_small_base: Any
    row_phases: Any
    row_forward: Any
    row_inverse: Any
    place_phases: Any
    place_forward: Any
    place_inverse: Any


class Twiddles(NamedTuple):
    """Factors of w^(k column) and of w^k, where w has order length / 2."""

    lane_leaps: Any  # [band, lane of the strip]: w^(k lane strips)
    far_nudges: Any  # [band, far]: w^(k far NEAR_STEPS) - 1
    near_nudges: Any  # [band, near]: w^(k near) - 1
    pair_roots: Any  # [band]: w^k / 4
    row_roots: Any  # w^(height f) for each frequency f of a row, in the order they end up in


class Layout(NamedTuple):
    shape: Shape
    column: Line
    row: Line
    row_offsets: Any  # where each output of a column transform lies in its strip
    mirrors: Any  # the offsets of each row that is its own partner, and of its other side
    weights: Weights
    twiddles: Twiddles


def heights(length: int) -> list[int]:
    """List the heights that a length can have, the likely fastest first."""
    fits = [first_radix(length) << k for k in range(1, 20)]
    fits = [height for height in fits if length % (2 * LANES * height) == 0]
    return sorted(fits, key=lambda height: abs(np.log2(2 * height * height / length)))


def _weights(plan: Plan, height: int) -> Weights:
    def by_strip(table: NDArray[Any]) -> NDArray[Any]:
        vecs = table.reshape(LANES, -1).T
        packed = aligned_zeros(vecs.shape, vecs.dtype)
        packed[...] = vecs
        return packed

    rows, places = row_weights(plan, height), place_weights(plan, height)
    numbers = plan.length, plan.big_words, plan.small_bits, 2**plan.small_bits, 0.5**plan.small_bits
    return Weights(
        *map(float, numbers),
        *(table.ravel() for table in (rows.phase.astype(float), rows.forward, rows.inverse)),
        *map(by_strip, (places.phase.astype(float), places.forward, places.inverse)),
    )


def _twiddles(ring: Ring, shape: Shape, order: RowOrder, row: Line) -> Twiddles:
    width = shape.strips * LANES
    points, lanes = shape.height * width, np.arange(LANES)
    k = np.resize(order.frequencies, (shape.bands, 1, LANES))
    far, near = np.arange(shape.far_steps)[:, None] * NEAR_STEPS, np.arange(NEAR_STEPS)[:, None]
    return Twiddles(
        both_ways(in_lanes, ring, twiddles(ring, shape.height * LANES, k * lanes[:, None], points)),
        both_ways(in_lanes, ring, nudges(ring, points, k * far)),
        both_ways(in_lanes, ring, nudges(ring, points, k * near)),
        in_lanes(ring, ring.roots(points, k, divisor=4)),
        in_every_lane(ring, ring.roots(width, row.frequencies)),
    )


def build_layout(plan: Plan, order: RowOrder) -> Layout:
    ring, height = plan.ring, len(order.frequencies)
    width = plan.length // 2 // height
    strips = width // LANES
    band_pitch = (strips + 1) * TILE

    def offset(rows: NDArray[np.int64], other_side: bool = False) -> NDArray[np.int64]:
        band, place = np.divmod(order.pair_of[rows], LANES)
        return np.asarray(band * band_pitch + ((2 * rows >= height) ^ other_side) * LANES + place)

    shape = Shape(height, strips, -(-order.pairs // LANES), band_pitch, -(-strips // NEAR_STEPS))
    column = plan_line(ring, height, order.frequencies[: first_radix(plan.length)])
    row = plan_line(ring, width, np.arange(LANES))
    row_offsets = offset(np.argsort(order.frequencies)[column.frequencies])
    mirrors = np.stack([offset(order.own_partners, other) for other in (False, True)], 1)
    tables = _weights(plan, height), _twiddles(ring, shape, order, row)
    return Layout(shape, column, row, row_offsets, mirrors, *tables)
