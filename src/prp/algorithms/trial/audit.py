"""The checks by which "no factor" shows that its work was done.

A factor is missed with the same chance as any candidate is handled wrongly, so samples suffice.
"""

import math
import random
from collections.abc import Callable, Sequence

import gmpy2

from prp.algorithms.trial.engine import LIMB_BITS, LIMB_MASK, MOST_HITS, Batch, Report
from prp.algorithms.trial.sieve import Sieve
from prp.algorithms.trial.tiles import Ints, Mask
from prp.errors import MismatchError

Survivors = Callable[[Sieve, Mask, Sequence[int]], Ints]  # the oracle's sieve, given a corner

_DEVIATIONS = 6.5  # a sound count strays this far less than once in 10^10 times
_SIEVE_TOLERANCE = 0.003


def _require_count(what: str, found: int, expected: float, allowed: float) -> None:
    if abs(found - expected) > allowed:
        raise MismatchError(f"Trial factoring found {found} {what}, but expected {expected:.0f}")


class Audit:
    """Takes the reports of one stretch of work. Any of its methods may raise MismatchError."""

    def __init__(self, power_sign: int, survivors: Survivors) -> None:
        self._power_sign, self._survivors = power_sign, survivors
        self.divisors: set[int] = set()
        self._tested = self._near_misses = self._tiles = 0
        self._expected = self._variance = self._expected_near_misses = 0.0
        self._sample: tuple[Batch, Report] | None = None

    def add(self, batch: Batch, report: Report) -> None:
        tiles, grid = len(batch.corners), batch.sieve.grid
        if len(report.tested) != tiles or report.tested.min() < 0:
            raise MismatchError("Trial factoring left out some candidates")
        self._recompute_hits(batch, report)
        tested, per_tile = int(report.tested.sum()), batch.mask.cells * batch.sieve.surviving_share
        self._tested += tested
        self._expected += tiles * per_tile
        # On a conic's grid, a small prime strikes whole rows and columns more or less often.
        edge = (batch.mask.rows + grid.columns) / 4 if grid.form else 0
        self._variance += tiles * (per_tile + edge**2)
        self._expected_near_misses += tested * batch.near / 2**LIMB_BITS
        self._tiles += tiles
        if random.randrange(self._tiles) < tiles:  # so every tile has the same chance
            self._sample = batch, report

    def _recompute_hits(self, batch: Batch, report: Report) -> None:
        grid, tiles, product = batch.sieve.grid, report.hits[:, 0], gmpy2.mpz(1)
        p = grid.modulus.exponent
        if len(tiles) >= MOST_HITS:  # a factor may not have fitted
            raise MismatchError("Trial factoring reported far too many near misses")
        if tiles.max(initial=0) >= len(batch.corners):
            raise MismatchError("Trial factoring reported a candidate that it was not given")
        hits = zip(batch.corners[tiles].tolist(), report.hits.tolist(), strict=True)
        for corner, (_, cell, low_limb) in hits:
            f = grid.candidate(corner, cell)
            product *= f
            if f % (2 * p) != 1:
                raise MismatchError(f"Trial factoring tested {f}, which cannot be a factor")
            residue = int(gmpy2.powmod(2, self._power_sign * p, f))
            if all((residue + m * f) & LIMB_MASK != low_limb for m in range(-1, 3)):
                raise MismatchError(f"Trial factoring got a wrong residue modulo {f}")
            if residue == batch.target % f:
                self.divisors.add(f)
            else:
                self._near_misses += 1
        # A sieve that strikes the wrong cells also leaves some that it should have struck.
        if gmpy2.gcd(batch.sieve.product % product, product) != 1:
            raise MismatchError("Trial factoring's sieve left a multiple of a small prime")

    def finish(self) -> None:
        allowed = _SIEVE_TOLERANCE * self._expected + _DEVIATIONS * (math.sqrt(self._variance) + 2)
        _require_count("survivors of its sieve", self._tested, self._expected, allowed)
        allowed = _DEVIATIONS * (math.sqrt(self._expected_near_misses) + 2)
        _require_count("near misses", self._near_misses, self._expected_near_misses, allowed)
        if self._sample:
            batch, report = self._sample
            tile = random.randrange(len(batch.corners))
            cells = self._survivors(batch.sieve, batch.mask, batch.corners[tile].tolist())
            if (len(cells), cells.sum() % 2**32) != (report.tested[tile], report.cell_sums[tile]):
                raise MismatchError("Trial factoring's sieve disagrees with the oracle's")
