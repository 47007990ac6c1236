"""Products of polynomials, by a transform across their spectra: see transform/across.py.

A thread takes one *tile* at a time: both sides of a vector of frequencies, in every spectrum. It
gathers those into its room, as a line whose entries hold a tile of each polynomial.
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np

from prp.cpu.butterflies import butterfly, dft, dft_back
from prp.cpu.codelets import Call, Program, Step, codelet, run
from prp.cpu.points import PointArray, aligned, aligned_zeros, roots_at
from prp.cpu.product import multiply_sides
from prp.cpu.rows import Rows
from prp.cpu.simd import Array, Index
from prp.cpu.stages import Visit, there_and_back
from prp.engine import line_length
from prp.system.jit import entry
from prp.transform import across
from prp.transform.checksum import Ints
from prp.transform.fields import Field

_SIDES = 2
_ENTRY = 2 * _SIDES  # vectors of points in an entry of the line
_AHEAD = 24  # how many tiles are on their way from memory at a time
_ENTRIES_AHEAD = 3
_POINTS_PER_PIECE = 2**23  # of all lines together, for each thread, between two looks for a stop
_ROOM, _INPUTS, _OUTPUTS = range(3)  # a program's operands; the last two are from `_list_visits`


def _room(call: Call, field: Field) -> PointArray:
    return PointArray(field, call.array(call.operands[_ROOM], field.part_type))


def _tiles(call: Call, field: Field, which: int, first: Index, count: int) -> list[PointArray]:
    """Give the next few tiles of a list, and start to fetch later ones."""
    rows = call.array(call.operands[which], np.int64).after(first * 2)
    tiles = [
        PointArray(field, call.array(rows.index(i), field.part_type)).after(call.item * _SIDES)
        for i in range(2 * count)
    ]
    for later in tiles[1::2]:
        later.array.prefetch(2 * _SIDES * call.lanes)
    return tiles[::2]


def _fetch_entries(points: PointArray, radix: int, stride: Index) -> None:
    """A long line outgrows the cache, so start to fetch the points of a later butterfly."""
    for i in range(radix):
        later = points.after((stride * i + _ENTRIES_AHEAD) * _ENTRY)
        later.array.prefetch(2 * points.array.code.lanes)


@codelet
def _gather(call: Call, field: Field, radix: int, *, stride: Index) -> None:
    """Run the first stage, which has no twiddles, from the spectra into the room."""
    for j in call.loop(stride):
        for polynomial in call.loop(2):
            tiles = _tiles(call, field, _INPUTS, (j * 2 + polynomial) * radix, radix)
            for side in call.loop(_SIDES):
                points = _room(call, field).after(j * _ENTRY + polynomial * _SIDES + side)
                _fetch_entries(points, radix, stride)
                points.store(dft([tile[side] for tile in tiles]), stride * _ENTRY)


@codelet
def _stage(
    call: Call,
    field: Field,
    radix: int,
    back: bool,
    *,
    first: Index,
    blocks: Index,
    stride: Index,
    twiddles: Array,
) -> None:
    """The way back has only the product to transform, in the first half of each entry."""
    for block in call.loop(blocks):
        roots = roots_at(field, twiddles, block * (radix - 1), radix - 1)
        entries = _room(call, field).after((first + block) * radix * stride * _ENTRY)
        for j in call.loop(stride):
            for vector in call.loop(_SIDES if back else _ENTRY):
                points = entries.after(j * _ENTRY + vector)
                u = butterfly(points.load(radix, stride * _ENTRY), roots, back)
                points.store(u, stride * _ENTRY)


@codelet
def _product(call: Call, field: Field, *, first: Index, count: Index, roots: Array | None) -> None:
    root = PointArray(field, roots)[call.item] if roots else None
    for i in call.loop(count):
        points = _room(call, field).after((first + i) * _ENTRY)
        points.store(multiply_sides(points.load(_SIDES), points.after(_SIDES).load(_SIDES), root))


@codelet
def _scatter(call: Call, field: Field, radix: int, *, stride: Index, scale: Array) -> None:
    """Undo `_gather`, for the product."""
    factor = roots_at(field, scale, 0, 1)[0].real
    for j in call.loop(stride):
        tiles = _tiles(call, field, _OUTPUTS, j * radix, radix)
        for side in call.loop(_SIDES):
            points = _room(call, field).after(j * _ENTRY + side)
            _fetch_entries(points, radix, stride)
            u = dft_back(points.load(radix, stride * _ENTRY))
            for tile, point in zip(tiles, u, strict=True):
                tile[side] = point.scaled(factor)


@entry
def _run_tiles(table: Ints, inputs: Ints, outputs: Ints, first: int, end: int, room: int) -> None:
    operands: Any = room, np.int64(inputs.ctypes.data), np.int64(outputs.ctypes.data)
    for tile in range(first, end):
        run(table, tile, 0, operands)


@entry
def _list_visits(lines: Ints, radix: int, tile_bytes: int, rows: Ints) -> None:
    """List the addresses of [line, entry] as the first stage visits them, each with one to fetch.

    After the last address, the fetching goes on with the next tile.
    """
    count, stride = len(rows), lines.shape[1] // radix
    for at in range(count):
        j, line, i = at // (radix * len(lines)), at // radix % len(lines), at % radix
        rows[at, 0] = lines[line, j + i * stride]
    for at in range(count):
        rows[at, 1] = rows[(at + _AHEAD) % count, 0] + (at + _AHEAD) // count * tile_bytes


class Convolver:
    def __init__(self, fields: Sequence[Rows], pool: Executor, threads: int) -> None:
        self._pool, self._lanes = pool, fields[0].shape.lanes
        pairs = len(fields[0].matrix)
        self._tiles = pairs * fields[0].shape.width // self._lanes
        sizes = [pairs * rows.saved_bytes for rows in fields]
        self._first_bytes = {rows.field: sum(sizes[:i]) for i, rows in enumerate(fields)}
        self._roots = {
            rows.field: None if rows.plan.right_angle else aligned(rows.frequency_roots())
            for rows in fields
        }
        self._entry_bytes = _ENTRY * self._lanes * max(rows.field.point_bytes for rows in fields)
        self._threads = min(threads, across.room_bytes(sum(sizes)) // self._entry_bytes)
        self._programs: dict[tuple[Field, int], tuple[Program, int]] = {}
        self._rooms = aligned_zeros((self._threads, 0), np.uint8)
        # One spectrum fills up the inputs with zeros, and one takes the outputs that nobody wants.
        self._blanks = aligned_zeros((2, sum(sizes)), np.uint8)
        self._zero, self._waste = (blank.ctypes.data for blank in self._blanks)

    def _program(self, field: Field, length: int) -> tuple[Program, int]:
        """Give the steps for one tile, and the radix of the first stage."""
        lanes, radices = self._lanes, across.line_radices(length, 4 if field.exact else 9)
        twiddles = across.line_twiddles(field, radices).astype(field.part_type)
        scale = field.roots(1, 0, divisor=length).astype(field.part_type)

        def step_for(visit: Visit) -> Step:
            radix, blocks = radices[visit.stage], math.prod(radices[: visit.stage])
            stride = length // (blocks * radix)
            if visit.stage == 0 and visit.back:
                return _scatter(lanes, field, radix, stride=stride, scale=scale)
            if visit.stage == 0:
                return _gather(lanes, field, radix, stride=stride)
            own = twiddles[int(visit.back), blocks - 1 + visit.first * (radix - 1) :]
            sizes = {"first": visit.first, "blocks": visit.blocks, "stride": stride}
            return _stage(lanes, field, radix, visit.back, twiddles=own, **sizes)

        steps = []
        for visit in there_and_back(radices, _ENTRY * lanes * field.point_bytes):
            steps.append(step_for(visit))
            if visit.stage == len(radices) - 1 and not visit.back:
                entries = {"first": visit.first * radices[-1], "count": visit.blocks * radices[-1]}
                steps.append(_product(lanes, field, roots=self._roots[field], **entries))
        return Program(steps), radices[0]

    def convolve(
        self,
        outputs: Sequence[int],
        first: Sequence[int],
        second: Sequence[int],
        start: int,
        between: Callable[[], None],
    ) -> None:
        """The lists hold the addresses of spectra."""
        length = line_length(len(outputs), len(first), len(second), start)
        lines = np.full((3, length), self._zero, np.int64)
        lines[0, : len(first)], lines[1, : len(second)], lines[2] = first, second, self._waste
        lines[2, start : start + len(outputs)] = outputs
        if self._rooms.shape[1] < length * self._entry_bytes:
            del self._rooms  # so that the old and the new are never both in memory
            self._rooms = aligned_zeros((self._threads, length * self._entry_bytes), np.uint8)
        for field, first_byte in self._first_bytes.items():
            if (field, length) not in self._programs:
                self._programs[field, length] = self._program(field, length)
            program, radix = self._programs[field, length]
            tile_bytes = _SIDES * self._lanes * field.point_bytes
            lists = np.empty((2 * length, 2), np.int64), np.empty((length, 2), np.int64)
            for addresses, rows in zip((lines[:2], lines[2:]), lists, strict=True):
                _list_visits(addresses + first_byte, radix, tile_bytes, rows)
            self._share_out(partial(_run_tiles, program.table, *lists), length, between)

    def _share_out(
        self, work: Callable[..., Any], length: int, between: Callable[[], None]
    ) -> None:
        threads, rooms = self._threads, [room.ctypes.data for room in self._rooms]
        piece = threads * -(-_POINTS_PER_PIECE // (length * _SIDES * self._lanes))
        for first in range(0, self._tiles, piece):
            between()
            count = min(piece, self._tiles - first)
            cuts = [first + count * thread // threads for thread in range(threads + 1)]
            each = map if threads == 1 else self._pool.map
            list(each(work, cuts, cuts[1:], rooms))
