"""results.txt: one line of JSON for each finished task, with the fields that PrimeNet reads."""

import json
import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

import msgspec

from prp.errors import InputError
from prp.files.records import Count
from prp.modulus import MAX_TRIAL_EXPONENT, SpecialModulus
from prp.names import in_range, named_by_factors
from prp.system.disk import explaining, reading
from prp.version import __version__

Fields: TypeAlias = dict[str, Any]
Bits: TypeAlias = Annotated[int, msgspec.Meta(ge=0, le=95)]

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
# AutoPrimeNet sends only the lines that name, in quotes, a program that it knows.
KNOWN_PROGRAM = re.compile(r'"(gpuowl|prpll|Prime95|Mlucas|prmers|mfaktc|mfakto|cofact|gvtf)"')
_TIME_FORMAT = "%Y-%m-%d %H:%M:%S"  # in UTC
_LATEST_MOMENT = 2**32  # any later one may be beyond a system's calendar
_RECENT_BYTES = 2**20  # about a thousand lines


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
        "file-layout": layout,  # for KNOWN_PROGRAM
        "timestamp": datetime.now(UTC).strftime(_TIME_FORMAT),
    }
    if user:
        fields["user"] = user
    if computer:
        fields["computer"] = computer
    return fields


def result_line(fields: Fields, aid: str | None) -> str:
    if aid:
        fields = fields | {"aid": aid}
    if "exponent" in fields:
        return json.dumps(fields, separators=(",", ":"))
    # PrimeNet takes no result of 2^n + 1, so nothing in its line may pass AutoPrimeNet's filter.
    # A computer may be named after a program, and JSON has another way to spell any letter.
    kept = {key: value for key, value in fields.items() if key != "file-layout"}
    line = json.dumps(kept, separators=(",", ":"))
    return KNOWN_PROGRAM.sub(lambda name: f'"\\u{ord(name[1][0]):04x}{name[1][1:]}"', line)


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


class ResultLine(msgspec.Struct, rename="kebab"):
    """The fields of a result line that tell its owner what happened."""

    worktype: str
    timestamp: str
    # A line names its number either by a Mersenne exponent, or as k b^n + c.
    exponent: Count = 0
    k: float = 1
    b: int = 2
    n: Count = 0
    c: Literal[-1, 1] = -1
    status: str = "done"  # a Cert has none
    res64: str = ""
    b1: Count = 0
    b2: Count = 0
    bitlo: Bits = 0
    bithi: Bits = 0
    rangecomplete: bool = False
    factors: list[str] = []
    known_factors: list[str] = []
    errors: dict[str, Count] = {}
    text: str = ""  # the whole line, as it stands in the file

    @property
    def modulus(self) -> SpecialModulus:
        """Raise InputError if it is no number of prp's."""
        if (self.k, self.b) != (1, 2):
            raise InputError("The result is for another kind of number.")
        modulus = in_range(SpecialModulus(self.exponent or self.n, self.c), MAX_TRIAL_EXPONENT)
        return named_by_factors(modulus, self.known_factors)

    @property
    def moment(self) -> float:
        return datetime.strptime(self.timestamp, _TIME_FORMAT).replace(tzinfo=UTC).timestamp()


def _with_lower_case_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """gpuOwl writes B1 where prp and Prime95 write b1."""
    return {key.lower(): value for key, value in pairs}


def read_last_results(path: Path) -> list[ResultLine]:
    """Read the end of the file. Pass over any line that is damaged, or in another form."""
    with explaining("read", path):
        if not path.is_file():
            return []
    with reading(path) as file:
        file.seek(max(0, path.stat().st_size - _RECENT_BYTES))
        lines = file.read(_RECENT_BYTES).splitlines()
    return _parse_results(lines)


def read_results_of(path: Path, modulus: SpecialModulus) -> list[ResultLine]:
    """Search the whole file for the results of one number."""
    with explaining("read", path):
        if not path.is_file():
            return []
    with reading(path) as file:
        digits = str(modulus.exponent).encode()
        found = _parse_results(line for line in file if digits in line)
    return [result for result in found if result.modulus == modulus]


def _parse_results(lines: Iterable[bytes]) -> list[ResultLine]:
    found = []
    for line in lines:
        with suppress(RecursionError, ValueError, msgspec.ValidationError):
            fields = json.loads(line, object_pairs_hook=_with_lower_case_keys)
            # Without `strict`, a number may be in quotes, as gpuOwl writes it.
            result = msgspec.convert(fields, ResultLine, strict=False)
            result.text = line.decode(errors="replace").strip()
            if result.modulus and 0 <= result.moment <= _LATEST_MOMENT:
                found.append(result)
    return found
