"""M<p>.cert: the start value of a Cert, as little-endian bytes. AutoPrimeNet downloads it."""

from pathlib import Path

from prp.errors import InputError
from prp.modulus import SpecialModulus
from prp.system.disk import reading


def cert_path(folder: Path, modulus: SpecialModulus) -> Path:
    return folder / f"{modulus}.cert"


def read_cert_start(folder: Path, modulus: SpecialModulus) -> int:
    path = cert_path(folder, modulus)
    if not path.is_file():
        raise InputError(f"Its start value {path} is not there. AutoPrimeNet downloads it.")
    with reading(path) as file:
        if path.stat().st_size == modulus.residue_bytes:
            value = int.from_bytes(file.read(), "little")
            if 0 < value < modulus.value:
                return value
    raise InputError(f"{path} is not a residue of {modulus}. Delete it, to have it fetched again.")
