"""The CPU engine: arrays, and the threads that run each pass over them."""

import math
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numpy.typing import NDArray

from prp.cpu import tasks, team
from prp.cpu.carry import Digits, Scratch
from prp.cpu.fft import Points
from prp.cpu.layout import TILE, build_layout
from prp.cpu.points import new_points
from prp.cpu.rings import ARITHMETIC
from prp.cpu.simd import LANES, aligned_zeros
from prp.engine import EngineInfo
from prp.transform.passes import PLAIN, Extra, Pass, TransformEngine
from prp.transform.plan import Plan, first_radix
from prp.transform.tables import row_order

# A helper that shares its core with other work stalls the team each time that it loses its turn.
# If a run gets too little of the processor, one thread does the next few alone.
_USEFUL_CORES, _TELLING_SECONDS, _ALONE_RUNS = 1.45, 0.08, 10


@dataclass(frozen=True)
class Variant:
    height: int
    width: int
    threads: int
    fused: bool = True

    def __str__(self) -> str:
        carry, threads = "stitch" if self.fused else "split", "thread" + "s" * (self.threads > 1)
        return f"{self.height}x{self.width}, {carry} carry, {LANES} lanes, {self.threads} {threads}"


@dataclass
class Stored:
    """A register's digits or a spectrum's points, with the worst strain that led to them."""

    array: NDArray[Any]
    strain: float = 0.0


class CpuEngine(TransformEngine[Stored, Stored]):
    def __init__(self, plan: Plan, variant: Variant) -> None:
        self.variant, self._arithmetic = variant, ARITHMETIC[plan.ring.name]
        self.row_order = row_order(plan.ring, variant.height, first_radix(plan.length))
        self._layout = build_layout(plan, self.row_order)
        shape = self._shape = self._layout.shape
        info = EngineInfo(
            "cpu", llvm.get_host_cpu_name(), plan.ring.name, plan.length, str(variant)
        )
        super().__init__(plan, info, variant.fused)
        self._matrix = new_points(plan.ring, shape.bands * shape.band_pitch)
        self.prepared_bytes = self._matrix.nbytes
        spans = tasks.task_count(shape.strips, variant.threads)
        self._span_carries = np.zeros((2, spans, shape.height * LANES), self._arithmetic.sums)
        self._scratches = [self._new_scratch() for _ in range(variant.threads)]
        self._helpers = ThreadPoolExecutor(variant.threads, "prp")
        self._alone_until = 0.0
        self._tasks: dict[tuple[Pass, ...], NDArray[np.int64]] = {}

    def _new_scratch(self) -> Scratch:
        column, row = self._layout.column, self._layout.row
        points = max(column.radix * column.pitch, 2 * row.radix * row.pitch + 1)
        rows = self._shape.height, self._shape.height, 2
        carries, addends, worst = (aligned_zeros((n, LANES), self._arithmetic.sums) for n in rows)
        return Scratch(new_points(self.plan.ring, points), carries, carries.ravel(), addends, worst)

    def run(
        self,
        passes: Sequence[Pass],
        x: Stored,
        extras: Sequence[Extra] = (PLAIN,),
        spectra: Sequence[Stored] = (),
    ) -> None:
        key = tuple(passes)
        if key not in self._tasks:
            self._tasks[key] = tasks.list_tasks(key, self.plan, self._layout, self.variant.threads)
        spectrum, minus = [*(one.array for one in spectra), self._matrix, self._matrix][:2]
        repeats = np.array(extras, np.int64)
        job = tasks.Job(
            self._tasks[key], repeats, x.array, spectrum, minus, self._matrix, self._span_carries
        )
        board = team.new_board()
        began, used = time.monotonic(), time.process_time()
        helpers = self._scratches[1:] if began >= self._alone_until else []
        for own in helpers:
            self._helpers.submit(tasks.work, board, job, own, self._layout)
        tasks.work(board, job, self._scratches[0], self._layout)
        elapsed, used = time.monotonic() - began, time.process_time() - used
        if helpers and elapsed > _TELLING_SECONDS and used < _USEFUL_CORES * elapsed:
            self._alone_until = began + _ALONE_RUNS * elapsed
        if Pass.PREPARE in passes:
            spectra[0].strain = x.strain
        carried = self._take_strain() if Pass.CARRY in passes else 0.0
        x.strain = max([x.strain, carried, *(one.strain for one in spectra)])

    def wait(self) -> None:
        """`run` has already waited."""

    def matrix(self) -> Points:
        shape, fields = self._shape, len(self.plan.ring.part_types)
        tiles = self._matrix.reshape(shape.bands, -1, 2, LANES, 2, fields, LANES)[:, : shape.strips]
        points = tiles.transpose(0, 3, 2, 6, 1, 4, 5)
        return points.reshape(-1, 2, LANES * shape.strips, 2, fields)[: self.row_order.pairs]

    def _new_digits(self) -> Digits:
        return aligned_zeros((self.plan.length // LANES, LANES), self.plan.ring.digit_type)

    def _in_word_order(self, digits: Digits) -> Digits:
        return digits.reshape(-1, self._shape.height, 2, LANES).transpose(1, 3, 0, 2)

    def _upload(self, digits: Digits) -> Stored:
        x = self._new_digits()
        view = self._in_word_order(x)
        view[...] = digits.reshape(view.shape)
        return Stored(x)

    def _download(self, y: Stored) -> Digits:
        return self._in_word_order(y.array).ravel()

    def _duplicate(self, y: Stored) -> Stored:
        copy = self._new_digits()
        copy[...] = y.array
        return Stored(copy, y.strain)

    def _new_spectrum(self) -> Stored:
        return Stored(new_points(self.plan.ring, self._shape.bands * self._shape.strips * TILE))

    def _strain_of(self, y: Stored) -> float:
        return y.strain

    def _take_strain(self) -> float:
        strain = self._arithmetic.strain(
            np.max([own.worst for own in self._scratches], axis=(0, 2))
        )
        # A NaN slips past every comparison, but it does reach the end of its row.
        sane = np.isfinite(self._span_carries).all()
        self._span_carries[...] = 0
        for own in self._scratches:
            own.worst[...] = 0
        return strain if sane else math.inf
