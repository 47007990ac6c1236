"""Trial factoring on the CPU. Each thread takes a batch of tiles, one tile at a time.

The sieve follows gpu/kernels/trial/sieve.cl, which explains the walks. The powering is in
trialpower.py.
"""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from prp.algorithms.trial.engine import LIMB_MASK, MOST_HITS, Batch, Report
from prp.algorithms.trial.sieve import RUN_ROWS, Records
from prp.algorithms.trial.tiles import COLUMNS, LINES, ROWS, Ints
from prp.cpu import trialpower
from prp.cpu.codelets import run
from prp.system.jit import entry, kernel

Words: TypeAlias = NDArray[np.uint32]

_CHUNK = 1024  # candidates that are powered at a time; they stay in the first-level cache


@kernel
def _fraction(offset: Any, corner: Ints) -> int:
    """Give offset / prime in units of 2^-32. See OFFSET in sieve.py."""
    total = corner[0] * np.int64(offset.of_a) + corner[1] * np.int64(offset.of_b)
    return int((total >> 32) + offset.bias & 0xFFFF_FFFF)


@kernel
def _whole(offset: Any, corner: Ints) -> int:
    return int(_fraction(offset, corner) * offset.prime >> 32)


@entry
def _apply_patterns(
    tile: Words, lines: Words, mask: Words, rows: int, patterns: Records, words: Words, corner: Ints
) -> None:
    for line in range(LINES):
        alive = lines[line]
        for row in range(ROWS):
            alive[row] = mask[line, row]
        for pattern in patterns:
            prime, row = int(pattern.row.prime), _whole(pattern.row, corner)
            start = pattern.start + (_whole(pattern.line, corner) + line) * (prime + RUN_ROWS)
            for first in range(0, rows, RUN_ROWS):
                own, ready = alive[first:], words[start + row :]
                for i in range(RUN_ROWS):
                    own[i] &= ready[i]
                row += pattern.run_step
                row -= prime if row >= prime else 0
        for row in range(rows):
            tile[row * LINES + line] = alive[row]


@kernel
def _strike(tile: Words, cell: int) -> None:
    tile[np.uint64(cell) >> np.uint64(5)] &= ~(np.uint32(1) << np.uint32(cell & 31))


@entry
def _sieve_class(tile: Words, rows: int, walks: Records, corner: Ints, columns: int) -> None:
    end = rows * COLUMNS
    for walk in walks:
        cell, prime = _whole(walk.offset, corner), int(walk.offset.prime)
        # This loop is as long as the last prime's, so the processor foresees its end.
        certain = prime
        while certain <= end:
            _strike(tile, cell)
            cell, certain = cell + prime, certain + prime
        _strike(tile, min(cell, end + cell % 1024))  # past the end, the tile has words to spare


@entry
def _sieve_conic(tile: Words, rows: int, walks: Records, corner: Ints, columns: int) -> None:
    for walk in walks:
        left, right = int(walk.left), int(walk.right)
        to_left, to_right = -left % COLUMNS, right % COLUMNS
        fraction = _fraction(walk.offset, corner)
        lefts, rights = (fraction * to_right >> 32) + 1, (fraction * to_left >> 32) + 1
        edge, wider = (columns - 1, right) if to_right > to_left else (0, left)
        cell = COLUMNS * (fraction * walk.offset.prime >> 32) + edge - lefts * left - rights * right
        if not 0 <= edge + lefts * to_left - rights * to_right < columns:
            cell -= wider
        while cell < rows * COLUMNS:
            if cell >= 0:
                _strike(tile, cell)
            column = cell % COLUMNS
            cell += left * (column + to_right >= columns) + right * (column < to_left)


@entry
def _try_survivors(
    tile: NDArray[np.uint64],
    program: Ints,
    cells: NDArray[np.int32],
    residues: NDArray[np.int32],
    distances: NDArray[np.int32],
    near: int,
    hits: Ints,
) -> tuple[int, int, int]:
    """Give the cells tested, their sum, and how many rows of `hits` now hold (cell, residue)."""
    tested = cell_sum = hit_count = word = waiting = 0
    while word < len(tile) or waiting:
        while word < len(tile) and waiting < _CHUNK:
            bits = tile[word]
            while bits:
                cells[np.uint64(waiting)] = 64 * word + np.int64(trailing_zeros(bits))
                waiting, bits = waiting + 1, bits & (bits - np.uint64(1))
            word += 1
        count = min(waiting, _CHUNK)
        run(program, count, 0, (0, 0, 0))
        hits_here = 0
        for i in range(count):
            cell_sum += cells[i]
            hits_here += distances[i] < near
        for i in range(count if hits_here else 0):
            if distances[i] < near and hit_count < len(hits):
                hits[hit_count, 1], hits[hit_count, 2] = cells[i], residues[i] & LIMB_MASK
                hit_count += 1
        tested, waiting = tested + count, waiting - count
        for i in range(waiting):  # the rest of the last word
            cells[i] = cells[count + i]
    return tested, cell_sum & 0xFFFF_FFFF, hit_count


def _search_tiles(batch: Batch, powering: trialpower.Powering) -> Report:
    began, grid, mask = time.perf_counter(), batch.sieve.grid, batch.mask
    tile, lines = np.zeros((mask.rows + 4) * LINES, np.uint32), np.empty((LINES, ROWS), np.uint32)
    tallies, hits = np.empty((len(batch.corners), 2), np.int64), np.empty((MOST_HITS, 3), np.int64)
    sieve, hit_count = _sieve_conic if grid.form else _sieve_class, 0
    for number, corner in enumerate(batch.corners):
        _apply_patterns(tile, lines, mask.words, mask.rows, *batch.sieve.patterns, corner)
        sieve(tile, mask.rows, batch.sieve.walks, corner, grid.columns)
        powering.set_corner(corner.tolist())
        tallies[number, 0], tallies[number, 1], new_hits = _try_survivors(
            tile.view(np.uint64),
            powering.program.table,
            powering.cells,
            powering.residues,
            powering.distances,
            batch.near,
            hits[hit_count:],
        )
        hits[hit_count : hit_count + new_hits, 0] = number
        hit_count += new_hits
    return Report(tallies[:, 0], tallies[:, 1], hits[:hit_count], time.perf_counter() - began)


class CpuTrialEngine:
    batch_seconds, power_sign = 0.04, 1

    def __init__(self, threads: int) -> None:
        self.parallel_batches = threads
        self._pool = ThreadPoolExecutor(threads, "trial")

    def start(self, batch: Batch) -> Callable[[], Report]:
        powering = trialpower.Powering(batch.sieve.grid, _CHUNK + 64)
        return self._pool.submit(_search_tiles, batch, powering).result

    def close(self) -> None:
        self._pool.shutdown()
