"""How long a P-1 will take, for `prp status`: a guess before it starts, and its own plan after."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from prp.algorithms.pm1 import bounds
from prp.algorithms.pm1.pairplan import Costs, choose_pairing
from prp.errors import StorageError
from prp.files.records import Count, read_record, write_disposable_record

_USUAL_COSTS = Costs(squaring=1.0, pair=1.4, step=5.0)  # roughly those of the CPU engine
_USUAL_BUFFERS = 100
_RECORD_VERSION = 1
_RECORD_NAME = "stage2.json"


def _stage_2_squarings(low: int, b2: int) -> float:
    if b2 <= low:
        return 0
    return choose_pairing(low, b2, _USUAL_BUFFERS, _USUAL_COSTS).seconds(low, b2, _USUAL_COSTS)


@cache
def likely_squarings(
    p: int, bits: float, tests_saved: float, b1: int, b2: int, b2_start: int
) -> tuple[float, float]:
    """Give the time of each stage, counted in squarings. A bound of 0 is yet to be chosen."""

    def stages(b1: int, b2: int) -> tuple[float, float]:
        return b1 * bounds.BITS_PER_B1, _stage_2_squarings(max(b1, b2_start), b2)

    b1, b2, _ = bounds.best_bounds(p, bits, tests_saved, lambda *pair: sum(stages(*pair)), b1, b2)
    return stages(b1, b2)


@dataclass(frozen=True)
class _Stage2Duration:
    """stage2.json: how long the stage 2 of a begun P-1 will take."""

    squarings: Count  # that would take as long


def write_stage_2_squarings(folder: Path, squarings: int) -> None:
    write_disposable_record(folder / _RECORD_NAME, _RECORD_VERSION, _Stage2Duration(squarings))


def read_stage_2_squarings(folder: Path) -> int | None:
    with suppress(StorageError):
        if duration := read_record(folder / _RECORD_NAME, _RECORD_VERSION, _Stage2Duration):
            return duration.squarings
    return None
