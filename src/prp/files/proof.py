"""A proof file: five lines of header, then the final residue x_p and the middle values."""

import filecmp
import hashlib
import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from prp.algorithms.proof import highest_power
from prp.errors import InputError
from prp.modulus import Modulus, parse_factors, require_factors, with_prime_exponent
from prp.system.disk import explaining, replace_file

VERSION, HASH_SIZE = 2, 64
_LONGEST_HEADER = 100_000
_HEADER = re.compile(
    rb"PRP PROOF\n"
    rb"VERSION=(?P<version>[0-9]{1,9})\n"
    rb"HASHSIZE=(?P<hash_size>[0-9]{1,9})\n"
    rb"POWER=(?P<power>[0-9]{1,9})(?:x(?P<parts>[0-9]{1,9}))?\n"
    rb"(?:BASE=(?P<base>[0-9]{1,9})\n)?"
    rb"NUMBER=M(?P<p>[0-9]{1,30})(?:/(?P<factors>[0-9]+(?:/[0-9]+)*))?\n"
)


@dataclass(frozen=True)
class ProofFile:
    path: Path
    modulus: Modulus
    factors: tuple[str, ...]
    power: int
    header_size: int

    def residue(self, index: int) -> int:
        """Give x_p for index 0, and the middle values for 1 to `power`."""
        size = self.modulus.residue_bytes
        with explaining("read", self.path), self.path.open("rb") as file:
            file.seek(self.header_size + index * size)
            return int.from_bytes(file.read(size), "little")

    @cached_property
    def md5(self) -> str:
        with explaining("read", self.path), self.path.open("rb") as file:
            return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def write_proof(
    path: Path, modulus: Modulus, factors: Iterable[str], power: int, residues: Iterable[int]
) -> None:
    """Write x_p and the middle values as `residues` gives them, so that few are in memory."""
    header = (
        f"PRP PROOF\nVERSION={VERSION}\nHASHSIZE={HASH_SIZE}\nPOWER={power}\n"
        f"NUMBER={modulus.cofactor_name(factors)}\n"
    )
    replace_file(path, itertools.chain([header.encode()], map(modulus.to_bytes, residues)))


def _number(path: Path, header: re.Match[bytes]) -> tuple[Modulus, tuple[str, ...]]:
    try:
        modulus = with_prime_exponent(int(header["p"]))
        listed = header["factors"]
        factors = parse_factors(listed.decode().replace("/", ",")) if listed else ()
        require_factors(modulus, factors)
    except InputError as error:
        raise InputError(f"{path} has a bad NUMBER. {error}") from None
    return modulus, factors


def open_proof(path: Path) -> ProofFile:
    """Read the header, and check it against the file's size before any memory is allocated."""
    with explaining("read", path), path.open("rb") as file:
        header = _HEADER.match(file.read(_LONGEST_HEADER))
        size = path.stat().st_size
    if not header:
        raise InputError(f"{path} does not start with the header of a Mersenne PRP proof.")
    if (
        int(header["version"]) != VERSION
        or int(header["hash_size"]) != HASH_SIZE
        or int(header["parts"] or 1) != 1
        or int(header["base"] or 3) != 3
    ):
        raise InputError(
            f"{path} is in a form that prp cannot check. It knows version {VERSION} in one part, "
            f"with base 3 and hash size {HASH_SIZE}."
        )
    modulus, factors = _number(path, header)
    power = int(header["power"])
    if not 1 <= power <= highest_power(modulus.exponent):
        raise InputError(f"{path} has power {power}, which {modulus} cannot have.")
    expected = header.end() + (power + 1) * modulus.residue_bytes
    if size != expected:
        raise InputError(f"{path} has {size} bytes, but its header calls for {expected}.")
    return ProofFile(path, modulus, factors, power, header_size=header.end())


def free_path(proof: ProofFile, folder: Path) -> Path:
    """Choose the proof's place in a folder, without replacing a different proof.

    Another cofactor of the same number may have one there that still waits to be uploaded.
    """
    stem = f"{proof.modulus.exponent}-{proof.power}"
    path, number = folder / f"{stem}.proof", 1
    with explaining("read", path):
        while path.exists() and not filecmp.cmp(proof.path, path, shallow=False):
            number += 1
            path = folder / f"{stem}.{number}.proof"
    return path
