"""Transforms of LANES independent lines at once, in place and with no reordering.

A stage splits each block of the line into `radix` smaller ones: it multiplies the block's parts
by powers of one root, then runs butterflies across them.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prp.cpu.points import CVec, PointArray, Roots, both_ways, in_every_lane, traced
from prp.cpu.simd import LANES, Array, Index
from prp.system.jit import kernel
from prp.transform.rings.base import Ring
from prp.transform.tables import twiddles

Points = NDArray[Any]

_RADIX = 8 if LANES == 8 else 4  # as many points as the registers hold
_CACHED_POINTS = 32 * 1024 // (16 * LANES)  # blocks this small are finished in the L1 cache


def _times_unit_root(point: CVec, order: int, power: int) -> CVec:
    if 4 * power in (0, order):
        return point.times_minus_i() if power else point
    return point * point.constant(point.arithmetic.ring.roots(order, power))


def dft(u: list[CVec]) -> list[CVec]:
    """Give the sums of u[j] w^(j k) for each k, where w is the ring's root of order len(u)."""
    n, ring = len(u), u[0].arithmetic.ring
    rows = next((f for f in (4, 2, 3) if n % f == 0 and f < n), 1)
    if rows > 1:
        columns = n // rows
        if math.gcd(rows, columns) == 1:  # coprime factors need no roots in between (Good-Thomas)
            inner = [dft((u * 2)[c * rows :: columns][:rows]) for c in range(columns)]
            outer = [dft([column[r] for column in inner]) for r in range(rows)]
            return [outer[k % rows][k % columns] for k in range(n)]
        inner = [dft(u[c::columns]) for c in range(columns)]
        turned = [
            [_times_unit_root(x[r], n, c * r) for c, x in enumerate(inner)] for r in range(rows)
        ]
        outer = [dft(row) for row in turned]
        return [outer[k % rows][k // rows] for k in range(n)]
    if n == 2:
        return [u[0] + u[1], u[0] - u[1]]
    # Points j and n - j meet inverse roots: cosines scale their sum, and sines their gap.
    half, w = range(1, n // 2 + 1), [u[0].constant(halves) for halves in ring.half_sums_and_gaps(n)]
    sums = {j: u[j] + u[-j] for j in half}
    gaps = {j: u[-j] - u[j] if ring.exact else (u[j] - u[-j]).times_minus_i() for j in half}
    out = [sum(sums.values(), u[0])] * n
    for k in half:
        cosines = sum((sums[j].scaled(w[j * k % n].real) for j in half), u[0])
        first, *rest = (gaps[j].scaled(w[j * k % n].imag) for j in half)
        sines = sum(rest, first)
        out[k], out[-k] = cosines - sines, cosines + sines
    return out


def dft_back(u: list[CVec]) -> list[CVec]:
    first, *rest = dft(u)
    return [first, *reversed(rest)]


def butterfly(u: list[CVec], w: list[CVec]) -> list[CVec]:
    return dft([u[0], *(point * root for point, root in zip(u[1:], w, strict=True))])


def butterfly_back(u: list[CVec], inverses: list[CVec]) -> list[CVec]:
    first, *rest = dft_back(u)
    return [first, *(point * root for point, root in zip(rest, inverses, strict=True))]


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


def plan_line(ring: Ring, length: int, starts: NDArray[np.int64]) -> Line:
    """`starts` has the first frequency of each block that the first stage leaves."""
    first_radix = len(starts)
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
        split(block * (block_size + 1), block_size, starts[block : block + 1])
    f = np.concatenate(leaves)
    return Line(
        radix=first_radix,
        pitch=block_size + 1,
        steps=np.array(steps, np.int64).reshape(first_radix, len(steps) // first_radix, 5),
        twiddles=both_ways(in_every_lane, ring, twiddles(ring, length, np.concatenate(exponents))),
        leaf=leaf,
        leaves=block_size // leaf,
        leaf_twiddles=both_ways(
            in_every_lane, ring, twiddles(ring, length, np.outer(f, np.arange(1, leaf)))
        ),
        frequencies=np.add.outer(f, np.arange(leaf) * (length // leaf)).ravel() % length,
    )


class Leaf(NamedTuple):
    at: list[Index]  # its places in the line
    ordinals: list[Index]
    twiddles: list[CVec]
    inverses: list[CVec]


def each_leaf(plan: Line, block: Index) -> Iterator[Leaf]:
    for radix in plan.leaf.cases([1, 2, 4]):
        for n in plan.leaves.times():
            leaf = block * plan.leaves + n
            ordinals = [leaf * radix + i for i in range(radix)]
            roots = [leaf * (radix - 1) + i for i in range(radix - 1)]
            both = ([plan.leaf_twiddles.at(at, back) for at in roots] for back in (False, True))
            yield Leaf([ordinal + block for ordinal in ordinals], ordinals, *both)


def _stage(line: PointArray, roots: Roots, step: Array, ahead: PointArray, inverse: bool) -> None:
    radices, start, blocks, stride, first_twiddle = (step[i] for i in range(5))
    for radix in radices.cases(sorted({2, 4, _RADIX})):
        for block in blocks.times():
            w = [
                roots.at(first_twiddle + block * (radix - 1) + i, inverse) for i in range(radix - 1)
            ]
            for j in stride.times():
                for i in range(2):
                    ahead.prefetch((block * stride + j) * 2 + i)
                at = [start + (block * radix + i) * stride + j for i in range(radix)]
                line[at] = (butterfly_back if inverse else butterfly)(line[at], w)


@traced
def _stage_forward(line: PointArray, roots: Roots, step: Array, ahead: PointArray) -> None:
    _stage(line, roots, step, ahead, inverse=False)


@traced
def _stage_back(line: PointArray, roots: Roots, step: Array, ahead: PointArray) -> None:
    _stage(line, roots, step, ahead, inverse=True)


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
