"""Trial factoring in OpenCL: one kernel, which sieves and tests."""

import logging
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from prp.algorithms.trial import engine, tiles
from prp.algorithms.trial.engine import MOST_HITS, MOST_TILES, Batch, Report, Schedule, limbs_for
from prp.algorithms.trial.sieve import RUN_ROWS, Sieve
from prp.errors import DeviceError
from prp.gpu import program
from prp.gpu.device import Device, explaining_errors
from prp.gpu.queue import sleep_until
from prp.gpu.source import Constants, Source, defines, dialect_files, kernel_files
from prp.gpu.variant import Dialect

_THREADS = 32 * tiles.LINES
_REGISTERS = 48  # with fewer, the patterns spill
_LAUNCHES = 16  # in a batch; each then takes about one frame, so that the desktop stays smooth
_FIRST_TALLY = 1 + 3 * MOST_HITS  # see Report in search.cl
_ARGUMENT_TYPES: list[Any] = (
    [None] * 3 + [np.uint32] + [None] * 3 + [np.uint32] * 4 + [np.uint64] * 2 + [np.uint32] * 7
)
_ARGUMENT_TYPES += [np.int32, np.uint32]

log = logging.getLogger(__name__)


def trial_source(limbs: int, is_lattice: bool, dialect: Dialect) -> Source:
    """The exponent and the level are arguments, so new work needs no new build."""
    constants: Constants = {
        "LIMBS": limbs,
        "LATTICE": int(is_lattice),
        "THREADS": _THREADS,
        "RUN_ROWS": RUN_ROWS,
        "MOST_PATTERNS": 54,  # the primes below 256
        **{name: getattr(tiles, name) for name in ("COLUMNS", "ROWS", "LINES")},
        **{name: getattr(engine, name) for name in ("LIMB_BITS", "MOST_TILES", "MOST_HITS")},
    }
    own_files = [f"trial/{name}.cl" for name in ("sieve", "power", "search")]
    text = defines(constants) + kernel_files(*dialect_files(dialect), *own_files)
    return Source("trial", text, _REGISTERS)


class _Lane:
    """A queue with the buffers of one batch. With two, one batch fills the gaps of the other."""

    def __init__(self, context: cl.Context) -> None:
        timed = cl.command_queue_properties.PROFILING_ENABLE
        self.queue = cl.CommandQueue(context, properties=timed)
        sizes = 16 * MOST_TILES, 4 * tiles.LINES * tiles.ROWS, 4 * (_FIRST_TALLY + 2 * MOST_TILES)
        self.corners, self.mask, self.report = (
            cl.Buffer(context, cl.mem_flags.READ_WRITE, size) for size in sizes
        )

    def load(self, batch: Batch) -> list[cl.Event]:
        """The events must be kept, since pyopencl waits for a copy when its event is dropped."""
        report_bytes = 4 * (_FIRST_TALLY + 2 * len(batch.corners))
        return [
            cl.enqueue_copy(self.queue, self.corners, batch.corners, is_blocking=False),
            cl.enqueue_copy(self.queue, self.mask, batch.mask.words, is_blocking=False),
            cl.enqueue_fill_buffer(
                self.queue, self.report, np.full(1, -1, np.int32), 0, report_bytes
            ),
        ]

    def read_report(self, count: int, seconds: float) -> Report:
        numbers = np.empty(_FIRST_TALLY + 2 * count, np.int32)
        cl.enqueue_copy(self.queue, numbers, self.report)
        hits = numbers[1:_FIRST_TALLY].reshape(-1, 3)[: int(numbers[0]) + 1].view(np.uint32)
        tested, cell_sums = numbers[_FIRST_TALLY:].reshape(2, -1)
        return Report(tested, cell_sums.view(np.uint32), hits.astype(np.int64), seconds)


class GpuTrialEngine:
    parallel_batches, batch_seconds, power_sign = 1, 0.25, -1

    def __init__(self, device: Device, safe: bool = False, dump: Path | str | None = None) -> None:
        """A `safe` engine gives up all that is special to one vendor."""
        if device.limits.threads < _THREADS:
            raise DeviceError(
                f"Trial factoring needs work-groups of {_THREADS} threads, and {device} allows "
                f"only {device.limits.threads}. Use --backend cpu."
            )
        self._device, self._dump_folder = device, dump
        self._dialect: Dialect = "portable" if safe else device.limits.dialect
        with explaining_errors(device):
            self._context = cl.Context([device.handle])
            self._lanes = [_Lane(self._context), _Lane(self._context)]
        self._kernel = lru_cache(maxsize=None)(self._build_kernel)
        self._tables = lru_cache(maxsize=4)(self._store_tables)
        self._nap, self._latest_end = 0.0, 0

    def _build_kernel(self, limbs: int, is_lattice: bool) -> cl.Kernel:
        source = trial_source(limbs, is_lattice, self._dialect)
        prefix = f"{'lattice' if is_lattice else 'linear'}-{limbs}"
        try:
            build = program.build(self._context, self._device, source, self._dialect)
        except program.BuildError as error:
            program.dump(error, self._dump_folder, prefix)
            if self._dialect == "portable":
                raise
            log.warning("Inline assembly did not build on %s. Using plain C.", self._device)
            self._dialect = "portable"
            return self._build_kernel(limbs, is_lattice)
        program.dump(build, self._dump_folder, prefix)
        kernel = cl.Kernel(build.program, "search")
        kernel.set_scalar_arg_dtypes(_ARGUMENT_TYPES)
        return kernel

    def _store_tables(self, sieve: Sieve) -> tuple[Any, ...]:
        def store(table: NDArray[Any]) -> cl.Buffer:
            flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
            return cl.Buffer(self._context, flags, hostbuf=table.tobytes() or b"unused")

        (patterns, words), walks = sieve.patterns, sieve.walks
        return store(patterns), store(words), store(walks), len(patterns), len(walks)

    def start(self, batch: Batch) -> Callable[[], Report]:
        lane, grid, count = self._lanes[0], batch.sieve.grid, len(batch.corners)
        self._lanes.reverse()
        limbs, per_launch = limbs_for(grid.bits), -(-count // _LAUNCHES)
        with explaining_errors(self._device):
            kernel, tables = self._kernel(limbs, bool(grid.form)), self._tables(batch.sieve)
            loads = lane.load(batch)
            kernel.set_args(
                *(lane.corners, lane.mask, lane.report),
                *(count, *tables),
                *(batch.mask.rows, grid.columns, grid.column_step, grid.row_step),
                *(*(grid.form or (0, 0)), grid.split),
                *Schedule.of(grid.modulus.exponent, limbs),
                *(batch.target, batch.near),
            )
            launches = []
            for first in range(0, count, per_launch):
                shape = min(per_launch, count - first) * _THREADS, _THREADS, first * _THREADS
                size, group, offset = ((number,) for number in shape)
                launches.append(cl.enqueue_nd_range_kernel(lane.queue, kernel, size, group, offset))
            lane.queue.flush()
        return partial(self._collect, lane, count, launches, loads)

    def _collect(
        self, lane: _Lane, count: int, launches: list[cl.Event], loads: list[cl.Event]
    ) -> Report:
        with explaining_errors(self._device):
            sleep_until(launches[-1], self._nap)
            start, end = launches[0].profile.start, launches[-1].profile.end
            # A driver may count the wait for the other lane, or run both lanes side by side.
            seconds = max(end - max(start, self._latest_end), (end - start) / 2) / 1e9
            # The other lane has work, so oversleeping by a part of a batch is free.
            self._latest_end, self._nap = end, seconds / 4
            return lane.read_report(count, seconds)

    def close(self) -> None:
        """Let go of the device's memory now, though a cycle of references keeps this object."""
        self._tables.cache_clear()
        self._kernel.cache_clear()
        self._lanes.clear()
        vars(self).pop("_context", None)
