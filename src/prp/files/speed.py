"""speed.json: an average speed, from which finish dates are worked out."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from prp.errors import StorageError
from prp.files.records import Time, read_record, write_disposable_record

VERSION = 1
NAME = "speed.json"


@dataclass(frozen=True)
class Speed:
    conditions: str  # the hardware and the flags that it was measured with
    ms_per_iter: Time
    seconds: Time  # of work, over which it is the average


def read_speed(path: Path, conditions: str) -> Speed | None:
    """Give None unless a speed was measured under the same conditions."""
    with suppress(StorageError):
        speed = read_record(path, VERSION, Speed)
        if speed and speed.conditions == conditions and speed.ms_per_iter:
            return speed
    return None


def write_speed(path: Path, speed: Speed) -> None:
    write_disposable_record(path, VERSION, speed)
