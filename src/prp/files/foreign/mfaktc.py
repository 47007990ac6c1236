"""The files of mfaktc and mfakto, the trial factoring programs for NVIDIA's and AMD's cards.

Both split the k of a candidate 2kp + 1 into classes by its remainder, and do those in rising order.
"""

import logging
import re
import zlib
from dataclasses import dataclass
from pathlib import Path

from prp.algorithms.trial.classes import CLASSES, possible_classes
from prp.errors import InputError
from prp.files.gimps.results import Fields
from prp.modulus import SpecialModulus
from prp.system.disk import read_if_present, rename, replace_file

_PRP_MARK = "prp"  # the version in a checkpoint that prp wrote for AutoPrimeNet
_CHECKPOINT = re.compile(
    rb"""
    (?P<checked>
        (?P<letter>[MW]?) (?P<p>\d{1,10}) [ ] (?P<bitlo>\d\d?) [ ] (?P<bithi>\d\d?) [ ]
        (?P<classes>\d{1,4}) [ ] [^:]{1,80} : [ ] (?P<last_class>\d{1,4}) [ ] \d{1,2} [ ]
        (?: 0 | (?P<factors> "?\d{1,30}"? (?: ,"?\d{1,30}"? )* ) ) [ ] \d{1,20}
    )
    [ ] (?P<checksum>[0-9A-F]{8}) \s*
    """,
    re.VERBOSE,
)

log = logging.getLogger(__name__)


def result_checksum(fields: Fields, exponent: int) -> Fields:
    """Give the `checksum` of a result line, by which the server notices a mangled one."""
    program, system = fields["program"], fields["os"]
    factors = ",".join(fields.get("factors", []))
    parts = [exponent, fields["worktype"], factors, "", fields["bitlo"], fields["bithi"]]
    parts += [int(fields["rangecomplete"]), "", ""]
    parts += [program[key] for key in ("name", "version", "kernel", "details")]
    parts += [system["os"], system["architecture"], fields["timestamp"]]
    return {"version": 1, "checksum": f"{zlib.crc32(';'.join(map(str, parts)).encode()):08X}"}


@dataclass(frozen=True)
class Checkpoint:
    """The classes up to `last_class` are done, for all factors from 2^bitlo to 2^bithi."""

    path: Path
    bitlo: int
    bithi: int
    last_class: int
    factors: list[int]  # they divide the number, but may be composite or just outside that range


def _parse(path: Path, data: bytes, modulus: SpecialModulus) -> Checkpoint:
    match = _CHECKPOINT.fullmatch(data)
    if not match:
        raise InputError("is not in the format of mfaktc 0.24 or mfakto 0.16")
    if zlib.crc32(match["checked"]) != int(match["checksum"], 16):
        raise InputError("has a wrong checksum")
    if SpecialModulus(int(match["p"]), 1 if match["letter"] == b"W" else -1) != modulus:
        raise InputError("is for another number")
    if int(match["classes"]) != CLASSES or int(match["last_class"]) >= CLASSES:
        raise InputError(f"comes from a sieve that does not have prp's {CLASSES} classes")
    factors = [int(digits) for digits in re.findall(rb"\d+", match["factors"] or b"")]
    if not all(map(modulus.is_multiple_of, factors)):
        raise InputError(f"has a factor that does not divide {modulus}")
    bitlo, bithi, last_class = (int(match[name]) for name in ("bitlo", "bithi", "last_class"))
    return Checkpoint(path, bitlo, bithi, last_class, factors)


def _read_foreign(path: Path) -> bytes | None:
    """Give None if there is no such file, or if prp wrote it."""
    data = read_if_present(path)
    return None if data is None or f" {_PRP_MARK}: ".encode() in data else data


def read_checkpoints(folder: Path, modulus: SpecialModulus) -> list[Checkpoint]:
    """List the sound checkpoints of a number, and warn of any other."""
    found = []
    for path in sorted(folder.glob(f"{modulus}[._]*ckp")):
        if (data := _read_foreign(path)) is not None:
            try:
                found.append(_parse(path, data, modulus))
            except InputError as error:
                log.warning("prp cannot go on from %s, which %s.", path, error)
    return found


class ProgressFile:
    """Tells AutoPrimeNet how far a work line is. It reads that from these programs' checkpoints.

    prp need not take the classes in their order, so the file only stands for a share of the work.
    Its checksum is wrong on purpose, so that neither program goes on from it.
    """

    def __init__(self, folder: Path, program: str, p: int, bitlo: int, bithi: int) -> None:
        if program == "mfakto":
            self.path = folder / f"M{p}.ckp"
            self._head = f"{p} {bitlo} {bithi} {CLASSES} mfakto {_PRP_MARK}:"
        else:
            self.path = folder / f"M{p}_{bitlo}-{bithi}_{CLASSES}.ckp"
            self._head = f"M{p} {bitlo} {bithi} {CLASSES} {_PRP_MARK}:"
        # AutoPrimeNet counts only the classes that can hold a factor.
        self._useful_classes = possible_classes(SpecialModulus(p, -1))

    def write(self, share_done: float, ms_for_all: float) -> None:
        """The program's own checkpoint is kept under another name."""
        count = max(1, int(share_done * len(self._useful_classes)))
        ms_so_far = round(ms_for_all * count / len(self._useful_classes))
        text = f"{self._head} {self._useful_classes[count - 1]} 0 0 {ms_so_far}".encode()
        if _read_foreign(self.path) is not None:
            rename(self.path, self.path.with_suffix(".ckp.before-prp"))
        replace_file(self.path, [text, f" {zlib.crc32(text) ^ 0xFFFFFFFF:08X}".encode()])
