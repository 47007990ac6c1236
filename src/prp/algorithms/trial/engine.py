"""What the oracle, the CPU engine and the OpenCL engine do for trial factoring."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from prp.algorithms.trial.sieve import Sieve
from prp.algorithms.trial.tiles import Ints, Mask

Counts: TypeAlias = NDArray[np.integer[Any]]

LIMB_BITS = 29
LIMB_MASK = 2**LIMB_BITS - 1
MOST_TILES, MOST_HITS = 2**18, 2**14  # in a batch
LEAST_NEAR = 4  # a factor's distance is below this


@dataclass(frozen=True, eq=False)
class Batch:
    """Tiles of one part, to be searched together."""

    sieve: Sieve
    mask: Mask
    corners: Ints
    # Each candidate gets a *distance* of one limb, which is random unless it is a factor. Those
    # with a distance below this are reported: the factors, and *near misses* for the host to check.
    near: int

    @property
    def target(self) -> int:
        """What 2^p is modulo a factor."""
        return self.sieve.grid.modulus.wrap


class Report(NamedTuple):
    tested: Counts  # for each tile: how many cells, or -1 if the tile was left out
    cell_sums: Counts  # for each tile: the sum of those cells' numbers, modulo 2^32
    # For each factor and near miss: its tile, its cell, and the lowest limb of its residue.
    # A residue is not wholly reduced: it lies between -f and 3f.
    hits: Ints
    seconds: float


class TrialEngine(Protocol):
    parallel_batches: int  # twice as many may have been started
    batch_seconds: float  # how long a batch should take
    power_sign: int  # the residues are those of 2^p, or of 2^-p

    def start(self, batch: Batch) -> Callable[[], Report]:
        """Give a function that waits for the report."""

    def close(self) -> None: ...


def limbs_for(bits: int) -> int:
    """Montgomery's reduction keeps x below 3f as long as 9f fits the limbs."""
    return 3 if bits <= 83 else 4


class Schedule(NamedTuple):
    """How to reach 2^-p by Montgomery's reduction, which divides by 2^29 for each limb.

    Begin with 2^first_bit, and divide that by 2^29 `divisions` times. Then do the squarings, each
    with a doubling if its bit of `doublings` is set, the lowest bit first.
    """

    first_bit: int
    divisions: int
    squarings: int
    doublings: int

    @staticmethod
    def of(p: int, limbs: int) -> "Schedule":
        # With r bits in the limbs, a squaring takes 2^(r - e) to 2^(r - 2e). Work backwards.
        r = LIMB_BITS * limbs
        e, squarings, doublings = p + r, 0, 0
        while e > r + 6 * LIMB_BITS:  # up to there, divisions are cheaper than one more squaring
            e, squarings, doublings = (e + 1) // 2, squarings + 1, 2 * doublings + e % 2
        divisions, rest = divmod(e - r + LIMB_BITS - 1, LIMB_BITS)
        return Schedule(LIMB_BITS - 1 - rest, divisions, squarings, doublings)
