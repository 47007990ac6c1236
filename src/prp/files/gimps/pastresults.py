"""The last lines of results.txt, read back for `prp status`."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import msgspec

from prp.errors import InputError
from prp.files.gimps.results import TIME_FORMAT
from prp.files.records import Count
from prp.modulus import SpecialModulus
from prp.names import in_range, named_by_factors
from prp.system.disk import explaining, reading

_LATEST_MOMENT = 2**32  # any later one may be beyond a system's calendar
_RECENT_BYTES = 2**20  # about a thousand lines


class PastResult(msgspec.Struct, rename="kebab"):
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
    factors: list[str] = []
    known_factors: list[str] = []
    errors: dict[str, Count] = {}

    @property
    def modulus(self) -> SpecialModulus:
        """Raise InputError if it is no number of prp's."""
        if (self.k, self.b) != (1, 2):
            raise InputError("The result is for another kind of number.")
        modulus = in_range(SpecialModulus(self.exponent or self.n, self.c))
        return named_by_factors(modulus, self.known_factors)

    @property
    def moment(self) -> float:
        return datetime.strptime(self.timestamp, TIME_FORMAT).replace(tzinfo=UTC).timestamp()


def _with_lower_case_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """gpuOwl writes B1 where prp and Prime95 write b1."""
    return {key.lower(): value for key, value in pairs}


def read_last_results(path: Path) -> list[PastResult]:
    """Read the end of the file. Pass over any line that is damaged, or in another form."""
    with explaining("read", path):
        if not path.is_file():
            return []
    with reading(path) as file:
        file.seek(max(0, path.stat().st_size - _RECENT_BYTES))
        lines = file.read(_RECENT_BYTES).splitlines()
    found = []
    for line in lines:
        with suppress(RecursionError, ValueError, msgspec.ValidationError):
            fields = json.loads(line, object_pairs_hook=_with_lower_case_keys)
            # Without `strict`, a number may be in quotes, as gpuOwl writes it.
            result = msgspec.convert(fields, PastResult, strict=False)
            if result.modulus and 0 <= result.moment <= _LATEST_MOMENT:
                found.append(result)
    return found
