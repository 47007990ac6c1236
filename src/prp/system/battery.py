"""Whether the machine is running on its battery."""

import time
from functools import lru_cache

import psutil

_FRESH_SECONDS = 5.0  # the firmware can be slow to answer, so an answer is kept this long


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
    return _is_unplugged(int(time.monotonic() // _FRESH_SECONDS))
