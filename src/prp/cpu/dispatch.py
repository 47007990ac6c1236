"""Run the passes, phase by phase, on a team of threads.

Carries run along the rows, from each strip into the next. A span is the neighbouring strips of one
segment that one thread works through. Only its first strip lacks a carry, so that one is left as
digits, and a later phase stitches it in. The right-angle transform leaves two strips, since a carry
needs two digits. The units of the phases are pairs, or groups of strips.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prp.cpu import team
from prp.cpu.codelets import run
from prp.cpu.points import aligned_zeros
from prp.cpu.programs import StripPrograms
from prp.cpu.shape import Shape
from prp.cpu.tally import Log, add_row_carries, move_to_log
from prp.cpu.variant import carries_per_point
from prp.cpu.words import carry_order
from prp.system.jit import entry, kernel
from prp.transform.passes import Extras, Pass
from prp.transform.plan import Plan


class Phase(IntEnum):
    PRODUCT = 0
    COLUMNS = 1
    CARRY = 2
    FUSED = 3
    RIPPLE = 4  # take the carries that a span is owed through all of it, and on to the next
    SETTLE = 5  # take them as far into the span as they reach
    STITCH = 6  # add them to the span's first strip, which then joins the matrix
    SECOND_PRODUCT = 7
    TALLY = 8  # the digits that SETTLE has left


class Spans(NamedTuple):
    """A span is known by the number of its first group."""

    group: Any  # the strips in a group
    segment: Any  # the groups in a segment
    reach: Any  # the strips that a carry must be taken through
    seam: Any  # the strips at the start of a span that are left as digits
    starts: Any  # for each group, whether the last carry began a span there
    carries: Any  # [round % 2, span, chain, lane], as 64 bits each
    no_carries: Any
    # Each row has a chain of carries, or two. This gives the chain that leads into each one.
    chains_before: Any
    wrap_mask: Any  # the carry that leaves the top is negated if this is not 0; see `_wrapped`


class Job(NamedTuple):
    phases: Any  # rows of (Phase, units, how many phases of the same pass come before it)
    extras: Any  # the phases run once for each row of `locate_extras`
    product: Any  # the program for a pair
    second_product: Any  # that of a second product pass, if there is one
    digits: Any  # [strip, row and word and lane]
    spectra: Any  # two addresses
    spans: Spans
    log: Log


_SIGN_BIT = -(2**63)  # of a double


def chain_order(plan: Plan, shape: Shape) -> NDArray[np.int64]:
    """The chains are stored in `carry_order`. In the number, all real parts come first."""
    return np.add.outer(
        carry_order(shape), shape.height * np.arange(carries_per_point(plan))
    ).ravel()


def new_spans(plan: Plan, shape: Shape, group: int) -> Spans:
    groups, per_point = shape.strips // group, carries_per_point(plan)
    assert group >= per_point
    chains = chain_order(plan, shape)
    return Spans(
        group,
        shape.run_length // group,
        plan.carry_reach * per_point,
        per_point,
        np.ones(groups + 1, np.bool_),
        aligned_zeros((2, groups, len(chains), shape.lanes), np.int64),
        aligned_zeros((len(chains), shape.lanes), np.int64),
        np.argsort(chains)[chains - 1],
        (-1 if plan.ring.finite else _SIGN_BIT) if plan.right_angle else 0,
    )


def list_phases(
    passes: Sequence[Pass], spans: Spans, pairs: int, tallied: bool
) -> NDArray[np.int64]:
    ripples = [Phase.RIPPLE] * ((spans.reach - 1) // spans.group)
    settling = [*ripples, Phase.SETTLE] + [Phase.TALLY] * tallied
    of_pass = {
        Pass.COLUMNS: [Phase.COLUMNS],
        Pass.CARRY: [Phase.CARRY, *settling],
        Pass.SETTLE: [Phase.RIPPLE, *settling],
        Pass.FUSED: [Phase.FUSED, Phase.STITCH],
    }
    products = iter([Phase.PRODUCT, Phase.SECOND_PRODUCT])
    rows = [
        (phase, len(spans.starts) - 1 if step in of_pass else pairs, before)
        for step in passes
        for before, phase in enumerate(of_pass.get(step) or [next(products)])
    ]
    return np.array(rows, np.int64)


def locate_extras(extras: Extras, plan: Plan, shape: Shape) -> NDArray[np.int64]:
    """Give rows of (the addend's strip or -1, its digit there, the addend, the factor)."""
    addend, word, factor = extras.T
    part, point = np.divmod(word, plan.length // 2) if plan.right_angle else (word % 2, word // 2)
    radix, lanes = shape.column_radices[0], shape.lanes
    sizes = radix, shape.height // radix, lanes, lanes, shape.run_length
    block, butterfly, segment, lane, place = np.unravel_index(point, sizes)
    strip = np.where(addend, segment * shape.run_length + place, -1)
    digit = ((butterfly * radix + block) * 2 + part) * lanes + lane
    return np.stack([strip, digit, addend, factor], 1)


@kernel
def _address(array: NDArray[Any]) -> Any:
    return np.int64(array.ctypes.data)


@kernel
def _carry_through_digits(
    strip: int,
    back_to_lines: bool,
    carries: int,
    extra: NDArray[np.int64],
    job: Job,
    own: StripPrograms,
) -> None:
    """This is slower than the carry within the lines, but it can add an addend."""
    addend_strip, addend_digit, addend, factor = extra
    run(own.to_digits, strip, 0, (_address(job.digits), carries, factor))
    if strip == addend_strip:
        job.digits[strip, addend_digit] += addend
    if back_to_lines:
        no_carries = _address(job.spans.no_carries)
        run(own.absorb_to_lines, strip, 0, (_address(job.digits), no_carries, 1))


@kernel
def _carry(
    turn: team.Turn, fused: bool, extra: NDArray[np.int64], job: Job, own: StripPrograms
) -> int:
    """Carry through groups of strips, into digits or back into the matrix. Give how many."""
    spans, nothing = job.spans, (0, 0, 0)
    done, carries, end, in_lines = (
        0,
        0,
        -1,
        False,
    )  # whether the strip before `end` is yet to be stored
    while True:
        group, more = team.claim(turn)
        strips = range(group * spans.group, (group + 1) * spans.group)
        follows = strips.start == end
        if in_lines and (group < 0 or not follows):
            run(own.store_previous, end, 0, nothing)
            in_lines = False
        if group < 0:
            return done
        if not follows:
            for strip in strips:
                run(own.fetch_part_of_group, strip, 0, nothing)
        spans.starts[group] = not follows or group % spans.segment == 0
        if spans.starts[group]:
            spans.carries[0, group] = 0
            carries = _address(spans.carries[0, group])
        for strip in strips:
            if in_lines:
                run(own.store_previous_and_load, strip, more, nothing)
            else:
                run(own.load, strip, more, nothing)
            in_lines = fused and not (spans.starts[group] and strip < strips.start + spans.seam)
            if in_lines and strip != extra[0]:
                run(own.carry, strip, more, (0, carries, extra[3]))
            else:
                run(own.fetch_part_of_group, strip, more, nothing)
                _carry_through_digits(strip, in_lines, carries, extra, job, own)
        done, end = done + 1, strips.stop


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
def _collect_carries(spans: Spans, span: int, phases_before: int) -> None:
    """Gather the carries that a span is owed by the phase before."""
    owed, given = spans.carries[phases_before % 2, span], spans.carries[(phases_before - 1) % 2]
    before = given[_span_before(spans, span)]
    # At the end of a run a carry moves one lane on: from the last lane to the next segment or row.
    shift = int(span % spans.segment == 0)
    source = given[_span_before(spans, span + spans.segment)] if shift else before
    flat_owed, flat_source = owed.reshape(-1)[shift:], source.reshape(-1)
    for i in range(len(flat_owed)):
        flat_owed[i] = flat_source[i]
    for chain in range(len(owed) * shift):
        owed[chain, 0] = before[chain if span else spans.chains_before[chain], -1]
    if span == 0:
        owed[0, 0] = _wrapped(owed[0, 0], spans.wrap_mask)


@kernel
def _columns(strip: int, to_lines: Any, carries: int, job: Job, own: StripPrograms) -> None:
    run(own.fetch, strip, 0, (0, 0, 0))
    run(to_lines, strip, 0, (_address(job.digits), carries, 1))
    run(own.store_previous, strip + 1, 0, (0, 0, 0))


@kernel
def _finish_span(
    phase: int,
    span: int,
    phases_before: int,
    job: Job,
    own: StripPrograms,
    totals: NDArray[np.int64],
) -> None:
    spans = job.spans
    _collect_carries(spans, span, phases_before)
    owed = spans.carries[phases_before % 2, span]
    if span == 0:
        add_row_carries(totals, owed, job.log)
    carries, first = _address(owed), span * spans.group
    operands = _address(job.digits), carries, 1
    if phase == Phase.STITCH.value:
        last = first + spans.seam - 1
        for strip in range(first, last):
            _columns(strip, own.ripple_to_lines, carries, job, own)
        _columns(last, own.absorb_to_lines, carries, job, own)
        return
    end = first + spans.group
    while not spans.starts[end // spans.group]:
        end += spans.group
    rippled = end if phase == Phase.RIPPLE.value else min(end, first + spans.reach) - 1
    for strip in range(first, rippled):
        run(own.ripple, strip, 0, operands)
    if rippled < end:
        run(own.absorb, rippled, 0, operands)


@kernel
def _run_units(
    turn: team.Turn,
    phase: int,
    phases_before: int,
    job: Job,
    own: StripPrograms,
    totals: NDArray[np.int64],
) -> int:
    """For the phases whose units stand alone. Give how many this thread did."""
    done, spans = 0, job.spans
    while True:
        unit, more = team.claim(turn)
        if unit < 0:
            return done
        if phase in (Phase.PRODUCT.value, Phase.SECOND_PRODUCT.value):
            program = job.product if phase == Phase.PRODUCT.value else job.second_product
            run(program, unit, more, (job.spectra[0], job.spectra[1], 0))
        elif phase == Phase.COLUMNS.value:
            for strip in range(unit * spans.group, (unit + 1) * spans.group):
                _columns(strip, own.from_digits, _address(spans.no_carries), job, own)
        elif phase == Phase.TALLY.value:
            for strip in range(unit * spans.group, (unit + 1) * spans.group):
                run(own.tally, strip, 0, (_address(job.digits), 0, 1))
        elif spans.starts[unit]:
            _finish_span(phase, unit, phases_before, job, own, totals)
        done += 1


@entry
def work(
    board: team.Board, thread: int, job: Job, own: StripPrograms, totals: NDArray[np.int64]
) -> None:
    """Take part in every phase, and return when all are done."""
    phases_so_far = units_so_far = 0
    for repeat, extra in enumerate(job.extras):
        for phase, units, phases_before in job.phases:
            phases_so_far, units_so_far = phases_so_far + 1, units_so_far + units
            turn = team.Turn(board, thread, phases_so_far, units)
            if phase in (Phase.CARRY.value, Phase.FUSED.value):
                done = _carry(turn, phase == Phase.FUSED.value, extra, job, own)
            else:
                done = _run_units(turn, phase, phases_before, job, own, totals)
            if done and len(job.log.entries):
                move_to_log(totals, job.log.entries[repeat, thread])
            team.finish_phase(board, done, units_so_far)
