"""Many spectra in a few large buffers, and the launch that sums their products."""

import itertools
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from pyopencl.tools import ImmediateAllocator

from prp.errors import DeviceMemoryError
from prp.gpu.device import Device
from prp.gpu.queue import Launch, PatientQueue

BUFFERS = 4  # as in slots.cl
_ALIGNMENT = 4096  # of a slot, which is more than any driver asks of a sub-buffer
_MOST_THREADS = 256
_PATCH_WIDTHS = (32, 16, 8)  # in points
_POINT_BYTES = 16  # in the largest field
# Windows resets a card on which one launch takes two seconds.
_PRODUCTS_PER_LAUNCH = 2**33


class Place(NamedTuple):
    """Where a slot is. slots.cl explains the code."""

    buffers: tuple[cl.Buffer, ...]
    code: int


def new_slots(
    queue: PatientQueue, device: Device, count: int, size: int
) -> list[tuple[cl.Buffer, Place]]:
    """Give each slot as a buffer of its own, with its place in the bank."""
    pitch, per_buffer = -(-size // _ALIGNMENT) * _ALIGNMENT, -(-count // BUFFERS)
    if pitch * per_buffer > device.handle.max_mem_alloc_size:
        raise DeviceMemoryError(f"{device} allows no buffer as large as {count} spectra need.")
    counts = [len(range(first, count, BUFFERS)) for first in range(BUFFERS)]
    buffers: tuple[Any, ...] = tuple(ImmediateAllocator(queue.raw)(pitch * n or 4) for n in counts)
    places = [(index % BUFFERS, index // BUFFERS * pitch) for index in range(count)]
    return [
        (buffers[which].get_sub_region(offset, size), Place(buffers, offset + which))
        for which, offset in places
    ]


class Convolver:
    """Launches `convolve` of bank.cl. A thread of it works out `run` outputs at one point."""

    def __init__(
        self,
        program: cl.Program,
        queue: PatientQueue,
        device: Device,
        allocate: Callable[[int], cl.Buffer],
        *,
        roots: cl.Buffer | None,
        points: int,
        run: int,
    ) -> None:
        self._queue, self._allocate, self._roots = queue, allocate, roots
        self._points, self._run = points, run
        self._kernel = cl.Kernel(program, "convolve")
        allowed = device.most_threads(self._kernel)
        self._most_threads = min(allowed, _MOST_THREADS, device.limits.threads)
        self._most_local_bytes = device.limits.local_bytes
        # PyOpenCL waits for a copy when its event is dropped, so the latest are kept.
        self._copies: deque[cl.Event] = deque(maxlen=16)

    def _local_bytes(self, runs: int, width: int) -> int:
        return (2 * runs + 1) * width * self._run * _POINT_BYTES

    def _group_shape(self, outputs: int) -> tuple[int, int]:
        """Give a work-group's threads for each point, and its points.

        If it has no room for all the outputs at once, it takes them in a few equal parts.
        """
        choices = (-(-outputs // (self._run * parts)) for parts in range(1, outputs + 1))
        return next(
            (runs, width)
            for runs, width in itertools.product(choices, _PATCH_WIDTHS)
            if runs * width <= self._most_threads
            and self._local_bytes(runs, width) < self._most_local_bytes
        )

    def _upload(self, places: Sequence[Place]) -> cl.Buffer:
        assert all(place.buffers is places[0].buffers for place in places)
        codes = np.array([place.code for place in places], np.uint64)
        buffer = self._allocate(8 << len(codes).bit_length())  # few sizes, for the pool's sake
        self._copies.append(cl.enqueue_copy(self._queue.raw, buffer, codes, is_blocking=False))
        return buffer

    def convolve(
        self, outputs: Sequence[Place], coefficients: Sequence[Place], terms: Sequence[Place]
    ) -> None:
        runs, width = self._group_shape(len(outputs))
        threads, room = runs * width, cl.LocalMemory(self._local_bytes(runs, width))
        places = self._upload([*coefficients, *terms, *outputs])
        patches = -(-self._points // width)
        at_once = -(-_PRODUCTS_PER_LAUNCH // (len(coefficients) * len(outputs) * width))
        for first in range(0, patches, at_once):
            sizes = np.array([len(coefficients) - 1, len(outputs), width, first], np.uint32)
            args: tuple[Any, ...] = (*outputs[0].buffers, places, self._roots, room, *sizes)
            self._kernel.set_args(*args)
            size = min(at_once, patches - first) * threads, 1
            self._queue.launch_long(Launch("convolve", self._kernel, args, size, (threads, 1)))
