"""Transforms of LANES independent lines at once, in place and with no reordering.

A stage splits each block of the line into `radix` smaller ones: it multiplies the block's parts
by powers of one root, then runs butterflies across them.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prp.cpu.simd import LANES, Array, CVec, traced
from prp.jit import kernel
from prp.tables import roots

Points = NDArray[np.float64]

_RADIX = 8 if LANES == 8 else 4  # as many points as the registers hold
_CACHED_POINTS = 16 * 1024 // (16 * LANES)  # blocks this small are finished in the L1 cache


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


class Line(NamedTuple):
    """How to transform one length. The caller runs the first stage, with its own loads.

    That stage leaves blocks `pitch` apart: one more than their size, so that they do not all
    compete for the same cache sets.
    """

    radix: Any
    pitch: Any
    steps: Any  # for each block, rows of (radix, start, blocks, stride, first twiddle), depth first
    twiddles: Any
    places: Any  # where each frequency ends up


def plan_line(length: int, first_radix: int) -> Line:
    size = length // first_radix
    steps: list[tuple[int, ...]] = []
    exponents: list[NDArray[np.int64]] = [np.zeros(0, np.int64)]
    places = np.zeros(length, np.int64)
    twiddle_count = 0

    def split(start: int, size: int, frequencies: NDArray[np.int64]) -> None:
        """Add the stages for consecutive blocks, each holding the line mod t^size - w^(size f)."""
        nonlocal twiddle_count
        if size == 1:
            places[frequencies] = start + np.arange(len(frequencies))
            return
        radix = min(size, 4 if size == 16 else _RADIX)
        stride = size // radix
        steps.append((radix, start, len(frequencies), stride, twiddle_count))
        exponents.append(np.outer(frequencies * stride, np.arange(1, radix)).ravel())
        twiddle_count += len(exponents[-1])
        children = np.add.outer(frequencies, np.arange(radix) * (length // size)).ravel()
        for i, group in enumerate(np.split(children, radix if size > 2 * _CACHED_POINTS else 1)):
            split(start + i * stride, stride, group)

    for block in range(first_radix):
        split(block * (size + 1), size, np.array([block]))
    twiddles = roots(length, np.concatenate(exponents))
    by_block = np.array(steps, np.int64).reshape(first_radix, len(steps) // first_radix, 5)
    return Line(first_radix, size + 1, by_block, twiddles, places)


def _stage(line: Array, twiddles: Array, step: Array, ahead: Array, inverse: bool) -> None:
    radices, start, blocks, stride, first_twiddle = (step[i] for i in range(5))
    for radix in radices.cases(sorted({2, 4, _RADIX})):
        for block in blocks.times():
            w = [twiddles[first_twiddle + block * (radix - 1) + i] for i in range(radix - 1)]
            for j in stride.times():
                ahead.prefetch(block * stride + j)
                at = [start + (block * radix + i) * stride + j for i in range(radix)]
                u = [line[i] for i in at]
                if inverse:
                    u = dft_back(u)
                    u[1:] = [point * root.conjugate() for point, root in zip(u[1:], w, strict=True)]
                else:
                    u[1:] = [point * root for point, root in zip(u[1:], w, strict=True)]
                    u = dft(u)
                for i, point in zip(at, u, strict=True):
                    line[i] = point


@traced
def _stage_forward(line: Array, twiddles: Array, step: Array, ahead: Array) -> None:
    _stage(line, twiddles, step, ahead, inverse=False)


@traced
def _stage_back(line: Array, twiddles: Array, step: Array, ahead: Array) -> None:
    _stage(line, twiddles, step, ahead, inverse=True)


@kernel
def transform(line: Points, plan: Line, block: int, inverse: bool, ahead: Points) -> int:
    """Run the stages of one block, or undo them.

    Meanwhile memory would be idle, so each butterfly fetches one point of `ahead` into the
    cache. Give the number of butterflies.
    """
    steps, butterflies = plan.steps[block], 0
    for n in range(len(steps)):
        step = steps[len(steps) - 1 - n if inverse else n]
        wanted = ahead[butterflies:] if butterflies < len(ahead) else line
        if inverse:
            _stage_back(line, plan.twiddles, step, wanted)
        else:
            _stage_forward(line, plan.twiddles, step, wanted)
        butterflies += step[2] * step[3]
    return butterflies
