"""The carry pass: transform a strip of columns back, unweight, round, carry, weight, transform.

Carries run along the rows, from each strip into the next. A task walks a span of strips, so only
its first strip lacks a carry. It leaves that one as digits, for `settle` and `columns` to finish.

Digits are stored as [strip][row][even or odd word], each a Vec.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prp.cpu.fft import Line, Points, butterfly, butterfly_back, dft, each_leaf, transform
from prp.cpu.layout import TILE, Layout, Weights
from prp.cpu.points import CVec, PointArray, traced
from prp.cpu.rings.base import Arithmetic, Fields, Width
from prp.cpu.simd import LANES, Array, Index, Vec
from prp.system.jit import kernel

Digits = NDArray[Any]


class Scratch(NamedTuple):
    """What belongs to one thread."""

    line: Any
    carries: Any  # a Vec for each row
    flat_carries: Any  # the same, as one run of numbers
    odd_addends: Any  # likewise, for the odd words of a strip; nearly always zero
    worst: Any  # two Vecs, in which the ring notes the strain


class Word(NamedTuple):
    """What Crandall and Fagin define for word j, with phase = -p j mod length."""

    width: Width  # it has one more bit if phase < p mod length
    weight: Fields  # 2^(phase / length)
    over_weight: Fields


def _words(arithmetic: Arithmetic, w: Weights, row: Index, strip: Index) -> tuple[Word, Word]:
    def fields(table: Array, at: Index) -> Fields:
        count = len(arithmetic.ring.part_types)
        return [table[at * count + field] for field in range(count)]

    def word(place: Index) -> Word:
        phase = w.row_phases[row] + w.place_phases[place]
        unwrapped = phase.below(w.length)
        big = unwrapped.choose(phase, phase - w.length).below(w.big_words)
        forward = fields(w.row_forward, row), fields(w.place_forward, place)
        inverse = fields(w.row_inverse, row), fields(w.place_inverse, place)
        return Word(
            Width(w.small_bits, w.small_base, w.over_small_base, big),
            arithmetic.weight(*forward, unwrapped, inverse=False),
            arithmetic.weight(*inverse, unwrapped, inverse=True),
        )

    return word(strip * 2), word(strip * 2 + 1)


def _sums(
    own: Scratch, at: Index, row: Index, words: Sequence[Word], factor: Vec
) -> list[list[Vec]]:
    """Unweight a point into its two convolution sums, scale those, and add what is to be added."""
    arithmetic, point = own.line.arithmetic, own.line[at]
    even, odd = (
        [
            piece * factor.to(arithmetic.sums)
            for piece in arithmetic.unweigh(part, word.over_weight, word.width, own.worst)
        ]
        for part, word in zip((point.real, point.imag), words, strict=True)
    )
    return [even, [odd[0] + own.odd_addends[row], *odd[1:]]]


def _carry(own: Scratch, row: Index, words: Sequence[Word], sums: list[list[Vec]]) -> list[Vec]:
    carry, digits = own.carries[row], []
    for word, (low, *high) in zip(words, sums, strict=True):
        digit, carry = own.line.arithmetic.take_digit(low + carry, word.width)
        carry = sum(high, carry)
        digits.append(digit)
    own.carries[row] = carry
    return digits


def _weigh(arithmetic: Arithmetic, digits: list[Vec], words: Sequence[Word]) -> CVec:
    even, odd = (arithmetic.weigh(x, word.weight) for x, word in zip(digits, words, strict=True))
    return CVec(arithmetic, even, odd)


def _stored_digits(own: Scratch, digits: Array, row: Index) -> list[Vec]:
    return [digits.vector(row * 2 + i, own.line.arithmetic.sums) for i in range(2)]


@traced
def _point_to_point(
    own: Scratch, at: Index, weights: Weights, row: Index, strip: Index, factor: Vec
) -> None:
    words = _words(own.line.arithmetic, weights, row, strip)
    digits = _carry(own, row, words, _sums(own, at, row, words, factor))
    own.line[at] = _weigh(own.line.arithmetic, digits, words)


@traced
def _point_to_digits(
    own: Scratch, at: Index, weights: Weights, row: Index, strip: Index, factor: Vec, digits: Array
) -> None:
    words = _words(own.line.arithmetic, weights, row, strip)
    sums = _sums(own, at, row, words, factor)
    digits[row * 2], digits[row * 2 + 1] = _carry(own, row, words, sums)


@traced
def _digits_to_point(
    own: Scratch, at: Index, weights: Weights, row: Index, strip: Index, digits: Array
) -> None:
    words = _words(own.line.arithmetic, weights, row, strip)
    own.line[at] = _weigh(own.line.arithmetic, _stored_digits(own, digits, row), words)


@traced
def _settle_point(
    own: Scratch, weights: Weights, row: Index, strip: Index, digits: Array, keep: Index
) -> None:
    words = _words(own.line.arithmetic, weights, row, strip)
    even, odd = _carry(own, row, words, [[x] for x in _stored_digits(own, digits, row)])
    digits[row * 2], digits[row * 2 + 1] = even, odd
    for _ in keep.cases([1]):
        base = words[1].width.small_base.to(own.line.arithmetic.sums)
        digits[row * 2 + 1] = odd + own.carries[row] * words[1].width.big.choose(base + base, base)


@traced
def _first_butterfly(line: PointArray, column: Line, j: Index, inverse: Index) -> None:
    for radix in column.radix.cases(line.arithmetic.ring.first_radices):
        at = [column.pitch * i + j for i in range(radix)]
        first, *rest = dft(line[at])
        for backward in inverse.cases([0, 1]):  # the inverse is the same, read backwards
            line[at] = [first, *(rest[::-1] if backward else rest)]


@kernel
def _first_stage(line: Points, column: Line, j: int, inverse: int) -> None:
    _first_butterfly(line, column, j, inverse)


def _fold(points: list[CVec]) -> list[CVec]:
    """The later half of a leaf's rows lies past the middle, and is stored conjugated."""
    return [u.conjugate() if 2 * i >= len(points) else u for i, u in enumerate(points)]


@traced
def _load_block(line: PointArray, tiles: PointArray, layout: Layout, block: Index) -> None:
    for at, ordinals, _, inverses in each_leaf(layout.column, block):
        line[at] = butterfly_back(_fold(tiles[layout.row_offsets[ordinals]]), inverses)


@traced
def _store_block(line: PointArray, tiles: PointArray, layout: Layout, block: Index) -> None:
    for at, ordinals, twiddles, _ in each_leaf(layout.column, block):
        tiles[layout.row_offsets[ordinals]] = _fold(butterfly(line[at], twiddles))


@traced
def _mirror(tiles: PointArray, source: Index, target: Index) -> None:
    tiles[target] = tiles[source].conjugate()


@traced
def _prefetch(matrix: PointArray, at: Index) -> None:
    matrix.prefetch(at)


@kernel
def _load_strip(line: Points, tiles: Points, layout: Layout) -> None:
    """Fetch a strip, and undo all stages of its transform but the first."""
    for block in range(layout.column.radix):
        _load_block(line, tiles, layout, block)
        transform(line, layout.column, block, True, line[:0])


@kernel
def _store_strip(line: Points, tiles: Points, layout: Layout) -> None:
    for block in range(layout.column.radix):
        transform(line, layout.column, block, False, line[:0])
        _store_block(line, tiles, layout, block)
    for i in range(len(layout.mirrors)):
        _mirror(tiles, layout.mirrors[i, 0], layout.mirrors[i, 1])


@kernel
def columns(
    first: int, end: int, digits: Digits, matrix: Points, own: Scratch, layout: Layout
) -> None:
    """Weight and transform some strips."""
    column, step = layout.column, layout.column.pitch - 1
    for strip in range(first, end):
        stored = digits[2 * strip * layout.shape.height :]
        for j in range(step):
            for i in range(column.radix):
                row = i * step + j
                _digits_to_point(own, row + i, layout.weights, row, strip, stored)
            _first_stage(own.line, column, j, 0)
        _store_strip(own.line, matrix[strip * TILE :], layout)


@kernel
def carry(
    first: int,
    end: int,
    fused: bool,
    extra: NDArray[np.int64],
    digits: Digits,
    matrix: Points,
    own: Scratch,
    layout: Layout,
) -> None:
    """Carry through a span, into digits or back into the matrix. Leave what comes out in `own`."""
    shape, column, step = layout.shape, layout.column, layout.column.pitch - 1
    addend_row, addend_column = divmod(extra[2], shape.strips * LANES)
    addend_lane, addend_strip = divmod(addend_column, shape.strips)
    factor = float(extra[3])
    own.carries[:] = 0
    for strip in range(first, end):
        if strip == addend_strip:
            own.carries[addend_row, addend_lane] += extra[0]
            own.odd_addends[addend_row, addend_lane] = extra[1]
        stays_in_matrix = fused and strip > first
        stored = digits[2 * strip * shape.height :]
        next_strip = matrix[min(strip + 1, end - 1) * TILE :]  # memory has time for it below
        _load_strip(own.line, matrix[strip * TILE :], layout)
        for j in range(step):
            _first_stage(own.line, column, j, 1)
            for i in range(column.radix):
                band, place = divmod(j * column.radix + i, TILE)
                _prefetch(next_strip, band * shape.band_pitch + place)
                row = i * step + j
                if stays_in_matrix:
                    _point_to_point(own, row + i, layout.weights, row, strip, factor)
                else:
                    _point_to_digits(own, row + i, layout.weights, row, strip, factor, stored)
            if stays_in_matrix:
                _first_stage(own.line, column, j, 0)
        own.odd_addends[addend_row, addend_lane] = 0
        if stays_in_matrix:
            _store_strip(own.line, matrix[strip * TILE :], layout)


@kernel
def settle(first: int, end: int, last: bool, digits: Digits, own: Scratch, layout: Layout) -> None:
    """Take the carries in `own` through some strips. If `last`, the final digit keeps the rest."""
    for strip in range(first, end):
        stored = digits[2 * strip * layout.shape.height :]
        for row in range(layout.shape.height):
            _settle_point(own, layout.weights, row, strip, stored, last and strip == end - 1)
