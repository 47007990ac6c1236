"""Hand the work of each pass out to a team of threads.

A pass is one or more *duties*, which the whole team finishes one after the other. A duty comes in
*units*, which are pairs or groups of strips, and team.py gives each thread its next unit.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prp.cpu import team
from prp.cpu.codelets import run
from prp.cpu.programs import StripPrograms
from prp.cpu.shape import Shape
from prp.cpu.spans import Spans, collect_carries, end_strip
from prp.cpu.tally import Log, add_row_carries, move_to_log
from prp.system.jit import entry, kernel
from prp.transform.passes import Extras, Pass
from prp.transform.plan import Plan

_NO_OPERANDS = 0, 0, 0
_ADDEND_STRIP, _ADDEND_DIGIT, _ADDEND, _FACTOR = range(4)  # the parts of a located extra


class Duty(IntEnum):
    PRODUCT = 0
    SECOND_PRODUCT = 1
    COLUMNS = 2
    CARRY = 3
    FUSED = 4
    RIPPLE = 5  # take the carries that a span is owed through all of it, and on to the next
    SETTLE = 6  # take them as far into the span as they reach
    STITCH = 7  # add them to the span's first strip, which then joins the matrix
    TALLY = 8  # the digits that SETTLE has left


class Job(NamedTuple):
    duties: Any  # rows of (Duty, units, round); the duties of one pass are its rounds
    extras: Any  # the duties are done once for each row of `locate_extras`
    product: Any  # the program for a pair
    second_product: Any  # that of a second product pass, if there is one
    digits: Any  # [strip, row and word and lane]
    spectra: Any  # rows of two addresses: one for each extra, or one for them all
    spans: Spans
    log: Log


def list_duties(
    passes: Sequence[Pass], spans: Spans, pairs: int, tallied: bool
) -> NDArray[np.int64]:
    ripples = [Duty.RIPPLE] * ((spans.reach - 1) // spans.group)
    settling = [*ripples, Duty.SETTLE] + [Duty.TALLY] * tallied
    on_strips = {
        Pass.COLUMNS: [Duty.COLUMNS],
        Pass.CARRY: [Duty.CARRY, *settling],
        Pass.SETTLE: [Duty.RIPPLE, *settling],
        Pass.FUSED: [Duty.FUSED, Duty.STITCH],
        Pass.SAMPLED: [Duty.FUSED, Duty.STITCH],
    }
    groups, products, rows = len(spans.starts) - 1, iter([Duty.PRODUCT, Duty.SECOND_PRODUCT]), []
    for step in passes:
        if step in on_strips:
            rows += [(duty, groups, number) for number, duty in enumerate(on_strips[step])]
        else:
            rows.append((next(products), pairs, 0))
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
def _carry_strip(
    strip: int,
    carries: int,
    to_lines: bool,
    fetch_ahead: bool,
    extra: NDArray[np.int64],
    job: Job,
    own: StripPrograms,
) -> None:
    """Carry the strip that is in the lines. It ends there again, or else as digits."""
    digits, has_addend = _address(job.digits), strip == extra[_ADDEND_STRIP]
    if to_lines and not has_addend:
        run(own.carry, strip, fetch_ahead, (0, carries, extra[_FACTOR]))
        return
    # The way through digits is slower, but only there can an addend be added.
    run(own.to_digits, strip, fetch_ahead, (digits, carries, extra[_FACTOR]))
    if has_addend:
        job.digits[strip, extra[_ADDEND_DIGIT]] += extra[_ADDEND]
    if to_lines:
        run(own.absorb_to_lines, strip, 0, (digits, _address(job.spans.no_carries), 1))


@kernel
def _carry(
    turn: team.Turn, fused: bool, extra: NDArray[np.int64], job: Job, own: StripPrograms
) -> int:
    """Carry through groups of strips, into digits or back into the matrix. Give how many.

    A strip that ends in the lines is stored while the next one is loaded, which saves time.
    """
    spans, done, last_group, awaits_storing = job.spans, 0, -2, False
    span, carries = 0, 0
    while True:
        group, next_follows = team.claim(turn)
        follows, last_strip = group == last_group + 1, (last_group + 1) * spans.group - 1
        starts_span = not follows or group % spans.segment == 0
        if done and starts_span:
            run(own.after_span, last_strip, 0, (0, carries, 0))
        if awaits_storing and not follows:
            run(own.store_previous, last_strip + 1, 0, _NO_OPERANDS)
            awaits_storing = False
        if group < 0:
            return done

        strips = range(group * spans.group, (group + 1) * spans.group)
        if not follows:  # so nothing has fetched this group yet
            for strip in strips:
                run(own.fetch_part_of_group, strip, 0, _NO_OPERANDS)
        spans.starts[group] = starts_span
        if starts_span:
            span, carries = group, _address(spans.carries[0, group])
            spans.carries[0, span] = 0

        for strip in strips:
            load = own.store_previous_and_load if awaits_storing else own.load
            run(load, strip, next_follows, _NO_OPERANDS)
            end_of_seam = span * spans.group + spans.seam - 1
            awaits_storing = fused and strip > end_of_seam
            _carry_strip(strip, carries, awaits_storing, next_follows, extra, job, own)
            if strip == end_of_seam:
                run(own.after_seam, strip, 0, (0, carries, 0))
        done, last_group = done + 1, group


@kernel
def _columns(strip: int, to_lines: Any, carries: int, job: Job, own: StripPrograms) -> None:
    """Take a strip from digits to the matrix. `to_lines` is the program that weights it."""
    run(to_lines, strip, 0, (_address(job.digits), carries, 1))
    run(own.store_previous, strip + 1, 0, _NO_OPERANDS)


@kernel
def _finish_span(duty: int, span: int, carries: int, job: Job, own: StripPrograms) -> None:
    """Give a span the carries that it is owed."""
    spans, first = job.spans, span * job.spans.group
    if duty == Duty.STITCH.value:
        last = first + spans.seam - 1
        for strip in range(first, last):
            _columns(strip, own.ripple_to_lines, carries, job, own)
        _columns(last, own.absorb_to_lines, carries, job, own)
        return
    end, operands = end_strip(spans, span), (_address(job.digits), carries, 1)
    absorbing = end if duty == Duty.RIPPLE.value else min(end, first + spans.reach) - 1
    for strip in range(first, absorbing):
        run(own.ripple, strip, 0, operands)
    if absorbing < end:
        run(own.absorb, absorbing, 0, operands)


@kernel
def _run_units(
    turn: team.Turn,
    duty: int,
    round_: int,
    spectra: NDArray[np.int64],
    job: Job,
    own: StripPrograms,
    totals: NDArray[np.int64],
) -> int:
    """For the duties whose units stand alone. Give how many this thread did."""
    done, spans = 0, job.spans
    while True:
        unit, next_follows = team.claim(turn)
        if unit < 0:
            return done
        strips = range(unit * spans.group, (unit + 1) * spans.group)
        if duty in (Duty.PRODUCT.value, Duty.SECOND_PRODUCT.value):
            program = job.product if duty == Duty.PRODUCT.value else job.second_product
            run(program, unit, next_follows, (spectra[0], spectra[1], 0))
        elif duty == Duty.COLUMNS.value:
            for strip in strips:
                _columns(strip, own.from_digits, _address(spans.no_carries), job, own)
        elif duty == Duty.TALLY.value:
            for strip in strips:
                run(own.tally, strip, 0, (_address(job.digits), 0, 1))
        elif spans.starts[unit]:
            owed = spans.carries[round_ % 2, unit]
            collect_carries(spans, unit, owed, spans.carries[(round_ - 1) % 2])
            if unit == 0:
                add_row_carries(totals, owed, job.log)
            _finish_span(duty, unit, _address(owed), job, own)
        done += 1


@entry
def work(
    board: team.Board, thread: int, job: Job, own: StripPrograms, totals: NDArray[np.int64]
) -> None:
    """Take part in every duty, and return when all are done. `totals` is this thread's tally."""
    duties_so_far = units_so_far = 0
    for repeat, extra in enumerate(job.extras):
        spectra = job.spectra[min(repeat, len(job.spectra) - 1)]
        for duty, units, round_ in job.duties:
            duties_so_far, units_so_far = duties_so_far + 1, units_so_far + units
            turn = team.Turn(board, thread, duties_so_far, units)
            if duty in (Duty.CARRY.value, Duty.FUSED.value):
                done = _carry(turn, duty == Duty.FUSED.value, extra, job, own)
            else:
                done = _run_units(turn, duty, round_, spectra, job, own, totals)
            if done and len(job.log.entries):
                move_to_log(totals, job.log.entries[repeat, thread])
            team.finish_duty(board, done, units_so_far)
