"""The queue of launches, on a simulated device with a simulated clock."""

from types import SimpleNamespace

import numpy as np
import pytest

from prp.gpu import queue


class SimulatedDevice:
    """A kernel's handle is its duration. All times are in microseconds."""

    def __init__(self):
        self.now = self.free_at = self.worked = self.naps = 0

    def enqueue(self, duration):
        self.now += 6
        self.free_at = max(self.free_at, self.now) + duration
        self.worked += duration

    def launch_quickly(self, raw, table, places, values):
        for row in [*table] * len(values):
            self.enqueue(row[0])
        return len(values) * len(table)

    def sleep(self, seconds):
        self.now += seconds * 1e6
        self.naps += 1

    def marker(self, raw):
        reached_at = self.free_at
        status = property(lambda _: int(self.now < reached_at))
        return type("Event", (), {"command_execution_status": status})()


def lasting(microseconds):
    return queue.Launch("", SimpleNamespace(int_ptr=microseconds), (), (1, 1), (1, 1))


@pytest.fixture
def simulated(monkeypatch):
    device = SimulatedDevice()
    clock = SimpleNamespace(perf_counter=lambda: device.now / 1e6, sleep=device.sleep)
    monkeypatch.setattr(queue, "time", clock)
    monkeypatch.setattr(queue, "launch_quickly", device.launch_quickly)
    monkeypatch.setattr(queue.cl, "CommandQueue", lambda _: SimpleNamespace(flush=lambda: None))
    monkeypatch.setattr(queue.cl, "enqueue_marker", device.marker)
    monkeypatch.setattr(
        queue.cl, "enqueue_nd_range_kernel", lambda _, kernel, *__: device.enqueue(kernel.int_ptr)
    )
    return device


@pytest.mark.quick
@pytest.mark.parametrize("duration", [40, 100, 400, 1500, 9000])
@pytest.mark.parametrize("long_launches", [0, 1, 16])
def test_the_device_stays_busy_while_the_host_naps(simulated, duration, long_launches):
    patient = queue.PatientQueue(None)
    for _ in range(50):
        patient.launch([lasting(duration)] * 2, np.empty((100_000 // duration, 0)))
        for _ in range(long_launches):
            patient.launch_long(lasting(100_000 // long_launches))
    patient.drain()
    assert simulated.worked > 0.998 * simulated.now
    assert 0 < simulated.naps < simulated.now / 5000
