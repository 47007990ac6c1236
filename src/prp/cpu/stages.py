"""The stages of a transform and their order, for the columns and for the rows.

A stage splits each block of a line into `radix` smaller ones, in place: it multiplies the block's
parts by the powers of one root, and then runs butterflies across them. The blocks that the last
stage splits are the leaves.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from prp.cpu.butterflies import butterfly
from prp.cpu.points import Point, PointArray
from prp.cpu.simd import Code

_CACHED_BYTES = 16 * 1024  # a block this small stays in the first-level cache, with its tables
_SHORT_BLOCK = 32  # points


class Visit(NamedTuple):
    """One stage's work on some neighbouring blocks."""

    stage: int
    first: int
    blocks: int
    back: bool  # whether it undoes the stage


def fits_cache(points: int, point_bytes: int) -> bool:
    return points * point_bytes <= _CACHED_BYTES


def there_and_back(
    radices: tuple[int, ...], point_bytes: int, batched: bool = False
) -> list[Visit]:
    """Take each block down to its leaves and up again, while it is in the cache.

    A block that outgrows the cache is visited part by part, or if `batched`, in as many as fit.
    """

    def parts_fit(stage: int, count: int) -> bool:
        return fits_cache(count * math.prod(radices[stage + 1 :]), point_bytes)

    def visits(stage: int, first: int, blocks: int) -> Iterator[Visit]:
        yield Visit(stage, first, blocks, False)
        if stage + 1 < len(radices):
            parts = range(first * radices[stage], (first + blocks) * radices[stage])
            together = len(parts) if parts_fit(stage, radices[stage]) else 1
            while batched and parts_fit(stage, 2 * together) and len(parts) % (2 * together) == 0:
                together *= 2
            for part in parts[::together]:
                yield from visits(stage + 1, part, together)
        yield Visit(stage, first, blocks, True)

    return list(visits(0, 0, 1))


def block_frequencies(radices: tuple[int, ...]) -> NDArray[np.int64]:
    """Give the frequency of each block that these stages leave, in the order of the line."""
    frequencies = np.zeros(1, np.int64)
    for radix in radices:
        frequencies = np.add.outer(frequencies, len(frequencies) * np.arange(radix)).ravel()
    return frequencies


def fetches_per_block(radix: int, stride: int) -> int:
    """A fetch's address costs a good part of a small butterfly, so a short block has only one."""
    return 1 if radix * stride <= _SHORT_BLOCK else stride


def run_block(
    code: Code,
    block: PointArray,
    twiddles: list[Point],
    stride: int,
    back: bool,
    fetch: Callable[[], None],
) -> None:
    radix = len(twiddles) + 1
    is_short = fetches_per_block(radix, stride) == 1
    if is_short:
        fetch()
    for j in code.loop(stride):
        if not is_short:
            fetch()
        points = block.after(j)
        points.store(butterfly(points.load(radix, stride), twiddles, back), stride)
