"""Feed a command queue, and wait for it without spinning a core."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from prp.gpu.loader import Table, launch_quickly

_BATCH_SECONDS = 0.02
_LARGEST_BATCH = 224  # launches; NVIDIA's driver spins once its queue holds about 500
_SHORTEST_NAP, _LONGEST_NAP = 50e-6, 0.015


@dataclass(frozen=True)
class Launch:
    name: str
    kernel: cl.Kernel
    args: tuple[Any, ...]
    size: tuple[int, int]
    group: tuple[int, int]
    operands: int = 0  # how many of the first arguments are buffers that each run sets anew
    # The arguments that may change with each repeat: rows of (index, bytes, column of its values).
    changing: tuple[tuple[int, int, int], ...] = ()


class _Batch(NamedTuple):
    end: cl.Event
    launches: int
    has_long_launch: bool


class PatientQueue:
    """Keeps two batches of launches in flight, and sleeps: NVIDIA's blocking calls all spin."""

    def __init__(self, context: cl.Context) -> None:
        self.raw = cl.CommandQueue(context)
        self._batch_size, self._seconds_per_launch = 1, 0.0
        self._launches, self._has_long_launch = 0, False  # of the batch that is being filled
        self._latest_batch: _Batch | None = None
        self._woke = time.perf_counter()

    def launch(self, launches: Sequence[Launch], values: Table) -> None:
        """Repeat the launches for each row of `values`. If the rows are empty, nothing changes."""
        table = np.array(
            [(one.kernel.int_ptr, *one.size, *one.group) for one in launches], np.int64
        )
        changing = launches if values.size else ()
        places = [(one.kernel.int_ptr, *place) for one in changing for place in one.changing]
        place_table = np.array(places, np.int64).reshape(-1, 4)
        while len(values):
            now = min(len(values), max(1, (self._batch_size - self._launches) // len(launches)))
            begun = launch_quickly(self.raw, table, place_table, values[:now])
            for number in range(begun, now * len(launches)):  # after a failure, this names it
                one = launches[number % len(launches)]
                cl.enqueue_nd_range_kernel(self.raw, one.kernel, one.size, one.group)
            values, self._launches = values[now:], self._launches + now * len(launches)
            if self._launches + len(launches) > self._batch_size:
                self._end_batch()

    def launch_long(self, launch: Launch) -> None:
        """Launch a kernel that may take as long as many batches.

        Its time says nothing about theirs. If it counted, the naps after it would idle the device.
        """
        cl.enqueue_nd_range_kernel(self.raw, launch.kernel, launch.size, launch.group)
        self._has_long_launch = True

    def _mark(self) -> cl.Event:
        marker = cl.enqueue_marker(self.raw)
        self.raw.flush()
        return marker

    def _end_batch(self) -> None:
        batch = _Batch(self._mark(), self._launches, self._has_long_launch)
        earlier, self._latest_batch = self._latest_batch, batch
        if earlier:
            # A whole batch waits behind that one, so oversleeping by a part of it is free.
            sleep_until(earlier.end, 0.6 * batch.launches * self._seconds_per_launch)
        woke_before, self._woke = self._woke, time.perf_counter()
        if earlier and not earlier.has_long_launch:
            self._seconds_per_launch = max(self._woke - woke_before, 1e-6) / earlier.launches
            fitting = int(_BATCH_SECONDS / self._seconds_per_launch)
            self._batch_size = min(fitting, 2 * batch.launches, _LARGEST_BATCH)
        self._launches, self._has_long_launch = 0, False

    def drain(self) -> None:
        sleep_until(self._mark(), 0)
        self._latest_batch, self._launches, self._has_long_launch = None, 0, False


def sleep_until(event: cl.Event, nap: float) -> None:
    start = time.perf_counter()
    while (status := event.command_execution_status) > cl.command_execution_status.COMPLETE:
        waited = time.perf_counter() - start
        time.sleep(min(max(nap, waited / 16, _SHORTEST_NAP), _LONGEST_NAP))
    if status < 0:
        event.wait()  # raises the driver's error
