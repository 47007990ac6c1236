"""Many spectra in a few large buffers, and the two ways to multiply polynomials of them."""

import itertools
import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray
from pyopencl.tools import ImmediateAllocator

from prp.engine import line_length
from prp.errors import DeviceMemoryError
from prp.gpu.device import Device
from prp.gpu.layout import as_elems
from prp.gpu.queue import Launch, PatientQueue
from prp.gpu.source import largest_across_radix
from prp.transform import across
from prp.transform.rings import Ring

BUFFERS = 4  # as in slots.cl
_ALIGNMENT = 4096  # of a slot, which is more than any driver asks of a sub-buffer
_MOST_THREADS = 256
_PATCH_WIDTHS = (32, 16, 8)  # in points
_POINT_BYTES = 16  # in the largest field
# Windows resets a card on which one launch takes two seconds. So launches start small enough for
# any card, and grow by a factor of four while they take less than this.
_FIRST_PRODUCTS, _SHORT_LAUNCH_SECONDS = 2**24, 0.01
_SLOW_LAUNCHES = 3  # end the growth; a single one may have been slow by chance
_ENTRY_POINTS = 4  # of a frequency in the room: both sides, of both polynomials
_FREQUENCY_MULTIPLE = 16  # so that neighbouring threads read whole cache lines
_ONCE = np.empty((1, 0), np.int64)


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


class Uploader:
    """Copies short lists to the device, without waiting for it."""

    def __init__(self, queue: PatientQueue, allocate: Callable[[int], cl.Buffer]) -> None:
        self._queue, self._allocate = queue, allocate
        # PyOpenCL waits for a copy when its event is dropped, so the latest are kept.
        self._copies: deque[cl.Event] = deque(maxlen=16)

    def array(self, array: NDArray[Any]) -> cl.Buffer:
        buffer = self._allocate(1 << array.nbytes.bit_length())  # few sizes, for the pool's sake
        self._copies.append(cl.enqueue_copy(self._queue.raw, buffer, array, is_blocking=False))
        return buffer

    def places(self, places: Sequence[Place]) -> tuple[cl.Buffer, ...]:
        """Give the arguments by which a kernel finds these slots."""
        assert all(place.buffers is places[0].buffers for place in places)
        codes = np.array([place.code for place in places], np.uint64)
        return (*places[0].buffers, self.array(codes))


class PlainSums:
    """Launches `convolve` of bank.cl. A thread of it works out `run` outputs at one point."""

    def __init__(
        self,
        program: cl.Program,
        queue: PatientQueue,
        device: Device,
        upload: Uploader,
        *,
        roots: cl.Buffer | None,
        points: int,
        run: int,
    ) -> None:
        self._queue, self._upload, self._roots = queue, upload, roots
        self._points, self._run = points, run
        self._kernel = cl.Kernel(program, "convolve")
        allowed = device.most_threads(self._kernel)
        self._most_threads = min(allowed, _MOST_THREADS, device.limits.threads)
        self._most_local_bytes = device.limits.local_bytes
        self._products_per_launch, self._slow_launches = _FIRST_PRODUCTS, 0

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

    def convolve(
        self, outputs: Sequence[Place], coefficients: Sequence[Place], terms: Sequence[Place]
    ) -> None:
        runs, width = self._group_shape(len(outputs))
        threads, room = runs * width, cl.LocalMemory(self._local_bytes(runs, width))
        places = self._upload.places([*coefficients, *terms, *outputs])
        patches, first = -(-self._points // width), 0
        while first < patches:
            at_once = -(-self._products_per_launch // (len(coefficients) * len(outputs) * width))
            sizes = np.array([len(coefficients) - 1, len(outputs), width, first], np.uint32)
            args: tuple[Any, ...] = (*places, self._roots, room, *sizes)
            self._kernel.set_args(*args)
            size = min(at_once, patches - first) * threads, 1
            launch = Launch("convolve", self._kernel, args, size, (threads, 1))
            first += at_once
            if self._slow_launches < _SLOW_LAUNCHES and first < patches:
                self._launch_and_grow(launch)
            else:
                self._queue.launch_long(launch)

    def _launch_and_grow(self, launch: Launch) -> None:
        self._queue.drain()
        began = time.perf_counter()
        self._queue.launch_long(launch)
        self._queue.drain()
        if time.perf_counter() - began < _SHORT_LAUNCH_SECONDS:
            self._products_per_launch *= 4
        else:
            self._slow_launches += 1


class AcrossTransform:
    """Launches the kernels of across.cl, for as many frequencies at a time as its room holds."""

    def __init__(
        self,
        program: cl.Program,
        queue: PatientQueue,
        device: Device,
        upload: Uploader,
        *,
        roots: cl.Buffer | None,
        points: int,
        ring: Ring,
    ) -> None:
        self._queue, self._device, self._upload, self._roots = queue, device, upload, roots
        self._frequencies, self._ring = points // 2, ring
        self._kernels = {name: cl.Kernel(program, name) for name in ("gather", "across", "scatter")}
        allowed = map(device.most_threads, self._kernels.values())
        self._threads = min(*allowed, _MOST_THREADS, device.limits.threads)
        self._twiddles: dict[int, cl.Buffer] = {}
        self._room: Any = None

    def make_room(self, length: int) -> None:
        """Allow for lines of this length, or raise MemoryError."""
        size = length * across.room_bytes(2 * self._frequencies * self._ring.point_bytes)
        if size > self._device.handle.max_mem_alloc_size:
            raise DeviceMemoryError(
                f"{self._device} allows no buffer for lines of {length} points."
            )
        if self._room is None or self._room.size < size:
            self._room = None  # so that the old and the new are never both in memory
            self._room = ImmediateAllocator(self._queue.raw)(size)

    def _twiddles_for(self, radices: tuple[int, ...]) -> cl.Buffer:
        length, parts = math.prod(radices), []
        if length not in self._twiddles:
            for field in self._ring.fields:
                scale = field.roots(1, [[0], [0]], divisor=length)
                table = np.concatenate([across.line_twiddles(field, radices), scale], axis=1)
                parts.append(as_elems(field, table).ravel().view(np.uint8))
            self._twiddles[length] = self._upload.array(np.concatenate(parts))
        return self._twiddles[length]

    def _launch(self, name: str, threads: int, *given: Any) -> None:
        args = (self._room, *(np.uint32(one) if isinstance(one, int) else one for one in given))
        self._kernels[name].set_args(*args)
        size, group = (threads + -threads % self._threads, 1), (self._threads, 1)
        self._queue.launch([Launch(name, self._kernels[name], args, size, group)], _ONCE)

    def convolve(
        self,
        outputs: Sequence[Place],
        first: Sequence[Place],
        second: Sequence[Place],
        start: int,
        between: Callable[[], None],
    ) -> None:
        counts = len(first), len(second), len(outputs)
        length = line_length(len(outputs), len(first), len(second), start)
        self.make_room(length)
        radices = across.line_radices(length, largest_across_radix(self._ring))
        stages = [(radix, math.prod(radices[:i])) for i, radix in enumerate(radices)]
        twiddles = self._twiddles_for(radices)
        slots = self._roots, *self._upload.places([*first, *second, *outputs])
        at_once = self._room.size // (length * _ENTRY_POINTS * self._ring.point_bytes)
        at_once -= at_once % _FREQUENCY_MULTIPLE
        for lowest in range(0, self._frequencies, at_once):
            between()
            count = min(at_once, self._frequencies - lowest)
            self._launch("gather", 2 * length * count, length, count, lowest, *slots, *counts)
            for back in (0, 1):
                for radix, blocks in stages[::-1] if back else stages:
                    threads = (2 if back else _ENTRY_POINTS) * count * length // radix
                    self._launch("across", threads, length, count, twiddles, radix, blocks, back)
            ends = twiddles, len(first) + len(second), start, len(outputs)
            self._launch("scatter", len(outputs) * count, length, count, lowest, *slots, *ends)
