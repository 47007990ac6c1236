"""results.txt: one line of JSON for each finished task, with the fields that PrimeNet reads."""

import json
import sys
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeAlias

from prp.modulus import SpecialModulus
from prp.system.disk import explaining, reading
from prp.version import __version__

Fields: TypeAlias = dict[str, Any]

# Prime95's error code packs a counter for each kind of error: its first bit and its largest value.
_COUNTERS = {
    "checksum": (0, 15),
    "jacobi": (4, 15),
    "roundoff": (8, 63),
    "stuck": (14, 1),
    "mismatch": (16, 15),
    "gerbicz": (20, 15),
}
_PORTS = {"win32": 4, "linux": 8, "darwin": 10}  # PrimeNet's numbers for operating systems
TIME_FORMAT = "%Y-%m-%d %H:%M:%S"  # in UTC


def error_code(errors: Mapping[str, int]) -> str:
    code = 0
    for kind, (first_bit, largest) in _COUNTERS.items():
        code |= min(errors.get(kind, 0), largest) << first_bit
    return f"{code:08X}"


def error_counts(code: int) -> dict[str, int]:
    """Unpack an error code."""
    return {kind: code >> first_bit & largest for kind, (first_bit, largest) in _COUNTERS.items()}


def number_fields(modulus: SpecialModulus) -> Fields:
    """Name the number as Prime95 does."""
    if modulus.is_mersenne:
        return {"exponent": modulus.exponent}
    return {"k": 1, "b": 2, "n": modulus.exponent, "c": modulus.c}


def sender_fields(user: str | None, computer: str | None, layout: str) -> Fields:
    """Give the fields that say who found a result, with what, and when."""
    program: Fields = {"name": "prp", "version": __version__}
    if sys.platform in _PORTS:
        program["port"] = _PORTS[sys.platform]
    fields: Fields = {
        "program": program,
        # AutoPrimeNet sends only lines that hold the name of a program that it knows.
        "file-layout": layout,
        "timestamp": datetime.now(UTC).strftime(TIME_FORMAT),
    }
    if user:
        fields["user"] = user
    if computer:
        fields["computer"] = computer
    return fields


def result_line(fields: Fields, aid: str | None) -> str:
    if aid:
        fields = fields | {"aid": aid}
    return json.dumps(fields, separators=(",", ":"))


def results_size(path: Path) -> int:
    with explaining("read", path):
        return path.stat().st_size if path.exists() else 0


def has_result(path: Path, line: str, earlier_size: int) -> bool:
    """Tell whether the line has been added since the file had the size `earlier_size`."""
    size = results_size(path)
    if size == 0:
        return False
    with reading(path) as file:
        if earlier_size <= size:  # otherwise the file has been cut since, so search all of it
            file.seek(earlier_size)
        return line.encode() in file.read()
