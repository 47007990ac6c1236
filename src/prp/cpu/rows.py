"""One field's matrix, with the twiddles that the product pass needs for its rows."""

import numpy as np
from numpy.typing import NDArray

from prp.cpu.points import aligned_zeros
from prp.cpu.shape import Shape
from prp.cpu.stages import (
    block_frequencies,
)
from prp.transform import tables
from prp.transform.fields import Field, Points
from prp.transform.plan import Plan, odd_part


class Rows:
    """One field's matrix. Each pair is followed by its twiddles, so they are fetched with it."""

    def __init__(
        self, plan: Plan, field: Field, shape: Shape, pairs: int, order: tables.RowOrder
    ) -> None:
        self.plan, self.field, self.shape, self.order = plan, field, shape, order
        self.radices = (shape.lanes, *shape.run_radices)
        self.has_own_inverses = not field.inverts_by_conjugating(shape.height)
        k = np.resize(order.frequencies, pairs)
        signs = (1, -1) if self.has_own_inverses else (1,)
        twiddles = np.concatenate([self._pair_twiddles(k, sign) for sign in signs], 1)
        self._inverses_after = twiddles.shape[1] // 2 if self.has_own_inverses else 0
        # With an odd number of tiles to a pair, a strip spreads over the whole cache.
        self.pair_tiles = (shape.strips + -(-twiddles.shape[1] // 2)) | 1
        sizes = pairs, 2 * self.pair_tiles, 2, shape.lanes
        self.matrix = aligned_zeros(sizes, field.part_type, huge=pairs * shape.width > 2**13)
        self.matrix[:, 2 * shape.strips :][:, : twiddles.shape[1]] = twiddles.swapaxes(2, 3)
        self.block_roots = [self._block_roots(stage) for stage in range(len(self.radices))]
        self.saved_bytes = 2 * shape.width * field.point_bytes  # a pair's, in a spectrum

    def _pair_twiddles(self, k: NDArray[np.int64], sign: int) -> Points:
        """Give [pair, twiddle, lane, part]. Each stage has `radix` of them, from the power 0."""
        field, height, lanes = self.field, self.shape.height, self.shape.lanes
        k = k[:, None, None] + np.zeros(lanes, np.int64)
        powers, order = sign * np.arange(lanes)[:, None], height * lanes
        stages = [field.roots(order, k * powers, odd_part(height) if sign < 0 else 1)]
        for stage, radix in enumerate(self.radices):
            order *= radix
            exponents = (k + height * np.arange(lanes)) * sign * np.arange(radix)[:, None]
            stages.append((field.nudges if stage else field.roots)(order, exponents))
        return np.concatenate(stages, 1)

    def _block_roots(self, stage: int) -> Points:
        frequencies, radix = block_frequencies(self.radices[:stage]), self.radices[stage]
        roots = self.field.roots(
            len(frequencies) * radix, np.outer(frequencies, np.arange(1, radix))
        )
        return roots.astype(self.field.part_type)

    def points(self) -> Points:
        """Give the matrix as [pair, side, column, part]."""
        shape = self.shape
        tiles = self.matrix[: self.order.pairs, : 2 * shape.strips]
        tiles = tiles.reshape(-1, shape.lanes, shape.run_length, 2, 2, shape.lanes)
        return tiles.transpose(0, 3, 1, 5, 2, 4).reshape(-1, 2, shape.width, 2)

    def frequency_roots(self) -> Points:
        """Give the root w^m of each frequency m, laid out like one side of a spectrum."""
        height, lanes = self.shape.height, self.shape.lanes
        k = np.resize(self.order.frequencies, len(self.matrix))[:, None, None]
        in_row = np.add.outer(lanes * block_frequencies(self.radices), np.arange(lanes))
        roots = self.field.roots(height * self.shape.width, k + height * in_row)
        return roots.swapaxes(2, 3).astype(self.field.part_type)

    def twiddles_of(self, stage: int) -> tuple[Points, Points]:
        """Give where a stage's twiddles start in pair 0, and those for the way back.

        Stage 0 runs together with the stage across the segments, whose twiddles come first.
        """
        earlier = self.shape.lanes + sum(self.radices[:stage]) if stage else 0
        first = 2 * self.shape.strips + earlier
        return self.matrix[0, first:], self.matrix[0, first + self._inverses_after :]
