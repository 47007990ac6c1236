"""The OpenCL engine: its buffers, and the running of each pass. launches.py has the kernels."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray
from pyopencl.tools import ImmediateAllocator, MemoryPool

from prp.engine import EngineInfo, cyclic_length
from prp.gpu import layout, program, source
from prp.gpu.bank import AcrossTransform, PlainSums, Uploader, new_slots
from prp.gpu.device import Device, explaining_errors
from prp.gpu.launches import ENTRY, Launches, Program, carry_arguments, set_operands
from prp.gpu.queue import Launch, PatientQueue
from prp.gpu.variant import LANES, TILE_PAIRS, Variant
from prp.transform.checksum import Checksum
from prp.transform.digits import Digits
from prp.transform.fields import Field, Points
from prp.transform.passes import CARRYING_PASSES, PLAIN, Extras, Pass, Prepared, TransformEngine
from prp.transform.plan import Plan
from prp.transform.tables import RowOrder

_STRAIN_BYTES = 4 * source.STRAIN_SLOTS  # at the start of each register and spectrum
_LOG_ENTRIES = layout.LOG_SHAPE[0]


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
            self._build_programs()

    def _build_programs(self) -> None:
        carry_source, carry_tables = source.carry_source(self.plan, self.variant, self._checksum)
        *row_sources, row_tables = source.product_sources(self.plan, self.variant)

        def build(text: source.Source) -> program.Build:
            return program.build(self._context, self.device, text, self.variant.dialect)

        # OpenCL allows several builds at once. NVIDIA's driver gains by it, but Oclgrind crashes.
        with ThreadPoolExecutor(3 if self.device.limits.dialect == "nvidia" else 1) as compilers:
            self.builds = list(compilers.map(build, [carry_source, *row_sources]))
        self._carry_tables, self._row_tables = (
            self._store(np.frombuffer(data, np.uint8)) for data in (carry_tables, row_tables)
        )
        self._log_start = len(carry_tables) - 4 * math.prod(layout.LOG_SHAPE)
        self.launches = Launches(self.plan, self.variant, self.device, self._matrix)
        carry, square, multiply = (one.program for one in self.builds)
        self.launches.add_carry_program(Program(carry, self._carry_tables), bool(self._checksum))
        self.launches.add_square_program(Program(square, self._row_tables))
        self.launches.add_multiply_program(Program(multiply, self._row_tables))

    @cached_property
    def _convolvers(self) -> tuple[PlainSums, AcrossTransform]:
        """Build the program for polynomials, and add its two passes."""
        plan, variant = self.plan, self.variant
        text = source.bank_source(plan, variant)
        build = program.build(self._context, self.device, text, variant.dialect)
        self.builds.append(build)
        self.launches.add_bank_program(Program(build.program, self._row_tables))
        shared = build.program, self.queue, self.device, Uploader(self.queue, self._allocate)
        roots = None if plan.right_angle else self._store(layout.half_roots(plan, variant))
        points, run = 2 * self._pairs * variant.width, source.run_length(plan.ring, variant.dialect)
        return (
            PlainSums(*shared, roots=roots, points=points, run=run),
            AcrossTransform(*shared, roots=roots, points=points, ring=plan.ring),
        )

    def bank(self, count: int) -> list[Prepared[cl.Buffer]]:
        with explaining_errors(self.device):
            _, across = self._convolvers
            across.make_room(cyclic_length(count))
            slots = new_slots(self.queue, self.device, count, _STRAIN_BYTES + self.prepared_bytes)
        return [Prepared(buffer, place) for buffer, place in slots]

    def _sum_products(
        self,
        outputs: Sequence[Prepared[cl.Buffer]],
        first: Sequence[Prepared[cl.Buffer]],
        second: Sequence[Prepared[cl.Buffer]],
        start: int,
        between: Callable[[], None],
        plain: bool,
    ) -> None:
        sums, across = self._convolvers
        results, ones, others = ([slot.place for slot in of] for of in (outputs, first, second))
        with explaining_errors(self.device):
            if plain:
                sums.convolve(results, ones[len(ones) // 2 :], others)
            else:
                across.convolve(results, ones, others, start, between)

    def run(
        self,
        passes: Sequence[Pass],
        x: cl.Buffer,
        extras: Extras = PLAIN,
        spectra: Sequence[cl.Buffer] = (),
    ) -> None:
        launches = [launch for step in passes for launch in self.launches.of_pass[step]]
        values = carry_arguments(self.plan, extras)
        with explaining_errors(self.device):
            set_operands(launches, x, spectra)
            if self._checksum and not CARRYING_PASSES.isdisjoint(passes):
                self._launch_with_entries(launches, values)
            elif extras is PLAIN or (extras == PLAIN).all():
                self.queue.launch(launches, values[:, :0])  # the usual arguments are already set
            else:
                self.queue.launch(launches, values)

    def _launch_with_entries(self, launches: list[Launch], values: NDArray[np.int64]) -> None:
        """Give each repeat an entry of the log, which is emptied whenever it is full."""
        while len(values):
            if self._entries == _LOG_ENTRIES:
                self._collect_tallies()
            room = _LOG_ENTRIES - self._entries
            now, values = values[:room], values[room:]
            now[:, ENTRY.column] = np.arange(self._entries, self._entries + len(now))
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
            launches = [self.launches.add if factor > 0 else self.launches.subtract]
            set_operands(launches, x, [y])
            self.queue.launch(launches, carry_arguments(self.plan, PLAIN))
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
