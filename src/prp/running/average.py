"""A computation's speed over the last day or so of work, which keeps its finish date steady."""

import math
from pathlib import Path

from prp.files import speed
from prp.system import workclock

_MEMORY_SECONDS = 86400.0  # work that long ago counts 1/e as much as the latest
_LEAST_SECONDS = 2.0  # an average over less than this is no better than the first guess


class AverageSpeed:
    """It goes on from that of an earlier run, if the `conditions` are the same."""

    def __init__(self, folder: Path, conditions: str, guessed_seconds_per_iteration: float) -> None:
        self._path, self._conditions = folder / speed.NAME, conditions
        self._guess = guessed_seconds_per_iteration
        self._seconds = self._iterations = 0.0
        if earlier := speed.read_speed(self._path, conditions):
            self._seconds = earlier.seconds
            self._iterations = 1000 * earlier.seconds / earlier.ms_per_iter
        self._counted_until = workclock.seconds()

    @property
    def ms_per_iter(self) -> float:
        if self._seconds < _LEAST_SECONDS:
            return 1000 * self._guess
        return 1000 * self._seconds / self._iterations

    def ran(self, count: int) -> None:
        now = workclock.seconds()
        elapsed, self._counted_until = now - self._counted_until, now
        fading = math.exp(-elapsed / _MEMORY_SECONDS)
        self._seconds = fading * self._seconds + elapsed
        self._iterations = fading * self._iterations + count

    def save(self) -> None:
        if self._seconds >= _LEAST_SECONDS:
            record = speed.Speed(self._conditions, self.ms_per_iter, self._seconds)
            speed.write_speed(self._path, record)
