"""The OpenCL calls that pyopencl does not offer as prp needs them.

They go to the same library that pyopencl calls, the loader, which finds each object's driver.
A driver's own table of functions is no short cut: from cl_khr_icd 2.0 on, it may be empty.
"""

import ctypes
import sys
from ctypes import c_size_t, c_uint, c_void_p
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pyopencl import _cl

from prp.errors import DeviceError
from prp.system.jit import call_address, entry

Table: TypeAlias = NDArray[np.int64]


def _loader_path() -> str:
    if sys.platform != "win32":
        return str(_cl.__file__)  # a name is also sought in the libraries that this was linked with
    # pyopencl's wheel brings a loader of its own, and the system may have none.
    bundled = Path(_cl.__file__).parent.with_suffix(".libs").glob("opencl*.dll")
    return str(next(bundled, "OpenCL.dll"))


_LOADER = ctypes.CDLL(_loader_path())
_ENQUEUE, _SET_ARGUMENT = [
    ctypes.cast(function, c_void_p).value or 0
    for function in (_LOADER.clEnqueueNDRangeKernel, _LOADER.clSetKernelArg)
]


def query_16_bytes(device: Any, query: int) -> bytes | None:
    answer, handle = ctypes.create_string_buffer(16), c_void_p(device.int_ptr)
    failed = _LOADER.clGetDeviceInfo(handle, c_uint(query), c_size_t(16), answer, None)
    return None if failed else answer.raw


@entry
def _enqueue_all(
    enqueue: int, set_argument: int, queue: int, launches: Table, places: Table, values: Table
) -> int:
    for repeat, own_values in enumerate(values):
        for kernel, index, size, column in places:
            value = np.int64(own_values[column:].ctypes.data)
            if call_address(set_argument, (kernel, index, size, value)):
                return -1
        for done, launch in enumerate(launches):
            size, group = np.int64(launch[1:].ctypes.data), np.int64(launch[3:].ctypes.data)
            if call_address(enqueue, (queue, launch[0], 2, 0, size, group, 0, 0, 0)):
                return repeat * len(launches) + done
    return len(values) * len(launches)


def launch_quickly(queue: Any, launches: Table, places: Table, values: Table) -> int:
    """Launch rows of (kernel, *size, *group), once for each row of `values`.

    Each row of `places` is (kernel, argument, bytes, column of `values`), and sets that argument
    first. Give how many launches began before any failed.

    This asks for no events. pyopencl does, which costs an H100 2 microseconds for each launch.
    """
    begun = _enqueue_all(_ENQUEUE, _SET_ARGUMENT, queue.int_ptr, launches, places, values)
    if begun < 0:
        raise DeviceError("The OpenCL driver refused a kernel's argument. Update the driver.")
    return begun
