"""How long a P-1 will take, for `prp status`: a guess before it starts, and its own plan after."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from prp.algorithms.pm1 import bounds
from prp.algorithms.pm1.pairplan import Costs, choose_pairing
from prp.algorithms.pm1.polyplan import choose_polynomial
from prp.errors import StorageError
from prp.files.records import Count, read_record, write_disposable_record

# Roughly those of the CPU engine.
_USUAL_COSTS = Costs(squaring=1.0, pair=1.4, step=5.0, link=1.5, level=0.15)
_USUAL_MEMORY, _MOST_BABY_STEPS = 4 * 2**30, 100
_RECORD_VERSION = 1
_RECORD_NAME = "stage2.json"


def _stage_2_squarings(low: int, b2: int, buffers: int) -> float:
    if b2 <= low:
        return 0
    pairing = choose_pairing(low, b2, min(buffers, _MOST_BABY_STEPS), _USUAL_COSTS)
    polynomial = choose_polynomial(low, b2, buffers, range(1, buffers), _USUAL_COSTS)
    return min(plan.seconds(low, b2, _USUAL_COSTS) for plan in (pairing, polynomial) if plan)


@cache
def likely_squarings(
    p: int,
    bits: float,
    tests_saved: float,
    b1: int,
    b2: int,
    *,
    b2_start: int,
    is_hunt: bool,
    memory: int | None,
) -> tuple[float, float]:
    """Give the time of each stage, counted in squarings. A bound of 0 is yet to be chosen."""
    # A spectrum takes about a byte for every two bits of the number.
    buffers = max(1, (memory or _USUAL_MEMORY) // (p // 2 + 4096))

    def stages(b1: int, b2: int) -> tuple[float, float]:
        return b1 * bounds.BITS_PER_B1, _stage_2_squarings(max(b1, b2_start), b2, buffers)

    def cost(b1: int, b2: int) -> float:
        return sum(stages(b1, b2))

    b1, b2, _ = bounds.best_bounds(p, bits, tests_saved, cost, b1, b2, is_hunt)
    return stages(b1, b2)


@dataclass(frozen=True)
class _Stage2Duration:
    """stage2.json: how long a begun P-1 will take after the leg of stage 1 that it is on."""

    squarings: Count  # that would take as long


def write_stage_2_squarings(folder: Path, squarings: int) -> None:
    write_disposable_record(folder / _RECORD_NAME, _RECORD_VERSION, _Stage2Duration(squarings))


def read_stage_2_squarings(folder: Path) -> int | None:
    with suppress(StorageError):
        if duration := read_record(folder / _RECORD_NAME, _RECORD_VERSION, _Stage2Duration):
            return duration.squarings
    return None
