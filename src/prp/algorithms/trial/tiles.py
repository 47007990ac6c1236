"""Candidates are laid out in tiles. An engine sieves a tile, and tests the cells that survive.

A tile has up to 768 rows of 256 columns, and its cell number is 256 row + column. As bits, that is
24 KiB, which fits a GPU's local memory and a CPU's first-level cache.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from prp.modulus import SpecialModulus

Ints: TypeAlias = NDArray[np.int64]

COLUMNS, ROWS = 256, 768
LINES = COLUMNS // 32  # a *line* is the same 32 columns of every row, as one word for each row


class Form(NamedTuple):
    """The candidate is of_column u^2 + of_row v^2. One of the two coefficients is 1."""

    of_column: int
    of_row: int


@dataclass(frozen=True)
class Grid:
    """How the candidate in a cell follows from the two numbers (a, b) at its tile's corner.

    With a form, u = a + column column_step and v = b + row row_step.
    With none, the candidates are a + b 2^split + cell column_step.
    """

    modulus: SpecialModulus
    bits: int
    column_step: int
    row_step: int = 0
    form: Form | None = None
    columns: int = COLUMNS  # that are in use

    @property
    def split(self) -> int:
        return (self.bits + 1) // 2

    def candidate(self, corner: Sequence[int], cell: int) -> int:
        a, b = corner
        if self.form is None:
            return a + (b << self.split) + cell * self.column_step
        row, column = divmod(cell, COLUMNS)
        u, v = a + column * self.column_step, b + row * self.row_step
        return self.form.of_column * u * u + self.form.of_row * v * v


@dataclass(frozen=True, eq=False)
class Mask:
    """The cells of a tile that may lie in the level. A few at its edges lie just outside."""

    words: NDArray[np.uint32]  # [line, row]
    rows: int
    cells: int

    @staticmethod
    def of(wanted: NDArray[np.bool_]) -> "Mask":
        """`wanted` is indexed by [row, column]."""
        whole = np.zeros((ROWS, COLUMNS), np.bool_)
        whole[: wanted.shape[0], : wanted.shape[1]] = wanted
        words = np.packbits(whole, axis=1, bitorder="little").view("<u4")
        return Mask(np.ascontiguousarray(words.T), len(wanted), int(wanted.sum()))

    def flags(self) -> NDArray[np.bool_]:
        """Give [row, column] again."""
        words = np.ascontiguousarray(self.words.T[: self.rows])
        return np.unpackbits(words.view(np.uint8), axis=1, bitorder="little").view(np.bool_)


class Part(Protocol):
    """Tiles that differ only in their corners."""

    @property
    def grid(self) -> Grid: ...

    @property
    def mask(self) -> Mask: ...

    @property
    def tiles(self) -> int: ...

    @property
    def usual_cells(self) -> int:
        """About how many cells the masks of this grid have."""

    def corners(self, first: int, count: int) -> Ints:
        """Give (a, b) for each of these tiles."""
