"""The product pass in one field: transform a pair of rows in place, multiply, and transform back.

The oracle first multiplies row k by the twiddles w^(k column). Here they are part of each stage's
own twiddles, which are made as they are needed: a root for the block, times a nudge for the row.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prp.cpu.butterflies import butterfly, turned
from prp.cpu.codelets import Call, Constant, Step, codelet
from prp.cpu.points import Point, PointArray, aligned_zeros, roots_at, transpose
from prp.cpu.prefetch import Items, Schedule, Share, fetcher
from prp.cpu.shape import Shape
from prp.cpu.simd import Array, Index
from prp.cpu.stages import (
    Visit,
    block_frequencies,
    butterflies_per_round,
    run_block,
    there_and_back,
)
from prp.transform import tables
from prp.transform.fields import Field, Points
from prp.transform.passes import Pass
from prp.transform.plan import Plan, odd_part


class Places(NamedTuple):
    """Where a step finds its points and its twiddles in pair 0."""

    points: Any
    twiddles: Any
    inverses: Any
    pair_distance: Any

    def of_pair(self, field: Field, pair: Index) -> list[PointArray]:
        return [PointArray(field, array.after(pair * self.pair_distance)) for array in self[:3]]


@codelet
def _first_stages(
    call: Call,
    field: Field,
    back: bool,
    divides: bool,
    stride: int,
    *,
    places: Places,
    ahead: Share | None,
) -> None:
    """Run the stage across the segments, transpose, and run the stage across the runs."""
    line, twiddles, inverses = places.of_pair(field, call.item)
    lanes, fetch = call.lanes, fetcher(call, ahead)
    table = inverses if back else twiddles
    for j in call.loop(stride):
        fetch()
        u = line.after(j).load(lanes, stride)
        for stage in (1, 0) if back else (0, 1):
            w = table.after(stage * lanes + 1).load(lanes - 1)
            u = butterfly(u, [root.conjugate() for root in w] if back and not divides else w, back)
            u = transpose(u) if stage == back else u
        if back and divides:
            u[0] = u[0].scaled(table[0].real)
        line.after(j).store(u, stride)


def _twiddles(
    roots: list[Point], nudges: PointArray, back: bool, own_inverses: bool
) -> list[Point]:
    if back and own_inverses:
        return [root.conjugate().nudged(nudges[i + 1]) for i, root in enumerate(roots)]
    twiddles = [root.nudged(nudges[i + 1]) for i, root in enumerate(roots)]
    return [root.conjugate() for root in twiddles] if back else twiddles


@codelet
def _stage(
    call: Call,
    field: Field,
    radix: int,
    back: bool,
    own_inverses: bool,
    stride: int,
    *,
    places: Places,
    blocks: Index,
    roots: Array,
    ahead: Share | None,
) -> None:
    line, nudges, inverses = places.of_pair(field, call.item)
    fetch = fetcher(call, ahead)
    for block in call.loop(blocks):
        own_roots = roots_at(field, roots, block * (radix - 1), radix - 1)
        w = _twiddles(own_roots, inverses if back else nudges, back, own_inverses)
        run_block(call, line.after(block * radix * stride), w, stride, back, fetch)


def _multiply(pair: list[Point], other: list[Point], root: Point) -> list[Point]:
    """See `product` in oracle.py, whose w^m is here the root."""
    (a, b), (c, d) = pair, other
    quarter = a.constant(a.field.roots(1, 0, divisor=4)).real
    gap = a - b
    factor = Point(a.field, root.real * -quarter - quarter, root.imag * -quarter)
    minus_t = factor * (gap * (gap if other is pair else c - d))
    return [a.mul_add(c, minus_t), b.mul_add(d, minus_t)]


@codelet
def _product(
    call: Call,
    field: Field,
    radix: int,
    kind: Pass,
    own_inverses: bool,
    right_angle: bool,
    *,
    places: Places,
    leaves: Index,
    roots: Array,
    ahead: Share | None,
    saved_byte: Index,
    saved_bytes: Index,
) -> None:
    """Run the last stage on both sides, multiply, and undo that stage.

    The operands are the addresses of a spectrum, and of another to subtract from it or to write.
    """
    line, nudges, inverses = places.of_pair(field, call.item)
    spectrum, second = (
        PointArray(
            field, call.array(address + call.item * saved_bytes + saved_byte, field.part_type)
        )
        for address in call.operands[:2]
    )
    fetch = fetcher(call, ahead)
    for leaf in call.loop(leaves):
        fetch()
        own_roots, first = roots_at(field, roots, leaf * (radix - 1), radix - 1), leaf * 2 * radix
        w = _twiddles(own_roots, nudges, False, own_inverses)
        sides = [butterfly(line.after(first + side).load(radix, 2), w, False) for side in range(2)]
        for i in range(radix):
            pair, at = [side[i] for side in sides], first + 2 * i
            if kind == Pass.PREPARE:
                spectrum.after(at).store(pair)
                continue
            other = pair if kind == Pass.SQUARE else spectrum.after(at).load(2)
            if kind == Pass.DIFFERENCE:
                other = [u - v for u, v in zip(other, second.after(at).load(2), strict=True)]
            if kind == Pass.EXCHANGE:
                second.after(at).store(pair)
            if kind == Pass.RESTORE:  # the compiler drops the way there, which nothing then uses
                sides[0][i], sides[1][i] = other
            elif right_angle:
                sides[0][i], sides[1][i] = (u * v for u, v in zip(pair, other, strict=True))
            else:
                sides[0][i], sides[1][i] = _multiply(pair, other, turned(w[0], radix, i))
        if kind != Pass.PREPARE:
            w = (
                _twiddles(own_roots, inverses, True, True)
                if own_inverses
                else [r.conjugate() for r in w]
            )
            for side, points in enumerate(sides):
                line.after(first + side).store(butterfly(points, w, True), 2)


class Rows:
    """One field's matrix. Each pair is followed by its twiddles, so they are fetched with it."""

    def __init__(
        self, plan: Plan, field: Field, shape: Shape, pairs: int, order: tables.RowOrder
    ) -> None:
        self._plan, self.field, self.shape, self.order = plan, field, shape, order
        self._radices = (shape.lanes, *shape.run_radices)
        self._own_inverses = not field.inverts_by_conjugating(shape.height)
        k = np.resize(order.frequencies, pairs)
        signs = (1, -1) if self._own_inverses else (1,)
        twiddles = np.concatenate([self._pair_twiddles(k, sign) for sign in signs], 1)
        self._inverses_after = twiddles.shape[1] // 2 if self._own_inverses else 0
        # With an odd number of tiles to a pair, a strip spreads over the whole cache.
        self.pair_tiles = (shape.strips + -(-twiddles.shape[1] // 2)) | 1
        sizes = pairs, 2 * self.pair_tiles, 2, shape.lanes
        self.matrix = aligned_zeros(sizes, field.part_type, huge=pairs * shape.width > 2**13)
        self.matrix[:, 2 * shape.strips :][:, : twiddles.shape[1]] = twiddles.swapaxes(2, 3)
        self._roots = [self._block_roots(stage) for stage in range(len(self._radices))]
        self.saved_bytes = 2 * shape.width * field.point_bytes  # a pair's, in a spectrum

    def _pair_twiddles(self, k: NDArray[np.int64], sign: int) -> Points:
        """Give [pair, twiddle, lane, part]. Each stage has `radix` of them, from the power 0."""
        field, height, lanes = self.field, self.shape.height, self.shape.lanes
        k = k[:, None, None] + np.zeros(lanes, np.int64)
        powers, order = sign * np.arange(lanes)[:, None], height * lanes
        stages = [field.roots(order, k * powers, odd_part(height) if sign < 0 else 1)]
        for stage, radix in enumerate(self._radices):
            order *= radix
            exponents = (k + height * np.arange(lanes)) * sign * np.arange(radix)[:, None]
            stages.append((field.nudges if stage else field.roots)(order, exponents))
        return np.concatenate(stages, 1)

    def _block_roots(self, stage: int) -> Points:
        frequencies, radix = block_frequencies(self._radices[:stage]), self._radices[stage]
        roots = self.field.roots(
            len(frequencies) * radix, np.outer(frequencies, np.arange(1, radix))
        )
        return roots.astype(self.field.part_type)

    def points(self) -> Points:
        """Give the matrix as [pair, side, column, part]."""
        shape = self.shape
        tiles = self.matrix[: self.order.pairs, : 2 * shape.strips]
        tiles = tiles.reshape(-1, shape.lanes, shape.run_length, 2, 2, shape.lanes)
        return tiles.transpose(0, 3, 1, 5, 2, 4).reshape(-1, 2, shape.width, 2)

    def half_roots(self) -> Points:
        """Give `tables.half_roots`, laid out like a spectrum."""
        height, lanes = self.shape.height, self.shape.lanes
        k = np.resize(self.order.frequencies, len(self.matrix))[:, None, None]
        in_row = np.add.outer(lanes * block_frequencies(self._radices), np.arange(lanes))
        roots = tables.half_roots(self.field, height * self.shape.width, k + height * in_row)
        return roots.transpose(1, 2, 0, 4, 3).astype(self.field.part_type)

    def _work(self, visit: Visit) -> float:
        """Estimate a visit's time."""
        points = visit.blocks * math.prod(self._radices[visit.stage :])
        is_leaf = visit.stage == len(self._radices) - 1
        if visit.stage == 0:
            return points * 4
        return points * (
            2 * math.log2(self._radices[-1]) + 3
            if is_leaf
            else math.log2(self._radices[visit.stage])
        )

    def _step(self, kind: Pass, visit: Visit, schedule: Schedule, first_byte: int) -> Step:
        field, lanes, radix = self.field, self.shape.lanes, self._radices[visit.stage]
        stride = 2 * math.prod(self._radices[visit.stage + 1 :])
        first, points = visit.first * radix * stride, self.matrix[0]
        twiddles = 2 * self.shape.strips + (
            visit.stage and lanes + sum(self._radices[: visit.stage])
        )
        inverses = twiddles + self._inverses_after
        places = Places(points[first:], points[twiddles:], points[inverses:], points.size)
        roots, work = self._roots[visit.stage][visit.first :], self._work(visit)
        if visit.stage == len(self._radices) - 1:
            return _product(
                lanes,
                field,
                radix,
                kind,
                self._own_inverses,
                self._plan.right_angle,
                places=places,
                leaves=visit.blocks,
                roots=roots,
                ahead=schedule.share(visit.blocks, work),
                saved_byte=first_byte + first * lanes * field.point_bytes,
                saved_bytes=self.saved_bytes,
            )
        rounds = stride // butterflies_per_round(radix) if visit.stage else stride
        ahead = schedule.share(visit.blocks * rounds, work)
        if visit.stage == 0:
            return _first_stages(
                lanes, field, visit.back, self._own_inverses, stride, places=places, ahead=ahead
            )
        return _stage(
            lanes,
            field,
            radix,
            visit.back,
            self._own_inverses,
            stride,
            places=places,
            blocks=visit.blocks,
            roots=roots,
            ahead=ahead,
        )

    def steps(self, kind: Pass, first_byte: int, prefetch: bool) -> list[Step]:
        """`first_byte` is where this field starts in a spectrum."""
        tile_bytes, leaf_stage = (
            2 * self.shape.lanes * self.field.point_bytes,
            len(self._radices) - 1,
        )

        def is_needed(visit: Visit) -> bool:
            if visit.stage == leaf_stage:  # one step goes both ways
                return not visit.back
            return kind != (Pass.PREPARE if visit.back else Pass.RESTORE)

        visits = list(filter(is_needed, there_and_back(self._radices, tile_bytes)))
        pairs = Items(
            self.matrix, self.matrix[0].size, 4 * self.shape.lanes, self.pair_tiles, Constant(1)
        )
        schedule = Schedule(pairs if prefetch else None, sum(map(self._work, visits)))
        return [self._step(kind, visit, schedule, first_byte) for visit in visits]
