"""A computation's speed over the last day or so of work, which keeps its finish date steady."""

import math
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from prp.errors import StorageError
from prp.files.records import Time, read_record, write_disposable_record
from prp.system import workclock

_MEMORY_SECONDS = 86400.0  # work that long ago counts 1/e as much as the latest
_LEAST_SECONDS = 2.0  # an average over less than this is no better than the first guess
_RECORD_VERSION = 1
_RECORD_NAME = "speed.json"


@dataclass(frozen=True)
class Speed:
    """speed.json: an average speed, from which finish dates are worked out."""

    conditions: str  # the hardware and the flags that it was measured with
    ms_per_iter: Time
    seconds: Time  # of work, over which it is the average


def read_speed(path: Path, conditions: str) -> Speed | None:
    """Give None unless a speed was measured under the same conditions."""
    with suppress(StorageError):
        speed = read_record(path, _RECORD_VERSION, Speed)
        if speed and speed.conditions == conditions and speed.ms_per_iter:
            return speed
    return None


def write_speed(path: Path, speed: Speed) -> None:
    write_disposable_record(path, _RECORD_VERSION, speed)


class Speedometer:
    """Keeps the average. It goes on from an earlier run's, if the `conditions` are the same.

    With no folder, it neither reads nor saves one.
    """

    def __init__(
        self, folder: Path | None, conditions: str, guessed_seconds_per_iteration: float
    ) -> None:
        self._path = folder / _RECORD_NAME if folder else None
        self._conditions = conditions
        self._guess = guessed_seconds_per_iteration
        self._seconds = self._iterations = 0.0
        if self._path and (earlier := read_speed(self._path, conditions)):
            self._seconds = earlier.seconds
            self._iterations = 1000 * earlier.seconds / earlier.ms_per_iter
        self._counted_until = workclock.seconds()

    @property
    def ms_per_iter(self) -> float:
        if self._seconds < _LEAST_SECONDS or not self._iterations:
            return 1000 * self._guess
        return 1000 * self._seconds / self._iterations

    def ran(self, count: float) -> None:
        now = workclock.seconds()
        elapsed, self._counted_until = now - self._counted_until, now
        fading = math.exp(-elapsed / _MEMORY_SECONDS)
        self._seconds = fading * self._seconds + elapsed
        self._iterations = fading * self._iterations + count

    def save(self) -> None:
        if self._path and self._seconds >= _LEAST_SECONDS:
            record = Speed(self._conditions, self.ms_per_iter, self._seconds)
            write_speed(self._path, record)
