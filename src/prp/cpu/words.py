"""The weight and the width of every word, as tables that leave the carry little to work out.

A word's weight is its row's times its place's, and half of that if their phases wrap (see Weights
in tables.py). For each place there is a vector of weights for each number of lanes that wrap. The
lanes' widths also fall into a few patterns. Two bytes for each vector of words pick from these.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prp.cpu.points import aligned
from prp.cpu.shape import Shape
from prp.cpu.sums import UNIT
from prp.system.jit import entry
from prp.transform import tables
from prp.transform.fields import Field, Modular
from prp.transform.plan import Plan
from prp.transform.rings import FP64


class Words(NamedTuple):
    """Rows are in the order of `carry_order`. Each field has its own weights."""

    picks: Any  # [strip, row, word of the point, 2]: offsets into a place's weights, and `widths`
    widths: Any  # [pattern, 2, lane]: a digit's base and its inverse, or its bits and half its base
    row_weights: Any  # [row, forward or inverse], but for what the twiddles hold
    place_weights: Any  # [strip, word of the point, lanes that wrap, forward or inverse, lane]


def carry_order(shape: Shape) -> NDArray[np.int64]:
    """List the rows as the butterflies of the columns' first stage meet them."""
    return np.arange(shape.height).reshape(shape.column_radices[0], -1).T.ravel()


def row_parts(plan: Plan, shape: Shape) -> NDArray[np.int64]:
    """Give [stage of the columns, row]: what each stage's step adds to the row's first word."""
    steps = np.array(np.unravel_index(carry_order(shape), shape.column_radices))
    strides = shape.height // np.cumprod(shape.column_radices)
    return steps * strides[:, None] * plan.row_words(shape.width)


def twiddles_hold_weights(plan: Plan) -> bool:
    """Tell whether the columns' later stages apply their parts of a row's weight. That is free."""
    return plan.ring == FP64


def _row_weights(plan: Plan, field: Field, shape: Shape) -> NDArray[Any]:
    parts = row_parts(plan, shape)
    if not twiddles_hold_weights(plan):
        return np.stack(tables.row_weights(plan, field, parts.sum(axis=0), shape.radices), 1)
    forward, inverse = tables.row_weights(plan, field, parts[0], shape.radices)
    doubling = 2.0 ** (tables.phases(plan, parts).sum(axis=0) // plan.length)
    return np.stack([forward / doubling, inverse * doubling], 1)


def first_row_words(plan: Plan, shape: Shape) -> NDArray[np.int64]:
    """Give the words of the first row as [strip, real or imaginary part, lane]."""
    return plan.words_of(shape.columns).swapaxes(1, 2)


def wrapping_lanes(plan: Plan, places: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Give [strip, word of the point, how many lanes wrap, lane]: whether that lane is one."""
    rank = np.argsort(np.argsort(-tables.phases(plan, places)))  # the highest phase wraps first
    return rank[:, :, None] < np.arange(places.shape[-1] + 1)[:, None]


def _place_weights(plan: Plan, field: Field, places: NDArray[np.int64]) -> NDArray[Any]:
    lanes, wraps = places.shape[-1], wrapping_lanes(plan, places)
    forward, inverse = (
        table.reshape(-1, 2, 1, lanes) for table in tables.weights(plan, field, places.ravel())
    )
    if isinstance(field, Modular):  # to halve a weight is to take one place away
        both = (forward + (field.bits - 1) * wraps) % field.bits, (inverse + wraps) % field.bits
    else:
        both = forward / (1 + wraps), inverse * (1 + wraps) * UNIT
    return aligned(np.stack(both, 3), forward.dtype)


@entry
def _fill_picks(
    picks: NDArray[np.uint8],
    row_phases: NDArray[np.int64],
    place_phases: NDArray[np.int64],
    length: int,
    big_words: int,
    patterns: NDArray[np.int64],
    pattern_numbers: NDArray[np.int64],
) -> None:
    """A pattern has a bit for each lane with a big word. There are at most two for each lane."""
    strips, _, lanes = place_phases.shape
    found = 0
    for strip in range(strips):
        for row in range(len(row_phases)):
            for word in range(2):
                wrapping = pattern = 0
                for lane in range(lanes):
                    phase = row_phases[row] + place_phases[strip, word, lane]
                    wraps = phase >= length
                    wrapping += wraps
                    pattern |= (phase - wraps * length < big_words) << lane
                if pattern_numbers[pattern] < 0:
                    patterns[found], pattern_numbers[pattern] = pattern, found
                    found += 1
                picks[strip, row, word, 0] = wrapping * 2 * lanes
                picks[strip, row, word, 1] = pattern_numbers[pattern] * 2 * lanes


def word_tables(plan: Plan, shape: Shape) -> Words:
    rows = plan.words_of(carry_order(shape) * shape.width)[:, 0]
    places, lanes = first_row_words(plan, shape), shape.lanes
    picks, patterns = (
        np.empty((shape.strips, shape.height, 2, 2), np.uint8),
        np.zeros(2 * lanes, np.int64),
    )
    phases = tables.phases(plan, rows), np.ascontiguousarray(tables.phases(plan, places))
    _fill_picks(picks, *phases, plan.length, plan.big_words, patterns, np.full(2**lanes, -1))
    bits = plan.small_bits + (patterns[:, None] >> np.arange(lanes) & 1)
    widths = (bits, 1 << (bits - 1)) if plan.ring.finite else (2.0**bits, 0.5**bits)
    fields = plan.ring.fields
    return Words(
        picks,
        aligned(np.stack(widths, 1)),
        tuple(_row_weights(plan, field, shape) for field in fields),
        tuple(_place_weights(plan, field, places) for field in fields),
    )
