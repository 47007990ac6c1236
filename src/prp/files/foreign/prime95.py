"""The PRP and LL savefiles of Prime95, and the file in which it keeps residues for a proof."""

import hashlib
import re
import struct
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from string import ascii_uppercase
from typing import NamedTuple

import gmpy2
import numpy as np

from prp.algorithms.proof import Layout, highest_power, residue_size
from prp.errors import InputError
from prp.files.foreign.savefile import Savefile, Squarer, UncheckedResidue, modulus_in_file
from prp.files.gimps.prime95ini import read_settings
from prp.files.gimps.proof import HASH_SIZE, MOST_PARTS, ProofFile, open_proof
from prp.files.gimps.results import error_counts
from prp.modulus import SpecialModulus
from prp.names import named_by_factors
from prp.system.disk import reading

# Each kind's magic number, which starts the file, and the version that prp reads.
_KINDS = {struct.pack("<I", 0x87F2A91B): ("prp", 7), struct.pack("<I", 0x2C7330A8): ("ll", 1)}
# The magic number, version, k, b, n, c and checksum. The gap holds text and a percentage.
HEADER = struct.Struct("<4sIdIIi20xI")
_LL_FIELDS = struct.Struct("<3I")  # the error code, counter and shift
_PRP_FIELDS = struct.Struct("<17I528s3I")
_MD5_SIZE = 16

# A PRP test's states, and the residues that a savefile holds in each. `x` is the latest residue.
# `first` is the last one that was checked, and `product` the Gerbicz product that begins with it.
_UNCHECKED, _FIRST_RUN, _SECOND_RUN = 0, 10, 11
_JUST_CHECKED, _IN_A_BLOCK, _SQUARING_THE_PRODUCT, _AT_LAST_PRODUCT = 22, 23, 25, 27
_RESIDUE_NAMES = {
    _UNCHECKED: ("x",),
    # Without the Gerbicz check, Prime95 may run each stretch twice. `second` is the second run.
    _FIRST_RUN: ("x", "second"),
    _SECOND_RUN: ("x", "second"),
    _JUST_CHECKED: ("x", "copy"),
    _IN_A_BLOCK: ("x", "first", "product"),
    24: ("x", "first", "product"),  # at the end of a block
    # During a Gerbicz check, `expected` becomes what the product times x should be.
    _SQUARING_THE_PRODUCT: ("x", "expected", "first", "product"),
    26: ("x", "expected", "first", "product"),
    _AT_LAST_PRODUCT: ("x", "expected", "product"),
}
_COFACTOR_TYPE = 5


class _PrpFields(NamedTuple):
    error_code: int
    counter: int
    base: int
    shift: int
    only_squarings: int  # if not, the exponent is N - 1, or the cofactor less 1
    residue_type: int
    check_type: int
    state: int
    second_shift: int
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

    @property
    def iteration(self) -> int:
        """That of x. The counter goes back to count the steps of a check."""
        if self.state in (_UNCHECKED, _FIRST_RUN, _JUST_CHECKED, _IN_A_BLOCK):
            return self.counter
        return self.next_check if self.state == _SECOND_RUN else self.next_multiplication


@dataclass(frozen=True, kw_only=True)
class _Prime95Savefile(Savefile):
    checksum: int
    fields_sum: int  # what the fields add to the checksum
    body_start: int
    residue_names: tuple[str, ...] = ("x",)
    wanted: str = "x"  # the residue to go on from

    def _read_residues(self) -> dict[str, int]:
        """They are still shifted."""
        longest = 4 * (self.modulus.exponent // 32 + 1)
        total, residues = self.fields_sum, {}
        with reading(self.path) as file:
            file.seek(self.body_start)
            for name in self.residue_names:
                count = int.from_bytes(file.read(4), "little")
                limbs = file.read(min(4 * count, longest))
                if not count or len(limbs) != 4 * count:
                    raise InputError(f"{self.path} is damaged: its size does not fit its header.")
                total += 2 * count + int(np.frombuffer(limbs, "<u4").sum(dtype=np.uint64))
                residues[name] = self.modulus.reduce(int.from_bytes(limbs, "little"))
        if total % 2**32 != self.checksum:
            raise InputError(f"{self.path} is damaged: its checksum is wrong.")
        return residues

    def read_body(self) -> int | UncheckedResidue:
        return self.modulus.rotate(self._read_residues()[self.wanted], -self.shift)

    def proof_residues(self) -> dict[int, Path]:
        return {}

    def read_proof_residue(self, iteration: int) -> int | None:
        return None


@dataclass(frozen=True, kw_only=True)
class _PrpSavefile(_Prime95Savefile):
    fields: _PrpFields

    @property
    def checked_shift(self) -> int:
        """That of the last checked residue. A Gerbicz check's own squarings go on doubling it."""
        fields = self.fields
        if not (fields.second_shift and self.modulus.is_mersenne):
            return 0
        squarings = 0
        if fields.state == _SQUARING_THE_PRODUCT:
            squarings = fields.counter - (fields.next_check - fields.block)
        elif fields.state > _SQUARING_THE_PRODUCT:
            squarings = fields.block
        return self.modulus.shift_after(fields.second_shift, -squarings)

    def read_body(self) -> int | UncheckedResidue:
        fields, modulus, held = self.fields, self.modulus, self._read_residues()
        value = modulus.rotate(held[self.wanted], -self.shift)
        if self.wanted != "x" or fields.state in (_UNCHECKED, _JUST_CHECKED):
            return value
        if not all(held.values()):  # zeros would pass any check
            return UncheckedResidue(value, 0, lambda _: False)
        if "second" in held:
            second = modulus.rotate(held["second"], -fields.second_shift)
            its_iteration = fields.checked_counter if fields.state == _FIRST_RUN else fields.counter
            behind = self.iteration - its_iteration
            return UncheckedResidue(value, behind, lambda squared: squared(second, behind) == value)
        to_block_end = fields.next_multiplication - self.iteration
        # The check below cannot see a wrong shift or counter, but each squaring doubles the shift.
        squarings = self.iteration - fields.checked_counter
        if modulus.shift_after(self.checked_shift, squarings) != self.shift:
            return UncheckedResidue(value, 0, lambda _: False)

        def times(a: int, b: int) -> int:
            return modulus.reduce(gmpy2.mpz(a) * b)

        def gerbicz_holds(squared: Squarer) -> bool:
            """A shifted residue is a residue of another chain of squarings, so it may stay so."""
            if fields.state == _AT_LAST_PRODUCT:
                expected = held["expected"]
            else:
                expected = times(held["first"], squared(held["product"], fields.block))
            return times(held["product"], squared(held["x"], to_block_end)) == expected

        return UncheckedResidue(value, to_block_end + fields.block, gerbicz_holds)

    @property
    def _residues_file(self) -> Path:
        folder = self.path.parent
        elsewhere = read_settings(folder).get("proofresiduesdir", "")
        return folder / elsewhere / f"{_name(self.modulus)}.residues"

    def begun_proof(self) -> ProofFile | None:
        fields, layout = self.fields, Layout(self.modulus.exponent, self.proof_parts)
        if not fields.proof_power:
            raise InputError(f"Prime95 kept no residues for a proof of {self.modulus}")
        if not self.proof_power:
            raise InputError(f"{self.path} began its proof in a form that prp does not know")
        path, begun = self.path.with_name(f"{_name(self.modulus)}.proof.tmp"), None
        if self.proof_parts > 1 and path.is_file():
            with suppress(InputError):  # Prime95 may have been stopped as it wrote the header
                begun = open_proof(path, may_be_unfinished=True)
        wanted = self.modulus, self.proof_power, self.proof_parts, 3, HASH_SIZE
        if (
            begun
            and (begun.modulus, begun.power, begun.parts, begun.base, begun.hash_size) != wanted
        ):
            raise InputError(f"{path} has a form that prp cannot finish, or is of another test")
        finished = min(begun.finished_parts, self.proof_parts - 1) if begun else 0
        if self.iteration > layout.start(finished + 1):
            raise InputError(f"Part {finished + 1} of Prime95's proof is not in {path}")
        return replace(begun, finished_parts=finished) if begun and finished else None

    @cached_property
    def _planned_points(self) -> list[int]:
        """List the iterations that the residues file has places for. Each part uses it anew."""
        try:
            begun = self.begun_proof()
        except InputError:
            return []
        layout = Layout(
            self.modulus.exponent, self.proof_parts, begun.finished_parts if begun else 0
        )
        return layout.points(self.proof_power)[: 2**self.proof_power]

    def proof_residues(self) -> dict[int, Path]:
        if not (path := self._residues_file).is_file():
            return {}
        # The file is made at its full size, so only the places that have been passed count.
        return {k: path for k in self._planned_points if k <= self.iteration}

    def read_proof_residue(self, iteration: int) -> int | None:
        size = residue_size(self.modulus)
        with reading(self._residues_file) as file:
            file.seek(self._planned_points.index(iteration) * (_MD5_SIZE + size))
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


def stems(modulus: SpecialModulus, letter: str = "p") -> set[str]:
    """Give the names that a number's savefiles may have, without their suffixes.

    The first letter tells the kind of work.
    """
    return {letter + _name(modulus)[1:], f"{letter}{modulus.exponent}"}


def find_paths(folder: Path, modulus: SpecialModulus, letter: str = "p") -> list[Path]:
    """List the savefile, its backups, and one that was not yet renamed into place."""
    names = stems(modulus, letter)
    paths = (path for stem in names for path in folder.glob(f"{stem}*") if path.stem == stem)
    return [path for path in paths if re.fullmatch(r"|\.bu[0-9]*|\.write", path.suffix)]


def all_savefiles(folder: Path) -> list[Path]:
    """List the PRP and LL savefiles of every number, without their backups."""
    named = (path for path in folder.glob("p*") if re.fullmatch(r"p[0-9A-Z]{7,10}", path.name))
    return sorted(path for path in named if path.is_file() and is_savefile(path))


def _start(path: Path) -> bytes:
    with reading(path) as file:
        return file.read(HEADER.size + _PRP_FIELDS.size)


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
        body_start=HEADER.size + _LL_FIELDS.size,
        shift=shift,
    )


def _is_consistent(fields: _PrpFields, modulus: SpecialModulus) -> bool:
    """The counters say how many squarings a check takes, so they must be within the test."""
    if fields.state in (_UNCHECKED, _JUST_CHECKED):
        return True
    in_order = fields.checked_counter <= fields.counter <= fields.iteration <= fields.next_check
    if fields.state in (_FIRST_RUN, _SECOND_RUN):
        return in_order
    is_in_block = 0 <= fields.next_multiplication - fields.iteration <= fields.block
    return in_order and is_in_block and fields.block**2 <= modulus.exponent


def _open_prp(path: Path, modulus: SpecialModulus, checksum: int, data: bytes) -> _PrpSavefile:
    fields = _PrpFields(*_PRP_FIELDS.unpack_from(data))
    # For N = 2^n + 1, the exponent N - 1 takes only squarings too.
    has_power_of_two = not modulus.is_mersenne and fields.residue_type == _COFACTOR_TYPE
    if fields.base != 3 or not (fields.only_squarings or has_power_of_two):
        raise InputError(f"{path} holds a test that does not square 3, so prp cannot take it over.")
    if fields.state not in _RESIDUE_NAMES or not _is_consistent(fields, modulus):
        raise InputError(f"{path} is damaged: its header contradicts itself.")
    is_known_proof = (
        (fields.residues_have_md5, fields.proof_version) == (1, 2)
        and 1 <= fields.proof_parts <= MOST_PARTS
        and fields.proof_power <= highest_power(modulus.exponent // fields.proof_parts)
    )
    savefile = _PrpSavefile(
        path=path,
        kind="prp",
        modulus=modulus,
        iteration=fields.iteration,
        is_self_checked=fields.state != _UNCHECKED,
        errors=error_counts(fields.error_code),
        checksum=checksum,
        fields=fields,
        fields_sum=sum(sum(field) if isinstance(field, bytes) else field for field in fields),
        body_start=HEADER.size + _PRP_FIELDS.size,
        residue_names=_RESIDUE_NAMES[fields.state],
        shift=fields.shift,
        proof_power=fields.proof_power if is_known_proof else 0,
        proof_parts=fields.proof_parts if is_known_proof else 1,
    )
    return replace(savefile, last_checked=_last_checked(savefile))


def _last_checked(latest: _PrpSavefile) -> _PrpSavefile | None:
    fields = latest.fields
    checked = replace(latest, iteration=fields.checked_counter)
    if not 0 < checked.iteration < latest.iteration:
        return None
    wanted = "second" if fields.state == _FIRST_RUN else "first"
    if wanted not in latest.residue_names:
        return None
    return replace(checked, wanted=wanted, shift=latest.checked_shift)


def open_savefile(path: Path) -> Savefile:
    data = _start(path)
    kind, known_version = _KINDS[data[:4]]
    try:
        _, version, k, b, n, c, checksum = HEADER.unpack_from(data)
        if version != known_version:
            raise InputError(f"{path} has version {version}, but prp reads only {known_version}.")
        if (k, b, c) != (1, 2, -1) and (k, b, c, kind) != (1, 2, 1, "prp"):
            raise InputError(f"{path} is not the savefile of a Mersenne number, nor of 2^n+1.")
        modulus = modulus_in_file(path, n, c)
        if c == 1 and modulus.is_multiple_of(3):  # then Prime95 tests it only without that factor
            modulus = named_by_factors(modulus, ["3"])
        open_kind = _open_prp if kind == "prp" else _open_ll
        savefile = open_kind(path, modulus, checksum, data[HEADER.size :])
    except struct.error:
        raise InputError(f"{path} is damaged: it ends inside its header.") from None
    largest_shift = n - 1 if modulus.is_mersenne else 0
    if not (0 <= savefile.iteration <= n and savefile.shift <= largest_shift):
        raise InputError(f"{path} is damaged: its header contradicts itself.")
    return savefile
