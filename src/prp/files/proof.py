"""A proof file: five lines of header, then x_p and the middle values."""

import hashlib
import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from prp.algorithms.proof import highest_power
from prp.errors import InputError
from prp.running.task import Task, number_name, parse_factors
from prp.system.disk import explaining, replace_file

_LONGEST_HEADER = 100_000
_HEADER = re.compile(
    rb"PRP PROOF\nVERSION=(?P<version>[0-9]{1,9})\nHASHSIZE=(?P<hash>[0-9]{1,9})\n"
    rb"POWER=(?P<power>[0-9]{1,9})(?:x(?P<parts>[0-9]{1,9}))?\n(?:BASE=(?P<base>[0-9]{1,9})\n)?"
    rb"NUMBER=M(?P<p>[0-9]{1,30})(?:/(?P<factors>[0-9]+(?:/[0-9]+)*))?\n"
)


@dataclass(frozen=True)
class ProofFile:
    path: Path
    task: Task
    power: int
    offset: int

    def residue(self, index: int) -> int:
        """Give x_p for index 0, and then each middle value."""
        size = (self.task.p + 7) // 8
        with explaining("read", self.path), self.path.open("rb") as file:
            file.seek(self.offset + index * size)
            return int.from_bytes(file.read(size), "little")

    def md5(self) -> str:
        with explaining("read", self.path), self.path.open("rb") as file:
            return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def write_proof(path: Path, task: Task, power: int, final: int, middles: Iterable[int]) -> None:
    number = number_name(task.p, task.factors)
    header = f"PRP PROOF\nVERSION=2\nHASHSIZE=64\nPOWER={power}\nNUMBER={number}\n"
    body = (task.modulus.to_bytes(value) for value in itertools.chain([final], middles))
    replace_file(path, itertools.chain([header.encode()], body))


def open_proof(path: Path) -> ProofFile:
    """Check the header against the file's size, before anything is allocated on its word."""
    with explaining("read", path), path.open("rb") as file:
        header, size = _HEADER.match(file.read(_LONGEST_HEADER)), path.stat().st_size
    if not header:
        raise InputError(f"{path} does not start with the header of a Mersenne PRP proof.")
    form = [int(header[name] or usual) for name, usual in (("parts", 1), ("base", 3))]
    if [int(header["version"]), int(header["hash"]), *form] != [2, 64, 1, 3]:
        raise InputError(
            f"{path} is in a form that prp cannot check. It knows version 2 in one part, "
            "with base 3 and hash size 64."
        )
    try:
        factors = (header["factors"] or b"").decode().replace("/", ",")
        task = Task("prp", int(header["p"]), parse_factors(factors) if factors else ())
    except InputError as error:
        raise InputError(f"{path} has a bad NUMBER. {error}") from None
    power = int(header["power"])
    if not 1 <= power <= highest_power(task.p):
        raise InputError(f"{path} has power {power}, which M{task.p} cannot have.")
    expected = header.end() + (power + 1) * ((task.p + 7) // 8)
    if size != expected:
        raise InputError(f"{path} has {size} bytes, but its header calls for {expected}.")
    return ProofFile(path, task, power, header.end())
