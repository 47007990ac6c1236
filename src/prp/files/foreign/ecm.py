"""GMP-ECM's resume lines, which `ecm -save` writes and `ecm -resume` reads, for P-1."""

import math
import re
from pathlib import Path

import gmpy2

from prp.errors import InputError
from prp.files.foreign.savefile import ForeignStage1
from prp.modulus import SpecialModulus
from prp.names import in_range
from prp.system.disk import reading, replace_file
from prp.version import __version__

_CHECKSUM_PRIME = 2**32 - 5
_MOST_KNOWN_BITS = 4096  # of the factors that were divided out of a number written in digits
_FORMULA = re.compile(r"\(*2\^([0-9]{1,12})([+-]1)\)?((?:\)?/[0-9]+|\)?/\([0-9*]+\))*)")


def is_resume_file(path: Path) -> bool:
    with reading(path) as file:
        return bool(re.search(rb"(^|[;\n\xbf])\s*METHOD=", file.read(4096)))


def _whole(text: str) -> int:
    """Python itself refuses long decimal numbers."""
    is_hex = text.lower().startswith("0x")
    return int(gmpy2.mpz(text[2:], 16) if is_hex else gmpy2.mpz(text, 10))


def _modulus_with_divisor(divisor: int) -> SpecialModulus | None:
    """Find a 2^n - 1 or 2^n + 1 of which this is all but a few small factors."""
    lowest = divisor.bit_length() - 1
    power = (gmpy2.mpz(1) << lowest) % divisor
    for n in range(lowest, lowest + _MOST_KNOWN_BITS):
        if power in (1, divisor - 1):
            return SpecialModulus(n, c=-1 if power == 1 else 1)
        power = 2 * power % divisor
    return None


def _number(text: str, where: str) -> tuple[SpecialModulus, int]:
    """Give the modulus, and the product of the factors that were divided out of it."""
    if formula := _FORMULA.fullmatch(text):
        modulus = in_range(SpecialModulus(int(formula[1]), c=int(formula[2])))
        known = math.prod(map(_whole, re.findall(r"[0-9]+", formula[3])))
        if known and modulus.value % known == 0:
            return modulus, known
    elif re.fullmatch(r"[0-9]+|0x[0-9a-fA-F]+", text):
        number = _whole(text)
        if number > 2 and (found := _modulus_with_divisor(number)):
            return in_range(found), found.value // number
    raise InputError(f"{where} is not for 2^n - 1 or 2^n + 1, or a cofactor, as prp needs.")


def _checksum(b1: int, number: int, residue: int) -> int:
    return math.prod(one % _CHECKSUM_PRIME for one in (b1, number, residue)) % _CHECKSUM_PRIME


def _read_line(line: str, path: Path, where: str) -> ForeignStage1:
    pairs = ("".join(part.split()).partition("=") for part in line.split(";"))
    fields = {key: value for key, _, value in pairs}
    if fields.get("METHOD") != "P-1":
        raise InputError(f"{where} is not from P-1. Give a file of `ecm -pm1 -save`.")
    try:
        b1, residue = _whole(fields["B1"]), _whole(fields["X"])
        checksum, formula = _whole(fields["CHECKSUM"]), fields["N"]
    except (KeyError, ValueError):
        raise InputError(f"{where} is damaged: it needs B1, N, X and CHECKSUM.") from None
    modulus, known = _number(formula, where)
    if checksum != _checksum(b1, modulus.value // known, residue):
        raise InputError(f"{where} is damaged: its checksum is wrong.")
    return ForeignStage1(
        path=path, modulus=modulus, b1=b1, residue=residue, has_factor_step=False, known=known
    )


def read_resume_file(path: Path) -> list[ForeignStage1]:
    """Give the stage 1 of each line, or raise InputError."""
    with reading(path) as file:
        lines = file.read().decode("utf-8-sig", errors="replace").splitlines()
    return [
        _read_line(line, path, f"Line {number} of {path}")
        for number, line in enumerate(lines, 1)
        if line.strip() and not line.lstrip().startswith("#")
    ]


def write_resume_file(path: Path, modulus: SpecialModulus, b1: int, residue: int) -> None:
    fields = {
        "METHOD": "P-1",
        "B1": b1,
        "N": f"2^{modulus.exponent}{modulus.c:+}",
        "X": hex(residue),
        "CHECKSUM": _checksum(b1, modulus.value, residue),
        "PROGRAM": f"prp {__version__}",
    }
    line = " ".join(f"{key}={value};" for key, value in fields.items())
    replace_file(path, [f"{line}\n".encode()])
