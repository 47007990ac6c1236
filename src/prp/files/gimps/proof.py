"""A proof file: a header, then for each part its final residue and its middle values.

The last part's final residue is x_p.
"""

import filecmp
import hashlib
import itertools
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from prp.algorithms.proof import decode, encode, highest_power, residue_size
from prp.errors import InputError
from prp.modulus import SpecialModulus
from prp.names import for_testing, named_by_factors, parse_factors, parse_number, require_factors
from prp.system.disk import explaining, reading, replace_file
from prp.system.inuse import when_free

VERSION, HASH_SIZE = 2, 64
REFUTED_NAME = "refuted.proof"  # in a task's folder: the last proof that failed its verification
_SHORTEST_HASH, MOST_PARTS = 32, 4  # as in Prime95
_LONGEST_HEADER = 100_000
_HEADER = re.compile(
    rb"PRP PROOF\n"
    rb"VERSION=(?P<version>[0-9]{1,9})\n"
    rb"HASHSIZE=(?P<hash_size>[0-9]{1,9})\n"
    rb"POWER=(?P<power>[0-9]{1,9})(?:x(?P<parts>[0-9]{1,9}))?\n"
    rb"(?:BASE=(?P<base>[0-9]{1,9})\n)?"
    rb"NUMBER=(?P<bracket>\()?(?P<number>[MF][0-9]{1,30}|2\^[0-9]{1,30}\+1)(?(bracket)\))"
    rb"(?:/(?P<factors>[0-9]+(?:/[0-9]+)*))?\n"
)


@dataclass(frozen=True)
class ProofFile:
    path: Path
    modulus: SpecialModulus
    factors: tuple[str, ...]
    power: int
    parts: int
    base: int
    hash_size: int
    header_size: int
    finished_parts: int  # fewer than `parts` only in a file that is still being written

    @property
    def final(self) -> int:
        """The base, squared p times."""
        return self.residue(0, self.parts - 1)

    def residue(self, index: int, part: int = 0) -> int:
        """Give a part's final residue for index 0, and its middle values for 1 to `power`."""
        size = residue_size(self.modulus)
        with reading(self.path) as file:
            file.seek(self.header_size + (part * (self.power + 1) + index) * size)
            return decode(self.modulus, file.read(size))

    @cached_property
    def md5(self) -> str:
        with reading(self.path) as file:
            return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _name_in_header(modulus: SpecialModulus, factors: Sequence[str]) -> str:
    """These are Prime95's forms: M11/23, F14, (F5)/641 and (2^7+1)/3."""
    name = str(replace(modulus, wagstaff=False))
    return "/".join([f"({name})" if factors and not modulus.is_mersenne else name, *factors])


def write_proof(
    path: Path,
    modulus: SpecialModulus,
    factors: Sequence[str],
    power: int,
    residues: Iterable[int],
    parts: int = 1,
) -> None:
    """Write the values as `residues` gives them, so that few are in memory."""
    times = f"x{parts}" if parts > 1 else ""
    header = (
        f"PRP PROOF\nVERSION={VERSION}\nHASHSIZE={HASH_SIZE}\nPOWER={power}{times}\n"
        f"NUMBER={_name_in_header(modulus, factors)}\n"
    )
    replace_file(path, itertools.chain([header.encode()], map(partial(encode, modulus), residues)))


def _number(path: Path, header: re.Match[bytes]) -> tuple[SpecialModulus, tuple[str, ...]]:
    try:
        modulus = for_testing(parse_number(header["number"].decode()))
        listed = header["factors"]
        factors = parse_factors(listed.decode().replace("/", ",")) if listed else ()
        require_factors(modulus, factors)
    except InputError as error:
        raise InputError(f"{path} has a bad NUMBER. {error}") from None
    return named_by_factors(modulus, factors), factors


def open_proof(path: Path, *, may_be_unfinished: bool = False) -> ProofFile:
    """Read the header, and check it against the file's size before any memory is allocated."""
    with reading(path) as file:
        header = _HEADER.match(file.read(_LONGEST_HEADER))
        size = path.stat().st_size
    if not header:
        raise InputError(f"{path} does not start with the header of a PRP proof of 2^n-1 or 2^n+1.")
    hash_size, parts = int(header["hash_size"]), int(header["parts"] or 1)
    known_form = _SHORTEST_HASH <= hash_size <= HASH_SIZE and 1 <= parts <= MOST_PARTS
    if int(header["version"]) != VERSION or not known_form:
        raise InputError(
            f"{path} is in a form that prp cannot check. It knows version {VERSION}, in up to "
            f"{MOST_PARTS} parts, with hashes of {_SHORTEST_HASH} to {HASH_SIZE} bits."
        )
    modulus, factors = _number(path, header)
    power, base = int(header["power"]), int(header["base"] or 3)
    if not 1 <= power <= highest_power(modulus.exponent // parts):
        raise InputError(f"{path} has power {power}, which {modulus} cannot have.")
    # Every Mersenne number with a prime exponent passes the test if the base is a power of 2.
    # Of the bases that share a factor with the number, prp can judge only 3.
    if base.bit_count() < 2 or (
        base != 3 and math.gcd(pow(2, modulus.exponent, base) + modulus.c, base) > 1
    ):
        raise InputError(f"{path} has base {base}, which shows nothing about {modulus}.")
    part_size = (power + 1) * residue_size(modulus)
    expected, finished = header.end() + parts * part_size, (size - header.end()) // part_size
    if size > expected or (size < expected and not may_be_unfinished):
        raise InputError(f"{path} has {size} bytes, but its header calls for {expected}.")
    return ProofFile(path, modulus, factors, power, parts, base, hash_size, header.end(), finished)


def free_path(proof: ProofFile, folder: Path) -> Path:
    """Choose the proof's place in a folder, without replacing a different proof.

    Another cofactor of the same number may have one there that still waits to be uploaded.
    """
    modulus = proof.modulus
    name = str(modulus) if modulus.wagstaff else modulus.file_name.removeprefix("M")
    stem = f"{name}-{proof.power}"
    path, number = folder / f"{stem}.proof", 1
    while _holds_another(path, proof):
        number += 1
        path = folder / f"{stem}.{number}.proof"
    return path


def _holds_another(path: Path, proof: ProofFile) -> bool:
    is_same = partial(filecmp.cmp, proof.path, path, shallow=False)
    with explaining("read", path):
        return path.exists() and not when_free(path, is_same)
