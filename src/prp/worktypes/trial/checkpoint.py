"""levels.json: how far each level of a number has been searched, and the factors so far.

A level is all the factors of one length in bits. The tasks of a number share one checkpoint, so
a task with another range neither repeats nor loses an earlier one's work.
"""

import hashlib
import json
import logging
from dataclasses import dataclass, field
from pathlib import Path

import gmpy2
import msgspec

from prp.algorithms.trial.level import MAX_BITS, METHODS, Level
from prp.errors import StorageError
from prp.files.foreign import mfaktc
from prp.files.records import decode_record, ignoring_damage, write_record
from prp.files.taskfolder import TaskFolder
from prp.modulus import SpecialModulus
from prp.system.disk import delete_folder, read_if_present, rename

VERSION = 1
_NAMES = _NEWEST, _BEFORE = "levels.json", "levels-before.json"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Place:
    """The search of this level has reached this position, and has passed its checks so far."""

    level: Level
    position: int = 0

    @property
    def is_done(self) -> bool:
        return self.position >= self.level.tiles

    @property
    def share(self) -> float:
        return 1.0 if self.is_done else self.level.share(self.position)


@dataclass
class Searched:
    places: dict[int, Place] = field(default_factory=dict)  # by the level's bits
    factors: set[int] = field(default_factory=set)

    def factors_in(self, levels: range) -> list[int]:
        return sorted(factor for factor in self.factors if factor.bit_length() in levels)

    def outside(self, levels: range) -> "Searched":
        places = {bits: place for bits, place in self.places.items() if bits not in levels}
        return Searched(places, self.factors - set(self.factors_in(levels)))

    def take_over(self, theirs: mfaktc.Checkpoint, modulus: SpecialModulus) -> None:
        """Go on from mfaktc's checkpoint, in each of its levels that prp has not begun."""
        levels = range(theirs.bitlo + 1, min(theirs.bithi, MAX_BITS) + 1)
        if new_levels := [bits for bits in levels if bits not in self.places]:
            log.info("Going on from class %d of %s.", theirs.last_class, theirs.path)
        for bits in new_levels:
            level = Level(modulus, bits, "linear")
            self.places[bits] = Place(level, level.after_class(theirs.last_class))
        for factor in theirs.factors if new_levels else ():
            if factor.bit_length() in levels and gmpy2.is_prime(factor):
                self.factors.add(factor)
            else:
                log.warning(
                    "%s names the factor %d, which is composite or outside its range. "
                    "To have it reported, trial factor the bits of its primes.",
                    theirs.path,
                    factor,
                )


@dataclass(frozen=True)
class _StoredPlace:
    method: str
    position: int
    tiles: int  # if a release cuts the level up in another way, the position means nothing to it


@dataclass(frozen=True)
class _Record:
    number: str
    levels: dict[int, _StoredPlace]
    factors: list[str]


def _checksum(record: _Record) -> str:
    return hashlib.sha256(json.dumps(msgspec.to_builtins(record)).encode()).hexdigest()


def write_searched(folder: TaskFolder, searched: Searched) -> None:
    """The checkpoint before it stays, in case this one turns out to be damaged."""
    levels = {
        bits: _StoredPlace(place.level.method, place.position, place.level.tiles)
        for bits, place in sorted(searched.places.items())
    }
    record = _Record(str(folder.modulus), levels, [str(one) for one in sorted(searched.factors)])
    if (folder.path / _NEWEST).exists():
        rename(folder.path / _NEWEST, folder.path / _BEFORE)
    fields = msgspec.to_builtins(record) | {"sha256": _checksum(record)}
    write_record(folder.path / _NEWEST, VERSION, fields)


def _decode(path: Path, data: bytes, modulus: SpecialModulus) -> Searched:
    version, fields = decode_record(data, *range(1, 100))
    if version > VERSION:
        raise StorageError(f"{path} was written by a newer prp. Upgrade prp to go on with it.")
    record = msgspec.convert(fields, _Record, str_keys=True)
    if fields.get("sha256") != _checksum(record):
        raise ValueError("its checksum is wrong")
    if record.number != str(modulus):
        raise ValueError(f"it belongs to {record.number}")
    searched = Searched(factors=set(map(int, record.factors)))
    for bits, stored in record.levels.items():
        level = Level(modulus, bits, stored.method) if stored.method in METHODS else None
        if level and level.tiles == stored.tiles:
            searched.places[bits] = Place(level, stored.position)
        else:
            log.warning("%s comes from another sieve, so %d bits starts again.", path, bits)
    return searched


def read_searched(folder: TaskFolder) -> Searched:
    """Read the newest sound checkpoint. With none, nothing has been searched."""
    for path in (folder.path / name for name in _NAMES):
        if (data := read_if_present(path)) is not None:
            with ignoring_damage(path):
                return _decode(path, data, folder.modulus)
    return Searched()


def take_back_kept(folder: TaskFolder) -> None:
    """Fetch the checkpoint that was kept, for its other levels, when the last task ended."""
    kept = folder.ended_path / _NEWEST
    if kept.exists() and not (folder.path / _NEWEST).exists():
        rename(kept, folder.path / _NEWEST)
        delete_folder(folder.ended_path)
