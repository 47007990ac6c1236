"""coverage.json: how a finished stage 2 ended, for its result line."""

from dataclasses import dataclass
from pathlib import Path

from prp.files.records import Count, read_record, write_record

VERSION = 1
_NAME = "coverage.json"


@dataclass(frozen=True)
class Coverage:
    asked: Count  # the B2 that the stage was run for
    covered: Count  # a polynomial's last value reaches a little further
    d: Count


def read_coverage(folder: Path, b2: int) -> Coverage | None:
    """Give None unless the stage in this folder last ended at this B2."""
    coverage = read_record(folder / _NAME, VERSION, Coverage)
    return coverage if coverage and coverage.asked == b2 <= coverage.covered else None


def write_coverage(folder: Path, coverage: Coverage) -> None:
    write_record(folder / _NAME, VERSION, coverage)
