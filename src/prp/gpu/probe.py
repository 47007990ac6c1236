"""A quick measure of a device's arithmetic in each ring, without building the real kernels."""

import time
from functools import cache

import pyopencl as cl

from prp.gpu import program
from prp.gpu.device import Device, explaining_errors
from prp.gpu.variant import Dialect
from prp.rings.base import Ring

_THREADS_PER_UNIT, _TELLING_SECONDS = 4096, 0.004


@cache
def seconds_per_point(device: Device, ring: Ring, dialect: Dialect) -> float:
    """Time a few butterflies and a twiddle. Only the ratio between rings means anything."""
    threads = _THREADS_PER_UNIT * device.limits.units
    with explaining_errors(device):
        context = cl.Context([device.handle])
        queue, source = cl.CommandQueue(context), program.assemble_probe(ring, dialect)
        kernel = cl.Kernel(program.build(context, device, source, dialect).program, "probe")
        kernel.set_scalar_arg_dtypes([None, "uint32"])
        zeros = bytes(4 * threads * ring.point_bytes)
        points = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=zeros)

        def seconds(rounds: int) -> float:
            start = time.perf_counter()
            kernel(queue, (threads,), None, points, rounds).wait()
            return time.perf_counter() - start

        rounds = 1
        while min(seconds(rounds), seconds(rounds)) < _TELLING_SECONDS and rounds < 2**20:
            rounds *= 4
        return min(seconds(rounds) for _ in range(3)) / (rounds * threads)
