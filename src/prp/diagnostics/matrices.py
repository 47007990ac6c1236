"""Read a fast engine's matrix with NumPy, to find which number it stands for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prp.transform.digits import from_digits
from prp.transform.fields import FP64, M61, Field, Floating, Modular, Points
from prp.transform.passes import Pass, TransformEngine
from prp.transform.plan import Plan
from prp.transform.rings import Ring
from prp.transform.tables import float_scale, phases, twists, weights


def _conjugate(field: Field, points: Points) -> Points:
    real, imag = points[..., 0], points[..., 1]
    return np.stack([real, (field.q - imag) % field.q if isinstance(field, Modular) else -imag], -1)


def matrix_rows(engine: TransformEngine[Any, Any], field: Field, is_product: bool) -> Points | None:
    """Give a field's rows by frequency, fully reduced. Give None if a row's two copies differ."""
    pairs, order = engine.matrix(field)
    if isinstance(field, Modular):
        pairs = (pairs % field.q).astype(np.uint64)
    half, own = len(order.pair_of) // 2, pairs[order.own_partners]
    if not is_product and not np.array_equal(own[:, 0], _conjugate(field, own[:, 1])):
        return None
    rows = np.concatenate([pairs[:half, 0], _conjugate(field, pairs[order.pair_of[half:], 1])])
    return rows[np.argsort(order.frequencies)]


def _in_word_order(plan: Plan, parts: NDArray[Any]) -> NDArray[Any]:
    return parts.reshape(-1, 2).ravel("F" if plan.right_angle else "C")


def _estimates(plan: Plan, rows: Points, is_product: bool) -> NDArray[np.float64]:
    """Give each word as floating point has it."""
    points = rows[..., 0] + 1j * rows[..., 1].astype(np.float64)
    points = np.fft.ifft(points, axis=0).ravel()
    if plan.right_angle:
        points *= twists(plan, FP64, -np.arange(len(points))) @ [1, 1j]
    words = _in_word_order(plan, points.view(np.float64))
    words /= np.exp2(phases(plan, np.arange(plan.length)) / plan.length)
    scale = float(float_scale(plan))
    return np.asarray(words / (rows.shape[1] * scale**2 if is_product else scale))


def _inverse_transform(field: Modular, rows: Points) -> Points:
    """Along the first axis, and without dividing by its length."""
    n, k = len(rows), np.arange(len(rows))
    if n == 1:
        return rows
    radix = next(d for d in range(2, n + 1) if n % d == 0)
    parts = _inverse_transform(field, rows.reshape(n // radix, radix, *rows.shape[1:]))
    total: Points = parts[k % len(parts), 0]
    for i in range(1, radix):
        roots = field.roots(n, -i * k).reshape(n, *[1] * (rows.ndim - 2), 2)
        total = (total + field.multiply(parts[k % len(parts), i], roots)) % field.q
    return total


def _residues(plan: Plan, field: Modular, rows: Points, is_product: bool) -> NDArray[np.int64]:
    """Give each word modulo the field's prime, as the number nearest to zero."""
    points = plan.length // 2
    divisor = points & -points if is_product else len(rows)  # the twiddles divide by the odd part
    parts = _inverse_transform(field, rows).reshape(points, 2)
    if plan.right_angle:
        parts = field.multiply(parts, twists(plan, field, -np.arange(points)))
    weighted = field.times(_in_word_order(plan, parts), pow(divisor, -1, field.q))
    places = weights(plan, field, np.arange(plan.length)).inverse.astype(np.uint64)
    return _centred(field.times(weighted, np.uint64(1) << places).astype(np.int64), field.q)


def _centred(numbers: NDArray[np.int64], modulus: int) -> NDArray[np.int64]:
    return np.asarray((numbers + modulus // 2) % modulus - modulus // 2)


def _value(plan: Plan, rows: dict[Field, Points], is_product: bool) -> int | None:
    """Each word is a sum of terms: a residue, and then multiples of the moduli so far."""
    terms: list[tuple[NDArray[np.int64], int]] = []
    modulus, known = 1, np.zeros(plan.length)
    for field in reversed(plan.ring.fields):
        if isinstance(field, Modular):
            multiples = _residues(plan, field, rows[field], is_product)
            if terms:
                gaps = (multiples - terms[0][0]) % field.q
                multiples = _centred(gaps * pow(M61.q, -1, field.q), field.q)
        else:
            assert isinstance(field, Floating)
            near = (_estimates(plan, rows[field], is_product) - known) / modulus
            # Digits should be right to nearly full precision; sums need only round the right way.
            precision = 2.0 ** (plan.small_bits + 8) * float(np.finfo(rows[field].dtype).eps)
            tolerance = 0.5 if is_product else precision / modulus
            if not (np.abs(near - np.rint(near)).max() <= tolerance and np.abs(near).max() < 2**53):
                return None
            multiples = np.rint(near).astype(np.int64)
        terms.append((multiples, modulus))
        known += multiples * float(modulus)
        modulus *= field.q if isinstance(field, Modular) else 1
    return plan.modulus.reduce(sum(from_digits(words, plan) * unit for words, unit in terms))


def matrix_holds(engine: TransformEngine[Any, Any], value: int, is_product: bool) -> bool:
    """The matrix holds convolution sums after a product pass, and else digits."""
    rows = {}
    for field in engine.plan.ring.fields:
        if (own_rows := matrix_rows(engine, field, is_product)) is None:
            return False
        rows[field] = own_rows
    return _value(engine.plan, rows, is_product) == value


def shared_fields(a: Ring, b: Ring) -> list[Modular]:
    """List the finite fields that two rings have in common."""
    return [field for field in a.finite if field in b.finite]


def first_differing_pass(engines: Sequence[TransformEngine[Any, Any]], value: int) -> str | None:
    """Square a value on two engines of the same height, up to the carry.

    Give the first pass after which a finite field that they share differs in any bit. A carry can
    leave one number in many sets of digits, so the matrices need not be equal after it.
    """
    registers = [engine.load(value) for engine in engines]
    for step, stage in ((Pass.COLUMNS, "columns"), (Pass.SQUARE, "product")):
        for engine, x in zip(engines, registers, strict=True):
            engine.run([step], x)
        for field in shared_fields(*(engine.plan.ring for engine in engines)):
            first, second = (matrix_rows(engine, field, step == Pass.SQUARE) for engine in engines)
            if first is None or second is None or not np.array_equal(first, second):
                return stage
    return None
