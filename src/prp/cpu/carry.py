"""The carry pass: transform a strip of columns back, unweight, round, carry, weight, transform.

Carries run along the rows, from each strip into the next. A task walks a span of strips, so only
its first strip lacks a carry. It leaves that one as digits, for `settle` and `columns` to finish.

Digits are stored as [strip][row], each a CVec of even and odd words.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prp.cpu.fft import Line, Points, butterfly, butterfly_back, dft, dft_back, each_leaf, transform
from prp.cpu.layout import TILE, Layout, Weights
from prp.cpu.simd import LANES, Array, CVec, Index, Vec, traced
from prp.jit import kernel

Digits = NDArray[np.int32]


class Scratch(NamedTuple):
    """What belongs to one thread."""

    line: Any
    carries: Any  # a Vec for each row
    flat_carries: Any  # the same, as one run of numbers
    worst: Any  # two Vecs: the largest round-off, and the largest sum


class Word(NamedTuple):
    """What Crandall and Fagin define for word j, with phase = -p j mod length."""

    base: Vec  # 2^bits; there is one more bit if phase < p mod length
    over_base: Vec
    weight: Vec  # 2^(phase / length)
    over_weight: Vec  # also undoes the gain of the transform


def _words(w: Weights, row: Index, strip: Index) -> tuple[Word, Word]:
    def word(place_phase: Vec, forward: Vec, inverse: Vec) -> Word:
        unwrapped = w.row_phases[row] + place_phase
        phase = unwrapped.if_below(w.length, unwrapped, unwrapped - w.length)
        forward, inverse = w.row_forward[row] * forward, w.row_inverse[row] * inverse
        return Word(
            phase.if_below(w.big_words, w.small_base * 2, w.small_base),
            phase.if_below(w.big_words, w.over_small_base * 0.5, w.over_small_base),
            unwrapped.if_below(w.length, forward, forward * 0.5),
            unwrapped.if_below(w.length, inverse, inverse + inverse),
        )

    place = w.place_phases[strip], w.place_forward[strip], w.place_inverse[strip]
    return word(*(table.real for table in place)), word(*(table.imag for table in place))


def _round(point: CVec, even: Word, odd: Word, worst: Array, factor: Vec) -> CVec:
    """Unweight a point, round it to the two convolution sums that it holds, and scale those."""
    low, high = point.real * even.over_weight, point.imag * odd.over_weight
    sums = CVec(low.rounded(), high.rounded())
    worst[0] = worst[0].max(abs(low - sums.real).max(abs(high - sums.imag)))
    worst[1] = worst[1].max(abs(low).max(abs(high)))
    return CVec(sums.real * factor, sums.imag * factor)


def _take_digit(value: Vec, word: Word) -> tuple[Vec, Vec]:
    """Split value = digit + carry * base. Rounding to nearest keeps the digit balanced."""
    carry = (value * word.over_base).rounded()
    return value - carry * word.base, carry


def _carry(sums: CVec, even: Word, odd: Word, carries: Array, row: Index) -> CVec:
    low, carry = _take_digit(sums.real + carries[row], even)
    high, carries[row] = _take_digit(sums.imag + carry, odd)
    return CVec(low, high)


def _weigh(digits: CVec, even: Word, odd: Word) -> CVec:
    return CVec(digits.real * even.weight, digits.imag * odd.weight)


@traced
def _point_to_point(
    own: Scratch, at: Index, weights: Weights, row: Index, strip: Index, factor: Vec
) -> None:
    even, odd = _words(weights, row, strip)
    sums = _round(own.line[at], even, odd, own.worst, factor)
    own.line[at] = _weigh(_carry(sums, even, odd, own.carries, row), even, odd)


@traced
def _point_to_digits(
    own: Scratch, at: Index, weights: Weights, row: Index, strip: Index, factor: Vec, digits: Array
) -> None:
    even, odd = _words(weights, row, strip)
    sums = _round(own.line[at], even, odd, own.worst, factor)
    digits[row] = _carry(sums, even, odd, own.carries, row)


@traced
def _digits_to_point(
    own: Scratch, at: Index, weights: Weights, row: Index, strip: Index, digits: Array
) -> None:
    own.line[at] = _weigh(digits[row], *_words(weights, row, strip))


@traced
def _settle_point(
    own: Scratch, weights: Weights, row: Index, strip: Index, digits: Array, keep: Index
) -> None:
    even, odd = _words(weights, row, strip)
    settled = _carry(digits[row], even, odd, own.carries, row)
    digits[row] = settled
    for _ in keep.cases([1]):
        digits[row] = CVec(settled.real, settled.imag + own.carries[row] * odd.base)


@traced
def _first_butterfly(line: Array, column: Line, j: Index, inverse: Index) -> None:
    for radix in column.radix.cases(range(8, 16)):
        at = [column.pitch * i + j for i in range(radix)]
        for backward in inverse.cases([0, 1]):
            line[at] = (dft_back if backward else dft)(line[at])


@kernel
def _first_stage(line: Points, column: Line, j: int, inverse: int) -> None:
    _first_butterfly(line, column, j, inverse)


def _fold(points: list[CVec]) -> list[CVec]:
    """The later half of a leaf's rows lies past the middle, and is stored conjugated."""
    return [u.conjugate() if 2 * i >= len(points) else u for i, u in enumerate(points)]


@traced
def _load_block(line: Array, tiles: Array, layout: Layout, block: Index) -> None:
    for at, ordinals, twiddles in each_leaf(layout.column, block):
        line[at] = butterfly_back(_fold(tiles[layout.row_offsets[ordinals]]), twiddles)


@traced
def _store_block(line: Array, tiles: Array, layout: Layout, block: Index) -> None:
    for at, ordinals, twiddles in each_leaf(layout.column, block):
        tiles[layout.row_offsets[ordinals]] = _fold(butterfly(line[at], twiddles))


@traced
def _mirror_own_partners(tiles: Array, middle: Index) -> None:
    """Rows 0 and height / 2 are both sides of their pairs."""
    tiles[LANES], tiles[middle] = tiles[0].conjugate(), tiles[middle + LANES].conjugate()


@traced
def _prefetch(matrix: Array, at: Index) -> None:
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
    _mirror_own_partners(tiles, layout.shape.middle_offset)


@kernel
def columns(
    first: int, end: int, digits: Digits, matrix: Points, own: Scratch, layout: Layout
) -> None:
    """Weight and transform some strips."""
    column, step = layout.column, layout.column.pitch - 1
    for strip in range(first, end):
        stored = digits[strip * layout.shape.height :]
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
    addend_row, addend_column = divmod(extra[1], shape.strips * LANES)
    addend, factor = extra[0], float(extra[2])
    own.carries[:] = 0
    for strip in range(first, end):
        if strip == addend_column % shape.strips:
            own.carries[addend_row, addend_column // shape.strips] += addend
        stays_in_matrix = fused and strip > first
        stored = digits[strip * shape.height :]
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
        if stays_in_matrix:
            _store_strip(own.line, matrix[strip * TILE :], layout)


@kernel
def settle(first: int, end: int, last: bool, digits: Digits, own: Scratch, layout: Layout) -> None:
    """Take the carries in `own` through some strips. If `last`, the final digit keeps the rest."""
    for strip in range(first, end):
        stored = digits[strip * layout.shape.height :]
        for row in range(layout.shape.height):
            _settle_point(own, layout.weights, row, strip, stored, last and strip == end - 1)
