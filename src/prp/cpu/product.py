"""The product pass: twiddle, transform a band of rows, multiply, and all the way back.

Here the lanes are the pairs of a band, and each side has a line of its own.
"""

from prp.cpu.fft import Points, butterfly, butterfly_back, dft, dft_back, each_leaf, transform
from prp.cpu.layout import NEAR_STEPS, TILE, Layout
from prp.cpu.points import CVec, PointArray, traced, transpose
from prp.cpu.simd import LANES, Index
from prp.system.jit import kernel
from prp.transform.passes import Pass

_PRODUCTS = (Pass.SQUARE, Pass.PREPARE, Pass.MULTIPLY, Pass.DIFFERENCE)


def _strip_twiddles(layout: Layout, band: Index, strip: Index, inverse: bool) -> list[CVec]:
    """Give w^(k column) for each column of a strip. Nudges are small, so they add little error."""
    tables, (far, near) = layout.twiddles, divmod(strip, NEAR_STEPS)
    a = tables.far_nudges.at(band * layout.shape.far_steps + far, inverse)
    b = tables.near_nudges.at(band * NEAR_STEPS + near, inverse)
    nudge = a.mul_add(b, a + b)
    leaps = [tables.lane_leaps.at(band * LANES + lane, inverse) for lane in range(LANES)]
    return [leap.mul_add(nudge, leap) for leap in leaps]


@traced
def _load_side(
    line: PointArray, tiles: PointArray, layout: Layout, band: Index, strip: Index
) -> None:
    """Twiddle the columns of one strip, which are also just what a first butterfly needs."""
    points = transpose([tiles[strip * TILE + pair] for pair in range(LANES)])
    twiddles = _strip_twiddles(layout, band, strip, inverse=False)
    for i, point in enumerate(dft([u * w for u, w in zip(points, twiddles, strict=True)])):
        line[layout.row.pitch * i + strip] = point


@traced
def _store_side(
    line: PointArray, tiles: PointArray, layout: Layout, band: Index, strip: Index
) -> None:
    points = dft_back([line[layout.row.pitch * i + strip] for i in range(LANES)])
    inverses = _strip_twiddles(layout, band, strip, inverse=True)
    for pair, point in enumerate(transpose([u * w for u, w in zip(points, inverses, strict=True)])):
        tiles[strip * TILE + pair] = point


def _multiply(a: CVec, b: CVec, other_a: CVec, other_b: CVec, quarter_w: CVec) -> tuple[CVec, CVec]:
    """Multiply the real sequences packed in two spectra Z, at frequency k and its partner k'.

    With a = Z[k], b = conj Z[k'], the same c and d of the other factor, and
    t = (1 + w^k)(a - b)(c - d) / 4, the product has a c - t and b d - t there.
    """
    quarter = a.constant(a.arithmetic.ring.roots(1, 0, divisor=4)).real
    minus_t = quarter_w.plus_real(quarter) * ((b - a) * (other_a - other_b))
    return a.mul_add(other_a, minus_t), b.mul_add(other_b, minus_t)


@traced
def _pointwise(
    kind: Index,
    a: PointArray,
    b: PointArray,
    spectrum: PointArray,
    minus: PointArray,
    layout: Layout,
    band: Index,
    block: Index,
) -> None:
    """Run the last stage of a block, multiply, and undo that stage."""
    for case in kind.cases([product.value for product in _PRODUCTS]):
        for at, ordinals, twiddles, inverses in each_leaf(layout.row, block):
            upper, lower = butterfly(a[at], twiddles), butterfly(b[at], twiddles)
            for i, ordinal in enumerate(ordinals):
                saved, pair = [ordinal * 2, ordinal * 2 + 1], [upper[i], lower[i]]
                if case == Pass.PREPARE:
                    spectrum[saved] = pair
                    continue
                other = pair if case == Pass.SQUARE else spectrum[saved]
                if case == Pass.DIFFERENCE:
                    other = [u - v for u, v in zip(other, minus[saved], strict=True)]
                root = layout.twiddles.pair_roots[band] * layout.twiddles.row_roots[ordinal]
                upper[i], lower[i] = _multiply(pair[0], pair[1], other[0], other[1], root)
            a[at], b[at] = butterfly_back(upper, inverses), butterfly_back(lower, inverses)


@kernel
def product(
    kind: int,
    first: int,
    end: int,
    matrix: Points,
    spectrum: Points,
    minus: Points,
    lines: Points,
    layout: Layout,
) -> None:
    """Square, prepare or multiply some bands."""
    strips, pitch, row = layout.shape.strips, layout.shape.band_pitch, layout.row
    a, b = lines, lines[LANES * row.pitch + 1 :]
    for band in range(first, end):
        tiles, saved = matrix[band * pitch :], band * strips * TILE
        ahead = matrix[(band + 1) * pitch : min(band + 2, end) * pitch]
        for strip in range(strips):
            _load_side(a, tiles, layout, band, strip)
            _load_side(b, tiles[LANES:], layout, band, strip)
        for block in range(LANES):  # each goes there and back while it is in the cache
            ahead = ahead[transform(a, row, block, False, ahead) :]
            ahead = ahead[transform(b, row, block, False, ahead) :]
            _pointwise(kind, a, b, spectrum[saved:], minus[saved:], layout, band, block)
            ahead = ahead[transform(b, row, block, True, ahead) :]
            ahead = ahead[transform(a, row, block, True, ahead) :]
        for strip in range(strips):
            _store_side(a, tiles, layout, band, strip)
            _store_side(b, tiles[LANES:], layout, band, strip)
