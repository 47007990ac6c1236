"""Accept an exponent exactly as it was given, or say what is wrong with it."""

import math
import operator
import re

import gmpy2

from prp.errors import InputError
from prp.plan import MAX_EXPONENT

_RANGE = f"Give a whole number from 2 to {MAX_EXPONENT}, such as 9941."


def parse_exponent(text: str) -> int:
    match = re.fullmatch(r"[Mm]?([+-]?[0-9]{1,30})", text.strip())
    if not match:
        raise InputError(f"{text[:40]!r} is not an exponent. {_RANGE}")
    return int(match[1])


def _in_range(p: int) -> int:
    try:
        p = operator.index(p)
    except TypeError:
        raise InputError(f"{p!r} is not an exponent. {_RANGE}") from None
    if not 2 <= p <= MAX_EXPONENT:
        shown = p if p.bit_length() < 128 else "given"
        raise InputError(f"The exponent {shown} is out of range. {_RANGE}")
    return p


def require_prime(p: int) -> int:
    p = _in_range(p)
    if not gmpy2.is_prime(p):  # exact below 2^64
        divisor = next(d for d in range(2, math.isqrt(p) + 1) if p % d == 0)
        near = [q for q in (gmpy2.prev_prime(p), gmpy2.next_prime(p)) if q <= MAX_EXPONENT]
        raise InputError(
            f"{p} is divisible by {divisor}, so 2^{divisor} - 1 divides 2^{p} - 1. "
            f"Give a prime exponent, such as {' or '.join(map(str, near))}."
        )
    return p


def require_odd(p: int) -> int:
    p = _in_range(p)
    if p % 2 == 0 and p != 2:
        raise InputError(f"The exponent {p} is even. Give an odd one, such as {p - 1}.")
    return p


def require_count(value: int | None, option: str, lowest: int, highest: int) -> None:
    if value is not None and not (isinstance(value, int) and lowest <= value <= highest):
        raise InputError(f"{option} {value!r} is out of range. Give {lowest} to {highest}.")
