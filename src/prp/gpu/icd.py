"""The two OpenCL calls that pyopencl does not offer as prp needs them.

Every object of an installable driver (cl_khr_icd) begins with a pointer to the driver's table
of functions, whose order that extension fixes.
"""

import ctypes
from collections.abc import Callable
from ctypes import c_int, c_size_t, c_uint, c_void_p
from functools import partial
from typing import Any

_GET_DEVICE_INFO, _ENQUEUE_ND_RANGE_KERNEL = 3, 59


def _function(owner: Any, index: int) -> Any:
    """No argument types are declared: converting them would cost more than the call."""
    table = ctypes.cast(owner.int_ptr, ctypes.POINTER(ctypes.POINTER(c_void_p)))[0]
    return ctypes.CFUNCTYPE(c_int)(table[index])


def query_16_bytes(device: Any, query: int) -> bytes | None:
    answer = ctypes.create_string_buffer(16)
    arguments = c_void_p(device.int_ptr), c_uint(query), c_size_t(16), answer, None
    return None if _function(device, _GET_DEVICE_INFO)(*arguments) else answer.raw


def eventless_launch(
    queue: Any, kernel: Any, size: tuple[int, int], group: tuple[int, int]
) -> Callable[[], int]:
    """Give a function that launches a kernel and returns OpenCL's status.

    pyopencl asks for an event with every launch, which costs an H100 2 microseconds each time.
    """
    handles = c_void_p(queue.int_ptr), c_void_p(kernel.int_ptr)
    sizes = (c_size_t * 2)(*size), (c_size_t * 2)(*group)
    enqueue = _function(queue, _ENQUEUE_ND_RANGE_KERNEL)
    return partial(enqueue, *handles, 2, None, *sizes, 0, None, None)
