"""How much of the processor other programs are using."""

import time

import psutil

from prp.system.processors import usable_cpus


def _seconds_used_by_others() -> float:
    times = psutil.cpu_times()
    return float(times.user + times.system + getattr(times, "nice", 0)) - time.process_time()


class OtherLoad:
    """It measures from the moment that it is made."""

    def __init__(self) -> None:
        self._began, self._used = time.monotonic(), _seconds_used_by_others()

    def is_heavy(self) -> bool:
        """An idle desktop uses less than half a core, or a tenth of a large processor."""
        seconds = max(time.monotonic() - self._began, 1)  # the system's counters are coarse
        cores = (_seconds_used_by_others() - self._used) / seconds
        return cores > max(0.5, usable_cpus() / 10)
