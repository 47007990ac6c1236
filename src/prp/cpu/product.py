"""The product pass in one field: transform a pair of rows in place, multiply, and transform back.

The oracle first multiplies row k by the twiddles w^(k column). Here they are part of each stage's
own twiddles, which are made as they are needed: a root for the block, times a nudge for the row.
"""

import math
from typing import Any, NamedTuple

from prp.cpu.butterflies import butterfly, turned
from prp.cpu.codelets import Call, Constant, Step, codelet
from prp.cpu.points import Point, PointArray, roots_at, transpose
from prp.cpu.prefetch import Items, Schedule, Share, fetcher
from prp.cpu.rows import Rows
from prp.cpu.simd import Array, Index
from prp.cpu.stages import (
    Visit,
    fetches_per_block,
    run_block,
    there_and_back,
)
from prp.transform.fields import Field
from prp.transform.passes import Pass

_SPECTRA = {Pass.SQUARE: 0, Pass.DIFFERENCE: 2, Pass.EXCHANGE: 2}  # the other passes have one
_POINTS_AHEAD = 128  # a spectrum comes from main memory, so it is fetched this far ahead
_BATCH = 8  # butterflies in the first stages, whose points come from the second-level cache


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
    table, (first, second) = (inverses, (1, 0)) if back else (twiddles, (0, 1))

    def run(stage: int, u: list[Point]) -> list[Point]:
        w = table.after(stage * lanes + 1).load(lanes - 1)
        u = butterfly(u, [root.conjugate() for root in w] if back and not divides else w, back)
        if back and divides and stage == second:
            u[0] = u[0].scaled(table[0].real)
        return transpose(u) if stage == first else u

    # Eight lanes take so many shuffles that the multipliers would stand idle behind them. In a loop
    # of their own, they overlap with the next butterfly.
    loops = [[first], [second]] if lanes == 8 else [[first, second]]
    batch = min(stride, _BATCH) if len(loops) > 1 else 1
    for number in call.loop(stride // batch):
        for stages in loops:
            for j in call.loop(batch, reordered=not field.exact):
                points = line.after(number * batch + j)
                u = points.load(lanes, stride)
                if first in stages:
                    for i in range(lanes):
                        points.after(i * stride + _BATCH).array.prefetch(2 * lanes, near=True)
                if second in stages:
                    fetch()
                for stage in stages:
                    u = run(stage, u)
                points.store(u, stride)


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


def multiply_sides(pair: list[Point], other: list[Point], root: Point | None) -> list[Point]:
    """See `product` in oracle.py, whose w^m is the root. The right-angle transform has none."""
    if root is None:
        return [u * v for u, v in zip(pair, other, strict=True)]
    (a, b), (c, d) = pair, other
    quarter = a.constant(a.field.roots(1, 0, divisor=4)).real
    gap = a - b
    factor = Point(a.field, root.real * -quarter - quarter, root.imag * -quarter)
    minus_t = factor * (gap * (gap if other is pair else c - d))
    return [a.mul_add(c, minus_t), b.mul_add(d, minus_t)]


def _at_frequency(
    kind: Pass, pair: list[Point], spectrum: PointArray, second: PointArray, root: Point | None
) -> list[Point]:
    """Do what a kind of pass does with both sides of one frequency, and give their new values."""
    if kind == Pass.SQUARE:
        return multiply_sides(pair, pair, root)
    if kind == Pass.PREPARE:
        spectrum.store(pair)
        return pair
    other = spectrum.load(2)
    if kind == Pass.RESTORE:  # the compiler drops the way there, which nothing then uses
        return other
    if kind == Pass.DIFFERENCE:
        other = [u - v for u, v in zip(other, second.load(2), strict=True)]
    if kind == Pass.EXCHANGE:
        second.store(pair)
    return multiply_sides(pair, other, root)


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
    own_byte = call.item * saved_bytes + saved_byte
    spectrum, second = (
        PointArray(field, call.array(address + own_byte, field.part_type))
        for address in call.operands[:2]
    )
    fetch = fetcher(call, ahead)
    for leaf in call.loop(leaves):
        fetch()
        own_roots, first = roots_at(field, roots, leaf * (radix - 1), radix - 1), leaf * 2 * radix
        for operand in (spectrum, second)[: _SPECTRA.get(kind, 1)]:
            operand.after(first + _POINTS_AHEAD).array.prefetch(4 * radix * call.lanes)
        w = _twiddles(own_roots, nudges, False, own_inverses)
        a, b = (butterfly(line.after(first + side).load(radix, 2), w, False) for side in range(2))
        for i in range(radix):
            root, at = None if right_angle else turned(w[0], radix, i), first + 2 * i
            a[i], b[i] = _at_frequency(
                kind, [a[i], b[i]], spectrum.after(at), second.after(at), root
            )
        if kind == Pass.PREPARE:
            continue
        if own_inverses:
            w = _twiddles(own_roots, inverses, True, True)
        else:
            w = [root.conjugate() for root in w]
        for side, points in enumerate((a, b)):
            line.after(first + side).store(butterfly(points, w, True), 2)


class ProductPass:
    """Lists the steps of one kind of pass on a pair, in one field.

    `first_byte` is where this field starts in a spectrum.
    """

    def __init__(self, rows: Rows, kind: Pass, first_byte: int, prefetch: bool) -> None:
        self._rows, self._kind, self._first_byte = rows, kind, first_byte
        self._field, self._lanes, self._radices = rows.field, rows.shape.lanes, rows.radices
        self._last_stage = len(rows.radices) - 1
        every_visit = there_and_back(
            rows.radices, 2 * self._lanes * rows.field.point_bytes, batched=True
        )
        self._visits = list(filter(self._is_needed, every_visit))
        # While the steps work on one pair, they share out the fetching of the next.
        pairs = Items(rows.matrix, rows.matrix[0].size, rows.matrix[0].size, Constant(1), None)
        self._schedule = Schedule(pairs if prefetch else None, sum(map(self._work, self._visits)))

    def steps(self) -> list[Step]:
        step_for_stage = {0: self._first_step, self._last_stage: self._last_step}
        return [step_for_stage.get(one.stage, self._middle_step)(one) for one in self._visits]

    def _is_needed(self, visit: Visit) -> bool:
        if visit.stage == self._last_stage:  # one step goes both ways
            return not visit.back
        return self._kind != (Pass.PREPARE if visit.back else Pass.RESTORE)

    def _work(self, visit: Visit) -> float:
        """Estimate a visit's time."""
        points = visit.blocks * math.prod(self._radices[visit.stage :])
        levels = math.log2(self._radices[visit.stage])
        if visit.stage == 0:
            return points * 4
        return points * (2 * levels + 3 if visit.stage == self._last_stage else levels)

    def _stride(self, visit: Visit) -> int:
        """Count the points between the inputs of a butterfly. The two sides take turns."""
        return 2 * math.prod(self._radices[visit.stage + 1 :])

    def _first_point(self, visit: Visit) -> int:
        return visit.first * self._radices[visit.stage] * self._stride(visit)

    def _shared_arguments(self, visit: Visit, rounds: int) -> dict[str, Any]:
        """`rounds` is how often the step's loop turns for each block."""
        points = self._rows.matrix[0]
        twiddles, inverses = self._rows.twiddles_of(visit.stage)
        return {
            "places": Places(points[self._first_point(visit) :], twiddles, inverses, points.size),
            "ahead": self._schedule.share(visit.blocks * rounds, self._work(visit)),
        }

    def _first_step(self, visit: Visit) -> Step:
        stride, own_inverses = self._stride(visit), self._rows.has_own_inverses
        shared = self._shared_arguments(visit, rounds=stride)
        return _first_stages(self._lanes, self._field, visit.back, own_inverses, stride, **shared)

    def _middle_step(self, visit: Visit) -> Step:
        radix, stride = self._radices[visit.stage], self._stride(visit)
        return _stage(
            self._lanes,
            self._field,
            radix,
            visit.back,
            self._rows.has_own_inverses,
            stride,
            blocks=visit.blocks,
            roots=self._rows.block_roots[visit.stage][visit.first :],
            **self._shared_arguments(visit, rounds=fetches_per_block(radix, stride)),
        )

    def _last_step(self, visit: Visit) -> Step:
        vector_bytes = self._lanes * self._field.point_bytes
        return _product(
            self._lanes,
            self._field,
            self._radices[-1],
            self._kind,
            self._rows.has_own_inverses,
            self._rows.plan.right_angle,
            leaves=visit.blocks,
            roots=self._rows.block_roots[-1][visit.first :],
            saved_byte=self._first_byte + self._first_point(visit) * vector_bytes,
            saved_bytes=self._rows.saved_bytes,
            **self._shared_arguments(visit, rounds=1),
        )
