"""One field's transform of a strip of columns, between the matrix and a thread's own line."""

import math
from typing import Any

import gmpy2
import numpy as np
from numpy.typing import NDArray

from prp.cpu.butterflies import butterfly, dft, dft_back
from prp.cpu.codelets import Call, Constant, Step, codelet
from prp.cpu.points import Point, PointArray, aligned, aligned_zeros, roots_at
from prp.cpu.prefetch import Items, Schedule, Share, fetcher
from prp.cpu.rows import Rows
from prp.cpu.simd import Array, Index
from prp.cpu.stages import (
    Visit,
    block_frequencies,
    fetches_per_block,
    fits_cache,
    run_block,
    there_and_back,
)
from prp.cpu.words import twiddles_hold_weights
from prp.transform import tables
from prp.transform.fields import Field, Points
from prp.transform.plan import Plan


def first_butterfly(call: Call, u: list[Point], twists: Array | None, back: bool) -> list[Point]:
    """Only the right-angle transform has twists. They are stored as [strip, way, point]."""
    if twists is None:
        return dft_back(u) if back else dft(u)
    own = PointArray(u[0].field, twists).after((call.item * 2 + back) * len(u))
    if back:
        return [point * own[i] for i, point in enumerate(dft_back(u))]
    return dft([point * own[i] for i, point in enumerate(u)])


@codelet
def _first_stage(
    call: Call,
    field: Field,
    radix: int,
    back: bool,
    *,
    line: Array,
    count: Index,
    pitch: Index,
    twists: Array | None,
) -> None:
    for j in call.loop(count):
        points = PointArray(field, line).after(j)
        points.store(first_butterfly(call, points.load(radix, pitch), twists, back), pitch)


@codelet
def _stage(
    call: Call,
    field: Field,
    radix: int,
    back: bool,
    stride: int,
    *,
    line: Array,
    blocks: Index,
    twiddles: Array,
    ahead: Share | None,
) -> None:
    fetch = fetcher(call, ahead)
    for block in call.loop(blocks):
        w = roots_at(field, twiddles, block * (radix - 1), radix - 1)
        run_block(
            call, PointArray(field, line).after(block * radix * stride), w, stride, back, fetch
        )


def _row(field: Field, strip: Array, places: Array, at: Index | int) -> PointArray:
    return PointArray(field, strip.after(places.index(at)))


def _as_sides(points: list[Point]) -> list[Point]:
    """The later half of a leaf's rows are second sides of pairs, and so are conjugated."""
    return [u.conjugate() if 2 * i >= len(points) else u for i, u in enumerate(points)]


@codelet
def _last_stage(
    call: Call,
    field: Field,
    radix: int,
    back: bool,
    *,
    line: Array,
    leaves: Index,
    twiddles: Array,
    matrix: Array,
    places: Array,
) -> None:
    """Backwards, load the line from the item's strip. Forwards, store it in the strip before."""
    strip = matrix.after((call.item + (0 if back else -1)) * 4 * call.lanes)
    for leaf in call.loop(leaves):
        w = roots_at(field, twiddles, leaf * (radix - 1), radix - 1)
        points = PointArray(field, line).after(leaf * radix)
        rows = [_row(field, strip, places.after(leaf * radix), i) for i in range(radix)]
        if back:
            points.store(butterfly(_as_sides([row[0] for row in rows]), w, True))
        else:
            for row, u in zip(
                rows, _as_sides(butterfly(points.load(radix), w, False)), strict=True
            ):
                row[0] = u


@codelet
def _mirror(call: Call, field: Field, *, matrix: Array, places: Array, count: Index) -> None:
    """A row that is its own partner fills both sides of its pair, in the strip just stored."""
    strip = matrix.after((call.item + -1) * 4 * call.lanes)
    for n in call.loop(count):
        source, target = (_row(field, strip, places, n * 2 + i) for i in range(2))
        target[0] = source[0].conjugate()


def _weighted_roots(
    order: int, exponents: NDArray[np.int64], phases: NDArray[np.int64], length: int
) -> Points:
    """Give w^exponent 2^(phase / length), with only one rounding."""
    with gmpy2.context(precision=96):
        root_of = np.frompyfunc(lambda e: gmpy2.root_of_unity(order, -e % order), 1, 1)
        weight_of = np.frompyfunc(lambda phase: gmpy2.exp2(gmpy2.mpfr(phase) / length), 1, 1)
        numbers = (root_of(exponents) * weight_of(phases)).astype(np.complex128)
    return np.stack([numbers.real, numbers.imag], -1)


class Columns:
    def __init__(self, plan: Plan, rows: Rows) -> None:
        self.field, self._shape, self._matrix = rows.field, rows.shape, rows.matrix
        self._radices, height, order = rows.shape.column_radices, rows.shape.height, rows.order
        self._point_bytes = rows.shape.lanes * rows.field.point_bytes
        self._block = height // self._radices[0]
        # A gap after each of the first stage's blocks keeps them off each other's cache sets.
        self.pitch = self._block + (not fits_cache(height, self._point_bytes))
        self._twiddles = [
            self._stage_twiddles(plan, stage, order.frequencies)
            for stage in range(len(self._radices))
        ]
        self.twists = self._twists(plan) if plan.right_angle else None

        def places(row: NDArray[np.int64], other_side: bool = False) -> NDArray[np.int64]:
            side = (2 * row >= height) ^ other_side
            return np.asarray(
                order.pair_of[row] * self._matrix[0].size + side * self._matrix[0, 0].size
            )

        self._places = places(block_frequencies(self._radices)).astype(np.uint32)
        self._mirrors = np.stack([places(order.own_partners, other) for other in (False, True)], 1)

    def _twists(self, plan: Plan) -> Points:
        """Give [strip, forwards or back, point of a butterfly, part, lane]."""
        steps = np.arange(self._radices[0]) * self._block * self._shape.width
        points = self._shape.columns[:, None] + steps[:, None]
        twists = tables.twists(plan, self.field, np.stack([points, -points], 1))
        return aligned(twists.swapaxes(3, 4), self.field.part_type)

    def _stage_twiddles(self, plan: Plan, stage: int, row_frequencies: NDArray[np.int64]) -> Points:
        """Give [forwards or back, block, power, part]."""
        frequencies, radix = block_frequencies(self._radices[:stage]), self._radices[stage]
        if stage == len(self._radices) - 1:  # see `row_order`
            frequencies = row_frequencies[frequencies]
        frequencies, divisor = tables.twisted_frequencies(plan, frequencies)
        exponents = np.multiply.outer(np.outer([1, -1], frequencies), np.arange(1, radix))
        order = divisor * len(frequencies) * radix
        if not (stage and twiddles_hold_weights(plan)):
            return self.field.roots(order, exponents).astype(self.field.part_type)
        step = math.prod(self._radices[stage + 1 :]) * plan.row_words(self._shape.width)
        phases = np.outer([1, -1], tables.phases(plan, step * np.arange(1, radix)))
        return _weighted_roots(order, exponents, phases[:, None], plan.length)

    def new_line(self) -> Points:
        shape = self._radices[0] * self.pitch, 2, self._shape.lanes
        return aligned_zeros(shape, self.field.part_type)

    def first_stage(self, line: Points, back: bool) -> Step:
        return _first_stage(
            self._shape.lanes,
            self.field,
            self._radices[0],
            back,
            line=line,
            count=self._block,
            pitch=self.pitch,
            twists=self.twists,
        )

    def work(self, visit: Visit) -> float:
        """Estimate the time that a visit has for fetching. The last stage is busy with memory."""
        points = visit.blocks * math.prod(self._radices[visit.stage :])
        is_last = visit.stage == len(self._radices) - 1
        return 0 if is_last else points * math.log2(self._radices[visit.stage])

    def later_visits(self) -> list[Visit]:
        return [visit for visit in there_and_back(self._radices, self._point_bytes) if visit.stage]

    def strips(self, group: int) -> Items:
        pairs, tile_size = self._matrix, 4 * self._shape.lanes
        return Items(pairs, tile_size, len(pairs) * tile_size, Constant(group), pairs[0].size)

    def step(self, visit: Visit, line: Points, schedule: Schedule) -> Step:
        radix, stride = self._radices[visit.stage], math.prod(self._radices[visit.stage + 1 :])
        first = visit.first * radix * stride
        constants = self._shape.lanes, self.field, radix, visit.back
        shared: dict[str, Any] = {
            "line": line[first // self._block * self.pitch + first % self._block :],
            "twiddles": self._twiddles[visit.stage][int(visit.back), visit.first :],
        }
        if visit.stage < len(self._radices) - 1:
            ahead = schedule.share(
                visit.blocks * fetches_per_block(radix, stride), self.work(visit)
            )
            return _stage(*constants, stride, blocks=visit.blocks, ahead=ahead, **shared)
        places = self._places[first:]
        return _last_stage(
            *constants, leaves=visit.blocks, matrix=self._matrix, places=places, **shared
        )

    def mirror(self) -> Step:
        return _mirror(
            self._shape.lanes,
            self.field,
            matrix=self._matrix,
            places=self._mirrors,
            count=len(self._mirrors),
        )
