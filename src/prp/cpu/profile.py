"""Time each pass of an iteration."""

import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from prp.cpu.engine import CpuEngine, Stored
from prp.transform.passes import CARRYING_PASSES, COPY_BYTES, Cost, Pass

_REPEATS = 7
_NAMES = {**dict.fromkeys(CARRYING_PASSES, "carry"), Pass.COLUMNS: "columns", Pass.SQUARE: "square"}


def _median_seconds(steps: list[Callable[[], object]]) -> list[float]:
    def timed(step: Callable[[], object]) -> float:
        start = time.perf_counter()
        step()
        return time.perf_counter() - start

    rounds = [[timed(step) for step in steps] for _ in range(_REPEATS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def profile(engine: CpuEngine, x: Stored) -> tuple[list[Cost], Cost]:
    """Give the cost of each pass in a squaring of x, and that of a plain copy."""
    engine.square(x)
    passes, threads = [*engine.between_covered_products, Pass.SQUARE], engine.variant.threads
    times = _median_seconds([partial(engine.run, [step], x) for step in passes])
    source, target = np.ones((2, threads, COPY_BYTES // threads), np.uint8)
    with ThreadPoolExecutor(threads) as pool:
        (copy_time,) = _median_seconds([lambda: list(pool.map(np.copyto, target, source))])
    matrix = engine.plan.ring.point_bytes * engine.plan.length // 2
    costs = [
        Cost(
            _NAMES[step],
            seconds,
            matrix + (x.array.nbytes if step in (Pass.CARRY, Pass.COLUMNS) else matrix),
        )
        for step, seconds in zip(passes, times, strict=True)
    ]
    return costs, Cost("copy", copy_time, 2 * source.size)
