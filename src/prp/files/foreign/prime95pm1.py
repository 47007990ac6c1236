"""The P-1 savefiles of Prime95, of which prp takes stage 1."""

import struct
from enum import IntEnum
from pathlib import Path

import numpy as np

from prp.errors import InputError
from prp.files.foreign import prime95
from prp.files.foreign.savefile import ForeignStage1, modulus_in_file
from prp.modulus import SpecialModulus
from prp.system.disk import reading

_MAGIC = struct.pack("<I", 0x317A394B)
_VERSIONS = (7, 8)  # since Prime95 30.8
_BY_PAIRING = 0  # a stage 2's method


class _Phase(IntEnum):
    FIRST_LEG = 0  # 3 is raised to one long exponent, bit by bit
    LATER_PRIMES = 1  # the result is raised to a few more primes at a time
    BETWEEN_STAGES = 2
    STAGE_2 = 3
    GCD = 4
    DONE = 5


class _Body:
    """Reads what follows the header, and adds it up as the file's checksum does."""

    def __init__(self, path: Path, data: bytes) -> None:
        self._path, self._rest, self.total = path, memoryview(data)[prime95.HEADER.size :], 0

    def _take(self, count: int, kind: str) -> bytes:
        size = count * np.dtype(kind).itemsize
        if size > len(self._rest):
            raise InputError(f"{self._path} is damaged: it ends too early.")
        data, self._rest = bytes(self._rest[:size]), self._rest[size:]
        self.total += int(np.frombuffer(data, kind).sum(dtype=np.uint64))
        return data

    def number(self, words: int = 1) -> int:
        return int.from_bytes(self._take(words, "<u4"), "little")

    def skip_bytes(self, count: int) -> None:
        self._take(count, "u1")

    def residue(self) -> int:
        words = self.number()
        self.total += words  # it counts twice
        return self.number(words)


def find_paths(folder: Path, modulus: SpecialModulus) -> list[Path]:
    """List the savefile, and then its backups."""
    return sorted(prime95.find_paths(folder, modulus, letter="m"))


def is_savefile(path: Path) -> bool:
    with reading(path) as file:
        return file.read(len(_MAGIC)) == _MAGIC


def _skip_plan_of_stage_2(body: _Body, version: int) -> None:
    body.number(2)  # the B2 that it is to reach
    method = body.number()
    body.number(12)  # D, and where the stage stands
    if method == _BY_PAIRING:
        body.number(5)
        body.skip_bytes(64)
        body.skip_bytes(body.number(2))  # the pairs that are still to come
    elif version >= 8:
        body.number()


def read_savefile(path: Path) -> ForeignStage1:
    """Raise InputError with the file's name and what is wrong."""
    with reading(path) as file:
        data = file.read()
    if len(data) < prime95.HEADER.size or not data.startswith(_MAGIC):
        raise InputError(f"{path} is damaged: it has no header of a P-1 savefile.")
    _, version, k, b, n, c, checksum = prime95.HEADER.unpack_from(data)
    if version not in _VERSIONS:
        raise InputError(
            f"{path} has version {version}, but prp reads only 7 and 8, of Prime95 30.8 to 31."
        )
    if (k, b, abs(c)) != (1, 2, 1):
        raise InputError(f"{path} is not the savefile of a Mersenne number, nor of 2^n+1.")
    modulus, body, iteration = modulus_in_file(path, n, c), _Body(path, data), None
    phase, b1, second_bound = body.number(), body.number(2), body.number(2)
    if phase == _Phase.FIRST_LEG:
        iteration = body.number(2) + 1  # Prime95 does not count the exponent's first bit
    elif phase == _Phase.LATER_PRIMES:
        # It is on the way to the second bound, and has used all primes below the next one.
        b1 = max(b1, min(second_bound, body.number(2) - 1))
    elif phase == _Phase.STAGE_2:
        _skip_plan_of_stage_2(body, version)
    residue = body.residue() if body.number() else 0
    if phase in (_Phase.BETWEEN_STAGES, _Phase.STAGE_2):
        body.residue()  # the inverse
    if _Phase.BETWEEN_STAGES <= phase <= _Phase.GCD and body.number():
        body.residue()  # stage 2's product
    if body.total % 2**32 != checksum or phase > _Phase.DONE:
        raise InputError(f"{path} is damaged: its checksum is wrong.")
    if phase == _Phase.FIRST_LEG and b1 > second_bound:
        raise InputError(
            f"{path} is too early in so large a B1 for prp to go on. "
            f"Let Prime95 run until it has passed the prime {second_bound}."
        )
    # For a Fermat number, prp's exponent is twice Prime95's, and so starts with the same bits.
    has_factor_step = bool(iteration) or modulus.factor_step == 2 * n
    return ForeignStage1(
        path=path,
        modulus=modulus,
        b1=b1,
        residue=residue,
        iteration=iteration,
        has_factor_step=has_factor_step,
    )
