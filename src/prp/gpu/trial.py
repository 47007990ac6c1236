"""Trial factoring in OpenCL: one kernel, with a launch for each batch."""

import logging
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import cycle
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
_REGISTERS = 64
_ARGUMENT_TYPES: list[Any] = [None] * 7 + [np.uint32] * 4 + [np.uint64] * 2 + [np.uint32] * 7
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
        **{
            name: getattr(engine, name) for name in ("LIMB_BITS", "NEAR", "MOST_TILES", "MOST_HITS")
        },
    }
    own_files = [f"trial/{name}.cl" for name in ("sieve", "power", "search")]
    text = defines(constants) + kernel_files(*dialect_files(dialect), *own_files)
    return Source("trial", text, _REGISTERS)


class _Lane:
    """A queue with the buffers of one launch. With two, one launch fills the gaps of the other."""

    def __init__(self, context: cl.Context) -> None:
        self.queue = cl.CommandQueue(
            context, properties=cl.command_queue_properties.PROFILING_ENABLE
        )
        sizes = 16 * MOST_TILES, 4 * tiles.LINES * tiles.ROWS, 8 + 8 * MOST_TILES, 12 * MOST_HITS
        self.corners, self.mask, self.tallies, self.hits = (
            cl.Buffer(context, cl.mem_flags.READ_WRITE, size) for size in sizes
        )

    def read(self, buffer: cl.Buffer, rows: int, columns: int) -> NDArray[np.int64]:
        numbers = np.empty((rows, columns), np.uint32)
        if rows:
            cl.enqueue_copy(self.queue, numbers, buffer)
        return numbers.astype(np.int64)


class GpuTrialEngine:
    parallel_batches, power_sign = 1, -1
    batch_seconds = 0.016  # about one frame, so that the desktop stays smooth

    def __init__(self, device: Device, safe: bool = False) -> None:
        """A `safe` engine gives up all that is special to one vendor."""
        if device.limits.threads < _THREADS:
            raise DeviceError(
                f"Trial factoring needs work-groups of {_THREADS} threads, and {device} allows "
                f"only {device.limits.threads}. Use --backend cpu."
            )
        self._device = device
        self._dialect: Dialect = "portable" if safe else device.limits.dialect
        with explaining_errors(device):
            self._context = cl.Context([device.handle])
            self._lanes = cycle([_Lane(self._context) for _ in range(2)])
        self._kernel = lru_cache(maxsize=None)(self._build_kernel)
        self._tables = lru_cache(maxsize=4)(self._store_tables)
        self._nap, self._latest_end = 0.0, 0

    def _build_kernel(self, limbs: int, is_lattice: bool) -> cl.Kernel:
        source = trial_source(limbs, is_lattice, self._dialect)
        try:
            build = program.build(self._context, self._device, source, self._dialect)
        except program.BuildError:
            if self._dialect == "portable":
                raise
            log.warning("Inline assembly did not build on %s. Using plain C.", self._device)
            self._dialect = "portable"
            return self._build_kernel(limbs, is_lattice)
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
        lane, grid, count = next(self._lanes), batch.sieve.grid, len(batch.corners)
        limbs = limbs_for(grid.bits)
        inputs: dict[cl.Buffer, NDArray[Any]] = {
            lane.corners: batch.corners,
            lane.mask: batch.mask.words,
            lane.tallies: np.zeros((1 + count, 2), np.uint32),
        }
        with explaining_errors(self._device):
            kernel, tables = self._kernel(limbs, bool(grid.form)), self._tables(batch.sieve)
            copies = [
                cl.enqueue_copy(lane.queue, buffer, array, is_blocking=False)
                for buffer, array in inputs.items()
            ]
            kernel.set_args(
                *(lane.corners, lane.mask, lane.tallies, lane.hits, *tables),
                *(batch.mask.rows, grid.columns, grid.column_step, grid.row_step),
                *(*(grid.form or (0, 0)), grid.split),
                *Schedule.of(grid.modulus.exponent, limbs),
                *(batch.target, 2**batch.compared_bits - 1),
            )
            launch = cl.enqueue_nd_range_kernel(
                lane.queue, kernel, (count * _THREADS,), (_THREADS,)
            )
            lane.queue.flush()
        return partial(self._collect, lane, count, launch, copies)

    def _collect(self, lane: _Lane, count: int, launch: cl.Event, copies: list[Any]) -> Report:
        """`copies` is kept until now, since pyopencl waits for a copy when its event is dropped."""
        with explaining_errors(self._device):
            sleep_until(launch, self._nap)
            tallies = lane.read(lane.tallies, 1 + count, 2)
            hits = lane.read(lane.hits, min(int(tallies[0, 0]), MOST_HITS), 3)
            start, end = launch.profile.start, launch.profile.end
        # A driver may count the wait for the other lane, or run both launches side by side.
        seconds = max(end - max(start, self._latest_end), (end - start) / 2) / 1e9
        self._latest_end = end
        # The other lane has work, so oversleeping by a part of a launch is free.
        self._nap = min(seconds, self.batch_seconds) / 4
        return Report(tallies[1:, 0] - 1, tallies[1:, 1], hits, seconds)

    def close(self) -> None:
        self._tables.cache_clear()
        self._kernel.cache_clear()
