"""How the CPU engine lays a transform over vectors.

As on the GPU, the matrix holds pairs, and a pair has two sides: a row, and the conjugate of its
partner. A row is cut into `lanes` segments, and each segment into `lanes` runs. A strip takes one
column from each run of a segment, so a carry stays in its lane from one strip to the next.

A tile is both sides of one pair in one strip. The matrix is stored as [pair][strip][side].
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Shape:
    lanes: int
    column_radices: tuple[int, ...]
    run_radices: tuple[int, ...]  # the stages of a row that follow two of radix `lanes`

    @property
    def height(self) -> int:
        return math.prod(self.column_radices)

    @property
    def run_length(self) -> int:
        return math.prod(self.run_radices)

    @property
    def strips(self) -> int:
        return self.lanes * self.run_length

    @property
    def width(self) -> int:
        return self.lanes * self.strips

    @property
    def columns(self) -> NDArray[np.int64]:
        """Give the column in each [strip, lane]."""
        columns = np.arange(self.width).reshape(self.lanes, self.lanes, self.run_length)
        return columns.swapaxes(1, 2).reshape(self.strips, self.lanes)

    @property
    def radices(self) -> tuple[int, ...]:
        return (*self.column_radices, self.lanes, self.lanes, *self.run_radices)

    def __str__(self) -> str:
        levels = self.column_radices, self.radices[len(self.column_radices) :]
        return " x ".join(".".join(map(str, radices)) for radices in levels)
