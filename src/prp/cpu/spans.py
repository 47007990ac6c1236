"""The carries between spans, as in gpu/kernels/spans.cl.

Carries run along the rows, from each strip into the next. A span is the neighbouring strips of one
segment that one thread works through. Only its first strip lacks a carry, so that one is set aside
as digits, and stitched in later. The right-angle transform sets two strips aside, since a carry
needs two digits.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prp.cpu.points import aligned_zeros
from prp.cpu.shape import Shape
from prp.cpu.variant import carries_per_point
from prp.cpu.words import carry_order
from prp.system.jit import kernel
from prp.transform.plan import Plan

_SIGN_BIT = -(2**63)  # of a double


class Spans(NamedTuple):
    """A span is known by the number of its first group."""

    group: Any  # the strips in a group
    segment: Any  # the groups in a segment
    reach: Any  # the strips that a carry must be taken through
    seam: Any  # the strips at the start of a span that are set aside
    starts: Any  # for each group, whether the last carry began a span there
    carries: Any  # [round % 2, span, chain, lane], as 64 bits each
    no_carries: Any
    # Each row has a chain of carries, or two. This gives the chain that leads into each one.
    chains_before: Any
    wrap_mask: Any  # the carry that leaves the top is negated if this is not 0; see `_wrapped`


def chain_order(plan: Plan, shape: Shape) -> NDArray[np.int64]:
    """The chains are stored in `carry_order`. In the number, all real parts come first."""
    first_of_parts = shape.height * np.arange(carries_per_point(plan))
    return np.add.outer(carry_order(shape), first_of_parts).ravel()


def new_spans(plan: Plan, shape: Shape, group: int) -> Spans:
    groups, per_point = shape.strips // group, carries_per_point(plan)
    assert group >= per_point
    chains = chain_order(plan, shape)
    negating_mask = -1 if plan.ring.finite else _SIGN_BIT
    return Spans(
        group=group,
        segment=shape.run_length // group,
        reach=plan.carry_reach * per_point,
        seam=per_point,
        starts=np.ones(groups + 1, np.bool_),
        carries=aligned_zeros((2, groups, len(chains), shape.lanes), np.int64),
        no_carries=aligned_zeros((len(chains), shape.lanes), np.int64),
        chains_before=np.argsort(chains)[chains - 1],
        wrap_mask=negating_mask if plan.right_angle else 0,
    )


@kernel
def end_strip(spans: Spans, span: int) -> int:
    """Give the strip after a span's last."""
    group = span + 1
    while not spans.starts[group]:
        group += 1
    return int(group * spans.group)


@kernel
def _span_before(spans: Spans, group: int) -> int:
    """Give the span that ends at a group. The last one ends at group 0."""
    span = (group or len(spans.starts) - 1) - 1
    while not spans.starts[span]:
        span -= 1
    return span


@kernel
def _wrapped(carry: int, mask: int) -> int:
    """To negate an integer the mask is -1, and to negate the bits of a double, the sign bit."""
    return (carry ^ mask) + (mask & 1)


@kernel
def collect_carries(
    spans: Spans, span: int, owed: NDArray[np.int64], given: NDArray[np.int64]
) -> None:
    """Gather the carries that a span is `owed`, from those that all spans have `given`."""
    before = given[_span_before(spans, span)]
    if span % spans.segment:
        _copy(owed.reshape(-1), before.reshape(-1))
        return
    # A segment's runs lie in neighbouring lanes, so its last span feeds all lanes but the first.
    last_of_segment = given[_span_before(spans, span + spans.segment)]
    _copy(owed.reshape(-1)[1:], last_of_segment.reshape(-1))
    # The first lane goes on from the segment before, or from the end of the chain before.
    for chain in range(len(owed)):
        owed[chain, 0] = before[chain if span else spans.chains_before[chain], -1]
    if span == 0:
        owed[0, 0] = _wrapped(owed[0, 0], spans.wrap_mask)


@kernel
def _copy(target: NDArray[np.int64], source: NDArray[np.int64]) -> None:
    """Assigning a slice would need Numba's allocator."""
    for i in range(len(target)):
        target[i] = source[i]
