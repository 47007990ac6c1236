"""Weights, twiddles and the order of the rows, for both transform engines."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from prp.transform.plan import Plan
from prp.transform.rings.base import Points, Ring


def _directions(ring: Ring) -> tuple[int, ...]:
    """The inverse of a root is its conjugate in floating point, and else needs its own table."""
    return (1, -1) if ring.exact else (1,)


def twiddles(ring: Ring, order: int, exponents: ArrayLike, gain: int = 1) -> Points:
    """Give w^e as [direction, ...]. An exact ring's inverse also undoes the transform's `gain`."""
    ways = zip(_directions(ring), (1, gain), strict=False)
    return np.stack([ring.roots(order, sign * np.asarray(exponents), by) for sign, by in ways])


def nudges(ring: Ring, order: int, exponents: ArrayLike) -> Points:
    """Give w^e - 1 as [direction, ...]."""
    exponents = np.asarray(exponents)
    return np.stack([ring.roots_minus_one(order, sign * exponents) for sign in _directions(ring)])


class Weights(NamedTuple):
    """Factors of the Crandall-Fagin weight 2^(phase / length), with phase = -p j mod length.

    A word's phase is its row's plus that of its place in the row. If that sum wraps, the weight
    is halved.
    """

    phase: NDArray[np.int64]
    forward: NDArray[Any]
    inverse: NDArray[Any]


def weights(plan: Plan, words: NDArray[np.int64], divisor: int = 1) -> Weights:
    phase = -plan.exponent * words % plan.length
    return Weights(phase, *plan.ring.weights(phase, plan.length, divisor))


def row_weights(plan: Plan, height: int) -> Weights:
    """One for each row. In floating point, the inverse also undoes the transform's gain."""
    gain = 1 if plan.ring.exact else plan.length // 2
    return weights(plan, np.arange(height) * (plan.length // height), gain)


def place_weights(plan: Plan, height: int) -> Weights:
    """One for each place of a word in its row, so two for each column of complex points."""
    return weights(plan, np.arange(plan.length // height))


@dataclass(frozen=True)
class RowOrder:
    """Which frequency a column transform leaves in each row, and how the rows pair up.

    Row r of the first half is side 0 of pair r. The conjugate of a later row is side 1 of its
    partner's pair. A few rows are their own partners, and fill both sides of pair r.
    """

    frequencies: NDArray[np.int64]
    pair_of: NDArray[np.int64]
    own_partners: NDArray[np.int64]

    @property
    def pairs(self) -> int:
        return int(self.pair_of.max()) + 1


def row_order(ring: Ring, height: int, first_radix: int) -> RowOrder:
    """In floating point row r has frequency r, and its partner is row height - r.

    In an exact ring the partner of k is -k only modulo the power of two, and k modulo the odd
    factor. So each output of the first stage starts from a frequency that makes up for that.
    """
    rows, twos = np.arange(height), height & -height
    starts = rows[:first_radix]
    if ring.exact:
        odd = height // twos
        starts = rows[rows * pow(odd, -1, twos) % twos < first_radix // odd]
        starts = starts[np.argsort(starts % first_radix)]
    frequencies = (starts[rows % first_radix] + rows - rows % first_radix) % height
    partners = np.argsort(frequencies)[frequencies * ring.conjugating_power(height) % height]
    return RowOrder(frequencies, np.minimum(rows, partners), rows[rows == partners])
