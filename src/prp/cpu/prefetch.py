"""Fetch the next items from memory, evenly, while the present ones are worked on.

A pair is one long piece of memory, but a strip has only one tile in each pair, and memory is slow
to give such short pieces. So neighbouring strips are fetched together, as a group.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from prp.cpu.codelets import Call, Constant, Step, codelet
from prp.cpu.simd import Variable

_FRACTION_BITS = 3  # few, so that the pattern of rounds that fetch is short enough to predict


class Items(NamedTuple):
    """Where the tiles of the strips, or of the pairs, are. Distances count the matrix's numbers."""

    matrix: Any
    item_distance: Any
    tile_distance: Any
    tiles: Any  # in an item
    group: Constant  # items that are fetched together: a power of two


class Share(NamedTuple):
    """The tiles that one step is to fetch."""

    items: Items
    first: Any
    rate: Any  # tiles for each round of the step's loop, as a fixed-point number


class Schedule:
    """Hands out an item's worth of tiles to the steps of a program, in proportion to their work."""

    def __init__(self, items: Items | None, work: float) -> None:
        self._items, self._work_left, self._done = items, work, 0

    def share(self, rounds: int, work: float) -> Share | None:
        if self._items is None:
            return None
        tiles = (self._items.tiles - self._done) * min(1, work / self._work_left)
        share = Share(
            self._items, self._done, max(0, math.ceil(tiles * 2**_FRACTION_BITS / rounds))
        )
        self._done += share.rate * rounds >> _FRACTION_BITS
        self._work_left = max(self._work_left - work, 1)
        return share


def all_at_once(lanes: int, items: Items) -> Step:
    """For items that come without notice, or that no other work goes with."""
    return _fetch(lanes, share=Schedule(items, 1).share(1, 1))


def fetcher(call: Call, share: Share | None) -> Callable[[], None]:
    """Give a function for a codelet to call once in each round of its loop."""
    if share is None:
        return lambda: None
    items, group, tile_size = share.items, share.items.group.value, 4 * call.lanes
    first_item = (call.item & -group) + call.groups_ahead * group
    start = items.matrix.after(first_item * items.item_distance)
    count, owed = (
        Variable((call.item & group - 1) * items.tiles + share.first),
        Variable(share.rate * 0),
    )

    def tick() -> None:
        due = owed.get() + share.rate
        for _ in call.loop(due >> _FRACTION_BITS):
            tile, item = count.get() >> group.bit_length() - 1, count.get() & group - 1
            start.after(tile * items.tile_distance + item * tile_size).prefetch(tile_size)
            count.set(count.get() + 1)
        owed.set(due & 2**_FRACTION_BITS - 1)

    return tick


@codelet
def _fetch(call: Call, *, share: Share) -> None:
    fetcher(call, share)()
