"""Numbers and their known factors as people write them, and which of them prp accepts."""

import math
import operator
import re
from collections.abc import Iterable
from dataclasses import replace

import gmpy2

from prp.errors import InputError
from prp.modulus import MAX_EXPONENT, MAX_TRIAL_EXPONENT, SpecialModulus

_LARGEST_FERMAT_INDEX = MAX_EXPONENT.bit_length() - 1
_RANGE = "Give a whole number from 2 to {}, such as 9941."
_LETTER_AND_NUMBER = re.compile(r"([MWF]?)([+-]?[0-9]{1,30})", re.IGNORECASE | re.ASCII)
_FORMULA = re.compile(r"2 ?(?:\^|\*\*) ?(-?[0-9]{1,30}) ?([+-]) ?1")
_WAGSTAFF_FORMULA = re.compile(r"\(2 ?(?:\^|\*\*) ?(-?[0-9]{1,30}) ?\+ ?1\) ?/ ?3")


def _shown(number: int) -> str:
    return str(number) if number.bit_length() < 128 else "given"


def in_range(modulus: SpecialModulus, largest: int = MAX_EXPONENT) -> SpecialModulus:
    n = modulus.exponent
    if modulus.is_mersenne and not 2 <= n <= largest:
        raise InputError(f"The exponent {_shown(n)} is out of range. {_RANGE.format(largest)}")
    if not 1 <= n <= largest:
        raise InputError(
            f"The exponent {_shown(n)} is out of range. In 2^n+1, give n from 1 to {largest}."
        )
    return modulus


def fermat_number(index: int) -> SpecialModulus:
    if not 0 <= index <= _LARGEST_FERMAT_INDEX:
        raise InputError(f"F{index} is out of range. Give one of F0 to F{_LARGEST_FERMAT_INDEX}.")
    return SpecialModulus(2**index, c=1)


def _nearest_primes(n: int, largest: int) -> str:
    near = (gmpy2.prev_prime(n), gmpy2.next_prime(n))
    return " or ".join(str(q) for q in near if q <= largest)


def _wagstaff_number(p: int, largest: int) -> SpecialModulus:
    if not 3 <= p <= largest:
        raise InputError(f"W{p} is out of range. Give a prime from 3 to {largest}.")
    if not gmpy2.is_prime(p):
        raise InputError(
            f"W{p} is no Wagstaff number, since {p} is not prime. "
            f"Give a prime exponent, such as {_nearest_primes(p, largest)}, or write 2^{p}+1."
        )
    return SpecialModulus(p, c=1, wagstaff=True)


def _not_a_number(name: object, largest: int) -> InputError:
    if isinstance(name, str) and re.fullmatch(r"2[0-9]+[+-]1", name):
        return InputError(
            f"{name[:40]!r} has lost its ^, which Windows's command prompt removes. "
            f'Put the number in quotes: "2^{name[1:40]}".'
        )
    shown = name[:40] if isinstance(name, str) else name
    return InputError(
        f"{shown!r} is not an exponent or a number's name. {_RANGE.format(largest)} "
        "Other numbers are written as W986191, F20 or 2^9973+1."
    )


def parse_number(name: str | int, largest: int = MAX_EXPONENT) -> SpecialModulus:
    """Read an exponent of a Mersenne number, or a name like M9941, W986191, F20 or 2^9973+1."""
    if not isinstance(name, str):
        try:
            return in_range(SpecialModulus(operator.index(name)), largest)
        except TypeError:
            raise _not_a_number(name, largest) from None
    name = name.strip()
    if match := _LETTER_AND_NUMBER.fullmatch(name):
        letter, number = match[1].upper(), int(match[2])
        if letter == "F":
            return fermat_number(number)
        if letter == "W":
            return _wagstaff_number(number, largest)
        return in_range(SpecialModulus(number), largest)
    if match := _FORMULA.fullmatch(name):
        return in_range(SpecialModulus(int(match[1]), c=int(f"{match[2]}1")), largest)
    if match := _WAGSTAFF_FORMULA.fullmatch(name):
        return _wagstaff_number(int(match[1]), largest)
    raise _not_a_number(name, largest)


def is_named(name: str | None, modulus: SpecialModulus) -> bool:
    """Tell whether a name that prp wrote stands for this modulus."""
    return name is not None and parse_number(name, MAX_TRIAL_EXPONENT) == modulus


def modulus_named(file_name: str) -> SpecialModulus | None:
    """Undo `Modulus.file_name`. Give None for any other text."""
    match = re.fullmatch(r"([MP])([0-9]{1,30})|F([0-9]{1,2})", file_name)
    if not match:
        return None
    if match[3]:
        return SpecialModulus(2 ** int(match[3]), c=1)
    return SpecialModulus(int(match[2]), c=-1 if match[1] == "M" else 1)


def for_testing(modulus: SpecialModulus, largest: int = MAX_EXPONENT) -> SpecialModulus:
    """Refuse a Mersenne number whose exponent is not prime, and say why."""
    p = in_range(modulus, largest).exponent
    if modulus.is_mersenne and not gmpy2.is_prime(p):  # exact below 2^64
        divisor = next(d for d in range(2, math.isqrt(p) + 1) if p % d == 0)
        raise InputError(
            f"{p} is divisible by {divisor}, so 2^{divisor} - 1 divides 2^{p} - 1. "
            f"Give a prime exponent, such as {_nearest_primes(p, largest)}."
        )
    return modulus


def for_timing(name: str | int) -> SpecialModulus:
    """Read a number for timing or checking an engine. A Mersenne exponent need only be odd."""
    modulus = parse_number(name)
    p = modulus.exponent
    if modulus.is_mersenne and p % 2 == 0 and p != 2:
        raise InputError(f"The exponent {p} is even. Give an odd one, such as {p - 1}.")
    return modulus


def require_mersenne(modulus: SpecialModulus, what: str, cure: str) -> None:
    if not modulus.is_mersenne:
        raise InputError(f"{what} is only for Mersenne numbers, and {modulus} is none. {cure}")


def require_mersenne_or_wagstaff(modulus: SpecialModulus) -> None:
    if not (modulus.is_mersenne or modulus.wagstaff):
        raise InputError(
            f"Trial factoring is for Mersenne and Wagstaff numbers, and {modulus} is neither. "
            'Use P-1 for it, or name a Wagstaff number: W986191, or in a work line the factor "3".'
        )


def parse_factors(text: str) -> tuple[str, ...]:
    words = [word.strip() for word in text.split(",")]
    if not all(word.isascii() and word.isdigit() for word in words):
        raise InputError(f"{text[:60]!r} is not a list of factors. Give decimal numbers: F1,F2.")
    return tuple(word.lstrip("0") or "0" for word in words)


def named_by_factors(modulus: SpecialModulus, factors: Iterable[str]) -> SpecialModulus:
    """2^p + 1 with the known factor 3 is a Wagstaff number, if p is an odd prime."""
    p = modulus.exponent
    wagstaff = not modulus.is_mersenne and "3" in factors and p > 2 and bool(gmpy2.is_prime(p))
    return replace(modulus, wagstaff=wagstaff)


def with_implied_factors(modulus: SpecialModulus, factors: tuple[str, ...]) -> tuple[str, ...]:
    """The name of a Wagstaff number implies the factor 3."""
    return ("3", *factors) if modulus.wagstaff and "3" not in factors else factors


def cofactor_name(number: str, factors: Iterable[str]) -> str:
    """Name what is left of a number after its known factors: M11/23, W29/59 or (2^9+1)/27."""
    shown = list(factors)
    if number.startswith("W") and "3" in shown:
        shown.remove("3")
    return "/".join([f"({number})" if shown and "^" in number else number, *shown])


def require_factors(modulus: SpecialModulus, factors: Iterable[str]) -> None:
    """Refuse known factors whose product is not a proper divisor of the modulus."""
    product = gmpy2.mpz(1)
    for text in factors:
        factor = gmpy2.mpz(text)
        shown = text if len(text) < 50 else f"{text[:40]}..."
        if not modulus.is_multiple_of(factor):
            raise InputError(f"{shown} is not a factor of {modulus}. Correct it, or leave it out.")
        product *= factor
        if not modulus.is_multiple_of(product):
            raise InputError(f"The factor {shown} repeats an earlier one. Give each only once.")
    if product.bit_length() >= modulus.exponent and product == modulus.value:
        raise InputError(f"Those factors multiply to {modulus} itself, so no cofactor is left.")
