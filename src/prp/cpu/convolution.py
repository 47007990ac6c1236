"""Sums of products of spectra, for the polynomial stage 2.

`TransformEngine.convolve` in transform/passes.py explains the steps. Each codelet works on one tile
of neighbouring points, in every spectrum of a list. A list holds the addresses of the spectra.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prp.cpu.codelets import Call, Program, Step, codelet, run
from prp.cpu.points import Point, PointArray, aligned, aligned_zeros
from prp.cpu.rows import Rows
from prp.cpu.simd import Array, Index, Variable
from prp.system.jit import entry
from prp.transform.fields import Field

_TILE = 4  # vectors of points; every spectrum is a whole number of tiles
_PRODUCTS_PER_PIECE = 2**28  # for each thread, between two looks for a stop


def _tile(call: Call, field: Field, address: Index, first_byte: Index) -> PointArray:
    points = PointArray(field, call.array(address + first_byte, field.part_type))
    return points.after(call.item * _TILE)


def _fetch_next(tile: PointArray, call: Call) -> None:
    """The processor cannot follow as many streams as there are spectra."""
    tile.after(_TILE).array.prefetch(2 * _TILE * call.lanes)


@codelet
def _untangle(
    call: Call,
    field: Field,
    back: bool,
    *,
    spectra: Array,
    count: Index,
    first_byte: Index,
    roots: Array,
) -> None:
    """`roots` is laid out like a spectrum. Side 0 has y, with y^2 = w^m, and side 1 has 1 / y."""
    own_roots = PointArray(field, roots).after(call.item * _TILE + back)
    for i in call.loop(count):
        tile = _tile(call, field, spectra.index(i), first_byte)
        _fetch_next(tile, call)
        for at in range(0, _TILE, 2):
            a, b = tile.after(at).load(2)
            both, gap = a + b, (a - b).mul_add(own_roots[at], None).times_minus_i()
            sides = [both + gap, both - gap]
            if back:  # the way there doubles each factor of a product, and the way back the result
                eighth = a.constant(field.roots(1, 0, divisor=8)).real
                sides = [side.scaled(eighth) for side in reversed(sides)]
            tile.after(at).store(sides)


def _sum_run(
    call: Call, coefficients: PointArray, middle: PointArray, degree: Index, length: int
) -> list[Point]:
    """Work out `length` neighbouring outputs. `middle` starts at the middle term of the first."""
    firsts = [middle[i].mul_add(coefficients[0], None) for i in range(length)]
    sums = [[Variable(vec) for vec in point.vecs] for point in firsts]

    def so_far(i: int) -> Point:
        return Point.of(middle.field, *(part.get() for part in sums[i]))

    for done in call.loop(degree):
        up, down = middle.after(done + 1), middle.after((done + 1) * -1)
        coefficient = coefficients[done + 1]
        for i in range(length):
            total = (up[i] + down[i]).mul_add(coefficient, so_far(i))
            for part, vec in zip(sums[i], total.vecs, strict=True):
                part.set(vec)
    return [so_far(i) for i in range(length)]


@codelet
def _convolve(
    call: Call,
    field: Field,
    run_length: int,
    *,
    spectra: Array,
    degree: Index,
    outputs: Index,
    runs: Index,
    first_byte: Index,
    pitch: Index,
) -> None:
    """The list has the coefficients, the terms and the outputs.

    The operand is the address of a thread's own room, with a line of `pitch` for each of a tile's
    vectors. The inputs are gathered there, and the outputs follow them.
    """
    room, inputs = PointArray(field, call.array(call.operands[0], field.part_type)), degree * 3 + 1
    inputs += outputs
    for i in call.loop(inputs):
        tile = _tile(call, field, spectra.index(i), first_byte)
        _fetch_next(tile, call)
        room.after(i).store(tile.load(_TILE), pitch)
    for vector in call.loop(_TILE):
        line = room.after(vector * pitch)
        for number in call.loop(runs):
            first = number * run_length
            sums = _sum_run(call, line, line.after(degree * 2 + 1 + first), degree, run_length)
            line.after(inputs + run_length + first).store(sums)
    for i in call.loop(outputs):
        tile = _tile(call, field, spectra.index(inputs + i), first_byte)
        tile.store(room.after(inputs + run_length + i).load(_TILE, pitch))


@entry
def _run_tiles(table: NDArray[np.int64], first: int, end: int, address: int) -> None:
    for tile in range(first, end):
        run(table, tile, 0, (address, 0, 0))


def _addresses(spectra: Sequence[NDArray[Any]]) -> NDArray[np.int64]:
    return np.array([spectrum.ctypes.data for spectrum in spectra], np.int64)


class Convolver:
    def __init__(self, fields: Sequence[Rows], pool: Executor, threads: int) -> None:
        self._pool, self._threads, self._lanes = pool, threads, fields[0].shape.lanes
        pairs, width = len(fields[0].matrix), fields[0].shape.width
        self._tiles = 2 * pairs * width // (self._lanes * _TILE)
        self._first_bytes = {
            rows.field: pairs * sum(one.saved_bytes for one in fields[:index])
            for index, rows in enumerate(fields)
        }
        self._fields, self._roots = fields, dict[Field, NDArray[Any]]()

    def _share_out(
        self, steps: list[Step], products: int, room_bytes: int, between: Callable[[], None]
    ) -> None:
        """`products` is about the work for one point."""
        program, threads = Program(steps), self._threads
        rooms = [aligned_zeros((room_bytes,), np.uint8) for _ in range(threads)]
        piece = threads * -(-_PRODUCTS_PER_PIECE // (products * _TILE * self._lanes))
        for first in range(0, self._tiles, piece):
            between()
            count = min(piece, self._tiles - first)
            cuts = [first + count * thread // threads for thread in range(threads + 1)]
            each = map if threads == 1 else self._pool.map
            list(each(partial(_run_tiles, program.table), cuts, cuts[1:], _addresses(rooms)))

    def untangle(
        self, spectra: Sequence[NDArray[Any]], back: bool, between: Callable[[], None]
    ) -> None:
        if not self._roots:
            self._roots = {rows.field: aligned(rows.half_roots()) for rows in self._fields}
        shared = {"spectra": _addresses(spectra), "count": len(spectra)}
        steps = [
            _untangle(self._lanes, field, back, first_byte=at, roots=self._roots[field], **shared)
            for field, at in self._first_bytes.items()
        ]
        self._share_out(steps, 8 * len(spectra), 1, between)

    def convolve(
        self,
        outputs: Sequence[NDArray[Any]],
        coefficients: Sequence[NDArray[Any]],
        terms: Sequence[NDArray[Any]],
        between: Callable[[], None],
    ) -> None:
        spectra, steps = _addresses([*coefficients, *terms, *outputs]), []
        longest_run = max(4, self._lanes)  # its sums fill half the registers
        pitch = (len(spectra) + 2 * longest_run) | 1
        for field, first_byte in self._first_bytes.items():
            run_length = 2 if field.exact else longest_run
            sizes = {"degree": len(coefficients) - 1, "outputs": len(outputs), "pitch": pitch}
            sizes |= {"runs": -(-len(outputs) // run_length), "first_byte": first_byte}
            steps.append(_convolve(self._lanes, field, run_length, spectra=spectra, **sizes))
        room_bytes = _TILE * pitch * self._lanes * max(f.point_bytes for f in self._first_bytes)
        self._share_out(steps, len(coefficients) * len(outputs), room_bytes, between)
