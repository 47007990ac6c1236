"""Cut the passes into tasks, and run them on a team of threads."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prp.cpu import team
from prp.cpu.carry import Digits, Scratch, carry, columns, settle
from prp.cpu.fft import Points
from prp.cpu.layout import Layout
from prp.cpu.product import product
from prp.system.jit import entry, kernel
from prp.transform.passes import Pass
from prp.transform.plan import Plan


class Seam(IntEnum):
    """The phases that hand carries from span to span. Their numbers follow those of Pass."""

    RIPPLE = 10  # through a whole span, and on to the next
    SETTLE = 11  # as far into a span as they reach
    STITCH = 12  # into a span's first strip, which then joins the matrix


class Job(NamedTuple):
    tasks: Any  # rows of (kind, first, end, span, round, tasks before this phase)
    extras: Any  # the tasks run once for each row, which is a passes.Extra
    digits: Any
    spectrum: Any
    minus: Any
    matrix: Any
    span_carries: Any  # [round % 2, span, row and lane]


def list_tasks(passes: tuple[Pass, ...], plan: Plan, layout: Layout, threads: int) -> NDArray[Any]:
    def cut(total: int, parts: int) -> list[tuple[int, int]]:
        return [(total * i // parts, total * (i + 1) // parts) for i in range(parts)]

    spans = cut(layout.shape.strips, task_count(layout.shape.strips, threads))
    bands = cut(layout.shape.bands, task_count(layout.shape.bands, threads))
    ripples = (plan.carry_reach - 1) // (layout.shape.strips // len(spans))
    reached = [(first, min(end, first + plan.carry_reach)) for first, end in spans]
    phases: dict[Pass, list[tuple[int, list[tuple[int, int]]]]] = {
        Pass.COLUMNS: [(Pass.COLUMNS, spans)],
        Pass.CARRY: [
            (Pass.CARRY, spans),
            *[(Seam.RIPPLE, spans)] * ripples,
            (Seam.SETTLE, reached),
        ],
        Pass.FUSED: [(Pass.FUSED, spans), (Seam.STITCH, reached)],
    }
    tasks: list[tuple[int, ...]] = []
    for step in passes:
        for turn, (kind, ranges) in enumerate(phases.get(step, [(step, bands)])):
            before = len(tasks)
            tasks += [(kind, *ends, span, turn, before) for span, ends in enumerate(ranges)]
    return np.array(tasks, np.int64)


def task_count(lines: int, threads: int) -> int:
    """Spare tasks let a quick thread take over from a slow one, but each starts on a cold cache."""
    each = 1 if threads == 1 else max(1, min(5, lines // (4 * threads)))
    return min(lines, threads * each)


@kernel
def _copy(source: Points, target: Points, shift: int) -> None:
    """Copy, rotating by a `shift` of 0 or 1."""
    target[0], rest = source[-shift], target[shift:]
    for i in range(len(rest)):
        rest[i] = source[i]


@kernel
def _run_task(
    task: NDArray[np.int64], extra: NDArray[np.int64], job: Job, own: Scratch, layout: Layout
) -> None:
    kind, first, end, span, turn = task[0], task[1], task[2], task[3], task[4]
    digits: Digits = job.digits
    carries_out = kind in (Pass.CARRY.value, Pass.FUSED.value)
    if kind in (Pass.SQUARE.value, Pass.PREPARE.value, Pass.MULTIPLY.value, Pass.DIFFERENCE.value):
        product(kind, first, end, job.matrix, job.spectrum, job.minus, own.line, layout)
    if carries_out:
        carry(first, end, kind == Pass.FUSED.value, extra, digits, job.matrix, own, layout)
    if kind in (Seam.RIPPLE.value, Seam.SETTLE.value, Seam.STITCH.value):
        # After the last span a carry moves one lane on, which from the last lane is the next row.
        _copy(job.span_carries[(turn - 1) % 2, span - 1], own.flat_carries, int(span == 0))
        settle(first, end, kind != Seam.RIPPLE.value, digits, own, layout)
    if carries_out or kind == Seam.RIPPLE.value:
        _copy(own.flat_carries, job.span_carries[turn % 2, span], 0)
    if kind in (Pass.COLUMNS.value, Seam.STITCH.value):
        columns(first, end, digits, job.matrix, own, layout)


@entry
def work(board: team.Board, job: Job, own: Scratch, layout: Layout) -> None:
    """Run tasks until none is left, and return when all are done."""
    while True:
        task = team.claim_task(board, job.tasks[:, 5], len(job.extras))
        if task < 0:
            return
        repeat, index = divmod(task, len(job.tasks))
        _run_task(job.tasks[index], job.extras[repeat], job, own, layout)
        team.report_done(board)
