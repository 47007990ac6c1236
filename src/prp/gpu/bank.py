"""Many spectra in a few large buffers, and the launches that work on lists of them."""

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
_MOST_THREADS, _NARROWEST_TILE = 256, 8  # eight points fill a cache line
_GROUPS_PER_UNIT = 16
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


class ListKernels:
    """`untangle` and `convolve` of bank.cl. A thread of the latter works out `run` outputs."""

    def __init__(
        self,
        program: cl.Program,
        queue: PatientQueue,
        device: Device,
        allocate: Callable[[int], cl.Buffer],
        *,
        points: int,
        run: int,
    ) -> None:
        self._queue, self._device, self._allocate = queue, device, allocate
        self._points, self._run = points, run
        self._untangle, self._convolve = (cl.Kernel(program, n) for n in ("untangle", "convolve"))
        # PyOpenCL waits for a copy when its event is dropped, so the latest are kept.
        self._copies: deque[cl.Event] = deque(maxlen=16)

    def _most_threads(self, kernel: cl.Kernel) -> int:
        query = cl.kernel_work_group_info.WORK_GROUP_SIZE
        most: Any = kernel.get_work_group_info(query, self._device.handle)
        return int(min(most, _MOST_THREADS, self._device.limits.threads))

    def _list(self, places: Sequence[Place]) -> tuple[cl.Buffer, ...]:
        """Give the first arguments of either kernel."""
        assert all(place.buffers is places[0].buffers for place in places)
        codes = np.array([place.code for place in places], np.uint64)
        buffer = self._allocate(8 << len(codes).bit_length())  # few sizes, for the pool's sake
        self._copies.append(cl.enqueue_copy(self._queue.raw, buffer, codes, is_blocking=False))
        return (*places[0].buffers, buffer)

    def _launch(self, kernel: cl.Kernel, groups: int, threads: int, *args: Any) -> None:
        kernel.set_args(*(np.uint32(arg) if isinstance(arg, int) else arg for arg in args))
        name = kernel.function_name
        self._queue.launch([Launch(name, kernel, args, (groups * threads, 1), (threads, 1))])

    def untangle(self, places: Sequence[Place], roots: cl.Buffer, back: bool) -> None:
        threads = self._most_threads(self._untangle)
        groups = -(-self._points // (2 * threads))
        self._launch(self._untangle, groups, threads, *self._list(places), len(places), roots, back)

    def convolve(
        self, outputs: Sequence[Place], coefficients: Sequence[Place], terms: Sequence[Place]
    ) -> None:
        threads, places = self._most_threads(self._convolve), [*coefficients, *terms, *outputs]
        # Each of a point's threads takes one run of outputs. It takes `run` of them to fetch ahead.
        wanted = max(self._run, -(-len(outputs) // self._run))
        runs = min(wanted, max(1, threads // _NARROWEST_TILE))
        width = 1 << (threads // runs).bit_length() - 1
        threads = runs * width
        lists = (*self._list(places), cl.LocalMemory(8 * len(places)))
        sizes = len(coefficients) - 1, len(outputs)
        piece = -(-_PRODUCTS_PER_LAUNCH // (len(coefficients) * len(outputs) * width)) * width
        for first in range(0, self._points, piece):
            end = min(first + piece, self._points)
            groups = min(-(-(end - first) // width), _GROUPS_PER_UNIT * self._device.limits.units)
            self._launch(self._convolve, groups, threads, *lists, *sizes, first, end, width)
