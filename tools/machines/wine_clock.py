"""wine.sh installs this as `sitecustomize`, to make `time.time` tick as it does on Windows.

Wine's clock is far finer, and Dask waits for ever to read the same time from it five times.
"""

import time

TICKS_PER_SECOND = 64
fine_time = time.time


def coarse_time():
    return int(fine_time() * TICKS_PER_SECOND) / TICKS_PER_SECOND


time.time = coarse_time
