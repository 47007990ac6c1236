"""The two OpenCL calls that pyopencl does not offer as prp needs them.

Every object of an installable driver (cl_khr_icd) begins with a pointer to the driver's table
of functions, whose order that extension fixes.
"""

import ctypes
from ctypes import c_int, c_size_t, c_uint, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prp.system.jit import call_address, entry

_GET_DEVICE_INFO, _ENQUEUE_ND_RANGE_KERNEL = 3, 59


def _function_address(owner: Any, index: int) -> int:
    return int(ctypes.cast(owner.int_ptr, ctypes.POINTER(ctypes.POINTER(c_void_p)))[0][index])


def query_16_bytes(device: Any, query: int) -> bytes | None:
    answer = ctypes.create_string_buffer(16)
    get_info = ctypes.CFUNCTYPE(c_int)(_function_address(device, _GET_DEVICE_INFO))
    failed = get_info(c_void_p(device.int_ptr), c_uint(query), c_size_t(16), answer, None)
    return None if failed else answer.raw


@entry
def _enqueue_all(enqueue: int, queue: int, launches: NDArray[np.int64], repeats: int) -> int:
    for done in range(repeats * len(launches)):
        launch = launches[done % len(launches)]
        size, group = np.int64(launch[1:].ctypes.data), np.int64(launch[3:].ctypes.data)
        if call_address(enqueue, (queue, launch[0], 2, 0, size, group, 0, 0, 0)):
            return done
    return repeats * len(launches)


class QuickLauncher:
    """Launches kernels from compiled code, and asks for no events.

    pyopencl asks for one with every launch, which costs an H100 2 microseconds each time.
    """

    def __init__(self, queue: Any) -> None:
        self._enqueue, self._queue = _function_address(queue, _ENQUEUE_ND_RANGE_KERNEL), queue

    def __call__(self, launches: NDArray[np.int64], repeats: int) -> int:
        """Take rows of (kernel, *size, *group). Give how many began before any failed."""
        return _enqueue_all(self._enqueue, self._queue.int_ptr, launches, repeats)
