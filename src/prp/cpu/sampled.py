"""The fused carry for fp64 that measures no round-off, and so needs far fewer operations.

A word's index is a sum of parts: one for each stage of the columns, its strip's and its lane's.
Its weight is the product of those parts' weights, halved once for each time that their phases wrap.
Here that halving is left to the digit, which therefore counts in a *unit*, a power of two. The
columns' twiddles hold the later stages' parts, so all of a strip's butterflies have the same
weights left to apply.

While a span is carried in this way, its carries are *lifted*: each has ROUNDER added, and counts
in the unit of the word that it goes to. So adding it to that word's sum also rounds the sum.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prp.cpu.carry import Work
from prp.cpu.codelets import Call, codelet
from prp.cpu.columns import first_butterfly
from prp.cpu.points import Point, PointArray, aligned
from prp.cpu.prefetch import Share, fetcher
from prp.cpu.shape import Shape
from prp.cpu.simd import Array, Index
from prp.cpu.sums import ROUNDER
from prp.cpu.words import first_row_words, row_parts
from prp.transform import tables
from prp.transform.fields import FP64
from prp.transform.plan import Plan


class SampledWords(NamedTuple):
    picks: Any  # [strip, row, word of the point]: an offset into the next two
    rounders: Any  # [pattern, lane]: lifts a word's carry, and takes away the word's own ROUNDER
    units: Any  # [pattern, lane]: that of the word's carry
    point_weights: Any  # [point of a first butterfly, forward or inverse, lane]
    # [strip, word of the point, 4]: the forward and inverse weight; the base of the word in the
    # first row and lane, and its inverse. From unit to unit, all the others have that base too.
    places: Any


def _patterns(plan: Plan, shape: Shape) -> tuple[NDArray[Any], ...]:
    """Give the picks, the rounders and the units. They follow from the phase of the next word."""
    length, words, parts = plan.length, first_row_words(plan, shape), row_parts(plan, shape)
    lane_phases = tables.phases(plan, words[0, 0])
    # As the phases of row and strip add up to more, some lane's unit or width changes at each edge.
    turns = length * np.arange(len(parts) + 3)[:, None] - lane_phases
    edges = np.unique([turns, turns - plan.big_words])
    wraps, phases = np.divmod(edges[:, None] + lane_phases, length)
    units, bits = 0.5**wraps, plan.small_bits + (phases >= length - plan.big_words)

    picks = np.empty((shape.strips, shape.height, 2), np.uint16)
    row_phases = tables.phases(plan, parts).sum(axis=0)[:, None]
    for strip, next_phases in enumerate(tables.phases(plan, words[:, :, 0] + 1)):
        picks[strip] = (edges.searchsorted(row_phases + next_phases, "right") - 1) * shape.lanes
    return picks, aligned(ROUNDER * units * (1 - 0.5**bits)), aligned(units)


def _point_weights(plan: Plan, shape: Shape) -> NDArray[np.float64]:
    points = row_parts(plan, shape)[0, : shape.column_radices[0], None]
    lanes = first_row_words(plan, shape)[0, 0]
    forward, inverse = (
        weights.reshape(-1, shape.lanes)
        for weights in tables.row_weights(plan, FP64, (points + lanes).ravel(), shape.radices)
    )
    doubling = 2.0 ** ((tables.phases(plan, points) + tables.phases(plan, lanes)) // plan.length)
    return aligned(np.stack([forward * doubling, inverse / doubling], 1))


def sampled_words(plan: Plan, shape: Shape) -> SampledWords:
    words = first_row_words(plan, shape)[:, :, 0].ravel()
    bases = 2.0 ** (plan.small_bits + (tables.phases(plan, words) < plan.big_words))
    places = np.stack([*tables.weights(plan, FP64, words), bases, 1 / bases], 1)
    picks, rounders, units = _patterns(plan, shape)
    return SampledWords(picks, rounders, units, _point_weights(plan, shape), places)


def _pick(call: Call, work: Work, words: SampledWords, row: Index, word: int) -> Index:
    at: Index = words.picks.after(call.item * work.height * 2).after(row * 2).index(word)
    return at


def _carries(call: Call, work: Work, row: Index) -> Array:
    chains: int = work.carries_per_point.value
    return call.array(call.operands[1], np.float64).after(row * chains * call.lanes)


@codelet
def fused_carry(
    call: Call, radix: int, *, work: Work, words: SampledWords, ahead: Share | None
) -> None:
    """Like its namesake in carry.py, with no factor."""
    line, (pitch,), fetch = PointArray(FP64, work.lines[0]), work.pitches, fetcher(call, ahead)
    place, chains = words.places.after(call.item * 8), work.carries_per_point.value
    forward, inverse, base, over_base = (
        [place.in_every_lane(4 * word + i) for word in range(2)] for i in range(4)
    )
    weights = [[words.point_weights[2 * i] * one for one in forward] for i in range(radix)]
    inverses = [[words.point_weights[2 * i + 1] * one for one in inverse] for i in range(radix)]

    def carried(u: Point, i: int, row: Index) -> Point:
        stored, parts = _carries(call, work, row), []
        carries = [stored[chain] for chain in range(chains)]
        for word, part in enumerate(u.vecs):
            rounder = words.rounders.after(_pick(call, work, words, row, word))[0]
            lifted = carries[word % chains] + part * inverses[i][word]
            carry = carries[word % chains] = lifted * over_base[word] + rounder
            digit = lifted - (carry - rounder) * base[word]
            parts.append(digit * weights[i][word])
        for chain, carry in enumerate(carries):
            stored[chain] = carry
        return Point(FP64, *parts)

    for j in call.loop(work.butterflies, reordered=True):
        fetch()
        u = first_butterfly(call, line.after(j).load(radix, pitch), work.twists, back=True)
        u = [carried(point, i, j * radix + i) for i, point in enumerate(u)]
        line.after(j).store(first_butterfly(call, u, work.twists, back=False), pitch)


@codelet
def lift_carries(call: Call, back: bool, *, work: Work, words: SampledWords) -> None:
    """Lift the carries that have left a strip, or make them plain again."""
    for row in call.loop(work.height):
        carries = _carries(call, work, row)
        for chain, word in enumerate(range(2 - work.carries_per_point.value, 2)):
            unit = words.units.after(_pick(call, work, words, row, word))[0]
            carry = carries[chain]
            carries[chain] = carry / unit - ROUNDER if back else (carry + ROUNDER) * unit
