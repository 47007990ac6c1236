"""stage2.json: how long the stage 2 of a begun P-1 will take, for `prp status`."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from prp.errors import StorageError
from prp.files.records import Count, read_record, write_disposable_record

VERSION = 1
_NAME = "stage2.json"


@dataclass(frozen=True)
class _Cost:
    squarings: Count  # that would take as long


def write_stage_2_squarings(folder: Path, squarings: int) -> None:
    write_disposable_record(folder / _NAME, VERSION, _Cost(squarings))


def read_stage_2_squarings(folder: Path) -> int | None:
    with suppress(StorageError):
        if cost := read_record(folder / _NAME, VERSION, _Cost):
            return cost.squarings
    return None
