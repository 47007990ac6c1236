"""The winners of `prp tune`: one file for each device and driver. docs/files.md has the format."""

import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path

from prp.errors import StorageError
from prp.files.records import read_record, write_record
from prp.system.cache import cache_folder
from prp.system.disk import make_folder
from prp.transform.plan import Plan

VERSION = 1

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Winner:
    length: int
    variant: str
    kernels: str  # a digest of the source that was timed
    seconds: float | None = None  # per iteration


@dataclass(frozen=True)
class _Tuning:
    hardware: str
    winners: dict[int, Winner]


def with_transform(hardware: str, plan: Plan) -> str:
    """Name the hardware together with a ring and a kind of transform, so that each has a file."""
    ring = "" if plan.ring.name == "fp64" else f", {plan.ring.name}"
    return hardware + ring + (", right angle" if plan.right_angle else "")


def tuning_path(hardware: str) -> Path:
    return cache_folder() / f"tuning-{hashlib.sha256(hardware.encode()).hexdigest()[:16]}.json"


def read_winners(hardware: str) -> dict[int, Winner]:
    """Map the shortest length that an exponent allows to the fastest way to run it."""
    try:
        tuning = read_record(tuning_path(hardware), VERSION, _Tuning, "Run `prp tune` again.")
    except StorageError as error:
        log.warning("Running without tuning. %s", error)
        return {}
    return tuning.winners if tuning else {}


def write_winner(hardware: str, shortest: int, winner: Winner) -> Path:
    path = tuning_path(hardware)
    winners = read_winners(hardware) | {shortest: winner}
    make_folder(path.parent)
    write_record(path, VERSION, _Tuning(hardware, winners))
    return path
