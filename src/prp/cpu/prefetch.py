"""Fetch the next items from memory, evenly, while the present ones are worked on.

A pair is one long piece of memory, but a strip has only one tile in each pair, and memory is slow
to give such short pieces. So neighbouring strips are fetched together, as a group.

Each round of a loop fetches the same amount, since a branch costs more than fetching a line twice.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from prp.cpu.codelets import Call, Constant, Step, codelet
from prp.cpu.simd import CACHE_LINE, Index, Variable


class Items(NamedTuple):
    """Where the strips, or the pairs, are. Sizes and distances count the matrix's numbers."""

    matrix: Any
    distance: Any  # from one item to the next
    size: Any  # of an item
    group: Constant  # items that are fetched together: a power of two
    piece_distance: Any  # from a group's tiles in one pair to those in the next. A pair has None


class Share(NamedTuple):
    """The numbers that one step is to fetch."""

    items: Items
    first: Any
    rate: Any  # how far each round of the step's loop moves on
    burst: Constant  # how many it fetches


class Schedule:
    """Hands out an item's numbers to the steps of a program, in proportion to their work."""

    def __init__(self, items: Items | None, work: float) -> None:
        self._items, self._work, self._done = items, work, 0.0

    def share(self, rounds: int, work: float) -> Share | None:
        if self._items is None or not work:
            return None
        first, size = self._done, self._items.size * work / self._work
        self._done += size
        line = CACHE_LINE // self._items.matrix.itemsize
        if self._items.piece_distance is None:
            rate = math.ceil(size / rounds)
            return Share(self._items, int(first), rate, Constant(-(-rate // line) * line))
        # So that it lies in one piece, a burst starts at a multiple of its size. The last round
        # must then start at the very end.
        rate = math.ceil(size / max(1, rounds - 1))
        return Share(
            self._items, int(first), rate, Constant(max(line, 1 << (rate - 1).bit_length()))
        )


def fetcher(call: Call, share: Share | None) -> Callable[[], None]:
    """Give a function for a codelet to call once in each round of its loop."""
    if share is None:
        return lambda: None
    items, group, burst = share.items, share.items.group.value, share.burst.value
    start = items.matrix.after(((call.item & -group) + call.groups_ahead * group) * items.distance)
    position = Variable((call.item & group - 1) * items.size + share.first)
    piece = group * 4 * call.lanes

    def tick() -> None:
        now = position.get()
        position.set(now + share.rate)
        if items.piece_distance is None:
            start.after(now).prefetch(burst)
            return
        first = start.after((now >> piece.bit_length() - 1) * items.piece_distance)
        for i in range(max(1, burst // piece)):
            first.after(items.piece_distance * i + (now & piece - 1 & -burst)).prefetch(
                min(burst, piece)
            )

    return tick


@codelet
def _fetch(call: Call, *, share: Share, rounds: Index) -> None:
    tick = fetcher(call, share)
    for _ in call.loop(rounds):
        tick()


def all_at_once(lanes: int, strips: Items) -> Step:
    """For strips that come without notice."""
    tile = 4 * lanes
    return _fetch(lanes, share=Share(strips, 0, tile, Constant(tile)), rounds=strips.size // tile)
