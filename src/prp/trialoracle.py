"""The oracle of trial factoring: the sieve and the powering in plain loops, written to be read.

The kernels in gpu/kernels/trial/ have functions of the same names. They find a prime's cells from
tables, and the oracle finds them by itself, so that it can catch a wrong table.
"""

import time
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from prp.algorithms.trial.engine import (
    LIMB_BITS,
    LIMB_MASK,
    Batch,
    Report,
    Schedule,
    limbs_for,
)
from prp.algorithms.trial.sieve import Sieve
from prp.algorithms.trial.tiles import Ints, Mask
from prp.errors import MismatchError
from prp.system.jit import njit

Flags = NDArray[np.bool_]
Pair = tuple[int, int]


@njit
def inverse(number: int, modulus: int) -> int:
    """Euclid's algorithm."""
    one, other, multiple, other_multiple = number % modulus, modulus, 1, 0
    while other:
        times = one // other
        one, other = other, one - times * other
        multiple, other_multiple = other_multiple, multiple - times * other_multiple
    return multiple % modulus


@njit
def sieve_class(alive: Flags, primes: Ints, corner: Pair, split: int, step: int) -> None:
    """Strike out each cell whose candidate, a + b 2^split + cell step, is a multiple of a prime."""
    a, b = corner
    for q in primes:
        first = (a + b % q * ((1 << split) % q)) % q
        for cell in range(-first * inverse(step, q) % q, len(alive), q):
            alive[cell] = False


@njit
def sieve_conic(alive: Flags, primes: Ints, roots: Ints, corner: Pair, steps: Pair) -> None:
    """Strike out each cell with u = root v modulo a prime."""
    (a, b), (column_step, row_step), (rows, columns) = corner, steps, alive.shape
    for i, q in enumerate(primes):
        rows_per_u = inverse(roots[i] * (row_step % q), q)
        first, slope = (a - roots[i] * (b % q)) % q * rows_per_u % q, column_step * rows_per_u % q
        for column in range(columns):
            for row in range(first, rows, q):
                alive[row, column] = False
            first += slope - q if first + slope >= q else slope


def survivors(sieve: Sieve, mask: Mask, corner: Sequence[int]) -> Ints:
    """Give the numbers of the cells that a tile's sieve leaves."""
    grid, alive, (a, b) = sieve.grid, mask.flags(), corner
    if not grid.form:
        sieve_class(alive.ravel(), sieve.primes, (a, b), grid.split, grid.column_step)
        return np.flatnonzero(alive)
    if ((grid.form.of_column * sieve.roots**2 + grid.form.of_row) % sieve.primes).any():
        raise MismatchError("The sieve of trial factoring has a wrong root")
    sieve_conic(alive, sieve.primes, sieve.roots, (a, b), (grid.column_step, grid.row_step))
    u = a + grid.column_step * np.arange(alive.shape[1])
    v = b + grid.row_step * np.arange(alive.shape[0])
    for q in sieve.inert:
        alive[np.ix_(v % q == 0, u % q == 0)] = False
    return np.flatnonzero(alive)


@njit
def divide_by_limbs(columns: Ints, count: int, f: Ints, minus_inverse: int) -> Ints:
    """Montgomery's reduction: add the multiple of f that clears the lowest limb, and drop that.

    `columns` may hold more than a limb each. What is left of them is given as limbs.
    """
    for i in range(count):
        multiple = (columns[i] & LIMB_MASK) * minus_inverse & LIMB_MASK
        for j in range(len(f)):
            columns[i + j] += multiple * f[j]
        columns[i + 1] += columns[i] >> LIMB_BITS
    for i in range(count, len(columns) - 1):
        columns[i + 1] += columns[i] >> LIMB_BITS
        columns[i] &= LIMB_MASK
    return columns[count:]


@njit
def square(x: Ints, doubling: int, f: Ints, minus_inverse: int) -> Ints:
    """Give x^2 2^doubling, divided by 2^29 for each limb. It is below 3f, if x was."""
    columns = np.zeros(2 * len(f), np.int64)
    for i in range(len(f)):
        for j in range(len(f)):
            columns[i + j] += x[i] * x[j] << doubling
    return divide_by_limbs(columns, len(f), f, minus_inverse)


@njit
def power(f: Ints, minus_inverse: int, schedule: Schedule) -> Ints:
    """Give 2^-p modulo f. That is 1 or -1 exactly if 2^p is."""
    columns = np.zeros(schedule.divisions + len(f), np.int64)
    columns[0] = 1 << schedule.first_bit
    x = divide_by_limbs(columns, schedule.divisions, f, minus_inverse)
    for step in range(schedule.squarings):
        x = square(x, schedule.doublings >> step & 1, f, minus_inverse)
    return x


def try_candidate(f: int, batch: Batch, schedule: Schedule) -> int | None:
    """Give the lowest limb of the residue, if f is a factor or a near miss."""
    limbs = [f >> LIMB_BITS * i & LIMB_MASK for i in range(limbs_for(batch.sieve.grid.bits))]
    minus_inverse = pow(-f, -1, 2**LIMB_BITS)
    low_limb = int(power(np.array(limbs), minus_inverse, schedule)[0])
    # For a factor the residue is target + m f, with m at most 3. The distance is m's lowest limb.
    distance = (batch.target - low_limb) * minus_inverse & LIMB_MASK
    return low_limb if distance < batch.near else None


class TrialOracle:
    parallel_batches, batch_seconds, power_sign = 1, 0.05, -1

    def start(self, batch: Batch) -> Callable[[], Report]:
        began, grid, tallies, hits = time.perf_counter(), batch.sieve.grid, [], []
        schedule = Schedule.of(grid.modulus.exponent, limbs_for(grid.bits))
        for tile, corner in enumerate(batch.corners.tolist()):
            cells = survivors(batch.sieve, batch.mask, corner).tolist()
            tallies.append((len(cells), sum(cells) % 2**32))
            for cell in cells:
                low_limb = try_candidate(grid.candidate(corner, cell), batch, schedule)
                if low_limb is not None:
                    hits.append((tile, cell, low_limb))
        tested, cell_sums = np.array(tallies).T
        all_hits = np.array(hits, np.int64).reshape(-1, 3)
        report = Report(tested, cell_sums, all_hits, time.perf_counter() - began)
        return lambda: report

    def close(self) -> None:
        pass
