"""The `Tables` struct of each pass: roots and weights, in the order that they are read.

Each is one buffer, because each buffer argument makes a launch dearer.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prp.gpu.variant import Variant
from prp.transform.plan import Plan
from prp.transform.rings.base import Points, Ring
from prp.transform.tables import RowOrder, Weights, nudges, place_weights, row_weights, twiddles


class Member(NamedTuple):
    c_type: str
    shape: tuple[int, ...]
    data: bytes
    alignment: int


def _point_type(ring: Ring) -> np.dtype[np.void]:
    """Give `Elem` as it lies in memory: both parts of one field, and then of the next."""
    return np.dtype([(f"field{i}", kind, 2) for i, kind in enumerate(ring.part_types)])


def _elems(ring: Ring, points: Points) -> Member:
    packed = np.empty(points.shape[:-2], _point_type(ring))
    for i in range(points.shape[-1]):
        packed[f"field{i}"] = points[..., i]
    return Member("Elem", packed.shape, packed.tobytes(), 16)


def _numbers(c_type: str, values: NDArray[Any], vector: bool = False) -> Member:
    """With `vector`, the last axis is within the C type."""
    size = values.itemsize * (values.shape[-1] if vector else 1)
    return Member(c_type, values.shape[: values.ndim - vector], values.tobytes(), size)


def _stage_twiddles(ring: Ring, radices: tuple[int, ...], frequencies: NDArray[np.int64]) -> Points:
    """All stages in one table, as `apply_twiddles` in fft.cl reads it."""
    stages, blocks = [twiddles(ring, 1, [0])], 1
    for radix in radices:
        exponents = np.outer(np.arange(1, radix), frequencies[:blocks]).ravel()
        stages.append(twiddles(ring, blocks * radix, exponents))
        blocks *= radix
    return np.concatenate(stages, 1)


def _frequencies(variant: Variant, order: RowOrder, middle_stages: int) -> NDArray[np.int64]:
    """Give the frequency k of each piece of each pair, after so many middle stages."""
    k, step = order.frequencies[: order.pairs], variant.height
    for _ in range(middle_stages):
        k = np.add.outer(k, step * np.arange(variant.middle_radix)).ravel()
        step *= variant.middle_radix
    return k


def _middle_twiddles(ring: Ring, variant: Variant, order: RowOrder) -> Points:
    radix, stages = variant.middle_radix, [twiddles(ring, 1, [0])]  # C has no empty arrays
    for stage in range(variant.middle_stages):
        exponents = np.outer(_frequencies(variant, order, stage), np.arange(radix)).ravel()
        stages.append(twiddles(ring, variant.height * radix ** (stage + 1), exponents))
    return np.concatenate(stages, 1)


def first_middle_twiddle(variant: Variant, order: RowOrder, stage: int) -> int:
    return 1 + sum(len(_frequencies(variant, order, before + 1)) for before in range(stage))


def fixed_phases(weights: Weights, plan: Plan) -> NDArray[np.uint32]:
    """Give phases as fractions of 2^32, rounded up so that a sum of exactly 1 wraps."""
    return (-(-(weights.phase << 32) // plan.length)).astype(np.uint32)


def row_tables(ring: Ring, variant: Variant, order: RowOrder) -> dict[str, Member]:
    points, rows = variant.height * variant.width, variant.rows
    k, step = _frequencies(variant, order, variant.middle_stages), rows.threads // 2
    roots = {
        "row_twiddles": _stage_twiddles(ring, rows.radices, np.arange(rows.length)),
        "fine": (twiddles if ring.exact else nudges)(
            ring, points, np.outer(k, np.arange(step)).ravel()
        ),
        "coarse": twiddles(
            ring, points // step, np.outer(k, np.arange(rows.radices[0])).ravel(), points
        ),
        "item_roots": ring.roots(rows.length, np.arange(rows.length // rows.radices[-1])),
        "line_roots": ring.roots(points, k, divisor=4),
        "middle_twiddles": _middle_twiddles(ring, variant, order),
    }
    return {name: _elems(ring, table) for name, table in roots.items()}


def column_tables(plan: Plan, variant: Variant, order: RowOrder) -> dict[str, Member]:
    """Wider types come first, so that C adds no padding between members."""
    ring, height, radices = plan.ring, variant.height, variant.columns.radices
    by_row, by_place = row_weights(plan, height), place_weights(plan, height)
    carries = variant.strips * height * (1 if plan.short_carries else 2)
    last_blocks = height // radices[-1]
    members = {
        "column_twiddles": _elems(ring, _stage_twiddles(ring, radices, order.frequencies)),
        "row_weights": _numbers("Weight", np.array([by_row.forward, by_row.inverse]), vector=True),
        "place_weights": _numbers("Weight", np.array(by_place[1:]), vector=True),
        "row_phases": _numbers("uint", fixed_phases(by_row, plan)),
        "place_phases": _numbers("uint", fixed_phases(by_place, plan)),
        "last_pairs": _numbers("uint", order.pair_of[-last_blocks:].astype(np.uint32)),
        # The kernels write these two.
        "carries": _numbers(
            "Sum", np.zeros(carries, np.int64 if ring.exact else ring.part_types[0])
        ),
        "arrivals": _numbers("uint", np.zeros(variant.spans, np.uint32)),
    }
    return dict(sorted(members.items(), key=lambda named: -named[1].alignment))
