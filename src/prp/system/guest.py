"""Be a good guest on a machine that is in use: low priority, the battery, and others' load."""

import logging
import sys
import time
from contextlib import suppress
from functools import lru_cache

import psutil

from prp.system.processors import usable_cpus

_NICEST = 19
_BATTERY_SECONDS = 5.0  # the firmware can be slow to answer, so an answer is kept this long

log = logging.getLogger(__name__)


def lower_priority() -> None:
    """Let every other program have the processor first. Only an administrator can undo this.

    Threads and processes that start later inherit it.
    """
    process = psutil.Process()
    try:
        if sys.platform == "win32":
            process.nice(psutil.IDLE_PRIORITY_CLASS)
        elif sys.platform == "linux":  # there each thread has a priority of its own
            for thread in process.threads():
                with suppress(psutil.NoSuchProcess):  # it has just ended
                    psutil.Process(thread.id).nice(_NICEST)
        else:
            process.nice(_NICEST)
    except (OSError, psutil.Error) as error:
        log.warning("Cannot lower the priority: %s. The work goes on.", error)


@lru_cache(maxsize=1)
def _is_unplugged(period: int) -> bool:
    """`period` only tells the cache when to ask again."""
    try:
        battery = psutil.sensors_battery()
    except (AttributeError, OSError, ValueError):  # this system cannot tell
        return False
    # `power_plugged` is None where it is unknown, and then the work should not wait for ever.
    return battery is not None and battery.power_plugged is False


def on_battery() -> bool:
    return _is_unplugged(int(time.monotonic() // _BATTERY_SECONDS))


def _seconds_used_by_others() -> float:
    times = psutil.cpu_times()
    return float(times.user + times.system + getattr(times, "nice", 0)) - time.process_time()


class OtherLoad:
    """How much of the processor other programs have used since this object was made."""

    def __init__(self) -> None:
        self._began, self._used = time.monotonic(), _seconds_used_by_others()

    def is_heavy(self) -> bool:
        """An idle desktop uses less than half a core, or a tenth of a large processor."""
        seconds = max(time.monotonic() - self._began, 1)  # the system's counters are coarse
        cores = (_seconds_used_by_others() - self._used) / seconds
        return cores > max(0.5, usable_cpus() / 10)
