"""Roots of unity and weights, correctly rounded, for both transform engines."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import gmpy2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from prp.plan import Plan

_PRECISION = 96


@lru_cache(maxsize=16)
def _root_factors(order: int) -> tuple[list[Any], list[Any]]:
    """Two short tables whose products give every root of this order."""
    step = math.isqrt(order) + 1
    with gmpy2.context(precision=_PRECISION):
        root = gmpy2.root_of_unity(order, order - 1)
        small, large = [gmpy2.mpc(1)], [gmpy2.mpc(1)]
        for _ in range(step):
            small.append(small[-1] * root)
        leap = small.pop()
        for _ in range(step):
            large.append(large[-1] * leap)
    return small, large


def roots(order: int, exponents: ArrayLike) -> NDArray[np.complex128]:
    """Give w^e for each e, where w = exp(-2 pi i / order)."""
    small, large = _root_factors(order)
    distinct, places = np.unique(np.asarray(exponents) % order, return_inverse=True)
    with gmpy2.context(precision=_PRECISION):
        values = [
            complex(large[e // len(small)] * small[e % len(small)]) for e in distinct.tolist()
        ]
    table = np.array(values, np.complex128)
    parts = table.view(np.float64)
    parts[np.abs(parts) < 2.0**-60] = 0
    return table[places].reshape(np.shape(exponents))


def roots_minus_one(order: int, exponents: ArrayLike) -> NDArray[np.complex128]:
    """Give w^e - 1 for small angles. Then r + r (w^e - 1) is nearly as exact as a stored root."""
    angle = np.asarray(exponents) * (2 * np.pi / order)
    return np.asarray(-2 * np.sin(angle / 2) ** 2 - 1j * np.sin(angle))


class Weights(NamedTuple):
    """Factors of the Crandall-Fagin weight 2^(phase / length), with phase = -p j mod length.

    A word's phase is its row's plus that of its place in the row. If that sum wraps, the weight
    is halved.
    """

    phase: NDArray[np.int32]
    forward: NDArray[np.float64]
    inverse: NDArray[np.float64]


def weights(plan: Plan, words: NDArray[np.int64], divisor: int = 1) -> Weights:
    phase = -plan.p * words % plan.length
    with gmpy2.context(precision=_PRECISION):
        exact = [gmpy2.exp2(gmpy2.mpfr(e) / plan.length) for e in phase.tolist()]
        inverse = [float(1 / (weight * divisor)) for weight in exact]
    return Weights(phase.astype(np.int32), np.array(exact, np.float64), np.array(inverse))


def row_weights(plan: Plan, height: int) -> Weights:
    """One for each row. The inverse also undoes the transform's gain of length / 2."""
    return weights(plan, np.arange(height) * (plan.length // height), plan.length // 2)


def place_weights(plan: Plan, height: int) -> Weights:
    """One for each place of a word in its row, so two for each column of complex points."""
    return weights(plan, np.arange(plan.length // height))
