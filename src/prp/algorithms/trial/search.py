"""Search a level for factors, in stretches that are each checked before they count."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import gmpy2

from prp.algorithms.trial.audit import Audit, Survivors
from prp.algorithms.trial.engine import (
    LEAST_NEAR,
    LIMB_BITS,
    MOST_TILES,
    Batch,
    Report,
    TrialEngine,
)
from prp.algorithms.trial.level import Level
from prp.algorithms.trial.sieve import sieve_for
from prp.errors import MismatchError, PrpError
from prp.modulus import SpecialModulus

STRETCH_SECONDS = 4.0
_NEAR_MISSES = 2000  # about this many in a stretch or in a level that is shorter
_FIRST_WORK = 1e5  # for a batch, in candidates; the engine's speed then decides
_TILE_WORK = 500  # what a tile costs even if nothing in it survives

# The lattice method pays if a tile has this many cells. It needs many tiles for each box.
_LEAST_CELLS, _LEAST_EXPONENT, _MOST_BOXES = 4000, 2**20, 300


class KnownFactor(NamedTuple):
    """From the self-test tables of mfaktc and mfakto, with the tile that it is in."""

    exponent: int
    factor: int
    method: str
    position: int


KNOWN_FACTORS = (
    KnownFactor(5541959, 111407123098035171890423, "linear", 2967984813),
    KnownFactor(53477797, 48317656392820556118319, "lattice", 484877839),  # x^2 + 27 y^2
    KnownFactor(332200697, 182004542948095069329641, "lattice", 61058091),  # x^2 + 64 y^2
)


class Stretch(NamedTuple):
    end: int
    factors: tuple[int, ...]


def _prime_factors_among(level: Level, divisors: set[int]) -> tuple[int, ...]:
    """Leave out the number itself, and what a tile's edge has found in another level."""
    modulus = level.modulus
    is_small = modulus.exponent < 100
    itself = modulus.value // (1 if modulus.is_mersenne else 3) if is_small else None
    inside = (f for f in divisors if f.bit_length() == level.bits and f != itself)
    return tuple(sorted(filter(gmpy2.is_prime, inside)))


class Search:
    def __init__(
        self,
        modulus: SpecialModulus,
        engine: TrialEngine,
        survivors: Survivors,
        *,
        depth: float,
        likes_lattices: bool,
    ) -> None:
        self.modulus, self.engine, self._survivors = modulus, engine, survivors
        self._depth, self._likes_lattices = depth, likes_lattices
        self._batch_work = _FIRST_WORK
        # If this is set, the engine is idle whenever `between` is called, as a throttle needs.
        self.in_bursts = False

    def level(self, bits: int) -> Level:
        """Give the level with the method that is likely to be the faster."""
        lattice = Level(self.modulus, bits, "lattice")
        if self._likes_lattices and self.modulus.exponent >= _LEAST_EXPONENT and lattice.rings:
            ring = lattice.rings[0]
            if ring.cells_per_box >= _LEAST_CELLS and ring.boxes <= _MOST_BOXES:
                return lattice
        return Level(self.modulus, bits, "linear")

    def self_test(self) -> None:
        """Find published factors, by the same path as any other."""
        for exponent, factor, method, position in KNOWN_FACTORS:
            if self._likes_lattices or method == "linear":
                level = Level(SpecialModulus(exponent), factor.bit_length(), method)
                if factor not in self.advance(level, position, end=position + 1).factors:
                    raise MismatchError(f"Trial factoring missed a known factor of {level.modulus}")

    def advance(
        self,
        level: Level,
        position: int,
        between: Callable[[], None] = lambda: None,
        end: int | None = None,
    ) -> Stretch:
        """Work for a few seconds, or up to `end`. Raise ComputeError if a check fails.

        `between` is called often. A throttle that rests in it must set `in_bursts`.
        """
        if level.is_tiny:
            candidates = (2 * k * level.modulus.exponent + 1 for k in level.ks)
            divisors = set(filter(level.modulus.is_multiple_of, candidates))
            return Stretch(level.tiles, _prime_factors_among(level, divisors))
        audit, end = Audit(self.engine.power_sign, self._survivors), end or level.tiles
        running: deque[tuple[Batch, Callable[[], Report]]] = deque()
        tiles_left, seconds = end - position, 0.0
        # With as many batches again waiting, the engine has work while the host checks a report.
        at_once = self.engine.parallel_batches * (1 if self.in_bursts else 2)
        try:
            while running or position < end:
                began = time.monotonic()
                while position < end and len(running) < at_once:
                    batch, position = self._next_batch(level, position, end, tiles_left)
                    if batch:
                        running.append((batch, self.engine.start(batch)))
                    elif time.monotonic() - began > self.engine.batch_seconds:
                        break  # a huge ring has a great many empty boxes in a row
                for _ in range(len(running) if self.in_bursts else min(1, len(running))):
                    audit.add(*self._finish(running.popleft()))
                seconds += time.monotonic() - began
                if seconds >= STRETCH_SECONDS:
                    end = position
                between()
        finally:
            for _, wait in running:
                with suppress(PrpError):
                    wait()
        audit.finish()
        return Stretch(position, _prime_factors_among(level, audit.divisors))

    def _next_batch(
        self, level: Level, position: int, end: int, tiles_left: int
    ) -> tuple[Batch | None, int]:
        """Give a batch, or None for tiles that are empty, and the position after it."""
        part, own = level.locate(position)
        if own.start >= part.tiles or not part.mask.cells:
            return None, min(end, position + own.stop - own.start)
        sieve = sieve_for(part, self._depth)
        per_tile = part.mask.cells * sieve.surviving_share
        fitting = max(1, int(self._batch_work / (per_tile + _TILE_WORK)))
        count = min(fitting, MOST_TILES, min(own.stop, part.tiles) - own.start, end - position)
        batches = self.engine.parallel_batches * STRETCH_SECONDS / self.engine.batch_seconds
        candidates = per_tile * min(batches * fitting, tiles_left)  # in a stretch like this batch
        near = max(LEAST_NEAR, int(2**LIMB_BITS * min(0.25, _NEAR_MISSES / candidates)))
        return Batch(sieve, part.mask, part.corners(own.start, count), near), position + count

    def _finish(self, running: tuple[Batch, Callable[[], Report]]) -> tuple[Batch, Report]:
        """Wait for a report, and learn from it how large a batch should be."""
        batch, wait = running
        report = wait()
        per_tile = batch.mask.cells * batch.sieve.surviving_share
        speed = len(batch.corners) * (per_tile + _TILE_WORK) / max(report.seconds, 1e-6)
        ideal = speed * self.engine.batch_seconds
        # A batch that was cut short may have been slow only because it was small.
        if ideal > self._batch_work or report.seconds > self.engine.batch_seconds:
            self._batch_work = min(ideal, 2 * self._batch_work)
        return batch, report

    def close(self) -> None:
        self.engine.close()
