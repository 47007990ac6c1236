"""The ways to run a length on a processor, and an estimate of which is fastest."""

import math
from dataclasses import dataclass
from functools import cache

from prp.cpu.shape import Shape
from prp.transform.plan import Plan
from prp.transform.rings import FP64

# What a stage of each radix costs where registers are plenty, as measured against radix 4.
_STAGE_COSTS = {
    **{2: 0.8, 3: 0.97, 4: 1.0, 5: 1.4, 6: 1.33, 7: 1.73, 8: 1.43},
    **{9: 1.9, 10: 1.72, 11: 2.9, 12: 1.67, 13: 3.6, 15: 2.5},
}
_FIXED_COST = 4.0  # the carry, the product and the transposition, in the same unit
_PAIR_TO_STRIP = 8  # the best ratio of their sizes: strips are fetched several at a time
_CACHED_PAIR_TO_STRIP = 2  # where nothing is fetched
_LONGEST_FETCH = 2048  # bytes; memory is no quicker with longer pieces


@dataclass(frozen=True)
class Processor:
    lanes: int
    cache_bytes: int  # the second-level cache of one core


@dataclass(frozen=True)
class Variant:
    shape: Shape
    threads: int
    group: int = 1  # the strips that a thread takes, and fetches, at a time
    prefetch: bool = True
    fused: bool = True

    @property
    def height(self) -> int:
        return self.shape.height

    def __str__(self) -> str:
        carry, threads = "stitch" if self.fused else "split", "thread" + "s" * (self.threads > 1)
        return (
            f"{self.shape}, {carry} carry, groups of {self.group}, {self.shape.lanes} lanes, "
            f"{self.threads} {threads}"
        )


def carries_per_point(plan: Plan) -> int:
    """This is also how many strips it takes to give each carry two digits, which can absorb it."""
    return 2 if plan.right_angle else 1


def _stage_cost(radix: int, cramped: bool) -> float:
    """Where registers are short, large butterflies spill."""
    return _STAGE_COSTS[radix] * (1 + 0.035 * cramped * max(0, radix - 4))


@cache
def _best_stages(size: int, cramped: bool) -> tuple[float, tuple[int, ...]]:
    """Give the cost and the radices of the cheapest stages that split a block of this size."""
    ways: list[tuple[float, tuple[int, ...]]] = [(0.0, ())] if size == 1 else []
    for radix in sorted(_STAGE_COSTS, reverse=True):
        if size % radix == 0:
            cost, later = _best_stages(size // radix, cramped)
            ways.append((cost + _stage_cost(radix, cramped), (radix, *later)))
    return min(ways, key=lambda way: round(way[0], 6))


def _column_stages(height: int, cramped: bool, finite: bool) -> tuple[float, tuple[int, ...]]:
    """The first stage needs no twiddles, but shares its registers with the carry."""
    ways = []
    for last in (8, 4, 2) if finite else (8, 4, 6, 2):  # see `row_order`
        for first in _STAGE_COSTS:
            if height % (first * last) == 0:
                cost, middle = _best_stages(height // (first * last), cramped)
                cost += (
                    _stage_cost(first, cramped)
                    - 0.45
                    + (0.4 if cramped else 0.1) * max(0, first - 8)
                )
                cost += _stage_cost(last, cramped) + 0.1 / first  # among equals, start large
                ways.append((cost, (first, *middle, last)))
    return min(ways, key=lambda way: round(way[0], 6), default=(math.inf, ()))


def _run_stages(length: int, cramped: bool) -> tuple[float, tuple[int, ...]]:
    """The last stage holds both sides of a pair, and so needs twice the registers."""
    ways = [(0.5, 2)] + [(1.9 if cramped else 0.9, 4)] * (length > 2)
    return min(
        (
            cost + _best_stages(length // last, cramped)[0],
            (*_best_stages(length // last, cramped)[1], last),
        )
        for cost, last in ways
    )


def _stays_cached(plan: Plan, processor: Processor, threads: int) -> bool:
    """Threads trade their points in each pass, so only a lone one can keep them in its cache."""
    return threads == 1 and plan.length * plan.ring.point_bytes <= processor.cache_bytes


def _shape_and_cost(
    plan: Plan, processor: Processor, threads: int, lanes: int, run_length: int
) -> tuple[float, Shape]:
    """The cost is that of one point."""
    cramped = processor.lanes == 4 or plan.ring != FP64  # AVX2 has half as many registers
    height = plan.length // (2 * run_length * lanes**2)
    (columns, column_radices), (runs, run_radices) = (
        _column_stages(height, cramped, bool(plan.ring.finite)),
        _run_stages(run_length, cramped),
    )
    shape = Shape(lanes, column_radices, run_radices)
    rows = runs + 2 * _stage_cost(lanes, cramped) + _FIXED_COST / 2
    # Pairs outnumber half the rows by one, spans have seams, and threads wait at a duty's end.
    waste = rows * (1 + threads) / height + (1 + threads / 2) / run_length
    best_ratio = (
        _CACHED_PAIR_TO_STRIP if _stays_cached(plan, processor, threads) else _PAIR_TO_STRIP
    )
    lopsided = 0.1 * abs(math.log2(2 * shape.width / (height * lanes * best_ratio)))
    pair_bytes = 2 * shape.width * plan.ring.point_bytes
    overflow = 0.3 * max(0, math.log2(4 * pair_bytes / processor.cache_bytes))
    return (columns + rows + _FIXED_COST / 2 + waste + lopsided + overflow) / lanes, shape


def _shapes(plan: Plan, processor: Processor, threads: int) -> list[tuple[float, Shape]]:
    """Short lengths cannot fill wide vectors, so narrower ones are listed too."""
    shapes = [
        _shape_and_cost(plan, processor, threads, lanes, 2**twos)
        for lanes in (8, 4, 2)
        for twos in range(1, 16)
        if lanes <= processor.lanes and plan.length % (4 * 2**twos * lanes**2) == 0
    ]
    return sorted(
        (choice for choice in shapes if choice[0] < math.inf), key=lambda choice: choice[0]
    )


def estimated_cost(plan: Plan, processor: Processor, threads: int) -> float:
    """Estimate an iteration's time, to within a factor that all lengths share."""
    return plan.length * _shapes(plan, processor, threads)[0][0]


def with_threads(plan: Plan, processor: Processor, shape: Shape, threads: int) -> Variant:
    """Take groups as large as the cache can hold, if that leaves each thread enough of them."""
    tile_bytes = 2 * shape.lanes * plan.ring.point_bytes
    most = min(
        shape.run_length,
        _LONGEST_FETCH // tile_bytes,
        processor.cache_bytes // (4 * shape.height * tile_bytes),
        shape.strips // (16 * threads) if threads > 1 else shape.strips,
    )
    group = 1 << max(carries_per_point(plan), most).bit_length() - 1
    return Variant(shape, threads, group, prefetch=not _stays_cached(plan, processor, threads))


def fitting_variants(plan: Plan, processor: Processor, threads: int) -> list[Variant]:
    """List a variant for each shape, the likely fastest first."""
    ranked = _shapes(plan, processor, threads)
    return [with_threads(plan, processor, shape, threads) for _, shape in ranked]
