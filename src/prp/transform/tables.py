"""Weights, twiddles and the order of the rows, for both fast engines."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prp.transform.fields import Field, Floating, Points
from prp.transform.plan import Plan, odd_part


class Weights(NamedTuple):
    """Factors of the Crandall-Fagin weight 2^(phase / length), with phase = -p j mod length.

    A word's phase is its row's plus that of its place in the row. If that sum wraps past the
    length, the product of the two factors is halved.
    """

    forward: NDArray[Any]
    inverse: NDArray[Any]


def phases(plan: Plan, words: NDArray[np.int64]) -> NDArray[np.int64]:
    return -plan.exponent * words % plan.length


def weights(plan: Plan, field: Field, words: NDArray[np.int64]) -> Weights:
    phase = phases(plan, words)
    return Weights(field.weights(phase, plan.length), field.weights(-phase, plan.length))


def float_scale(plan: Plan) -> Fraction:
    """Digits enter a hybrid ring's floating point times this, or their squares could overflow."""
    return Fraction(1, 2**plan.small_bits if plan.ring.finite else 1)


def _butterfly_stretch(field: Floating, radix: int) -> float:
    """Give the mean share by which a butterfly's rounded constants lengthen its results."""
    rows = next((factor for factor in (4, 2, 3) if radix % factor == 0), radix)
    columns = radix // rows
    if columns == 1:
        return (
            sum(field.stretch(radix, j * k) for j in range(radix) for k in range(radix)) / radix**2
        )
    between = [field.stretch(radix, r * c) for r in range(rows) for c in range(columns)]
    needs_roots = np.gcd(rows, columns) > 1
    inner = _butterfly_stretch(field, rows) + _butterfly_stretch(field, columns)
    return inner + (sum(between) / radix if needs_roots else 0)


def row_weights(
    plan: Plan, field: Field, words: NDArray[np.int64], radices: Iterable[int]
) -> Weights:
    """Give the weights of the words that start rows. They also hold all constant factors.

    A product comes out multiplied by the number of points. A rotation can undo only the twos in
    that number, so in a finite field the twiddles undo the rest. In floating point the result is
    a multiple of the ring's modulus. It also passes three times through butterflies of these
    `radices`, whose constants are rounded the same way every time, so that their errors add up.
    """
    phase, points = phases(plan, words), plan.length // 2
    forward, inverse = Fraction(1), Fraction(odd_part(points), points)
    if isinstance(field, Floating):
        stretch = 3 * Fraction(sum(_butterfly_stretch(field, radix) for radix in radices))
        forward = float_scale(plan)
        inverse = 1 / (points * plan.ring.modulus * forward**2 * (1 + stretch))
    return Weights(
        field.weights(phase, plan.length, forward), field.weights(-phase, plan.length, inverse)
    )


def twists(plan: Plan, field: Field, points: NDArray[np.int64]) -> Points:
    """Give z^j for each point j of the right-angle transform, where z^(length / 2) = i."""
    return field.roots(2 * plan.length, -points)


def half_roots(field: Field, points: int, frequencies: NDArray[np.int64]) -> Points:
    """Give y, with y^2 = w^m, for each frequency m. Along a new first axis, give 1 / y too."""
    return field.roots(2 * points, np.stack([frequencies, -frequencies]))


def twisted_frequencies(
    plan: Plan, frequencies: NDArray[np.int64]
) -> tuple[NDArray[np.int64], int]:
    """Give the frequencies of the blocks in a column's later stages, as numerators and a divisor.

    Before the first stage, the right-angle transform applies only a part of each twist: that of the
    column, and of the point's place in its butterfly. The rest is the same as lowering all later
    frequencies by a quarter, and so costs nothing.
    """
    return (4 * frequencies - 1, 4) if plan.right_angle else (frequencies, 1)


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


def row_order(field: Field, height: int, first_radix: int) -> RowOrder:
    """In floating point row r has frequency r, and its partner is row height - r.

    In a finite field the partner of k is -k only modulo the power of two, and k modulo the odd
    factor. So each output of the first stage starts from a frequency that makes up for that.
    """
    rows, odd = np.arange(height), odd_part(height)
    starts = rows[:first_radix]
    if field.exact:
        twos = height // odd
        starts = rows[rows * pow(odd, -1, twos) % twos < first_radix // odd]
        starts = starts[np.argsort(starts % first_radix)]
    frequencies = (starts[rows % first_radix] + rows - rows % first_radix) % height
    partners = np.argsort(frequencies)[frequencies * field.conjugating_power(height) % height]
    return RowOrder(frequencies, np.minimum(rows, partners), rows[rows == partners])
