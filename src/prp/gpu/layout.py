"""The tables that each pass reads, in the order and the types that its kernels want.

They all go into one struct, because each buffer argument makes a launch dearer.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from prp.engine import Tally
from prp.gpu.variant import LANES, Lines, Variant
from prp.transform import tables
from prp.transform.checksum import Checksum
from prp.transform.fields import M31, M61, Field, Points
from prp.transform.plan import Plan, odd_part
from prp.transform.tables import RowOrder

LOG_SHAPE = 8192, 4, len(Tally), 2  # [entry, way, total, half]: see tally.cl

_C_TYPES = {"f8": "double", "f4": "float", "i8": "long", "i4": "int", "u4": "uint"}


class Member(NamedTuple):
    """One member of the struct `Tables`."""

    values: NDArray[Any]
    is_vector: bool = False  # whether the last axis lies within the C type

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape[:-1] if self.is_vector else self.values.shape

    @property
    def c_type(self) -> str:
        scalar = _C_TYPES[self.values.dtype.str[1:]]
        return f"{scalar}{self.values.shape[-1]}" if self.is_vector else scalar

    @property
    def alignment(self) -> int:
        return self.values.itemsize * (self.values.shape[-1] if self.is_vector else 1)


def sum_type(plan: Plan) -> type[np.number[Any]]:
    return np.int64 if plan.ring.finite else plan.ring.fields[0].part_type


def part_type(field: Field) -> type[np.number[Any]]:
    """The kernels keep M61's numbers signed."""
    return np.int64 if field == M61 else field.part_type


def _centred(parts: Points) -> NDArray[np.int64]:
    return np.asarray(parts.astype(np.int64) - M61.q * (parts > M61.q // 2))


def as_elems(field: Field, points: Points) -> Points:
    return _centred(points) if field == M61 else points.astype(field.part_type)


def as_factors(field: Field, parts: Points) -> NDArray[Any]:
    """Give each part as a `Factor` of the field's kernel file, along a further axis."""
    if field != M61:
        return (2 * parts if field == M31 else parts).astype(field.part_type)[..., None]
    limbs = []
    for number in map(_centred, (parts, M61.times(parts, 2**32))):
        high = (number + 2**29) >> 30
        limbs += [number - (high << 30), high]
    return np.stack(limbs, -1).astype(np.int32)


def has_own_inverses(field: Field, variant: Variant) -> bool:
    return not field.inverts_by_conjugating(variant.height * variant.width)


def row_order(field: Field, variant: Variant) -> RowOrder:
    return tables.row_order(field, variant.height, variant.columns.radices[0])


def pair_count(plan: Plan, variant: Variant) -> int:
    """Fields pair their rows in different ways. The matrix of each has room for the most."""
    return max(row_order(field, variant).pairs for field in plan.ring.fields)


def first_byte(plan: Plan, field: Field, variant: Variant) -> int:
    """Give where a field starts in a matrix or a spectrum."""
    earlier = plan.ring.fields[: plan.ring.fields.index(field)]
    return variant.matrix_points(pair_count(plan, variant)) * sum(
        one.point_bytes for one in earlier
    )


def _signs(field: Field, variant: Variant) -> NDArray[np.int64]:
    """Give the sign of the exponents in each half of a table of twiddles."""
    return np.array([1, -1] if has_own_inverses(field, variant) else [1])


def _twiddles(field: Field, points: Points) -> Member:
    return Member(as_factors(field, points).reshape(*points.shape[:-1], -1), is_vector=True)


def _stage_twiddles(
    field: Field, order: int, lines: Lines, frequencies: NDArray[np.int64]
) -> Points:
    """Give a table for `apply_twiddles` in fft.cl, for each row of `frequencies`.

    Such a row has the frequency of each block. `order` is that of the roots before these stages.
    """
    stages, blocks = [field.roots(1, np.zeros_like(frequencies[..., :1]))], 1
    for radix in lines.radices[:-1] if lines.paired else lines.radices:  # see `last_twiddle`
        exponents = np.arange(1, radix)[:, None] * frequencies[..., None, lines.block_order(blocks)]
        roots = field.roots(order * blocks * radix, exponents)
        stages.append(roots.reshape(*frequencies.shape[:-1], -1, 2))
        blocks *= radix
    return np.concatenate(stages, -2)


def _line_frequencies(plan: Plan, field: Field, variant: Variant, stages: int) -> NDArray[np.int64]:
    """Give the frequency of each piece of each pair, after so many middle stages."""
    k = np.resize(row_order(field, variant).frequencies, pair_count(plan, variant))
    for stage in range(stages):
        step = variant.height * variant.middle_radix**stage
        k = np.add.outer(k, step * np.arange(variant.middle_radix)).ravel()
    return k


def _middle_twiddles(plan: Plan, field: Field, variant: Variant) -> Points:
    radix, signs = variant.middle_radix, _signs(field, variant)[:, None]
    stages = [field.roots(1, 0 * signs)]  # C has no empty arrays
    for stage in range(variant.middle_stages):
        exponents = np.outer(_line_frequencies(plan, field, variant, stage), np.arange(radix))
        stages.append(field.roots(variant.height * radix ** (stage + 1), signs * exponents.ravel()))
    return np.concatenate(stages, 1)


def first_middle_twiddle(plan: Plan, variant: Variant, stage: int) -> int:
    pieces = sum(variant.middle_radix ** (before + 1) for before in range(stage))
    return int(1 + pieces * pair_count(plan, variant))


def row_tables(plan: Plan, field: Field, variant: Variant) -> dict[str, Member]:
    *radices, last_radix = variant.rows.radices
    points, items = plan.length // 2, variant.rows.length // last_radix
    order, signs = points // variant.rows.length, _signs(field, variant)[:, None, None]
    k = _line_frequencies(plan, field, variant, variant.middle_stages)[:, None]
    frequencies = signs * (k + order * np.arange(items // radices[-1]))
    twiddles = _stage_twiddles(field, order, variant.rows, frequencies)
    if has_own_inverses(field, variant):
        first_stage = -k * np.arange(radices[0])
        twiddles[1, :, : radices[0]] = field.roots(
            order * radices[0], first_stage, odd_part(points)
        )
    in_items = np.outer(np.arange(last_radix), variant.rows.block_order(items))
    item_roots = field.roots(variant.rows.length, signs * in_items)
    return {
        "row_twiddles": _twiddles(field, twiddles),
        "item_roots": Member(as_elems(field, item_roots), is_vector=True),
        "line_nudges": _twiddles(field, field.nudges(points, signs * k * np.arange(last_radix))),
        "middle_twiddles": _twiddles(field, _middle_twiddles(plan, field, variant)),
    }


def half_roots(plan: Plan, variant: Variant) -> NDArray[np.uint8]:
    """Give `tables.half_roots`, laid out like a spectrum."""
    points, length, radix = plan.length // 2, variant.rows.length, variant.rows.radices[-1]
    room = np.zeros(variant.matrix_points(pair_count(plan, variant)) * plan.ring.point_bytes, "u1")
    for field in plan.ring.fields:
        k = _line_frequencies(plan, field, variant, variant.middle_stages)[:, None, None]
        in_line = points // length * np.arange(length).reshape(radix, -1)
        in_line = in_line[:, variant.rows.block_order(length // radix)]
        roots = np.moveaxis(tables.half_roots(field, points, k + in_line), 0, 2)
        data = np.ascontiguousarray(as_elems(field, roots)).view(np.uint8).ravel()
        room[first_byte(plan, field, variant) :][: len(data)] = data
    return room


def fixed_phases(plan: Plan, words: ArrayLike) -> NDArray[np.uint32]:
    """Give phases as fractions of 2^32, rounded up so that a sum of exactly 1 wraps."""
    return (-(-(tables.phases(plan, np.asarray(words)) << 32) // plan.length)).astype(np.uint32)


def chain_count(plan: Plan, variant: Variant) -> int:
    """See chains.cl."""
    return variant.height * (LANES if plan.right_angle else 1)


def in_carry_order(plan: Plan, words: NDArray[Any]) -> NDArray[Any]:
    """View a number's words, or a row's, as [strip in each row, lane, even or odd word]."""
    if plan.right_angle:
        return words.reshape(LANES, -1, 2).swapaxes(0, 1)
    return words.reshape(-1, LANES, 2)


def carry_point(plan: Plan, words: NDArray[np.int64]) -> NDArray[np.int64]:
    """Number the pairs of words as `in_carry_order` lists them, and give the pair of each word."""
    if not plan.right_angle:
        return words // 2
    lane, rest = divmod(words, plan.length // 2)
    return np.asarray(rest // 2 * LANES + lane)


def _rows_and_places(plan: Plan, variant: Variant) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Give the words that start the rows, and those that fill the first row."""
    rows = plan.words_of(np.arange(variant.height) * variant.width)[:, 0]
    first_row = np.sort(plan.words_of(np.arange(variant.width)), axis=None)
    return rows, in_carry_order(plan, first_row).ravel()


def step_points(plan: Plan, variant: Variant) -> NDArray[np.int64]:
    """Give the points of the first thread of the carry pass."""
    radix = variant.columns.first_points
    return np.arange(radix) * (plan.length // 2 // radix)


def _twists(plan: Plan, field: Field, variant: Variant) -> Points:
    """Give [way, column, half, point]. C has no empty arrays, so there is always a column."""
    lines, columns = variant.columns, np.arange(variant.width if plan.right_angle else 1)
    in_butterfly = np.arange(lines.radices[0]).reshape(lines.first_points, -1).T
    points = np.add.outer(columns, in_butterfly * (plan.length // 2 // lines.radices[0]))
    return tables.twists(plan, field, np.multiply.outer(_signs(field, variant), points))


def column_tables(plan: Plan, field: Field, variant: Variant) -> dict[str, Member]:
    order, radices = row_order(field, variant), variant.columns.radices
    rows, places = _rows_and_places(plan, variant)
    frequencies, divisor = tables.twisted_frequencies(plan, order.frequencies)
    both_ways = _signs(field, variant)[:, None] * frequencies
    return {
        "column_twiddles": _twiddles(
            field, _stage_twiddles(field, divisor, variant.columns, both_ways)
        ),
        "twists": _twiddles(field, _twists(plan, field, variant)),
        "row_weights": Member(np.array(tables.row_weights(plan, field, rows, variant.radices))),
        "place_weights": Member(np.array(tables.weights(plan, field, places))),
        "last_pairs": Member(order.pair_of[-variant.height // radices[-1] :].astype(np.uint32)),
    }


def carry_tables(plan: Plan, variant: Variant) -> dict[str, Member]:
    """Give those that belong to no one field. The kernels write the last two."""
    rows, places = _rows_and_places(plan, variant)
    carries = variant.strips * chain_count(plan, variant) * (1 if plan.short_carries else 2)
    return {
        "row_phases": Member(fixed_phases(plan, rows)),
        "place_phases": Member(fixed_phases(plan, places)),
        "carries": Member(np.zeros(carries, sum_type(plan))),
        "arrivals": Member(np.zeros(variant.spans, np.uint32)),
    }


def _word_scale(plan: Plan) -> int:
    """In a ring with a finite field, the residue of a word comes divided by 2 to this power."""
    return 32 if plan.ring.finite else 0


def step_factors(checksum: Checksum, variant: Variant) -> NDArray[np.int32]:
    """Give [whole or halved, point of a thread]. Each 2^32 makes up for one `montgomery`."""
    plan = checksum.plan
    steps = plan.words_of(step_points(plan, variant))[:, 0]
    factors, scale = checksum.factors(steps, steps), 32 + _word_scale(plan)
    return np.stack([checksum.centred(factors, scale - halved) for halved in (0, 1)])


def tally_tables(checksum: Checksum, variant: Variant) -> dict[str, Member]:
    """The log comes last, so that the host can find it."""
    plan, row_words = checksum.plan, checksum.plan.row_words(variant.width)
    rows, places = _rows_and_places(plan, variant)
    of_places = checksum.both_factors(places, row_words).T
    whole_and_halved = [checksum.centred(of_places, 32 - halved) for halved in (0, 1)]
    of_chains = checksum.row_carry_factors(np.arange(chain_count(plan, variant)), row_words)
    return {
        "place_factors": Member(np.stack(whole_and_halved, 1), is_vector=True),
        "row_factors": Member(checksum.centred(checksum.factors(rows, rows), 32)),
        "chain_factors": Member(checksum.centred(of_chains, _word_scale(plan))),
        "log": Member(np.zeros(LOG_SHAPE, np.uint32)),
    }


def unused_tally_tables() -> dict[str, Member]:
    """Without a checksum, tally.cl is never run, but it must still compile."""
    return {
        "place_factors": Member(np.zeros((1, 2, 2), np.int32), is_vector=True),
        "row_factors": Member(np.zeros(1, np.int32)),
        "chain_factors": Member(np.zeros(1, np.int32)),
        "log": Member(np.zeros((1, *LOG_SHAPE[1:]), np.uint32)),
    }
