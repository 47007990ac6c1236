"""Read a fast engine's matrix with NumPy, to find which number it stands for."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from prp.transform.digits import from_digits
from prp.transform.passes import Pass, TransformEngine
from prp.transform.plan import Plan
from prp.transform.rings.base import Points, Ring
from prp.transform.rings.modular import Modular
from prp.transform.tables import weights


def _conjugate(ring: Ring, points: Points) -> Points:
    flipped = points.copy()
    imag = points[..., 1, :]
    flipped[..., 1, :] = (ring.moduli - imag) % ring.moduli if isinstance(ring, Modular) else -imag
    return flipped


def matrix_rows(engine: TransformEngine[Any, Any], is_product: bool) -> Points | None:
    """Give the rows by frequency, fully reduced. Give None if a row's copies differ."""
    ring, order, pairs = engine.plan.ring, engine.row_order, engine.matrix()
    if isinstance(ring, Modular):
        pairs = pairs.astype(np.uint64) % ring.moduli
    half, own = len(order.pair_of) // 2, pairs[order.own_partners]
    if not is_product and not np.array_equal(own[:, 0], _conjugate(ring, own[:, 1])):
        return None
    rows = np.concatenate([pairs[:half, 0], _conjugate(ring, pairs[order.pair_of[half:], 1])])
    return rows[np.argsort(order.frequencies)]


def _floating_value(plan: Plan, rows: Points, is_product: bool) -> int | None:
    points = rows[..., 0, 0] + 1j * rows[..., 1, 0].astype(np.float64)
    words = np.fft.ifft(points, axis=0).ravel().view(np.float64)
    words /= np.exp2(-plan.modulus.exponent * np.arange(plan.length) % plan.length / plan.length)
    if is_product:
        words /= rows.shape[1]
    whole = np.rint(words)
    # Digits should be whole to nearly full precision; sums need only round the right way.
    tolerance = 0.5 if is_product else 2.0 ** (plan.small_bits + 8) * np.finfo(rows.dtype).eps
    if not (np.abs(words - whole).max() <= tolerance and np.abs(whole).max() < 2.0**53):
        return None
    return from_digits(whole.astype(np.int64), plan)


def _inverse_transform(ring: Modular, rows: Points) -> Points:
    """Along the first axis, and without dividing by its length."""
    n, k = len(rows), np.arange(len(rows))
    if n == 1:
        return rows
    radix = next(d for d in range(2, n + 1) if n % d == 0)
    parts = _inverse_transform(ring, rows.reshape(n // radix, radix, *rows.shape[1:]))
    total: Points = parts[k % len(parts), 0]
    for i in range(1, radix):
        roots = ring.roots(n, -i * k).reshape(n, *[1] * (rows.ndim - 3), 2, -1)
        total = (total + ring.multiply(parts[k % len(parts), i], roots)) % ring.moduli
    return total


def _exact_value(plan: Plan, ring: Modular, rows: Points, is_product: bool) -> int:
    scale = ring.roots(1, 0, divisor=1 if is_product else len(rows))[0]
    weighted = ring.times(_inverse_transform(ring, rows), scale).reshape(plan.length, -1)
    places = weights(plan, np.arange(plan.length)).inverse.astype(np.uint64)
    first, *rest = ring.times(weighted, np.uint64(1) << places).astype(np.int64).T
    q, *others = ring.moduli.tolist()
    if not rest:
        return from_digits(first - q * (first > q // 2), plan)
    (second,), (r,) = rest, others
    multiples = (second - first) % r * pow(q, -1, r) % r
    multiples -= r * (multiples > r // 2)
    return plan.modulus.reduce(from_digits(first, plan) + q * from_digits(multiples, plan))


def matrix_holds(engine: TransformEngine[Any, Any], value: int, is_product: bool) -> bool:
    """The matrix holds convolution sums after a product pass, and else digits."""
    plan, rows = engine.plan, matrix_rows(engine, is_product)
    if rows is None:
        return False
    if isinstance(plan.ring, Modular):
        return _exact_value(plan, plan.ring, rows, is_product) == value
    return _floating_value(plan, rows, is_product) == value


def shared_fields(a: Ring, b: Ring) -> list[int]:
    """List the exact fields that two rings have in common, by their exponents."""
    if isinstance(a, Modular) and isinstance(b, Modular):
        return sorted(set(a.exponents) & set(b.exponents))
    return []


def first_differing_pass(engines: Sequence[TransformEngine[Any, Any]], value: int) -> str | None:
    """Square a value on two exact engines of the same height, up to the carry.

    Give the first pass after which a field that they share differs in any bit. A carry can leave
    one number in many sets of digits, so the matrices need not be equal after it.
    """
    rings: list[Any] = [engine.plan.ring for engine in engines]
    shared, registers = shared_fields(*rings), [engine.load(value) for engine in engines]
    for step, stage in ((Pass.COLUMNS, "columns"), (Pass.SQUARE, "product")):
        fields = []
        for engine, x, ring in zip(engines, registers, rings, strict=True):
            engine.run([step], x)
            if (rows := matrix_rows(engine, step == Pass.SQUARE)) is None:
                return stage
            fields.append(rows[..., [ring.exponents.index(e) for e in shared]])
        if not np.array_equal(fields[0], fields[1]):
            return stage
    return None
