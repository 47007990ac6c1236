"""The CPU engine: arrays, and the threads that run each pass over them."""

import dataclasses
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numpy.typing import NDArray

from prp.cpu import dispatch, spans, tally, team
from prp.cpu.codelets import Program
from prp.cpu.columns import Columns
from prp.cpu.convolution import Convolver
from prp.cpu.points import aligned, aligned_zeros
from prp.cpu.product import ProductPass
from prp.cpu.programs import StripPrograms, Workbench
from prp.cpu.rows import Rows
from prp.cpu.sampled import sampled_words
from prp.cpu.simd import CACHE_LINE
from prp.cpu.variant import Variant
from prp.cpu.words import word_tables
from prp.engine import EngineInfo, Tally
from prp.transform.checksum import Checksum
from prp.transform.digits import Digits
from prp.transform.fields import Field, Points
from prp.transform.passes import CARRYING_PASSES, PLAIN, Extras, Pass, Prepared, TransformEngine
from prp.transform.plan import Plan
from prp.transform.rings import FP64
from prp.transform.tables import RowOrder, row_order

# A helper that shares its core with other work stalls the team each time that it loses its turn.
# If a run gets too little of the processor, one thread does the next few alone.
_USEFUL_CORES, _TELLING_SECONDS, _ALONE_RUNS = 1.45, 0.08, 10
_MOST_SECONDS_ALONE = 20  # a run may also be long because the process was suspended
_COLUMN_PASSES = CARRYING_PASSES | {Pass.COLUMNS}
# A shorter length saves too little to pay for compiling a second carry.
_SHORTEST_SAMPLED = 32 * 1024


def _is_worth_sampling(plan: Plan) -> bool:
    return plan.ring == FP64 and plan.length >= _SHORTEST_SAMPLED


@dataclasses.dataclass(slots=True)
class Stored:
    """A register's digits or a spectrum's points, with the worst strain that led to them."""

    array: NDArray[Any]
    strain: float = 0.0
    address: int = dataclasses.field(init=False)  # NumPy is slow to tell it

    def __post_init__(self) -> None:
        self.address = self.array.ctypes.data


class CpuEngine(TransformEngine[Stored, Stored]):
    def __init__(self, plan: Plan, variant: Variant, checksum: Checksum | None = None) -> None:
        info = EngineInfo(
            "cpu", llvm.get_host_cpu_name(), plan.ring.name, plan.length, str(variant)
        )
        super().__init__(plan, info, variant.fused, variant.shape.width)
        self.variant, self.threads, shape = variant, variant.threads, variant.shape
        leaves = shape.height // shape.column_radices[-1]
        orders = {field: row_order(field, shape.height, leaves) for field in plan.ring.fields}
        self._pairs = max(order.pairs for order in orders.values())
        self._rows = {
            field: Rows(plan, field, shape, self._pairs, order) for field, order in orders.items()
        }
        self.prepared_bytes = self._pairs * 2 * shape.width * plan.ring.point_bytes
        columns = [Columns(plan, rows) for rows in self._rows.values()]
        words = word_tables(plan, shape)
        factors = tally.tally_tables(checksum, shape) if checksum else None
        self._benches = [
            Workbench(plan, variant, columns, words, factors) for _ in range(variant.threads)
        ]
        self._checksum = checksum
        self._empty_log = tally.empty_log(checksum, shape, spans.chain_order(plan, shape))
        self._spans = spans.new_spans(plan, shape, variant.group)
        self._helpers = ThreadPoolExecutor(variant.threads, "prp")
        self._plain_extra = dispatch.locate_extras(PLAIN, plan, shape)
        self._alone_until, self._has_run = 0.0, False
        if self.between_products == [Pass.FUSED] and not checksum and _is_worth_sampling(plan):
            self.between_covered_products = [Pass.SAMPLED]
        self._routines: dict[tuple[Pass, ...], tuple[NDArray[np.int64], list[Program]]] = {}

    def _product_program(self, kind: Pass) -> Program:
        steps, first_byte = [], 0
        for rows in self._rows.values():
            steps += ProductPass(rows, kind, first_byte, self.variant.prefetch).steps()
            first_byte += self._pairs * rows.saved_bytes
        return Program(steps)

    def run(
        self,
        passes: Sequence[Pass],
        x: Stored,
        extras: Extras = PLAIN,
        spectra: Sequence[Stored] = (),
    ) -> None:
        self._run_rows(passes, x, extras, [spectra])

    def run_each(self, passes: list[Pass], x: Stored, operands: Sequence[Sequence[Stored]]) -> None:
        """For a small number, a call from Python costs more than a product."""
        if self.after_each_pass:
            super().run_each(passes, x, operands)
        else:
            self._run_rows(passes, x, PLAIN.repeat(len(operands), axis=0), operands)

    def _run_rows(
        self,
        passes: Sequence[Pass],
        x: Stored,
        extras: Extras,
        operands: Sequence[Sequence[Stored]],
    ) -> None:
        """`operands` has a row of spectra for each extra, or one for them all."""
        key = tuple(passes)
        if key not in self._routines:
            kinds = [step for step in passes if step not in _COLUMN_PASSES] or [Pass.SQUARE]
            self._routines[key] = (
                dispatch.list_duties(key, self._spans, self._pairs, bool(self._checksum)),
                list(map(self._product_program, kinds)),
            )
        duties, products = self._routines[key]
        addresses = np.array(
            [(row[0].address, row[-1].address) if row else (0, 0) for row in operands], np.int64
        )
        digits = x.array.reshape(len(x.array), -1)
        if extras is PLAIN or len(operands) > 1:  # locating an extra is slow
            located = self._plain_extra.repeat(len(extras), axis=0)
        else:
            located = dispatch.locate_extras(extras, self.plan, self.variant.shape)
        programs = products[0].table, products[-1].table
        log = self._empty_log
        if self._checksum and not CARRYING_PASSES.isdisjoint(passes):
            log = log._replace(entries=np.zeros((len(extras), self.threads, len(Tally)), np.int64))
        job = dispatch.Job(duties, located, *programs, digits, addresses, self._spans, log)
        self._share_out(job, sampled=Pass.SAMPLED in passes)
        if len(log.entries):
            self._tallies.append(log.entries.sum(axis=1))
        self._pass_on_strain(passes, x, operands)

    def _pass_on_strain(
        self, passes: Sequence[Pass], x: Stored, operands: Sequence[Sequence[Stored]]
    ) -> None:
        """The threads keep the strain of x's carries until that is needed."""
        writes = Pass.PREPARE in passes or Pass.EXCHANGE in passes
        if Pass.RESTORE in passes:
            strains = [spectra[0].strain for spectra in operands]
        else:
            read = slice(-1 if writes else None)
            strains = [x.strain, *(one.strain for spectra in operands for one in spectra[read])]
        if writes or Pass.CARRY in passes:
            strains += [bench.take_strain() for bench in self._benches]
        x.strain = max(strains)
        for spectra in operands if writes else ():
            spectra[-1].strain = x.strain

    def bank(self, count: int) -> list[Prepared[Stored]]:
        # An odd number of cache lines keeps the same point of each off the others' cache sets.
        pitch = self.prepared_bytes // CACHE_LINE | 1
        return [
            Prepared(Stored(row)) for row in aligned_zeros((count, pitch * CACHE_LINE), np.uint8)
        ]

    @cached_property
    def _convolver(self) -> Convolver:
        return Convolver(list(self._rows.values()), self._helpers, self.threads)

    def _sum_products(
        self,
        outputs: Sequence[Prepared[Stored]],
        first: Sequence[Prepared[Stored]],
        second: Sequence[Prepared[Stored]],
        start: int,
        between: Callable[[], None],
        plain: bool,
    ) -> None:
        """On a processor, the transform is quicker than plain sums at any degree."""
        lists = [[slot.spectrum.address for slot in slots] for slots in (outputs, first, second)]
        self._convolver.convolve(lists[0], lists[1], lists[2], start, between)
        strain = max(slot.spectrum.strain for slot in (*first, *second))
        for output in outputs:
            output.spectrum.strain = strain

    @cached_property
    def _sampling_tables(self) -> list[StripPrograms]:
        words = sampled_words(self.plan, self.variant.shape)
        return [bench.sampling_tables(words) for bench in self._benches]

    def _share_out(self, job: dispatch.Job, sampled: bool) -> None:
        tables = self._sampling_tables if sampled else [bench.tables for bench in self._benches]
        began, used = time.monotonic(), time.process_time()
        helpers = self._benches[1:] if began >= self._alone_until else []
        board = team.new_board(1 + len(helpers))
        for number, bench in enumerate(helpers, 1):
            self._helpers.submit(dispatch.work, board, number, job, tables[number], bench.totals)
        dispatch.work(board, 0, job, tables[0], self._benches[0].totals)
        elapsed, used = time.monotonic() - began, time.process_time() - used
        was_starved = elapsed > _TELLING_SECONDS and used < _USEFUL_CORES * elapsed
        # The first run tells nothing: one thread compiles `work`, while the others wait.
        if helpers and was_starved and self._has_run:
            rest = min((_ALONE_RUNS - 1) * elapsed, _MOST_SECONDS_ALONE)
            self._alone_until = began + elapsed + rest
        self._has_run = True

    def wait(self) -> None:
        """`run` has already waited."""

    def _collect_tallies(self) -> None:
        """`run` has already collected them."""

    def matrix(self, field: Field) -> tuple[Points, RowOrder]:
        return self._rows[field].points(), self._rows[field].order

    def _new_digits(self) -> Digits:
        shape = self.variant.shape
        return aligned_zeros(
            (shape.strips, shape.height, 2, shape.lanes), self.plan.ring.digit_type
        )

    def _in_word_order(self, digits: Digits) -> Digits:
        shape = self.variant.shape
        sizes = shape.lanes, shape.run_length, -1, shape.column_radices[0], 2, shape.lanes
        parts_last = digits.reshape(sizes).transpose(3, 2, 0, 5, 1, 4)
        return np.moveaxis(parts_last, -1, 0) if self.plan.right_angle else parts_last

    def load_digits(self, digits: Digits) -> Stored:
        x = self._new_digits()
        view = self._in_word_order(x)
        view[...] = digits.reshape(view.shape)
        return Stored(x)

    def digits_of(self, y: Stored) -> Digits:
        return aligned(self._in_word_order(y.array)).ravel()

    def _duplicate(self, y: Stored) -> Stored:
        copy = self._new_digits()
        copy[...] = y.array
        return Stored(copy, y.strain)

    def _add_digits(self, x: Stored, y: Stored, factor: int) -> None:
        (np.add if factor > 0 else np.subtract)(x.array, y.array, out=x.array)
        x.strain = max(x.strain, y.strain)
        self._spans.carries[1] = 0  # what the first duty is owed
        self.run([Pass.SETTLE], x)

    def _new_spectrum(self) -> Stored:
        return Stored(aligned_zeros((self.prepared_bytes,), np.uint8))

    def _strain_of(self, y: Stored) -> float:
        return y.strain
