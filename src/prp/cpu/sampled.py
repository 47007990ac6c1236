"""The fused carry for fp64 that measures no round-off, in half the operations.

A weight is the product of one factor for each part of the word's number, halved once for each time
that their phases wrap. Nothing here applies those halvings. Instead a digit counts in its own
*unit*, a power of two that they give, and only the constant that rounds it knows that unit.

While a span is carried in this way, its carries are *lifted*: each has ROUNDER added, and counts
in the unit of the word that it goes to. So adding it to that word's sum also rounds the sum.
"""

from typing import Any, NamedTuple

import numpy as np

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
    # first row and lane, and its inverse. In their own units, all the others have that base too.
    places: Any


def sampled_words(plan: Plan, shape: Shape) -> SampledWords:
    length, lanes, words = plan.length, shape.lanes, first_row_words(plan, shape)
    places, lane_words, parts = words[:, :, 0], words[0, 0], row_parts(plan, shape)
    lane_phases, next_phases = tables.phases(plan, lane_words), tables.phases(plan, places + 1)

    # As the phases of its row and place add up to more, a vector of words changes only at these.
    turns = length * np.arange(len(parts) + 3)[:, None] - lane_phases
    edges = np.unique([turns, turns - plan.big_words])
    wraps, phases = np.divmod(edges[:, None] + lane_phases, length)
    units, bits = 0.5**wraps, plan.small_bits + (phases >= length - plan.big_words)
    row_phases = tables.phases(plan, parts).sum(axis=0)
    picks = np.empty((shape.strips, shape.height, 2), np.uint16)
    for own_picks, own_phases in zip(picks, next_phases, strict=True):
        own_picks[...] = (edges.searchsorted(row_phases[:, None] + own_phases, "right") - 1) * lanes

    points = parts[0, : shape.column_radices[0], None]
    doubling = 2.0 ** ((tables.phases(plan, points) + lane_phases) // length)
    forward, inverse = (
        weights.reshape(-1, lanes)
        for weights in tables.row_weights(plan, FP64, (points + lane_words).ravel(), shape.radices)
    )
    bases = 2.0 ** (plan.small_bits + (tables.phases(plan, places).ravel() < plan.big_words))
    return SampledWords(
        picks,
        aligned(ROUNDER * units * (1 - 0.5**bits)),
        aligned(units),
        aligned(np.stack([forward * doubling, inverse / doubling], 1)),
        np.stack([*tables.weights(plan, FP64, places.ravel()), bases, 1 / bases], 1),
    )


def _picked(call: Call, work: Work, words: SampledWords, row: Index, word: int) -> Index:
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
            rounder = words.rounders.after(_picked(call, work, words, row, word))[0]
            lifted = carries[word % chains] + part * inverses[i][word]
            carry = carries[word % chains] = lifted * over_base[word] + rounder
            parts.append((lifted - (carry - rounder) * base[word]) * weights[i][word])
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
            unit = words.units.after(_picked(call, work, words, row, word))[0]
            carry = carries[chain]
            carries[chain] = carry / unit - ROUNDER if back else (carry + ROUNDER) * unit
