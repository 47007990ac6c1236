"""Transforms of LANES independent lines at once, in place and with no reordering.

A stage splits each block of the line into `radix` smaller ones: it multiplies the block's parts
by powers of one root, then runs butterflies across them.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prp.cpu.simd import LANES, Array, CVec, Index, traced
from prp.jit import kernel
from prp.tables import roots

Points = NDArray[np.float64]

_RADIX = 8 if LANES == 8 else 4  # as many points as the registers hold
_CACHED_POINTS = 32 * 1024 // (16 * LANES)  # blocks this small are finished in the L1 cache


def dft(u: list[CVec]) -> list[CVec]:
    """Give the sums of u[j] w^(j k) for each k, where w = exp(-2 pi i / len(u))."""
    n = len(u)
    w = roots(n, np.arange(n)).tolist()
    rows = next((f for f in (4, 2, 3) if n % f == 0 and f < n), 1)
    if rows > 1:
        columns = n // rows
        if math.gcd(rows, columns) == 1:  # coprime factors need no roots in between (Good-Thomas)
            inner = [dft((u * 2)[c * rows :: columns][:rows]) for c in range(columns)]
            outer = [dft([column[r] for column in inner]) for r in range(rows)]
            return [outer[k % rows][k % columns] for k in range(n)]
        inner = [dft(u[c::columns]) for c in range(columns)]
        outer = [dft([inner[c][r] * w[c * r] for c in range(columns)]) for r in range(rows)]
        return [outer[k % rows][k // rows] for k in range(n)]
    if n == 2:
        return [u[0] + u[1], u[0] - u[1]]
    # Points j and n - j meet conjugate roots: cosines scale their sum, sines their gap.
    half = range(1, n // 2 + 1)
    sums, gaps = {j: u[j] + u[-j] for j in half}, {j: (u[j] - u[-j]) * -1j for j in half}
    out = [sum(sums.values(), u[0])] * n
    for k in half:
        cosines = sum((sums[j] * w[j * k % n].real for j in half), u[0])
        sines = sum((gaps[j] * w[j * k % n].imag for j in half[1:]), gaps[1] * w[k].imag)
        out[k], out[-k] = cosines - sines, cosines + sines
    return out


def dft_back(u: list[CVec]) -> list[CVec]:
    first, *rest = dft(u)
    return [first, *reversed(rest)]


def butterfly(u: list[CVec], w: list[CVec]) -> list[CVec]:
    return dft([u[0], *(point * root for point, root in zip(u[1:], w, strict=True))])


def butterfly_back(u: list[CVec], w: list[CVec]) -> list[CVec]:
    first, *rest = dft_back(u)
    return [first, *(point * root.conjugate() for point, root in zip(rest, w, strict=True))]


class Line(NamedTuple):
    """How to transform one length.

    The first stage and the last are the caller's, so that they can share its loads and stores.
    The first leaves blocks `pitch` apart: one more than their size, so that they do not all
    compete for the same cache sets. The last works on leaves of a few neighbouring points.
    """

    radix: Any
    pitch: Any
    steps: Any  # for each block, rows of (radix, start, blocks, stride, first twiddle)
    twiddles: Any
    leaf: Any  # the last stage's radix
    leaves: Any  # in a block
    leaf_twiddles: Any
    frequencies: Any  # of the points that the last stage leaves, in order


def plan_line(length: int, first_radix: int) -> Line:
    block_size = length // first_radix
    leaf = min(block_size, 4)
    steps: list[tuple[int, ...]] = []
    exponents, leaves = [np.zeros(0, np.int64)], []

    def split(start: int, size: int, frequencies: NDArray[np.int64]) -> None:
        """Add the stages for consecutive blocks, each holding the line mod t^size - w^(size f)."""
        if size == leaf:
            leaves.append(frequencies)
            return
        radix = min(size // leaf, 4 if size == 16 * leaf else _RADIX)
        stride = size // radix
        steps.append((radix, start, len(frequencies), stride, sum(map(len, exponents))))
        exponents.append(np.outer(frequencies * stride, np.arange(1, radix)).ravel())
        children = np.add.outer(frequencies, np.arange(radix) * (length // size)).ravel()
        for i, group in enumerate(np.split(children, radix if size > _CACHED_POINTS else 1)):
            split(start + i * stride, stride, group)

    for block in range(first_radix):
        split(block * (block_size + 1), block_size, np.array([block]))
    f = np.concatenate(leaves)
    return Line(
        radix=first_radix,
        pitch=block_size + 1,
        steps=np.array(steps, np.int64).reshape(first_radix, len(steps) // first_radix, 5),
        twiddles=roots(length, np.concatenate(exponents)),
        leaf=leaf,
        leaves=block_size // leaf,
        leaf_twiddles=roots(length, np.outer(f, np.arange(1, leaf)).ravel()),
        frequencies=np.add.outer(f, np.arange(leaf) * (length // leaf)).ravel(),
    )


def each_leaf(plan: Line, block: Index) -> Iterator[tuple[list[Index], list[Index], list[CVec]]]:
    """Loop over a block's leaves: their places in the line, their ordinals, and their twiddles."""
    for radix in plan.leaf.cases([1, 2, 4]):
        for n in plan.leaves.times():
            leaf = block * plan.leaves + n
            ordinals = [leaf * radix + i for i in range(radix)]
            twiddles = [plan.leaf_twiddles[leaf * (radix - 1) + i] for i in range(radix - 1)]
            yield [ordinal + block for ordinal in ordinals], ordinals, twiddles


def _stage(line: Array, twiddles: Array, step: Array, ahead: Array, inverse: bool) -> None:
    radices, start, blocks, stride, first_twiddle = (step[i] for i in range(5))
    for radix in radices.cases(sorted({2, 4, _RADIX})):
        for block in blocks.times():
            w = [twiddles[first_twiddle + block * (radix - 1) + i] for i in range(radix - 1)]
            for j in stride.times():
                for i in range(2):
                    ahead.prefetch((block * stride + j) * 2 + i)
                at = [start + (block * radix + i) * stride + j for i in range(radix)]
                line[at] = (butterfly_back if inverse else butterfly)(line[at], w)


@traced
def _stage_forward(line: Array, twiddles: Array, step: Array, ahead: Array) -> None:
    _stage(line, twiddles, step, ahead, inverse=False)


@traced
def _stage_back(line: Array, twiddles: Array, step: Array, ahead: Array) -> None:
    _stage(line, twiddles, step, ahead, inverse=True)


@kernel
def transform(line: Points, plan: Line, block: int, inverse: bool, ahead: Points) -> int:
    """Run the middle stages of one block, or undo them.

    Meanwhile memory would be idle, so each butterfly fetches two points of `ahead` into the
    cache. Give how many that makes.
    """
    steps, fetched = plan.steps[block], 0
    for n in range(len(steps)):
        step = steps[len(steps) - 1 - n if inverse else n]
        wanted = ahead[fetched:] if fetched < len(ahead) else line
        if inverse:
            _stage_back(line, plan.twiddles, step, wanted)
        else:
            _stage_forward(line, plan.twiddles, step, wanted)
        fetched += 2 * step[2] * step[3]
    return fetched
