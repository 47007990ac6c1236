"""Sizes, bounds and durations, as people write them."""

import re
from fractions import Fraction

from prp.errors import InputError

_UNITS = {"K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}


def parse_size(text: str) -> int:
    """A bare number is in MiB, as for gpuOwl."""
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]{1,9})?) ?(?:([KMGT])(?:I?B)?)?", text.upper())
    if not match:
        raise InputError(f"{text[:40]!r} is not a size. Give one like 800M or 8G.")
    return int(float(match[1]) * _UNITS[match[2] or "M"])


def format_size(size: int) -> str:
    unit = max(
        (unit for unit in _UNITS if _UNITS[unit] <= size), key=_UNITS.__getitem__, default="K"
    )
    return f"{size / _UNITS[unit]:.1f} {unit}iB"


def parse_bound(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]{1,15})?(?:E[0-9]{1,2})?)([KMG]?)", text.upper())
    bound = (
        Fraction(match[1]) * {"": 1, "K": 10**3, "M": 10**6, "G": 10**9}[match[2]]
        if match
        else None
    )
    if bound is None or bound.denominator != 1:
        raise InputError(f"{text[:40]!r} is not a bound. Give a whole number, like 500000 or 30M.")
    return int(bound)


def format_duration(seconds: float) -> str:
    for unit, name in ((86400, "days"), (3600, "hours"), (60, "min")):
        if seconds >= 2 * unit:
            return f"{seconds / unit:.1f} {name}"
    return f"{seconds:.0f} s"
