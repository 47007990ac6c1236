"""A quick measure of a device's arithmetic in each field, without building the real kernels."""

from functools import cache

import pyopencl as cl

from prp.gpu import program, source
from prp.gpu.device import Device, explaining_errors
from prp.gpu.variant import Dialect
from prp.transform.fields import Field

_THREADS_PER_UNIT, _TELLING_SECONDS, _RUNS = 4096, 0.0002, 7
_TIMED = cl.command_queue_properties.PROFILING_ENABLE


@cache
def seconds_per_point(device: Device, field: Field, dialect: Dialect) -> float:
    """Time a few butterflies and a twiddle. Only the ratio between fields means anything."""
    threads = _THREADS_PER_UNIT * device.limits.units
    with explaining_errors(device):
        context = cl.Context([device.handle])
        queue = cl.CommandQueue(context, properties=_TIMED)
        build = program.build(context, device, source.probe_source(field, dialect), dialect)
        kernel = cl.Kernel(build.program, "probe")
        kernel.set_scalar_arg_dtypes([None, None, "uint32"])
        twiddles, points = (
            cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=bytes(count * field.point_bytes))
            for count in (2, 2 * threads)
        )

        def seconds(rounds: int) -> float:
            """Short runs, by the device's own clock, leave out other processes' turns on it."""
            runs = [kernel(queue, (threads,), None, twiddles, points, rounds) for _ in range(_RUNS)]
            queue.finish()
            return float(min(run.profile.end - run.profile.start for run in runs) / 1e9)

        rounds = 8
        while (taken := seconds(rounds)) < _TELLING_SECONDS and rounds < 2**16:
            rounds *= 2
        return max(taken, 1e-9) / (rounds * threads)
