"""Sizes in bytes, as people write them."""

import re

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
