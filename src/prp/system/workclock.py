"""A clock for measuring speeds. It leaves out pauses, Ctrl-Z and the machine's sleep.

The system's monotonic clock runs on during Ctrl-Z, and on Windows also during sleep. This clock
notices both in the same way: for a long time nobody has read it, and no processor time was used.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

_TICK_SECONDS = 0.5
_LONGEST_IDLE_GAP = 5.0  # seconds between two readings; a longer gap was sleep


class _Reading(NamedTuple):
    monotonic: float
    processor: float
    awake: float


_latest = _Reading(time.monotonic(), time.process_time(), awake=0.0)
# A pause holds up only the thread that waits in it, so each thread has its own total.
_paused_seconds = ContextVar("paused_seconds", default=0.0)


def _awake_seconds() -> float:
    global _latest
    before, monotonic, processor = _latest, time.monotonic(), time.process_time()
    # A long call of GMP keeps every other thread from reading the clock, but uses the processor.
    gap, busy = monotonic - before.monotonic, max(0.0, processor - before.processor)
    awake = before.awake + (busy if gap - busy > _LONGEST_IDLE_GAP else gap)
    _latest = _Reading(monotonic, processor, awake)
    return awake


def seconds() -> float:
    """Only the difference between two readings in the same thread has a meaning."""
    return _awake_seconds() - _paused_seconds.get()


@contextmanager
def paused() -> Iterator[None]:
    """Leave out the time that this block takes."""
    began = _awake_seconds()
    try:
        yield
    finally:
        _paused_seconds.set(_paused_seconds.get() + _awake_seconds() - began)


@contextmanager
def ticking() -> Iterator[None]:
    """Keep reading the clock, so that a long wait for a GPU or a busy core is not called sleep."""
    ended = threading.Event()

    def tick() -> None:
        while not ended.wait(_TICK_SECONDS):
            _awake_seconds()

    threading.Thread(target=tick, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
