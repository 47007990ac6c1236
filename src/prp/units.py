"""Counts, sizes, bounds, FFT lengths, times and text, as people write and read them."""

import re
import time
from fractions import Fraction
from numbers import Integral
from typing import overload

from prp.errors import InputError

_BINARY_UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}
_DECIMAL_UNITS = {"": 1, "K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}


@overload
def whole_number(value: float, name: str) -> int: ...
@overload
def whole_number(value: None, name: str) -> None: ...
def whole_number(value: float | None, name: str) -> int | None:
    """Take an argument from Python, where people write 1e5 for 100000."""
    if value is None:
        return None
    if isinstance(value, Integral) or (isinstance(value, float) and value.is_integer()):
        return int(value)
    raise InputError(f"{name}={value!r} is not a whole number. Give one, such as 2 or 1e5.")


def require_count(value: int | None, option: str, lowest: int, highest: int) -> None:
    """Refuse an option's value unless it is None, or a whole number in the range."""
    if value is not None and not (isinstance(value, int) and lowest <= value <= highest):
        raise InputError(f"{option} {value!r} is out of range. Give {lowest} to {highest}.")


def parse_size(text: str) -> int:
    """Give a size like 800M or 8G in bytes. A number with no unit is in MiB, as for gpuOwl."""
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]{1,9})?) ?(?:([KMGT])(?:I?B)?)?", text.upper())
    if not match:
        raise InputError(f"{text[:40]!r} is not a size. Give one like 800M or 8G.")
    return int(float(match[1]) * _BINARY_UNITS[match[2] or "M"])


def format_size(size: int) -> str:
    unit = next((unit for unit in "TGM" if size >= _BINARY_UNITS[unit]), "K")
    return f"{size / _BINARY_UNITS[unit]:.1f} {unit}iB"


def _times_unit(match: re.Match[str] | None, units: dict[str, int]) -> int | None:
    """Multiply a matched number by its matched unit. Give None unless that is a whole number."""
    if not match:
        return None
    number = Fraction(match[1]) * units[match[2]]
    return int(number) if number.denominator == 1 else None


def parse_bound(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]{1,15})?(?:E[0-9]{1,2})?)([KMGT]?)", text.upper())
    if (bound := _times_unit(match, _DECIMAL_UNITS)) is None:
        raise InputError(f"{text[:40]!r} is not a bound. Give a whole number, like 500000 or 30M.")
    return bound


def parse_length(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]{1,12})?)([KM]?)", text.strip().upper())
    if (length := _times_unit(match, _BINARY_UNITS)) is None:
        raise InputError(f"{text!r} is not a length. Give a number of words, like 384K or 7.5M.")
    return length


def format_length(length: int) -> str:
    unit = next((unit for unit in "MK" if length >= _BINARY_UNITS[unit]), "")
    return f"{length / _BINARY_UNITS[unit]:.10g}{unit}"


def format_duration(seconds: float) -> str:
    for unit, name in ((86400, "days"), (3600, "hours"), (60, "min")):
        if seconds >= 2 * unit:
            return f"{seconds / unit:.1f} {name}"
    return f"{seconds:.0f} s"


def format_credit(ghz_days: float) -> str:
    """Give at least three digits, as in 0.0241, 32.0 or 10,330."""
    return f"{ghz_days:,.0f}" if ghz_days >= 99.95 else f"{ghz_days:#.3g}"


def format_moment(timestamp: float) -> str:
    """Give the local date and time, to the minute."""
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(timestamp))


def printable(text: str) -> str:
    """Spell out control codes, so that text from a file cannot command the terminal."""
    if text.isprintable():  # far quicker than a look at each character
        return text
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def counted(count: int, noun: str) -> str:
    """Give "1 line" or "2 lines"."""
    return f"{count} {noun}" if count == 1 else f"{count:,} {noun}s"
