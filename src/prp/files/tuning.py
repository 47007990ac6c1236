"""The winners of `prp tune`: one file for each device and driver. docs/files.md has the format."""

import hashlib
import logging
from dataclasses import asdict, dataclass
from pathlib import Path

from prp.errors import StorageError
from prp.system.cache import cache_folder
from prp.system.disk import make_folder, read_record, write_record

VERSION = 1

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Winner:
    length: int
    variant: str
    kernels: str  # a digest of the source that was timed
    seconds: float | None = None  # per iteration


def with_ring(hardware: str, ring: str) -> str:
    """Each ring has a file of its own."""
    return hardware if ring == "fp64" else f"{hardware}, {ring}"


def tuning_path(hardware: str) -> Path:
    return cache_folder() / f"tuning-{hashlib.sha256(hardware.encode()).hexdigest()[:16]}.json"


def read_winners(hardware: str) -> dict[int, Winner]:
    """Map the shortest length that an exponent allows to the fastest way to run it."""
    path = tuning_path(hardware)
    try:
        record = read_record(path, VERSION) or {"winners": {}}
        return {
            int(shortest): Winner(
                int(won["length"]),
                str(won["variant"]),
                str(won["kernels"]),
                float(won.get("seconds") or 0) or None,
            )
            for shortest, won in record["winners"].items()
        }
    except (AttributeError, KeyError, StorageError, TypeError, ValueError) as error:
        log.warning("Ignoring the damaged tuning file %s (%s). Run `prp tune` again.", path, error)
        return {}


def write_winner(hardware: str, shortest: int, winner: Winner) -> Path:
    path, winners = tuning_path(hardware), read_winners(hardware) | {shortest: winner}
    make_folder(path.parent)
    record = {"hardware": hardware, "winners": {n: asdict(won) for n, won in winners.items()}}
    write_record(path, VERSION, record)
    return path
