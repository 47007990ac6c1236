"""The ways to lay a transform over a device's work-groups, and which of them fit."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from prp.transform.rings import Ring

MAX_RADIX = 16
LANES, TILE_PAIRS = 2, 2  # as in stages.cl
_LOCAL_SLACK = 64  # bytes for flags, and for what drivers add

# The stages of a column that follow its first.
_COLUMN_TAILS = ((2,), (4,), (8,), (16,), (4, 8), (8, 8), (8, 16), (16, 16))
# A row's last stage holds both sides of a pair, so its radix is at most MAX_RADIX / 2.
_ROW_RADICES = (
    *((4, 2), (4, 4), (8, 4), (8, 8), (16, 8)),
    *((8, 8, 4), (8, 8, 8), (16, 8, 8), (16, 16, 8), (16, 8, 8, 4)),
)
# A finite field needs many registers for each point, so there a thread should hold only a few.
_FEW_POINTS = 8
_NARROW_TAILS = ((4, 4), (4, 4, 8), (4, 8, 8))
_NARROW_ROWS = ((8, 4, 4), (8, 8, 4, 4), (8, 8, 8, 4))
# An odd factor costs less in the rows, whose threads hold one field only, than in the carry.
_ODD_ROWS = tuple((first, *tail) for first in (5, 6, 9) for tail in ((8, 4, 4), (8, 8, 4)))

# How a span's first strip gets its carry (spans.cl): the plain carry through digits, a second
# launch, or the later of two neighbouring work-groups.
Carry = Literal["split", "stitch", "relay"]
Dialect = Literal["portable", "nvidia", "amd"]


@dataclass(frozen=True)
class Limits:
    threads: int  # in a work-group
    local_bytes: int
    units: int
    dialect: Dialect = "portable"


def amd_limits(threads: int, local_bytes: int, units: int) -> Limits:
    """Leave a unit room for two work-groups, so that each of its four SIMDs has two waves."""
    return Limits(min(threads, 256), min(local_bytes, 32768), units, "amd")


@dataclass(frozen=True)
class Lines:
    """Two interleaved lines that one work-group transforms. stages.cl explains the terms."""

    radices: tuple[int, ...]
    piece_bytes: int = 8  # how much of a point passes through local memory at a time
    paired: bool = False
    registers: int = 128  # the most for a thread, where the compiler can be told
    spare_threads: bool = False  # whether some sit out the first stage, to share the others evenly
    in_teams: bool = False
    halved: bool = False  # whether two threads share each butterfly of the first stage

    @property
    def length(self) -> int:
        return math.prod(self.radices)

    @property
    def points(self) -> int:
        return 2 * self.length

    @property
    def first_points(self) -> int:
        """The points that a thread has in the first stage."""
        return self.radices[0] // 2 if self.halved else self.radices[0]

    @property
    def threads(self) -> int:
        return self.points // (_FEW_POINTS if self.spare_threads else self.first_points)

    @property
    def teams(self) -> int:
        return self.radices[0] if self.in_teams else 1

    @property
    def team_threads(self) -> int:
        """A power of two, so that no team lies across two warps unless it fills them."""
        return 1 << (self.threads // self.teams).bit_length() - 1 if self.in_teams else self.threads

    def block_order(self, blocks: int) -> list[int]:
        """Give the frequency of each block of a stage. Team t has those that are t mod `teams`."""
        return sorted(range(blocks), key=lambda frequency: frequency % self.teams)

    @property
    def item_sizes(self) -> tuple[int, ...]:
        return (*self.radices[:-1], self.radices[-1] * (2 if self.paired else 1))

    @property
    def thread_points(self) -> int:
        busy, later = self.teams * self.team_threads, self.item_sizes[1:]
        return max(self.first_points, *(size * -(-self.points // (size * busy)) for size in later))

    def with_teams(self) -> "Lines":
        """Form teams if that spares any barriers, and costs no registers and no bank conflicts."""
        teamed = replace(self, in_teams=True)
        is_even = (
            all(radix.bit_count() == 1 for radix in self.radices[1:]) and self.threads % 32 == 0
        )
        is_free = is_even and self.threads >= 16 * teamed.teams
        pays = is_free and len(self.radices) > 2 and teamed.thread_points == self.thread_points
        return teamed if pays else self

    @property
    def plane_bytes(self) -> int:
        """The local memory that the exchanges need, with their padding."""
        padding = 0
        for stage, size in enumerate(self.item_sizes[1:], 1):
            stride = self.points // math.prod(self.item_sizes[: stage + 1])
            if stride % (128 // self.piece_bytes):
                padding = max(padding, self.points // size)
        return -(-(self.points + padding) * self.piece_bytes // 16) * 16

    def fitted(self, limits: Limits, extra_words: int = 0) -> "Lines | None":
        """Take smaller pieces if local memory is short."""
        for piece_bytes in (size for size in (16, 8, 4) if size <= self.piece_bytes):
            lines = replace(self, piece_bytes=piece_bytes)
            local_bytes = lines.plane_bytes + 8 * extra_words + _LOCAL_SLACK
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
    def _levels(self) -> list[tuple[int, ...]]:
        middle = [(self.middle_radix,)] * self.middle_stages
        return [self.columns.radices, *middle, self.rows.radices]

    @property
    def radices(self) -> tuple[int, ...]:
        return tuple(radix for level in self._levels for radix in level)

    @property
    def height(self) -> int:
        return self.columns.length

    @property
    def width(self) -> int:
        return self.rows.length * int(self.middle_radix**self.middle_stages)

    @property
    def strips(self) -> int:
        return self.width // LANES

    def with_teams(self) -> "Variant":
        columns = self.columns.with_teams()
        # Neighbouring rows share a tile, and go to neighbouring teams. If those are in different
        # warps, the scattered loads and stores cost more than the barriers did.
        columns = columns if columns.team_threads < 32 else self.columns
        return replace(self, columns=columns, rows=self.rows.with_teams())

    def matrix_points(self, pairs: int) -> int:
        return -(-pairs // TILE_PAIRS) * 2 * TILE_PAIRS * self.width

    @property
    def middle_threads(self) -> int:
        return min(64, self.rows.threads)

    @property
    def interleave(self) -> int:
        """The strips in a span, if a thread of the product pass can step over them evenly."""
        span, rest = divmod(self.strips, self.spans)
        step = self.rows.length // self.rows.first_points
        return span if not rest and step % (span * LANES) == 0 else 1

    def __str__(self) -> str:
        shape = " x ".join(".".join(map(str, radices)) for radices in self._levels)
        text = f"{shape}, {self.carry} carry, {self.spans} spans, {self.dialect}"
        return text + f", {self.rows.registers} registers" * (self.dialect == "nvidia")


def _column_radices(first: int, ring: Ring) -> list[tuple[int, ...]]:
    """`first` is the leading four bits of a column's length."""
    ways = [(first, *tail) for tail in _COLUMN_TAILS]
    if ring.finite:
        firsts = (first, first // 2) if first in (10, 12) else (first,)
        ways += [(radix, *tail) for radix in firsts for tail in _NARROW_TAILS]
    elif first == 9:  # these keep more threads busy than 9 x 16 does
        ways += [(12, 12, 8), (12, 12, 16)]
    if first in (8, 10, 12, 14):  # twice the threads, for lengths too short to fill the device
        ways += [(first // 2, 8, 8)]
    return ways


def _columns(length: int, ring: Ring, limits: Limits) -> list[Lines]:
    first = length >> (length.bit_length() - 4)
    firsts = sorted({first, 8}) if ring.finite else [first]  # with 8, the rows take the odd factor
    ways = [Lines(radices) for one in firsts for radices in _column_radices(one, ring)]
    if ring.finite and limits.dialect == "nvidia":  # it gains by teams, and on a Radeon it spills
        ways.append(Lines((16, 8, 8), halved=True))
    # Local memory also keeps a carry for each row.
    return [fitted for lines in ways if (fitted := lines.fitted(limits, extra_words=lines.length))]


def _rows(radices: tuple[int, ...], ring: Ring, limits: Limits) -> Lines | None:
    lines = Lines(radices, paired=True, spare_threads=radices[0] == 9)
    if ring.finite and lines.thread_points <= 9:
        # Leave a unit's 65536 registers room for two large work-groups, or three smaller ones.
        groups = 2 if lines.threads >= 512 else 3
        registers = min(80, 65536 // (groups * lines.threads) // 8 * 8)
        lines = replace(lines, registers=registers, piece_bytes=16 if lines.threads <= 256 else 8)
    return lines.fitted(limits)


def _shapes(length: int, ring: Ring, limits: Limits) -> Iterator[Variant]:
    row_radices = _ROW_RADICES + (_NARROW_ROWS + _ODD_ROWS if ring.finite else ())
    fitting_rows = [rows for radices in row_radices if (rows := _rows(radices, ring, limits))]
    for columns in _columns(length, ring, limits):
        for rows in fitting_rows:
            pieces, rest = divmod(length // 2, columns.length * rows.length)
            for stages in range(4):
                for radix in (2, 4, 8, 16) if stages else (1,):
                    if radix**stages == pieces and not rest:
                        yield Variant(columns, rows, radix, stages)


def _unevenness(variant: Variant, limits: Limits) -> float:
    """Give by what share the busiest unit has more strips to carry than the mean."""
    spans = _even_spans(variant, limits)
    busiest = -(-spans // limits.units) * -(-variant.strips // spans)
    return busiest / max(1, variant.strips / limits.units) - 1


def _cost(ring: Ring, limits: Limits, variant: Variant) -> float:
    """Estimate the time of a shape, in exchanges through local memory."""
    columns, rows = both = variant.columns, variant.rows
    cost = 6 * variant.middle_stages + variant.middle_radix / 100
    cost += abs(math.log2(variant.height / rows.length)) / 10
    for lines in both:
        cost += (len(lines.radices) - 1) * (1.5 if lines.piece_bytes == 4 else 1)
        # A work-group should fill a warp at least, and leave room for another on its unit.
        cost += max(0, math.log2(64 / lines.threads)) + (lines.threads * lines.registers > 32768)
    if ring.finite:  # more points spill, and the carry holds those of all fields at once
        cost += max(0, columns.thread_points - _FEW_POINTS) / 3
        cost += max(0, rows.thread_points - _FEW_POINTS) / 5
        # Short columns are slow for their size, unless they are needed to fill the device.
        if variant.strips >= 4 * limits.units and columns.length < 640:
            cost += 0.9 * math.log2(1024 / columns.length)
        cost += columns.halved / 2 + 2 * _unevenness(variant, limits)
    else:
        cost += (columns.radices[-1] >= 1.5 * columns.radices[0]) / 4  # many threads sit that out
        # A short transform is quickest if each work-group of the carry has a unit to itself.
        cost -= (variant.strips <= limits.units and columns.length < 1024) / 5
    return cost


def _even_spans(variant: Variant, limits: Limits) -> int:
    """Give as many spans as can run at once, all about equally long."""
    threads_per_unit = 65536 // variant.columns.registers
    groups_per_unit = min(4, max(1, threads_per_unit // variant.columns.threads))
    strips_per_span = -(-variant.strips // (limits.units * groups_per_unit))
    return -(-variant.strips // strips_per_span)


def _default_carry(ring: Ring, limits: Limits, right_angle: bool) -> Carry:
    """The relay saves a launch, but makes the code longer and needs a fence between work-groups."""
    is_long_already = len(ring.fields) == 3 or right_angle
    return "stitch" if is_long_already or limits.dialect != "nvidia" else "relay"


def fitting_variants(
    length: int, ring: Ring, limits: Limits, right_angle: bool = False
) -> list[Variant]:
    """List a variant for each shape that fits the device, the likely fastest first."""
    carry = _default_carry(ring, limits, right_angle)
    shapes = sorted(_shapes(length, ring, limits), key=partial(_cost, ring, limits))
    if limits.dialect == "nvidia":  # OpenCL 1.2 has no barrier for a part of a work-group
        shapes = [shape.with_teams() for shape in shapes]
    return [
        replace(shape, spans=_even_spans(shape, limits), carry=carry, dialect=limits.dialect)
        for shape in shapes
    ]


def other_settings(shape: Variant) -> list[Variant]:
    """List what else is worth timing with a shape."""
    spans = {max(1, shape.spans // 2), min(shape.strips, 2 * shape.spans)} - {shape.spans}
    settings = [replace(shape, spans=count) for count in sorted(spans)]
    if shape.dialect == "nvidia":
        settings.append(replace(shape, carry="stitch" if shape.carry == "relay" else "relay"))
        if shape.rows.registers < 128 and shape.rows.threads <= 512:
            settings.append(replace(shape, rows=replace(shape.rows, registers=128)))
    if shape.dialect == "amd":  # the hints to save registers may cost time on a card that has more
        settings.append(replace(shape, dialect="portable"))
    return settings
