"""The `Tables` struct of the kernels: roots and weights, in the order that they are read.

It is one buffer, because each buffer argument makes a launch dearer.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from prp.gpu.variant import Lines, Variant
from prp.plan import Plan
from prp.tables import Weights, place_weights, roots, roots_minus_one, row_weights


def _stage_twiddles(lines: Lines) -> NDArray[np.complex128]:
    """All stages in one table, as `apply_twiddles` in fft.cl reads it."""
    table, blocks = np.ones(lines.length, np.complex128), 1
    for radix in lines.radices:
        exponents = np.outer(np.arange(1, radix), np.arange(blocks))
        table[blocks : blocks * radix] = roots(blocks * radix, exponents).ravel()
        blocks *= radix
    return table


def _frequencies(variant: Variant, middle_stages: int) -> NDArray[np.int64]:
    """Give the frequency k of each piece of each pair, after so many middle stages."""
    k, step = np.arange(variant.pairs), variant.height
    for _ in range(middle_stages):
        k = np.add.outer(k, step * np.arange(variant.middle_radix)).ravel()
        step *= variant.middle_radix
    return k


def _middle_twiddles(variant: Variant) -> NDArray[np.complex128]:
    radix, stages = variant.middle_radix, [np.ones(1, np.complex128)]  # C has no empty arrays
    for stage in range(variant.middle_stages):
        exponents = np.outer(_frequencies(variant, stage), np.arange(radix))
        stages.append(roots(variant.height * radix ** (stage + 1), exponents).ravel())
    return np.concatenate(stages)


def first_middle_twiddle(variant: Variant, stage: int) -> int:
    return 1 + sum(len(_frequencies(variant, before + 1)) for before in range(stage))


def fixed_phases(weights: Weights, plan: Plan) -> NDArray[np.uint32]:
    """Give phases as fractions of 2^32, rounded up so that a sum of exactly 1 wraps."""
    return (-(-(weights.phase.astype(np.int64) << 32) // plan.length)).astype(np.uint32)


def build_tables(plan: Plan, variant: Variant) -> NDArray[np.void]:
    """Give one record. Wider types come first, so that C adds no padding between fields."""
    points, rows = plan.length // 2, variant.rows
    k = _frequencies(variant, variant.middle_stages)
    step = rows.threads // 2
    by_row, by_place = row_weights(plan, variant.height), place_weights(plan, variant.height)
    fields: dict[str, NDArray[Any]] = {
        "column_twiddles": _stage_twiddles(variant.columns),
        "row_twiddles": _stage_twiddles(rows),
        "fine": roots_minus_one(points, np.outer(k, np.arange(step))),
        "coarse": roots(points // step, np.outer(k, np.arange(rows.radices[0]))),
        "item_roots": roots(rows.length, np.arange(rows.length // rows.radices[-1])),
        "line_roots": roots(points, k),
        "middle_twiddles": _middle_twiddles(variant),
        "row_weights": np.array([by_row.forward, by_row.inverse]),
        "place_weights": np.array([by_place.forward, by_place.inverse]),
        "row_phases": fixed_phases(by_row, plan),
        "place_phases": fixed_phases(by_place, plan),
        # The kernels write these three.
        "carries": np.zeros(variant.strips * variant.height * (1 if plan.short_carries else 2)),
        "roundoff": np.zeros(variant.columns.threads, np.uint32),
        "arrivals": np.zeros(variant.spans, np.uint32),
    }
    widest_first = sorted(fields, key=lambda name: -fields[name].itemsize)
    record = np.zeros(
        1, [(name, fields[name].dtype, (fields[name].size,)) for name in widest_first]
    )
    for name, values in fields.items():
        record[name] = values.ravel()
    return record
