"""The programs that work on one strip. Each thread has its own, since it has its own lines."""

from typing import Any, NamedTuple

import numpy as np

from prp.cpu import carry, sampled
from prp.cpu.carry import Source
from prp.cpu.codelets import Constant, Program, Step
from prp.cpu.columns import Columns
from prp.cpu.points import aligned_zeros
from prp.cpu.prefetch import Schedule, Share, all_at_once
from prp.cpu.sampled import SampledWords
from prp.cpu.sums import read_strain
from prp.cpu.tally import TallyTables
from prp.cpu.variant import Variant, carries_per_point
from prp.cpu.words import Words
from prp.engine import Tally
from prp.transform.plan import Plan
from prp.transform.rings import FP64

_CARRY_WORK = 10  # for a point, in the unit of `Columns.work`


class StripPrograms(NamedTuple):
    """A line holds a strip in one field, with just the first stage of its transform done."""

    fetch_part_of_group: Any  # as much as one strip has, but in longer pieces
    load: Any  # from the matrix into the lines
    store_previous: Any  # the strip before, from the lines into the matrix
    store_previous_and_load: Any  # both, block by block, so that each block is visited once
    carry: Any  # from the lines back into the lines
    after_seam: Any  # put a span's carries into the form that `carry` takes
    after_span: Any  # undo that
    to_digits: Any  # from the lines, with the carry
    from_digits: Any  # into the lines
    absorb_to_lines: Any  # the same, adding carries that the digits can absorb
    absorb: Any  # add such carries, and stay in digits
    ripple: Any  # add any carries, and take them on
    ripple_to_lines: Any  # the same, and on into the lines. Only a seam of two strips needs it
    tally: Any  # the stored digits


class Workbench:
    """What belongs to one thread."""

    def __init__(
        self,
        plan: Plan,
        variant: Variant,
        fields: list[Columns],
        words: Words,
        tally: TallyTables | None,
    ) -> None:
        self._ring, self._variant, shape = plan.ring, variant, variant.shape
        self.totals = aligned_zeros((len(Tally), shape.lanes), np.int64)
        self._lines = {columns: columns.new_line() for columns in fields}
        self._work = carry.Work(
            words=words,
            carries_per_point=Constant(carries_per_point(plan)),
            twists=fields[0].twists,
            height=shape.height,
            butterflies=shape.height // shape.column_radices[0],
            lines=tuple(self._lines.values()),
            pitches=tuple(columns.pitch for columns in fields),
            worst=aligned_zeros((shape.lanes,), np.float64),
            sum_bits=aligned_zeros((shape.lanes,), np.int64),
            tally=tally._replace(totals=self.totals) if tally else None,
        )
        moves, self._carry_fetches = self._list_moves()
        self._programs = [Program(steps) for steps in self._steps(moves)]
        self.tables = StripPrograms(*(program.table for program in self._programs))

    def sampling_tables(self, words: SampledWords) -> StripPrograms:
        """These measure round-off only in the strips that are set aside, at the start of a span."""
        lanes, radix = self._variant.shape.lanes, self._variant.shape.column_radices[0]
        tables = {"work": self._work, "words": words}
        steps = {
            "carry": sampled.fused_carry(lanes, radix, ahead=self._carry_fetches[0], **tables),
            "after_seam": sampled.lift_carries(lanes, False, **tables),
            "after_span": sampled.lift_carries(lanes, True, **tables),
        }
        programs = {name: Program([step]) for name, step in steps.items()}
        self._programs += programs.values()
        return self.tables._replace(**{name: one.table for name, one in programs.items()})

    def _steps(self, moves: list[tuple[bool, Step]]) -> StripPrograms:
        forth, back = self._first_stages(False), self._first_stages(True)
        has_wide_seam = self._work.carries_per_point.value > 1
        absorb_to_lines = [self._convert(Source.ABSORBING, to_digits=False), *forth]
        # Absorbing no carry may still change a digit's form, and with it the product sum.
        from_digits, tally = absorb_to_lines, []
        if self._work.tally:
            from_digits = [self._convert(Source.STORED, to_digits=False), *forth]
            lanes, radix = self._variant.shape.lanes, self._variant.shape.column_radices[0]
            tally = [carry.tally_digits(lanes, self._ring, work=self._work, radix=radix)]
        return StripPrograms(
            fetch_part_of_group=self._fetching(),
            load=[step for loads, step in moves if loads],
            store_previous=[step for loads, step in moves if not loads],
            store_previous_and_load=[step for _, step in moves],
            carry=self._carry(),
            after_seam=[],
            after_span=[],
            to_digits=[*back, self._convert(Source.SUMS, to_digits=True)],
            from_digits=from_digits,
            absorb_to_lines=absorb_to_lines,
            absorb=[self._convert(Source.ABSORBING, to_digits=True)],
            ripple=[self._convert(Source.RIPPLING, to_digits=True)],
            ripple_to_lines=[self._convert(Source.RIPPLING, to_digits=False), *forth]
            if has_wide_seam
            else [],
            tally=tally,
        )

    def _first_stages(self, back: bool) -> list[Step]:
        return [columns.first_stage(line, back) for columns, line in self._lines.items()]

    def _convert(self, source: Source, to_digits: bool) -> Step:
        lanes, radix = self._variant.shape.lanes, self._variant.shape.column_radices[0]
        is_tallied = source == Source.SUMS or (source != Source.STORED and not to_digits)
        work = self._work if is_tallied else self._work._replace(tally=None)
        ahead: tuple[Share | None, ...] = ()
        if source == Source.SUMS:
            ahead = self._carry_fetches
        elif not to_digits and self._variant.prefetch:  # the strip's own tiles are written next
            schedules = (Schedule(columns.strips(1), 1) for columns in self._lines)
            ahead = tuple(one.share(work.butterflies, 1) for one in schedules)
        return carry.convert(
            lanes, self._ring, source, to_digits, work=work, radix=radix, ahead=ahead
        )

    def _fetching(self) -> list[Step]:
        fields, group = self._lines if self._variant.prefetch else (), self._variant.group
        return [all_at_once(self._variant.shape.lanes, columns.strips(group)) for columns in fields]

    def _list_moves(self) -> tuple[list[tuple[bool, Step]], tuple[Share | None, ...]]:
        """Give each step with whether it is a load's, and what they leave the carry to fetch."""
        variant, shape, moves, shares = self._variant, self._variant.shape, [], []
        carry_work = shape.height * _CARRY_WORK
        for columns, line in self._lines.items():
            visits = columns.later_visits()
            strips = columns.strips(variant.group) if variant.prefetch else None
            schedule = Schedule(strips, sum(map(columns.work, visits)) + carry_work)
            moves += [(visit.back, columns.step(visit, line, schedule)) for visit in visits]
            moves.append((False, columns.mirror()))
            shares.append(schedule.share(self._work.butterflies, carry_work))
        return moves, tuple(shares)

    def _carry(self) -> list[Step]:
        """Only fp64, the ring that is fastest on a CPU, is worth a fused carry for each radix."""
        lanes, radix = self._variant.shape.lanes, self._variant.shape.column_radices[0]
        if self._ring == FP64:
            return [
                carry.fused_carry(lanes, FP64, radix, work=self._work, ahead=self._carry_fetches[0])
            ]
        carrying = self._convert(Source.SUMS, to_digits=False)
        return [*self._first_stages(True), carrying, *self._first_stages(False)]

    def take_strain(self) -> float:
        strain = read_strain(self._work.worst, self._work.sum_bits)
        self._work.worst[...] = self._work.sum_bits[...] = 0
        return strain
