"""Feed a command queue, and wait for it without spinning a core."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl

from prp.gpu.loader import launch_quickly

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


class PatientQueue:
    """Keeps two batches of launches in flight, and sleeps: NVIDIA's blocking calls all spin."""

    def __init__(self, context: cl.Context) -> None:
        self.raw = cl.CommandQueue(context)
        self._batch_size, self._launches = 1, 0
        self._previous_batch: cl.Event | None = None
        self._period, self._period_began = 0.0, time.perf_counter()

    def launch(self, launches: Sequence[Launch], repeats: int = 1) -> None:
        table = np.array(
            [(one.kernel.int_ptr, *one.size, *one.group) for one in launches], np.int64
        )
        while repeats:
            now = min(repeats, max(1, (self._batch_size - self._launches) // len(launches)))
            begun = launch_quickly(self.raw, table, now)
            for number in range(begun, now * len(launches)):  # after a failure, this names it
                one = launches[number % len(launches)]
                cl.enqueue_nd_range_kernel(self.raw, one.kernel, one.size, one.group)
            repeats, self._launches = repeats - now, self._launches + now * len(launches)
            if self._launches + len(launches) > self._batch_size:
                self._end_batch()

    def _mark(self) -> cl.Event:
        marker = cl.enqueue_marker(self.raw)
        self.raw.flush()
        return marker

    def _end_batch(self) -> None:
        previous, self._previous_batch = self._previous_batch, self._mark()
        if previous is not None:
            # A whole batch waits behind that one, so oversleeping by a part of it is free.
            _sleep_until(previous, 0.6 * self._period)
            self._period = time.perf_counter() - self._period_began
            fitting = int(self._launches * _BATCH_SECONDS / max(self._period, 1e-6))
            self._batch_size = min(fitting, 2 * self._launches, _LARGEST_BATCH)
        self._launches, self._period_began = 0, time.perf_counter()

    def drain(self) -> None:
        _sleep_until(self._mark(), 0)
        self._previous_batch, self._launches = None, 0


def _sleep_until(event: cl.Event, nap: float) -> None:
    start = time.perf_counter()
    while (status := event.command_execution_status) > cl.command_execution_status.COMPLETE:
        waited = time.perf_counter() - start
        time.sleep(min(max(nap, waited / 16, _SHORTEST_NAP), _LONGEST_NAP))
    if status < 0:
        event.wait()  # raises the driver's error
