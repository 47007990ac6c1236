"""The PRP and LL savefiles of Prime95, and the file in which it keeps residues for a proof."""

import hashlib
import re
import struct
from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np

from prp.algorithms.proof import highest_power, points
from prp.errors import InputError
from prp.files.foreign.prime95ini import read_settings
from prp.files.foreign.savefile import Savefile, modulus_in_file
from prp.files.gimps.results import error_counts
from prp.modulus import SpecialModulus
from prp.system.disk import reading

# Each kind's magic number, which starts the file, and the version that prp reads.
_KINDS = {struct.pack("<I", 0x87F2A91B): ("prp", 7), struct.pack("<I", 0x2C7330A8): ("ll", 1)}
# The magic number, version, k, b, n, c and checksum. The gap holds text and a percentage.
_HEADER = struct.Struct("<4sIdIIi20xI")
_LL_FIELDS = struct.Struct("<3I")  # the error code, counter and shift
_PRP_FIELDS = struct.Struct("<17I528s3I")
_MD5_SIZE = 16

# A PRP test's states: unchecked, just after a Gerbicz check, and (two) on the way to the next one.
_UNCHECKED, _JUST_CHECKED, _BETWEEN_CHECKS = 0, 22, (23, 24)


class _PrpFields(NamedTuple):
    error_code: int
    counter: int
    base: int
    shift: int
    only_squarings: int  # if not, the residue is no x_k
    residue_type: int
    check_type: int
    state: int
    checked_shift: int
    block: int
    checked_counter: int
    next_multiplication: int
    next_check: int
    proof_power: int
    hash_size: int
    is_prime: int
    has_res2048: int
    residues_as_text: bytes
    proof_parts: int
    residues_have_md5: int
    proof_version: int


@dataclass(frozen=True, kw_only=True)
class _Prime95Savefile(Savefile):
    checksum: int
    fields_sum: int  # what the fields add to the checksum
    body_start: int
    residue_count: int = 1
    residue_index: int = 0  # of the one to go on from
    proof_power: int = 0

    def read_body(self) -> int:
        longest = 4 * (self.modulus.exponent // 32 + 1)
        total, residues = self.fields_sum, []
        with reading(self.path) as file:
            file.seek(self.body_start)
            for _ in range(self.residue_count):
                count = int.from_bytes(file.read(4), "little")
                limbs = file.read(min(4 * count, longest))
                if not count or len(limbs) != 4 * count:
                    raise InputError(f"{self.path} is damaged: its size does not fit its header.")
                total += 2 * count + int(np.frombuffer(limbs, "<u4").sum(dtype=np.uint64))
                residues.append(limbs)
        if total % 2**32 != self.checksum:
            raise InputError(f"{self.path} is damaged: its checksum is wrong.")
        shifted = int.from_bytes(residues[self.residue_index], "little")
        return self.modulus.rotate(shifted, -self.shift)

    def _residues_file(self) -> Path:
        folder = self.path.parent
        elsewhere = read_settings(folder).get("proofresiduesdir", "")
        return folder / elsewhere / f"{_name(self.modulus)}.residues"

    def proof_residues(self) -> dict[int, Path]:
        if not self.proof_power or not (path := self._residues_file()).is_file():
            return {}
        # The file is made at its full size, so only the places that have been passed count.
        planned = points(self.modulus.exponent, self.proof_power)
        return {k: path for k in planned if k <= self.iteration}

    def read_proof_residue(self, iteration: int) -> int | None:
        path, size = self._residues_file(), self.modulus.residue_bytes
        index = points(self.modulus.exponent, self.proof_power).index(iteration)
        with reading(path) as file:
            file.seek(index * (_MD5_SIZE + size))
            digest, data = file.read(_MD5_SIZE), file.read(size)
        if hashlib.md5(data, usedforsecurity=False).digest() != digest:
            return None
        return self.modulus.reduce(int.from_bytes(data, "little"))


def _name(modulus: SpecialModulus) -> str:
    """Below 80 million, a letter for the millions keeps the name to eight characters."""
    millions, rest = divmod(modulus.exponent, 10**6)
    if not 10 <= millions < 80:
        return f"p{modulus.exponent:07d}"
    place, first = (0, 10) if millions < 35 else (1, 35) if millions < 61 else (2, 60)
    digits = f"{rest:06d}"
    return f"p{digits[:place]}{ascii_uppercase[millions - first]}{digits[place:]}"


def stems(modulus: SpecialModulus) -> set[str]:
    """Give the names that a number's savefiles may have, without their suffixes."""
    return {_name(modulus), f"p{modulus.exponent}"}


def find_paths(folder: Path, modulus: SpecialModulus) -> list[Path]:
    """List the savefile, its backups, and one that was not yet renamed into place."""
    paths = (
        path for stem in stems(modulus) for path in folder.glob(f"{stem}*") if path.stem == stem
    )
    return [path for path in paths if re.fullmatch(r"|\.bu[0-9]*|\.write", path.suffix)]


def _start(path: Path) -> bytes:
    with reading(path) as file:
        return file.read(_HEADER.size + _PRP_FIELDS.size)


def is_savefile(path: Path) -> bool:
    return _start(path)[:4] in _KINDS


def _open_ll(path: Path, modulus: SpecialModulus, checksum: int, data: bytes) -> _Prime95Savefile:
    fields = error_code, counter, shift = _LL_FIELDS.unpack_from(data)
    return _Prime95Savefile(
        path=path,
        kind="ll",
        modulus=modulus,
        iteration=counter - 2,  # Prime95 calls the first value iteration 2
        is_self_checked=True,
        errors=error_counts(error_code),
        checksum=checksum,
        fields_sum=sum(fields),
        body_start=_HEADER.size + _LL_FIELDS.size,
        shift=shift,
    )


def _open_prp(path: Path, modulus: SpecialModulus, checksum: int, data: bytes) -> _Prime95Savefile:
    """Between two checks, the file also holds the residue of the last one. That one is taken."""
    fields = _PrpFields(*_PRP_FIELDS.unpack_from(data))
    if fields.base != 3 or not fields.only_squarings:
        raise InputError(f"{path} holds a test that does not square 3, as prp's tests do.")
    if fields.state in _BETWEEN_CHECKS:
        count, index, iteration, shift = 3, 1, fields.checked_counter, fields.checked_shift
    elif fields.state in (_UNCHECKED, _JUST_CHECKED):
        count = 1 if fields.state == _UNCHECKED else 2
        index, iteration, shift = 0, fields.counter, fields.shift
    else:
        raise InputError(f"{path} was saved in the middle of a check. A backup (.bu) may do.")
    # prp makes no proofs in parts, and those need residues at other iterations.
    usable_proof = (fields.proof_parts, fields.residues_have_md5, fields.proof_version) == (1, 1, 2)
    usable_proof &= fields.proof_power <= highest_power(modulus.exponent)
    return _Prime95Savefile(
        path=path,
        kind="prp",
        modulus=modulus,
        iteration=iteration,
        is_self_checked=fields.state != _UNCHECKED,
        errors=error_counts(fields.error_code),
        checksum=checksum,
        fields_sum=sum(sum(field) if isinstance(field, bytes) else field for field in fields),
        body_start=_HEADER.size + _PRP_FIELDS.size,
        residue_count=count,
        residue_index=index,
        shift=shift,
        proof_power=fields.proof_power if usable_proof else 0,
    )


def open_savefile(path: Path) -> Savefile:
    data = _start(path)
    kind, known_version = _KINDS[data[:4]]
    try:
        _, version, k, b, n, c, checksum = _HEADER.unpack_from(data)
        if version != known_version:
            raise InputError(f"{path} has version {version}, but prp reads only {known_version}.")
        if (k, b, c) != (1, 2, -1):
            raise InputError(f"{path} is not the savefile of a Mersenne number.")
        modulus = modulus_in_file(path, n)
        open_kind = _open_prp if kind == "prp" else _open_ll
        savefile = open_kind(path, modulus, checksum, data[_HEADER.size :])
    except struct.error:
        raise InputError(f"{path} is damaged: it ends inside its header.") from None
    if not (0 <= savefile.iteration <= n and savefile.shift < n):
        raise InputError(f"{path} is damaged: its header contradicts itself.")
    return savefile
