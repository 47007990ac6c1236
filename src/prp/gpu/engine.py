"""The OpenCL engine: buffers, and the kernel launches that make up each pass."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray
from pyopencl.tools import ImmediateAllocator, MemoryPool

from prp.engine import EngineInfo
from prp.errors import DeviceError
from prp.gpu import layout, program, source
from prp.gpu.bank import Convolver, new_slots
from prp.gpu.device import Device, explaining_errors
from prp.gpu.queue import Launch, PatientQueue
from prp.gpu.variant import LANES, TILE_PAIRS, Variant
from prp.transform.checksum import Checksum
from prp.transform.digits import Digits
from prp.transform.fields import Field, Points
from prp.transform.passes import PLAIN, Extras, Pass, Prepared, TransformEngine
from prp.transform.plan import Plan
from prp.transform.tables import RowOrder

_STRAIN_BYTES = 4 * source.STRAIN_SLOTS  # at the start of each register and spectrum
_CARRYING_PASSES = frozenset((Pass.CARRY, Pass.FUSED, Pass.SETTLE))
_LOG_ENTRIES = layout.LOG_SHAPE[0]


class _Changing(NamedTuple):
    """Stands for an argument that `run` gives each repeat: a column of `_carry_arguments`."""

    column: int
    usual: np.uint32 | np.int64


_ADDENDS = _Changing(0, np.int64(0)), _Changing(1, np.int64(0)), _Changing(2, np.uint32(0))
_FACTOR, _ENTRY = _Changing(3, np.uint32(1)), _Changing(4, np.uint32(0))


class GroupLimitError(DeviceError):
    """Only a built kernel can tell how many threads its registers allow."""

    def __init__(self, device: Device, kernel: str, threads: int) -> None:
        super().__init__(f"{device} cannot run {threads} threads of the kernel `{kernel}`.")
        self.threads = threads


class _Program(NamedTuple):
    build: program.Build
    tables: cl.Buffer


class GpuEngine(TransformEngine[cl.Buffer, cl.Buffer]):
    def __init__(
        self, plan: Plan, device: Device, variant: Variant, checksum: Checksum | None = None
    ) -> None:
        info = EngineInfo("gpu", device.name, plan.ring.name, plan.length, str(variant))
        super().__init__(plan, info, fused=variant.carry != "split", width=variant.width)
        self.device, self.variant, self._checksum = device, variant, checksum
        self._entries = 0  # of the device's log that are in use
        self._pairs = layout.pair_count(plan, variant)
        self._tile_rows = -(-self._pairs // TILE_PAIRS)
        self.prepared_bytes = variant.matrix_points(self._pairs) * plan.ring.point_bytes
        # The four digits of a strip's row, as one item.
        self._strip_row = np.dtype((np.void, 2 * LANES * np.dtype(plan.ring.digit_type).itemsize))
        with explaining_errors(device):
            self._context = cl.Context([device.handle])
            self.queue = PatientQueue(self._context)
            # Freeing a buffer makes the driver spin until the device is idle.
            self._pool = MemoryPool(ImmediateAllocator(self.queue.raw), leading_bits_in_bin_id=16)
            self._matrix = self._allocate(self.prepared_bytes)
            # OpenCL allows two builds at once. NVIDIA's driver gains by it, but Oclgrind crashes.
            with ThreadPoolExecutor(2 if device.limits.dialect == "nvidia" else 1) as compilers:
                assemblers = partial(source.carry_source, checksum=checksum), source.product_source
                (carry, product) = compilers.map(self._build, assemblers)
            self.builds = [carry[0], product[0]]
            carry_program = _Program(carry[0], self._store(carry[1]))
            self._carry_tables = carry_program.tables
            self._log_start = carry[1].nbytes - 4 * math.prod(layout.LOG_SHAPE)
            settle, self._add = self._digit_launches(carry_program)
            self.launches = self._column_launches(carry_program, settle)
            self._row_tables = self._store(product[1])
            self.launches |= self._row_launches(_Program(product[0], self._row_tables))

    def _build(
        self, assemble: Callable[[Plan, Variant], tuple[source.Source, bytes]]
    ) -> tuple[program.Build, NDArray[np.uint8]]:
        text, tables = assemble(self.plan, self.variant)
        build = program.build(self._context, self.device, text, self.variant.dialect)
        return build, np.frombuffer(tables, np.uint8)

    def _launch(
        self, owner: _Program, name: str, groups: int, threads: int, *args: Any, rows: int = 1
    ) -> Launch:
        """Set a kernel's arguments once. `run` fills in the leading ones that are None."""
        kernel = cl.Kernel(owner.build.program, name)
        # NVIDIA reports 256 whatever the kernel; its cap on registers makes 512 fit.
        if self.variant.dialect != "nvidia" and threads > self.device.most_threads(kernel):
            raise GroupLimitError(self.device, name, threads)
        changing = tuple(
            (index, arg.usual.itemsize, arg.column)
            for index, arg in enumerate(args)
            if isinstance(arg, _Changing)
        )
        args = tuple(arg.usual if isinstance(arg, _Changing) else arg for arg in args)
        # With the types declared, setting all arguments is ten times quicker than setting one.
        types = {bool: np.uint32, int: np.uint32, np.uint32: np.uint32, np.int64: np.int64}
        kernel.set_scalar_arg_dtypes([types.get(type(arg)) for arg in args])
        kernel.set_args(*args)
        return Launch(name, kernel, args, (groups * threads, rows), (threads, 1), changing)

    def _digit_launches(self, owner: _Program) -> tuple[list[Launch], Launch]:
        """Give the rounds of `settle`, and `add`. Each has a thread for a chain in a strip."""
        variant, chains = self.variant, layout.chain_count(self.plan, self.variant)
        size = -(-variant.strips * chains // variant.columns.threads), variant.columns.threads
        pairs_per_strip = LANES * variant.height // chains
        rounds = -(-self.plan.carry_reach // pairs_per_strip)
        launch, tables = partial(self._launch, owner), owner.tables
        settle = [
            launch("settle", *size, None, tables, done, done == rounds - 1, _ENTRY)
            for done in range(rounds)
        ]
        if self._checksum:
            settle.append(launch("tally", variant.strips, size[1], None, tables, _ENTRY))
        return settle, launch("add", *size, None, None, tables, False)

    def _column_launches(self, owner: _Program, settle: list[Launch]) -> dict[Pass, list[Launch]]:
        variant, tables = self.variant, owner.tables
        launch, buffers = partial(self._launch, owner), (self._matrix, tables)
        threads, strips = variant.columns.threads, variant.strips

        def columns(spans: int, owed: bool) -> Launch:
            return launch("columns", spans, threads, None, *buffers, owed, _ENTRY)

        def carry(spans: int, stitch: bool) -> Launch:
            args = *_ADDENDS, _FACTOR, *buffers, stitch, _ENTRY
            return launch("carry", spans, threads, None, *args)

        stitch = [] if variant.carry == "relay" else [columns(variant.spans, owed=True)]
        return {
            Pass.COLUMNS: [columns(strips, owed=False)],
            Pass.CARRY: [carry(strips, stitch=False), *settle],
            Pass.SETTLE: settle,
            Pass.FUSED: [carry(variant.spans, stitch=True), *stitch],
        }

    def _product_launch(self, owner: _Program, name: str, *args: Any) -> Launch:
        rows = self.variant.rows
        size = self._pairs * self.variant.width // rows.length, rows.threads
        return self._launch(owner, name, *size, *args, rows=len(self.plan.ring.fields))

    def _row_launches(self, owner: _Program) -> dict[Pass, list[Launch]]:
        variant, product = self.variant, partial(self._product_launch, owner)
        launch, buffers = partial(self._launch, owner), (self._matrix, owner.tables)

        def middle(stage: int, inverse: bool) -> Launch:
            threads, radix = variant.middle_threads, variant.middle_radix
            groups = -(-2 * TILE_PAIRS * variant.width // (radix * threads))
            args = (
                *buffers,
                radix**stage,
                layout.first_middle_twiddle(self.plan, variant, stage),
                inverse,
            )
            return launch("middle", groups, threads, *args, rows=self._tile_rows)

        def multiply(difference: bool) -> Launch:
            return product("multiply", None, None, None, *buffers, difference)

        down = [middle(stage, False) for stage in range(variant.middle_stages)]
        up = [middle(stage, True) for stage in reversed(range(variant.middle_stages))]
        return {
            Pass.SQUARE: [*down, product("square", *buffers), *up],
            Pass.PREPARE: [*down, product("prepare", None, None, *buffers)],
            Pass.MULTIPLY: [*down, multiply(difference=False), *up],
            Pass.DIFFERENCE: [*down, multiply(difference=True), *up],
        }

    @cached_property
    def _convolver(self) -> Convolver:
        """Build the program of the polynomial stage 2, and add its two passes."""
        plan, variant = self.plan, self.variant
        text = source.bank_source(plan, variant)
        build = program.build(self._context, self.device, text, variant.dialect)
        self.builds.append(build)
        product = partial(self._product_launch, _Program(build, self._row_tables))
        buffers, square = (self._matrix, self._row_tables), self.launches[Pass.SQUARE]
        down, up = square[: variant.middle_stages], square[variant.middle_stages + 1 :]
        self.launches[Pass.EXCHANGE] = [*down, product("exchange", None, None, None, *buffers), *up]
        self.launches[Pass.RESTORE] = [product("restore", None, None, *buffers), *up]
        return Convolver(
            build.program,
            self.queue,
            self.device,
            self._allocate,
            roots=None if plan.right_angle else self._store(layout.half_roots(plan, variant)),
            points=2 * self._pairs * variant.width,
            run=source.run_length(plan.ring, variant.dialect),
        )

    def bank(self, count: int) -> list[Prepared[cl.Buffer]]:
        with explaining_errors(self.device):
            assert self._convolver
            slots = new_slots(self.queue, self.device, count, _STRAIN_BYTES + self.prepared_bytes)
        return [Prepared(buffer, place) for buffer, place in slots]

    def _sum_products(
        self,
        outputs: Sequence[Prepared[cl.Buffer]],
        coefficients: Sequence[Prepared[cl.Buffer]],
        terms: Sequence[Prepared[cl.Buffer]],
        between: Callable[[], None],
    ) -> None:
        places = ([slot.place for slot in slots] for slots in (outputs, coefficients, terms))
        with explaining_errors(self.device):
            self._convolver.convolve(*places)

    def run(
        self,
        passes: Sequence[Pass],
        x: cl.Buffer,
        extras: Extras = PLAIN,
        spectra: Sequence[cl.Buffer] = (),
    ) -> None:
        launches = [launch for step in passes for launch in self.launches[step]]
        is_tallied = self._checksum and not _CARRYING_PASSES.isdisjoint(passes)
        values = self._carry_arguments(extras)
        with explaining_errors(self.device):
            for launch in launches:
                if open_places := sum(arg is None for arg in launch.args):
                    operands = [x, *spectra, *spectra]
                    launch.kernel.set_args(*operands[:open_places], *launch.args[open_places:])
            if is_tallied:
                self._launch_with_entries(launches, values)
            elif extras is PLAIN or (extras == PLAIN).all():
                self.queue.launch(launches, values[:, :0])  # the usual arguments are already set
            else:
                self.queue.launch(launches, values)

    def _carry_arguments(self, extras: Extras) -> NDArray[np.int64]:
        """Give rows of (even addend, odd addend, their point, factor, entry of the log)."""
        if extras is PLAIN:  # the commonest case, which must be quick
            return np.array([[0, 0, 0, 1, 0]], np.int64)
        addends, words, factors = extras.T
        odd, points = words % 2, layout.carry_point(self.plan, words)
        return np.stack([addends * (1 - odd), addends * odd, points, factors, 0 * words], 1)

    def _launch_with_entries(self, launches: list[Launch], values: NDArray[np.int64]) -> None:
        """Give each repeat an entry of the log, which is emptied whenever it is full."""
        while len(values):
            if self._entries == _LOG_ENTRIES:
                self._collect_tallies()
            room = _LOG_ENTRIES - self._entries
            now, values = values[:room], values[room:]
            now[:, _ENTRY.column] = np.arange(self._entries, self._entries + len(now))
            self._entries += len(now)
            self.queue.launch(launches, now)

    def _collect_tallies(self) -> None:
        if not self._entries:
            return
        shape, self._entries = (self._entries, *layout.LOG_SHAPE[1:]), 0
        log = self._fetch(self._carry_tables, np.uint32, math.prod(shape), self._log_start)
        self._write(self._carry_tables, np.zeros_like(log), self._log_start)
        halves = sum(log.reshape(shape).swapaxes(0, 1), np.zeros(1, np.int64))
        self._tallies.append(halves[..., 0] + (halves[..., 1] << 15))

    def _add_digits(self, x: cl.Buffer, y: cl.Buffer, factor: int) -> None:
        with explaining_errors(self.device):
            self._add.kernel.set_args(x, y, self._add.args[2], factor < 0)
            self.queue.launch([self._add], self._carry_arguments(PLAIN))
        self.run([Pass.SETTLE], x)

    def wait(self) -> None:
        with explaining_errors(self.device):
            self.queue.drain()

    def matrix(self, field: Field) -> tuple[Points, RowOrder]:
        variant, points = self.variant, self.variant.matrix_points(self._pairs)
        start = layout.first_byte(self.plan, field, variant)
        parts = self._fetch(self._matrix, layout.part_type(field), 2 * points, start)
        lines_per_pair = variant.width // variant.rows.length
        sizes = self._tile_rows, lines_per_pair, variant.interleave, -1, TILE_PAIRS, 2, LANES, 2
        pairs = parts.reshape(sizes).transpose(0, 4, 5, 1, 3, 2, 6, 7)
        order = layout.row_order(field, variant)
        return pairs.reshape(-1, 2, variant.width, 2)[: order.pairs], order

    def _allocate(self, size: int) -> Any:
        with explaining_errors(self.device):
            return self._pool.allocate(size)

    def _write(self, buffer: cl.Buffer, array: NDArray[Any], offset: int = 0) -> None:
        self.wait()
        with explaining_errors(self.device):
            cl.enqueue_copy(
                self.queue.raw,
                buffer,
                np.ascontiguousarray(array).view(np.uint8),
                dst_offset=offset,
            )

    def _store(self, array: NDArray[Any]) -> cl.Buffer:
        buffer: cl.Buffer = self._allocate(array.nbytes)
        self._write(buffer, array)
        return buffer

    def _fetch(self, buffer: cl.Buffer, kind: Any, count: int, offset: int = 0) -> NDArray[Any]:
        array = np.empty(count, kind)
        self.wait()
        with explaining_errors(self.device):
            cl.enqueue_copy(self.queue.raw, array.view(np.uint8), buffer, src_offset=offset)
        return array

    def load_digits(self, digits: Digits) -> cl.Buffer:
        stored = np.zeros(_STRAIN_BYTES + digits.nbytes, np.uint8)
        in_order = layout.in_carry_order(self.plan, digits).ravel()
        rows = in_order.view(self._strip_row).reshape(self.variant.height, -1)
        stored[_STRAIN_BYTES:].view(self._strip_row).reshape(rows.T.shape)[...] = rows.T
        return self._store(stored)

    def digits_of(self, y: cl.Buffer) -> Digits:
        strips = self._fetch(y, self._strip_row, self.plan.length // 4, _STRAIN_BYTES).reshape(
            -1, self.variant.height
        )
        in_order = strips.T.ravel().view(self.plan.ring.digit_type).reshape(-1, LANES, 2)
        return (in_order.swapaxes(0, 1) if self.plan.right_angle else in_order).ravel()

    def _duplicate(self, y: cl.Buffer) -> cl.Buffer:
        size = _STRAIN_BYTES + self._strip_row.itemsize * self.plan.length // 4
        copy: cl.Buffer = self._allocate(size)
        with explaining_errors(self.device):
            cl.enqueue_copy(self.queue.raw, copy, y, byte_count=size)
        return copy

    def _new_spectrum(self) -> Any:
        return self._allocate(_STRAIN_BYTES + self.prepared_bytes)

    def _strain_of(self, y: cl.Buffer) -> float:
        return float(self._fetch(y, np.float32, source.STRAIN_SLOTS).max())
