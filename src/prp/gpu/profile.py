"""Time each kernel of an iteration by the device's own clock."""

import statistics
from collections.abc import Callable
from functools import partial

import pyopencl as cl

from prp.gpu.device import explaining_errors
from prp.gpu.engine import GpuEngine
from prp.gpu.queue import Launch
from prp.transform.passes import COPY_BYTES, Cost, Pass

_REPEATS = 15


def _median_seconds(queue: cl.CommandQueue, steps: list[Callable[[], cl.Event]]) -> list[float]:
    rounds = [[step() for step in steps] for _ in range(_REPEATS)]
    queue.finish()
    return [
        statistics.median(event.profile.end - event.profile.start for event in events) / 1e9
        for events in zip(*rounds, strict=True)
    ]


def profile(engine: GpuEngine, x: cl.Buffer) -> tuple[list[Cost], Cost]:
    """Give the cost of each launch in a squaring of x, and that of a plain copy."""
    engine.square(x, 2)  # sets every argument, and leaves x in the matrix
    engine.wait()
    ring, points, variant = engine.plan.ring, engine.plan.length // 2, engine.variant
    fused = engine.between_products == [Pass.FUSED]
    seam = variant.spans / variant.strips if fused else 1  # the share that passes through digits
    start_spans = seam * 1.75  # read digits and carries, write the matrix
    carry = 2 - seam * 0.25 + (start_spans if fused and variant.carry == "relay" else 0)
    traffic = {"carry": carry, "columns": start_spans if fused else 1.5, "settle": 1.25}

    def cost(launch: Launch, seconds: float) -> Cost:
        moved = points * ring.point_bytes * traffic.get(launch.name, 2)
        return Cost(launch.name, seconds, int(moved))

    launches = [
        one
        for step in (*engine.between_products, Pass.SQUARE)
        for one in engine.launches.of_pass[step]
    ]
    with explaining_errors(engine.device):
        context = engine.queue.raw.context
        queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
        enqueue = cl.enqueue_nd_range_kernel
        times = _median_seconds(
            queue, [partial(enqueue, queue, one.kernel, one.size, one.group) for one in launches]
        )
        size = min(COPY_BYTES, engine.device.memory // 8)
        source, target = (cl.Buffer(context, cl.mem_flags.READ_WRITE, size) for _ in range(2))
        (copy_time,) = _median_seconds(queue, [partial(cl.enqueue_copy, queue, target, source)])
    costs = [cost(one, seconds) for one, seconds in zip(launches, times, strict=True)]
    return costs, Cost("copy", copy_time, 2 * size)
