"""The shape of the CPU's matrix, and the tables that go with it.

As on the GPU, pair k holds two sides: row k, and the conjugate of row height - k. The lanes of
strip s are columns s, s + strips, s + 2 strips, ..., so a carry stays in its lane from one strip
to the next. A band is LANES pairs. The matrix is stored as [band][strip][side][pair in band].
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prp.cpu.fft import Line, plan_line
from prp.cpu.simd import LANES, aligned_zeros
from prp.plan import Plan, first_radix
from prp.tables import place_weights, roots, roots_minus_one, row_weights

TILE = 2 * LANES


class Shape(NamedTuple):
    height: int
    strips: int
    bands: int
    band_pitch: int  # one tile more than a band needs, to spread a strip over the cache
    middle_offset: int  # of pair height / 2 in its strip


class Weights(NamedTuple):
    """See tables.Weights. A place is a CVec: the even and the odd word of each lane's column."""

    length: Any
    big_words: Any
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
    band_nudges: Any  # [band, strip]: w^(LANES band strip) - 1
    pair_nudges: Any  # [strip]: w^((k mod LANES) strip) - 1
    pair_roots: Any  # [band]: w^k / 4
    row_roots: Any  # w^(height f) for each frequency f of a row, in the order they end up in


class Layout(NamedTuple):
    shape: Shape
    column: Line
    row: Line
    row_offsets: Any  # where each output of a column transform lies in its strip
    weights: Weights
    twiddles: Twiddles


def heights(length: int) -> list[int]:
    """List the heights that a length can have, the likely fastest first."""
    fits = [first_radix(length) << k for k in range(1, 20)]
    fits = [height for height in fits if length % (2 * LANES * height) == 0]
    return sorted(fits, key=lambda height: abs(np.log2(2 * height * height / length)))


def _vectors(real: NDArray[Any], imag: NDArray[Any]) -> NDArray[np.float64]:
    packed = aligned_zeros((real.size // LANES, 2, LANES))
    packed[:, 0], packed[:, 1] = real.reshape(-1, LANES), imag.reshape(-1, LANES)
    return packed


def _complex_vectors(values: NDArray[np.complex128]) -> NDArray[np.float64]:
    return _vectors(values.real, values.imag)


def _weights(plan: Plan, height: int) -> Weights:
    rows = row_weights(plan, height)
    places = (table.reshape(LANES, -1, 2).T for table in place_weights(plan, height))
    return Weights(
        *(float(plan.length), float(plan.big_words), 2.0**plan.small_bits, 0.5**plan.small_bits),
        *(table.astype(np.float64) for table in rows),
        *(_vectors(even, odd) for even, odd in places),
    )


def _twiddles(shape: Shape, row: Line) -> Twiddles:
    width = shape.strips * LANES
    points, lanes, strips = shape.height * width, np.arange(LANES), np.arange(shape.strips)
    k = np.arange(shape.bands * LANES).reshape(-1, LANES)
    return Twiddles(
        _complex_vectors(roots(shape.height * LANES, k[:, None, :] * lanes[:, None])),
        roots_minus_one(points, np.outer(k[:, 0], strips)).ravel(),
        _complex_vectors(roots_minus_one(points, np.outer(strips, lanes))),
        _complex_vectors(roots(points, k) / 4),
        roots(width, row.frequencies),
    )


def build_layout(plan: Plan, height: int) -> Layout:
    width = plan.length // 2 // height
    strips = width // LANES
    band_pitch = (strips + 1) * TILE

    def offset(pair: Any, side: Any) -> Any:
        return pair // LANES * band_pitch + side * LANES + pair % LANES

    shape = Shape(height, strips, height // 2 // LANES + 1, band_pitch, offset(height // 2, 0))
    column, row = plan_line(height, first_radix(plan.length)), plan_line(width, LANES)
    k = column.frequencies
    row_offsets = offset(np.minimum(k, height - k), 2 * k >= height)
    return Layout(shape, column, row, row_offsets, _weights(plan, height), _twiddles(shape, row))
