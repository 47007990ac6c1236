"""Follow an engine pass by pass: NumPy's FFT reads its matrix, and big integers judge it."""

from typing import Any

import numpy as np

from prp import bigint
from prp.digits import from_digits
from prp.errors import RoundoffError
from prp.passes import Pass, TransformEngine


def _matrix_holds(engine: TransformEngine[Any, Any], value: int, is_product: bool) -> bool:
    plan, pairs = engine.plan, engine.matrix()
    rows = np.concatenate([pairs[:, 0], pairs[-2:0:-1, 1].conj()])
    words = np.fft.ifft(rows, axis=0).ravel().view(np.float64)
    words /= np.exp2(-plan.p * np.arange(plan.length) % plan.length / plan.length)
    if is_product:
        words /= rows.shape[1]
    whole = np.rint(words)
    # Digits should be whole to nearly full precision; sums need only round the right way.
    tolerance = 0.5 if is_product else 2.0 ** (plan.small_bits - 44)
    if not (np.abs(words - whole).max() <= tolerance and np.abs(whole).max() < 2.0**53):
        return False
    own_partners = pairs[[0, -1]]  # both of their sides are the same row
    if not is_product and not np.array_equal(own_partners[:, 0], own_partners[:, 1].conj()):
        return False
    return from_digits(whole.astype(np.int64), plan) == value


def first_bad_pass(
    engine: TransformEngine[Any, Any], x: Any, value: int, count: int
) -> tuple[int, str] | None:
    """Square x, which holds `value`, and give the first iteration and pass that go wrong."""
    with np.errstate(all="ignore"):
        engine.run([Pass.COLUMNS], x)
        if not _matrix_holds(engine, value, is_product=False):
            return 1, "columns"
        for iteration in range(1, count + 1):
            value = bigint.square(value, engine.p)
            engine.run([Pass.SQUARE], x)
            if not _matrix_holds(engine, value, is_product=True):
                return iteration, "product"
            if iteration < count:
                engine.run(engine.between_products, x)
                if not _matrix_holds(engine, value, is_product=False):
                    return iteration, "carry"
    engine.run([Pass.CARRY], x)
    try:
        return None if engine.read(x) == value else (count, "carry")
    except RoundoffError:
        return count, "carry"
