"""Feed a command queue, and wait for it without spinning a core."""

import time

import pyopencl as cl

_SHORTEST_NAP, _LONGEST_NAP = 50e-6, 0.02


class PatientQueue:
    """NVIDIA's driver spins in every blocking call, and in an enqueue once its queue is full."""

    def __init__(self, context: cl.Context) -> None:
        self.raw = cl.CommandQueue(context)
        self._previous_batch: cl.Event | None = None
        self._usual_wait = 0.0

    def end_batch(self, last: cl.Event) -> None:
        """Let this batch wait its turn, and return once the one before it is done."""
        self.raw.flush()
        previous, self._previous_batch = self._previous_batch, last
        if previous is not None:
            self._usual_wait = self._sleep_until(previous, self._usual_wait / 2)

    def drain(self) -> None:
        marker = cl.enqueue_marker(self.raw)
        self.raw.flush()
        self._sleep_until(marker, 0)

    def _sleep_until(self, event: cl.Event, nap: float) -> float:
        start = time.perf_counter()
        while (status := event.command_execution_status) > cl.command_execution_status.COMPLETE:
            waited = time.perf_counter() - start
            time.sleep(min(max(nap, waited / 16, _SHORTEST_NAP), _LONGEST_NAP))
            nap /= 2
        if status < 0:
            event.wait()  # raises the driver's error
        return time.perf_counter() - start
