"""recovery.json: a task's errors so far, and the safer transform that they have led to."""

from dataclasses import dataclass
from pathlib import Path

from prp.files.records import Count, read_record, write_record

VERSION = 1
_NAME = "recovery.json"


@dataclass(frozen=True, kw_only=True)
class Recovery:
    errors: dict[str, Count]  # by kind
    length: Count  # the least FFT length to use in `ring`, or 0
    ring: str = "fp64"
    safe_on: str | None  # the hardware that needs the safe variant
    exact_on: str | None = None  # the hardware that needs the exact ring


def read_recovery(folder: Path) -> Recovery | None:
    return read_record(folder / _NAME, VERSION, Recovery)


def write_recovery(folder: Path, recovery: Recovery) -> None:
    write_record(folder / _NAME, VERSION, recovery)
