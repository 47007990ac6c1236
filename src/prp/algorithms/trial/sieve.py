"""The primes that sieve a grid, and the tables from which the fast engines apply them.

A prime below 256 strikes often, so its marks are kept ready as a *pattern* of words. A larger one
*walks* from each cell that it strikes to the next.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, TypeAlias

import gmpy2
import numpy as np
from numpy.typing import NDArray

from prp.algorithms.pm1.primes import prime_flags
from prp.algorithms.trial.tiles import COLUMNS, LINES, ROWS, Grid, Ints, Part

Records: TypeAlias = NDArray[Any]

RUN_ROWS = 128  # a pattern's line is this much longer than its period, to be read without wrapping
_LARGEST_INERT = 11  # an inert prime q strikes only one cell in q^2

# For a corner (a, b), an offset is (a A + b B + C) mod prime. A and B are kept as fractions of the
# prime, in units of 2^-64, and C + 1/2 in units of 2^-32. So it takes no division.
OFFSET = np.dtype([("of_a", "<u8"), ("of_b", "<u8"), ("prime", "<u4"), ("bias", "<u4")])
PATTERN = np.dtype([("line", OFFSET), ("row", OFFSET), ("start", "<u4"), ("run_step", "<u4")])
WALK = np.dtype([("offset", OFFSET), ("left", "<i4"), ("right", "<i4")])


def _powers(bases: Ints | int, exponents: Ints, primes: Ints) -> Ints:
    result, squares = np.ones_like(primes), bases % primes
    for bit in range(int(exponents.max(initial=0)).bit_length()):
        result = result * np.where(exponents >> bit & 1, squares, 1) % primes
        squares = squares * squares % primes
    return result


def _inverses(numbers: Ints | int, primes: Ints) -> Ints:
    return _powers(numbers, primes - 2, primes)


def _roots_of_unity(order: int, primes: Ints) -> Ints:
    """The order is 3 or 4."""
    roots, base = np.ones_like(primes), 2
    while (missing := roots * roots % primes == 1).any():
        roots[missing] = _powers(base, primes[missing] // order, primes[missing])
        base += 1
    return roots


def _offsets(primes: Ints, of_a: Ints | int, of_b: Ints | int, constant: Ints | int = 0) -> Records:
    offsets = np.zeros(len(primes), OFFSET)
    for name, numbers in (("of_a", of_a), ("of_b", of_b)):
        high, rest = np.divmod(numbers % primes << 32, primes)
        offsets[name] = (high << 32) + ((rest << 32) + primes // 2) // primes
    offsets["prime"], offsets["bias"] = primes, (2 * (constant % primes) + 1 << 31) // primes
    return offsets


def _shortest_steps(primes: Ints, slopes: Ints, columns: int) -> tuple[Ints, Ints]:
    """Take the lattice of cells with column = slope row mod prime, in a strip of these columns.

    Give the step to the left and the step to the right that go down the fewest rows, each as
    [columns, rows]. By the three-gap theorem, the next cell is one of them away, or their sum.
    """
    left, right = np.stack([primes, 0 * primes]), np.stack([slopes, 0 * primes + 1])
    while max(left[0].max(initial=0), right[0].max(initial=0)) >= columns:
        for one, other in ((left, right), (right, left)):  # Euclid's algorithm
            times = np.maximum(0, (one[0] - np.maximum(other[0], columns)) // other[0] + 1)
            one += times * other * [[-1], [1]]
    return left, right


@dataclass(frozen=True, eq=False)
class Sieve:
    """With a form, a prime strikes where u = root v, and is listed once for each of its two roots.

    An inert prime has no root, and strikes only where it divides both u and v.
    """

    grid: Grid
    primes: Ints
    roots: Ints
    inert: Ints

    @cached_property
    def surviving_share(self) -> float:
        return float(np.prod(1 - 1 / self.primes) * np.prod(1 - 1 / self.inert**2))

    @cached_property
    def product(self) -> Any:
        """Of the primes below 2^16. No survivor shares a divisor with it."""
        primes = np.union1d(self.primes[self.primes < 2**16], self.inert)
        return math.prod(map(gmpy2.mpz, primes.tolist()))

    def _pattern_words(self, prime: int) -> NDArray[np.uint32]:
        """Give the survivors as [line, row], for the corner (0, 0)."""
        grid = self.grid
        columns = np.arange(32 * (LINES + (prime if grid.form else 0))).reshape(-1, 1, 32)
        rows = np.arange(prime + RUN_ROWS).reshape(-1, 1)
        if grid.form:
            columns = grid.form.of_column * (columns * (grid.column_step % prime)) ** 2
            rows = grid.form.of_row * (rows * (grid.row_step % prime)) ** 2
        else:
            rows = COLUMNS * rows
        alive = (columns % prime).astype(np.uint8) != (-rows % prime).astype(np.uint8)
        return np.packbits(alive, bitorder="little").view("<u4")

    @cached_property
    def patterns(self) -> tuple[Records, NDArray[np.uint32]]:
        """Give where in each pattern a tile begins, and the words of all the patterns."""
        grid, primes = self.grid, np.union1d(self.primes[self.primes < COLUMNS], self.inert)
        patterns = np.zeros(len(primes), PATTERN)
        if grid.form:
            patterns["line"] = _offsets(primes, _inverses(32 * grid.column_step, primes), 0)
            patterns["row"] = _offsets(primes, 0, _inverses(grid.row_step, primes))
        else:
            per_row = _inverses(COLUMNS * grid.column_step, primes)
            patterns["line"] = _offsets(primes, 0, 0)
            patterns["row"] = _offsets(primes, per_row, 2**grid.split % primes * per_row)
        words = [self._pattern_words(prime) for prime in primes.tolist()]
        patterns["start"] = np.cumsum([0, *map(len, words)])[:-1]
        patterns["run_step"] = RUN_ROWS % primes
        return patterns, np.concatenate([*words, np.zeros(1, np.uint32)])

    @cached_property
    def walks(self) -> Records:
        """With no form, the offset is the first cell, and each step is the prime.

        With one, it is the row at which the prime strikes the first column, or the last column if
        the step to the right is the wider. The two steps are given as differences of cells.
        """
        grid, is_large = self.grid, self.primes >= COLUMNS
        primes, walks = self.primes[is_large], np.zeros(is_large.sum(), WALK)
        if not grid.form:
            per_cell = -_inverses(grid.column_step, primes)
            walks["offset"] = _offsets(primes, per_cell, 2**grid.split % primes * per_cell)
            return walks
        roots, column_step = self.roots[is_large], grid.column_step % primes
        u_per_row = roots * (grid.row_step % primes) % primes
        slopes = u_per_row * _inverses(column_step, primes) % primes
        left, right = _shortest_steps(primes, slopes, grid.columns)
        rows_per_u = _inverses(u_per_row, primes)
        edge = np.where(right[0] > left[0], grid.columns - 1, 0) * column_step
        walks["offset"] = _offsets(primes, rows_per_u, -roots * rows_per_u, edge * rows_per_u)
        walks["left"], walks["right"] = COLUMNS * left[1] - left[0], COLUMNS * right[1] + right[0]
        # Neighbouring threads of a GPU wait for each other, so they get walks of like length.
        return walks[np.argsort(-(ROWS / 2 + left[1] + right[1]) / primes, kind="stable")]


@lru_cache(maxsize=8)
def _sieve_up_to(grid: Grid, limit: int) -> Sieve:
    primes = np.flatnonzero(prime_flags(0, limit))
    primes = primes[(grid.column_step % primes != 0) & (primes > 2)]
    if not grid.form:
        return Sieve(grid, primes, roots=primes[:0], inert=primes[:0])
    is_octic = 64 in grid.form
    splits = primes % (4 if is_octic else 3) == 1
    inert, primes = primes[~splits & (primes <= _LARGEST_INERT)], primes[splits]
    unity = _roots_of_unity(4 if is_octic else 3, primes)
    root_of_minus_d = 8 * unity if is_octic else 3 * (2 * unity + 1)
    roots = root_of_minus_d * _inverses(grid.form.of_column, primes) % primes
    return Sieve(grid, np.tile(primes, 2), np.concatenate([roots, primes - roots]), inert)


def sieve_for(part: Part, depth: float) -> Sieve:
    """A prime costs the same in every tile, so the best limit grows with the cells of a tile."""
    grid = part.grid
    limit = min(
        depth * part.usual_cells / (3 if grid.form else 1),  # a walk there costs more
        2 ** (grid.bits / 3.5),  # beyond this, `surviving_share` would be off by over 0.1%
        2 ** (62 - grid.split),  # beyond this, the fractions of an offset would be too coarse
        2**21,  # beyond this, a walk's steps would not fit 32 bits
    )
    return _sieve_up_to(grid, max(3, int(limit)))
