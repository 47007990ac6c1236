"""Products of polynomials, by a transform across their spectra: see transform/across.py.

A thread takes one *tile* at a time: both sides of a vector of frequencies, in every spectrum. It
gathers those into its room, which has a line for each polynomial. The product replaces the second.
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
from prp.cpu.stages import Visit, fits_cache, there_and_back
from prp.engine import line_length
from prp.system.jit import entry
from prp.transform import across
from prp.transform.checksum import Ints
from prp.transform.fields import Field

_SIDES = 2  # vectors of points in a tile, and so in an entry of a line
_AHEAD = 48  # how many tiles are on their way from memory at a time
_SHORTEST_HUGE = 1024  # line, whose room is on huge pages
_POINTS_PER_PIECE = 2**23  # of all lines together, for each thread, between two looks for a stop
_ROOM, _VISITS = range(2)  # a program's operands; the second is from `_list_visits`


def _entries(call: Call, field: Field, first: Index) -> PointArray:
    room = PointArray(field, call.array(call.operands[_ROOM], field.part_type))
    return room.after(first * _SIDES)


def _tiles(call: Call, field: Field, first: Index, count: int) -> list[PointArray]:
    """Give the next few tiles to visit, and start to fetch later ones."""
    rows = call.array(call.operands[_VISITS], np.int64).after(first * 2)
    tiles = [
        PointArray(field, call.array(rows.index(i), field.part_type)).after(call.item * _SIDES)
        for i in range(2 * count)
    ]
    for later in tiles[1::2]:
        later.array.prefetch(2 * _SIDES * call.lanes)
    return tiles[::2]


@codelet
def _gather(
    call: Call, field: Field, radix: int, blocks: int, *, first: Index, stride: Index
) -> None:
    """Run the first stage, which has no twiddles, from the spectra into the room's first blocks."""
    for j in call.loop(stride):
        tiles = _tiles(call, field, first + j * radix, radix)
        for side in call.loop(_SIDES):
            points = _entries(call, field, first + j).after(side)
            points.store(dft([tile[side] for tile in tiles])[:blocks], stride * _SIDES)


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
    for block in call.loop(blocks):
        roots = roots_at(field, twiddles, block * (radix - 1), radix - 1)
        for j in call.loop(stride):
            for side in call.loop(_SIDES):
                points = _entries(call, field, first + block * radix * stride + j).after(side)
                u = butterfly(points.load(radix, stride * _SIDES), roots, back)
                points.store(u, stride * _SIDES)


@codelet
def _product(
    call: Call,
    field: Field,
    radix: int,
    *,
    first: Index,
    blocks: Index,
    twiddles: tuple[Array, Array],
    factors: Index,
    direction: Index,
    roots: Array | None,
) -> None:
    """Run the last stage, multiply by the other line from entry `factors` on, and undo that."""
    root = PointArray(field, roots)[call.item] if roots else None
    for block in call.loop(blocks):
        there, back = (roots_at(field, way, block * (radix - 1), radix - 1) for way in twiddles)
        sides = [_entries(call, field, first + block * radix).after(i) for i in range(_SIDES)]
        a, b = (butterfly(side.load(radix, _SIDES), there, False) for side in sides)
        for i in range(radix):
            factor = _entries(call, field, factors + (block * radix + i) * direction)
            a[i], b[i] = multiply_sides([a[i], b[i]], factor.load(_SIDES), root)
        for side, points in zip(sides, (a, b), strict=True):
            side.store(butterfly(points, back, True), _SIDES)


@codelet
def _scatter(
    call: Call, field: Field, radix: int, *, length: Index, stride: Index, scale: Array
) -> None:
    """Undo `_gather`, for the product."""
    factor = roots_at(field, scale, 0, 1)[0].real
    for j in call.loop(stride):
        tiles = _tiles(call, field, length * 2 + j * radix, radix)
        for side in call.loop(_SIDES):
            points = _entries(call, field, length + j).after(side)
            u = dft_back(points.load(radix, stride * _SIDES))
            for tile, point in zip(tiles, u, strict=True):
                tile[side] = point.scaled(factor)


@entry
def _run_tiles(table: Ints, visits: Ints, first: int, end: int, room: int) -> None:
    operands: Any = room, np.int64(visits.ctypes.data), 0
    for tile in range(first, end):
        run(table, tile, 0, operands)


@entry
def _list_visits(lines: Ints, radix: int, tile_bytes: int, rows: Ints) -> None:
    """List the addresses of [line, entry] as the first stage visits them, each with one to fetch.

    After the last address, the fetching goes on with the next tile.
    """
    count, length = len(rows), lines.shape[1]
    for at in range(count):
        j, i = divmod(at % length, radix)
        rows[at, 0] = lines[at // length, j + i * (length // radix)]
    for at in range(count):
        rows[at, 1] = rows[(at + _AHEAD) % count, 0] + (at + _AHEAD) // count * tile_bytes


class _TileSteps:
    """The steps for one tile, in one field.

    A *mirrored* first polynomial is centred on entry 0, so its transform is a mirror image too: the
    first stage's block radix - b ends as block b read backwards, and need not be worked out.
    """

    def __init__(
        self, field: Field, lanes: int, roots: Any, length: int, is_mirrored: bool
    ) -> None:
        self._field, self._lanes, self._roots, self._length = field, lanes, roots, length
        radices = across.line_radices(length, 4 if field.exact else 9)
        self._radices = radices if len(radices) > 1 else (*radices, 1)
        self._twiddles = across.line_twiddles(field, self._radices).astype(field.part_type)
        self.radix = radices[0]
        self._stride = stride = length // self.radix
        self._own_blocks = self.radix // 2 + 1 if is_mirrored else self.radix
        steps = [
            _gather(lanes, field, self.radix, self._own_blocks, first=0, stride=stride),
            _gather(lanes, field, self.radix, self.radix, first=length, stride=stride),
        ]
        visits = there_and_back(self._radices, _SIDES * lanes * field.point_bytes)[1:-1]
        for visit in sorted(visits, key=self._block_of_factors):  # while that is in the cache
            steps += self._steps_for(visit)
        scale = field.roots(1, 0, divisor=length).astype(field.part_type)
        steps.append(_scatter(lanes, field, self.radix, length=length, stride=stride, scale=scale))
        self.program = Program(steps)

    def _first_entry(self, visit: Visit) -> int:
        return visit.first * math.prod(self._radices[visit.stage :])

    def _block_of_factors(self, visit: Visit) -> int:
        block = self._first_entry(visit) // self._stride
        return block if block < self._own_blocks else self.radix - block

    def _steps_for(self, visit: Visit) -> list[Step]:
        lanes, field, first = self._lanes, self._field, self._first_entry(visit)
        radix, stride = self._radices[visit.stage], math.prod(self._radices[visit.stage + 1 :])
        earlier = math.prod(self._radices[: visit.stage]) - 1 + visit.first * (radix - 1)
        twiddles = tuple(way[earlier:] for way in self._twiddles)

        def stage(line_start: int) -> Step:
            place = {"first": line_start + first, "blocks": visit.blocks, "stride": stride}
            return _stage(lanes, field, radix, visit.back, twiddles=twiddles[visit.back], **place)

        if visit.back:
            return [stage(self._length)] if stride > 1 else []
        has_own_factors = first < self._own_blocks * self._stride
        steps = [stage(0)] if has_own_factors and radix > 1 else []
        if stride > 1:
            return [*steps, stage(self._length)]
        mirror = {"factors": self._length + self._stride - 1 - first, "direction": -1}
        factors = {"factors": first, "direction": 1} if has_own_factors else mirror
        place = {"first": self._length + first, "blocks": visit.blocks}
        tables = {"twiddles": twiddles, "roots": self._roots}
        return [*steps, _product(lanes, field, radix, **factors, **tables, **place)]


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
        self._entry_bytes = 2 * max(map(self._tile_bytes, self._roots))
        self._threads = min(threads, across.room_bytes(sum(sizes)) // self._entry_bytes)
        self._programs: dict[tuple[Field, int, bool], _TileSteps] = {}
        self._rooms = aligned_zeros((self._threads, 0), np.uint8)
        # One spectrum fills up the inputs with zeros, and one takes the outputs that nobody wants.
        self._blanks = aligned_zeros((2, sum(sizes)), np.uint8)
        self._zero, self._waste = (blank.ctypes.data for blank in self._blanks)

    def _tile_bytes(self, field: Field) -> int:
        return _SIDES * self._lanes * field.point_bytes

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
            # On small pages, a room that should just fit the cache crowds some of its sets.
            sizes, is_long = (self._threads, length * self._entry_bytes), length >= _SHORTEST_HUGE
            self._rooms = aligned_zeros(sizes, np.uint8, huge=is_long)
        # The steps take all the blocks of a short line together, and so cannot leave some out.
        is_short = any(fits_cache(length, self._tile_bytes(field)) for field in self._roots)
        is_mirrored = not is_short and len(first) % 2 == 1 and first == first[::-1]
        if is_mirrored:
            lines[::2] = np.roll(lines[::2], -(len(first) // 2), axis=1)
        visits = np.empty((3 * length, 2), np.int64)
        for field, first_byte in self._first_bytes.items():
            key = field, length, is_mirrored
            if key not in self._programs:
                self._programs[key] = _TileSteps(field, self._lanes, self._roots[field], *key[1:])
            steps, tile_bytes = self._programs[key], self._tile_bytes(field)
            _list_visits(lines + first_byte, steps.radix, tile_bytes, visits)
            self._share_out(partial(_run_tiles, steps.program.table, visits), length, between)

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
