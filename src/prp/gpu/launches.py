"""Which kernels make up each pass, on how many threads, and with which arguments."""

from collections.abc import Sequence
from enum import Enum
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from prp.errors import DeviceError
from prp.gpu import layout
from prp.gpu.device import Device
from prp.gpu.queue import Launch
from prp.gpu.variant import LANES, TILE_PAIRS, Variant
from prp.transform.passes import PLAIN, Extras, Pass
from prp.transform.plan import Plan


class GroupLimitError(DeviceError):
    """Only a built kernel can tell how many threads its registers allow."""

    def __init__(self, device: Device, kernel: str, threads: int) -> None:
        super().__init__(f"{device} cannot run {threads} threads of the kernel `{kernel}`.")
        self.threads = threads


class Program(NamedTuple):
    code: cl.Program
    tables: cl.Buffer


class _Operand(Enum):
    """Stands for a buffer that `set_operands` fills in. These are a kernel's first arguments."""

    REGISTER = 0
    FIRST = 1  # the first of a pass's spectra, or the register to add
    LAST = 2  # the last of them, which may be the same


class _Changing(NamedTuple):
    """Stands for a number that may change with each repeat: a column of `carry_arguments`."""

    column: int
    usual: np.uint32 | np.int64


_X, _FIRST, _LAST = _Operand
_EVEN_ADDEND, _ODD_ADDEND = _Changing(0, np.int64(0)), _Changing(1, np.int64(0))
_ADDEND_POINT, _FACTOR = _Changing(2, np.uint32(0)), _Changing(3, np.uint32(1))
ENTRY = _Changing(4, np.uint32(0))  # of the log of tallies
_TYPES = {bool: np.uint32, int: np.uint32, np.uint32: np.uint32, np.int64: np.int64}


def carry_arguments(plan: Plan, extras: Extras) -> NDArray[np.int64]:
    """Give a row for each repeat. The entries of the log are left for the caller to fill in."""
    if extras is PLAIN:  # the commonest case, which must be quick
        return np.array([[0, 0, 0, 1, 0]], np.int64)
    addends, words, factors = extras.T
    odd, points = words % 2, layout.carry_point(plan, words)
    return np.stack([addends * (1 - odd), addends * odd, points, factors, 0 * words], 1)


def set_operands(launches: Sequence[Launch], x: cl.Buffer, others: Sequence[cl.Buffer]) -> None:
    """This also gives each changing number its usual value again."""
    operands = (x, others[0], others[-1]) if others else (x,)
    for launch in launches:
        if launch.operands:
            launch.kernel.set_args(*operands[: launch.operands], *launch.args[launch.operands :])


class Launches:
    """The launches of one engine. Each has a kernel object of its own, with its arguments set."""

    def __init__(self, plan: Plan, variant: Variant, device: Device, matrix: cl.Buffer) -> None:
        self._plan, self._variant, self._device, self._matrix = plan, variant, device, matrix
        self._pairs = layout.pair_count(plan, variant)
        self.of_pass: dict[Pass, list[Launch]] = {}

    def _launch(
        self, program: Program, name: str, groups: tuple[int, int], threads: int, *given: Any
    ) -> Launch:
        kernel = cl.Kernel(program.code, name)
        # NVIDIA reports 256 whatever the kernel; its cap on registers makes 512 fit.
        if self._variant.dialect != "nvidia" and threads > self._device.most_threads(kernel):
            raise GroupLimitError(self._device, name, threads)
        operands = sum(isinstance(arg, _Operand) for arg in given)
        changing = tuple(
            (index, arg.usual.itemsize, arg.column)
            for index, arg in enumerate(given)
            if isinstance(arg, _Changing)
        )
        fixed = (arg.usual if isinstance(arg, _Changing) else arg for arg in given[operands:])
        args = (*[None] * operands, *fixed)
        # With the types declared, setting all arguments is ten times quicker than setting one.
        kernel.set_scalar_arg_dtypes([_TYPES.get(type(arg)) for arg in args])
        kernel.set_args(*args)
        size = groups[0] * threads, groups[1]
        return Launch(name, kernel, args, size, (threads, 1), operands, changing)

    def add_carry_program(self, program: Program, has_checksums: bool) -> None:
        variant, matrix, tables = self._variant, self._matrix, program.tables
        strips, chains = variant.strips, layout.chain_count(self._plan, variant)

        def launch(name: str, groups: int, *args: Any) -> Launch:
            return self._launch(program, name, (groups, 1), variant.columns.threads, *args)

        def columns(groups: int, owed: bool) -> Launch:
            return launch("columns", groups, _X, matrix, tables, owed, ENTRY)

        def carry(groups: int, fused: bool) -> Launch:
            extra = _EVEN_ADDEND, _ODD_ADDEND, _ADDEND_POINT, _FACTOR
            return launch("carry", groups, _X, *extra, matrix, tables, fused, ENTRY)

        # The kernels of settle.cl have a thread for each chain in each strip.
        groups = -(-strips * chains // variant.columns.threads)
        rounds = -(-self._plan.carry_reach * chains // (LANES * variant.height))
        settle = [
            launch("settle", groups, _X, tables, done, done == rounds - 1, ENTRY)
            for done in range(rounds)
        ]
        if has_checksums:
            settle.append(launch("tally", strips, _X, tables, ENTRY))
        self.add, self.subtract = (
            launch("add", groups, _X, _FIRST, tables, subtracts) for subtracts in (False, True)
        )
        stitch = [] if variant.carry == "relay" else [columns(variant.spans, owed=True)]
        self.of_pass[Pass.COLUMNS] = [columns(strips, owed=False)]
        self.of_pass[Pass.CARRY] = [carry(strips, fused=False), *settle]
        self.of_pass[Pass.FUSED] = [carry(variant.spans, fused=True), *stitch]
        self.of_pass[Pass.SETTLE] = settle

    def _middle_stage(self, program: Program, stage: int, inverse: bool) -> Launch:
        variant = self._variant
        threads, radix = variant.middle_threads, variant.middle_radix
        groups_per_tile_row = -(-2 * TILE_PAIRS * variant.width // (radix * threads))
        groups = groups_per_tile_row, -(-self._pairs // TILE_PAIRS)
        first_twiddle = layout.first_middle_twiddle(self._plan, variant, stage)
        args = self._matrix, program.tables, radix**stage, first_twiddle, inverse
        return self._launch(program, "middle", groups, threads, *args)

    def _on_lines(
        self, program: Program, name: str, operands: Sequence[_Operand], *flags: bool
    ) -> Launch:
        """Launch a work-group for each line in each field."""
        rows = self._variant.rows
        groups = self._pairs * self._variant.width // rows.length, len(self._plan.ring.fields)
        args = *operands, self._matrix, program.tables, *flags
        return self._launch(program, name, groups, rows.threads, *args)

    def add_square_program(self, program: Program) -> None:
        stages = range(self._variant.middle_stages)
        self._down = [self._middle_stage(program, stage, inverse=False) for stage in stages]
        self._up = [self._middle_stage(program, stage, inverse=True) for stage in reversed(stages)]
        square = self._on_lines(program, "square", [])
        self.of_pass[Pass.SQUARE] = [*self._down, square, *self._up]

    def add_multiply_program(self, program: Program) -> None:
        prepare = self._on_lines(program, "prepare", [_X, _FIRST])
        self.of_pass[Pass.PREPARE] = [*self._down, prepare]
        for step in (Pass.MULTIPLY, Pass.DIFFERENCE):
            is_difference = step == Pass.DIFFERENCE
            multiply = self._on_lines(program, "multiply", [_X, _FIRST, _LAST], is_difference)
            self.of_pass[step] = [*self._down, multiply, *self._up]

    def add_bank_program(self, program: Program) -> None:
        exchange = self._on_lines(program, "exchange", [_X, _FIRST, _LAST])
        restore = self._on_lines(program, "restore", [_X, _FIRST])
        self.of_pass[Pass.EXCHANGE] = [*self._down, exchange, *self._up]
        self.of_pass[Pass.RESTORE] = [restore, *self._up]
