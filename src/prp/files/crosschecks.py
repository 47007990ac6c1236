"""crosschecks.json: how many cross-checks a task has passed, and when it passed the last."""

import time
from dataclasses import dataclass
from pathlib import Path

from prp.files.records import Count, Time, read_record, write_record
from prp.units import format_moment

VERSION = 1
_NAME = "crosschecks.json"


@dataclass(frozen=True)
class CrossChecks:
    count: Count
    last: Time | None  # in seconds since 1970

    @property
    def last_as_text(self) -> str | None:
        return None if self.last is None else format_moment(self.last)


def read_cross_checks(folder: Path) -> CrossChecks:
    return read_record(folder / _NAME, VERSION, CrossChecks) or CrossChecks(count=0, last=None)


def count_cross_check(folder: Path) -> None:
    """Record that one more has just passed."""
    count = read_cross_checks(folder).count + 1
    write_record(folder / _NAME, VERSION, CrossChecks(count, last=time.time()))
