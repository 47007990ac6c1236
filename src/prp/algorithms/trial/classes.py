"""The linear method: the candidates 2kp + 1, in classes of k modulo 4620."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prp.algorithms.trial.tiles import COLUMNS, ROWS, Grid, Ints, Mask
from prp.modulus import SpecialModulus

CLASSES = 4 * 3 * 5 * 7 * 11


def range_of_k(modulus: SpecialModulus, bits: int) -> range:
    """Give every k for which 2kp + 1 has this many bits."""
    step = 2 * modulus.exponent
    return range(max(1, -(-(2 ** (bits - 1) - 1) // step)), (2**bits - 2) // step + 1)


def possible_classes(modulus: SpecialModulus, only_2_mod_3: bool = False) -> tuple[int, ...]:
    """A factor has no small divisor. Modulo it, 2 is a square, or -2 for a Wagstaff number."""

    def is_possible(f: int) -> bool:
        has_square = f % 8 in ((1, 7) if modulus.is_mersenne else (1, 3))
        is_wanted = not only_2_mod_3 or (f % 3 == 2 and f % 8 != 1)
        return has_square and is_wanted and math.gcd(f, CLASSES) == 1

    return tuple(c for c in range(CLASSES) if is_possible(2 * c * modulus.exponent + 1))


@dataclass(frozen=True)
class Classes:
    """One class after another, each cut into tiles of equal size."""

    modulus: SpecialModulus
    bits: int
    classes: tuple[int, ...]

    @cached_property
    def grid(self) -> Grid:
        return Grid(self.modulus, self.bits, column_step=2 * CLASSES * self.modulus.exponent)

    @cached_property
    def _quotients(self) -> tuple[int, int]:
        """The first value of k // 4620, and how many there are."""
        ks = range_of_k(self.modulus, self.bits)
        return ks.start // CLASSES, (ks.stop - 1) // CLASSES - ks.start // CLASSES + 1

    @property
    def tiles_per_class(self) -> int:
        return -(-self._quotients[1] // (ROWS * COLUMNS))

    @property
    def usual_cells(self) -> int:
        return -(-self._quotients[1] // self.tiles_per_class)

    @property
    def tiles(self) -> int:
        return len(self.classes) * self.tiles_per_class

    @cached_property
    def mask(self) -> Mask:
        cells = np.arange(-(-self.usual_cells // COLUMNS) * COLUMNS).reshape(-1, COLUMNS)
        return Mask.of(cells < self.usual_cells)

    def corners(self, first: int, count: int) -> Ints:
        corners, done, split = np.empty((count, 2), np.int64), 0, self.grid.split
        high_step, low_step = divmod(self.usual_cells * self.grid.column_step, 2**split)
        while done < count:
            which, tile = divmod(first + done, self.tiles_per_class)
            k = self.classes[which] + CLASSES * (self._quotients[0] + tile * self.usual_cells)
            high, low = divmod(2 * k * self.modulus.exponent + 1, 2**split)
            # No more than 2^14 at a time, so that the low parts fit 64 bits.
            later = np.arange(min(count - done, self.tiles_per_class - tile, 2**14))
            carries, lows = np.divmod(low + later * low_step, 2**split)
            corners[done : done + len(later)].T[:] = lows, high + later * high_step + carries
            done += len(later)
        return corners
