"""The ways to lay a transform over a device's work-groups, and which of them fit."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from prp.transform.plan import first_radix
from prp.transform.rings.base import Ring

MAX_RADIX = 16
LANES = TILE_PAIRS = 2  # as in matrix.cl
_LOCAL_SLACK = 64  # bytes for flags, and for what drivers add

# The stages of a column that follow its first.
_COLUMN_TAILS = ((2,), (4,), (8,), (16,), (4, 8), (8, 8), (8, 16), (16, 16))
# A row's last stage holds both sides of a pair, so its radix is at most MAX_RADIX / 2.
_ROW_RADICES = (
    *((4, 2), (4, 4), (8, 4), (8, 8), (16, 8)),
    *((8, 8, 4), (8, 8, 8), (16, 8, 8), (16, 16, 8), (16, 8, 8, 4)),
)
_NARROW_TAILS = ((4, 4), (4, 4, 8), (4, 8, 8))
_NARROW_ROWS = ((8, 4, 4), (8, 8, 4, 4), (8, 8, 8, 4))

# How a span's first strip gets its carry (carry.cl): the plain carry through digits, a second
# launch, or the later of two neighbouring work-groups.
Carry = Literal["split", "stitch", "relay"]
Dialect = Literal["portable", "nvidia"]


@dataclass(frozen=True)
class Limits:
    threads: int  # in a work-group
    local_bytes: int
    units: int
    dialect: Dialect = "portable"


@dataclass(frozen=True)
class Lines:
    """Two interleaved lines that one work-group transforms: `Lines` in fft.cl."""

    radices: tuple[int, ...]
    piece_bytes: int = 8
    paired: bool = False

    @property
    def length(self) -> int:
        return math.prod(self.radices)

    @property
    def points(self) -> int:
        return 2 * self.length

    @property
    def threads(self) -> int:
        return self.points // self.radices[0]

    @property
    def item_sizes(self) -> tuple[int, ...]:
        return (*self.radices[:-1], self.radices[-1] * (2 if self.paired else 1))

    @property
    def thread_points(self) -> int:
        return max(size * -(-self.radices[0] // size) for size in self.item_sizes)

    @property
    def plane(self) -> int:
        """The 8-byte words of local memory that the exchanges need, with their padding."""
        padding = 0
        for stage, size in enumerate(self.item_sizes[1:], 1):
            stride = self.points // math.prod(self.item_sizes[: stage + 1])
            if stride % (128 // self.piece_bytes):
                padding = max(padding, self.points // size)
        return (self.points + padding) * self.piece_bytes // 8

    def fitted(self, limits: Limits, extra_words: int = 0) -> "Lines | None":
        for lines in (self, replace(self, piece_bytes=4)):
            local_bytes = 8 * (lines.plane + extra_words) + _LOCAL_SLACK
            if lines.threads <= limits.threads and local_bytes <= limits.local_bytes:
                return lines
        return None


@dataclass(frozen=True)
class Variant:
    columns: Lines
    rows: Lines
    middle_radix: int = 1
    middle_stages: int = 0
    spans: int = 1
    carry: Carry = "stitch"
    dialect: Dialect = "portable"

    @property
    def height(self) -> int:
        return self.columns.length

    @property
    def width(self) -> int:
        return self.rows.length * int(self.middle_radix**self.middle_stages)

    @property
    def strips(self) -> int:
        return self.width // LANES

    def matrix_points(self, pairs: int) -> int:
        return -(-pairs // TILE_PAIRS) * 2 * TILE_PAIRS * self.width

    @property
    def middle_threads(self) -> int:
        return min(64, self.rows.threads)

    @property
    def interleave(self) -> int:
        """The strips in a span, if a thread of the product pass can step over them evenly."""
        span, rest = divmod(self.strips, self.spans)
        return span if not rest and self.rows.threads // 2 % (span * LANES) == 0 else 1

    def __str__(self) -> str:
        levels = (
            self.columns.radices,
            *[[self.middle_radix]] * self.middle_stages,
            self.rows.radices,
        )
        shape = " x ".join(".".join(map(str, radices)) for radices in levels)
        return f"{shape}, {self.carry} carry, {self.spans} spans, {self.dialect}"


def _column_radices(first: int, ring: Ring) -> list[tuple[int, ...]]:
    ways = [(first, *tail) for tail in _COLUMN_TAILS]
    if ring.exact:  # its points are wide, so a thread should hold few
        firsts = (first, first // 2) if first in (10, 12) else (first,)
        ways += [(radix, *tail) for radix in firsts for tail in _NARROW_TAILS]
    elif first == 9:  # keeps more threads busy than 9 x 16 does
        ways += [(12, 12, 8), (12, 12, 16)]
    if first in (8, 10, 12, 14):  # twice the threads, for lengths too short to fill the device
        ways += [(first // 2, 8, 8)]
    return ways


def _shapes(length: int, ring: Ring, limits: Limits) -> Iterator[Variant]:
    for radices in _column_radices(first_radix(length), ring):
        columns = Lines(radices).fitted(limits, extra_words=math.prod(radices))
        for row_radices in _ROW_RADICES + _NARROW_ROWS * ring.exact:
            rows = Lines(row_radices, paired=True).fitted(limits)
            if not columns or not rows:
                continue
            pieces, rest = divmod(length // 2, columns.length * rows.length)
            for stages in range(4):
                for radix in (2, 4, 8, 16) if stages else (1,):
                    if radix**stages == pieces and not rest:
                        yield Variant(columns, rows, radix, stages)


def _cost(ring: Ring, variant: Variant) -> float:
    """Estimate the time of a shape, in exchanges through local memory."""
    both = (variant.columns, variant.rows)
    exchanges = sum((len(lines.radices) - 1) * (1 + 8 / lines.piece_bytes) / 2 for lines in both)
    # A work-group should fill a warp at least, and leave room for another on its unit.
    misfit = sum(max(0, math.log2(64 / lines.threads)) + (lines.threads > 256) for lines in both)
    if ring.exact:  # more points spill, and a lone work-group hurts the carry pass most
        misfit += sum(max(0, lines.thread_points - 8) / 3 for lines in both)
        misfit += (variant.columns.threads > 256) / 2
    lopsided = abs(math.log2(variant.height / variant.rows.length))
    return (
        6 * variant.middle_stages + exchanges + misfit + lopsided / 10 + variant.middle_radix / 100
    )


def _even_spans(variant: Variant, limits: Limits) -> int:
    """Give as many spans as can run at once, all about equally long."""
    groups_per_unit = min(4, max(1, 512 // variant.columns.threads))
    strips_per_span = -(-variant.strips // (limits.units * groups_per_unit))
    return -(-variant.strips // strips_per_span)


def _default_carry(ring: Ring, limits: Limits) -> Carry:
    """The relay saves a launch, but makes the code longer and needs a fence between work-groups."""
    return "stitch" if ring.exact or limits.dialect == "portable" else "relay"


def fitting_variants(length: int, ring: Ring, limits: Limits) -> list[Variant]:
    """List a variant for each shape that fits the device, the likely fastest first."""
    carry = _default_carry(ring, limits)
    return [
        replace(shape, spans=_even_spans(shape, limits), carry=carry, dialect=limits.dialect)
        for shape in sorted(_shapes(length, ring, limits), key=partial(_cost, ring))
    ]


def other_settings(shape: Variant) -> list[Variant]:
    """List what else is worth timing with a shape."""
    spans = {max(1, shape.spans // 2), min(shape.strips, 2 * shape.spans)} - {shape.spans}
    settings = [replace(shape, spans=count) for count in sorted(spans)]
    return settings + [replace(shape, carry="stitch")] * (shape.carry == "relay")
