"""The number under test: its name, the exponents that prp accepts, and arithmetic modulo it."""

import math
import operator
import random
import re
from collections.abc import Iterable
from dataclasses import dataclass

import gmpy2

from prp.errors import InputError

MAX_EXPONENT = 1_200_000_000
_RANGE = f"Give a whole number from 2 to {MAX_EXPONENT}, such as 9941."


@dataclass(frozen=True)
class Modulus:
    """The number M = 2^exponent - 1. Its arithmetic is on the host, for work that is rare."""

    exponent: int

    def __str__(self) -> str:
        return f"M{self.exponent}"

    @property
    def value(self) -> int:
        return (1 << self.exponent) - 1

    @property
    def residue_bytes(self) -> int:
        return (self.exponent + 7) // 8

    def cofactor_name(self, factors: Iterable[str]) -> str:
        """Name what is left after known factors, as GIMPS does: M11/23."""
        return "/".join([str(self), *factors])

    def is_multiple_of(self, number: int) -> bool:
        return number > 1 and bool(gmpy2.powmod(2, self.exponent, number) == 1)

    def reduce(self, number: int) -> int:
        """Give number mod M. Since 2^exponent = 1, the high bits are added onto the low ones."""
        # Most numbers are reduced already, and writing M out to compare with it is slow.
        # M ends in the bits 11, so a number that does not, and is no longer, is less than M.
        if number >= 0 and number.bit_length() <= self.exponent and number & 3 != 3:
            return number
        modulus = self.value
        while not 0 <= number <= modulus:
            number = (number & modulus) + (number >> self.exponent)
        return 0 if number == modulus else number

    def rotate(self, residue: int, bits: int) -> int:
        """Multiply by 2^bits. `bits` may be negative."""
        bits %= self.exponent
        return self.reduce(residue << bits if bits else residue)

    def shift_after(self, shift: int, squarings: int) -> int:
        """A residue that is multiplied by 2^shift has that shift doubled by each squaring."""
        return shift * pow(2, squarings, self.exponent) % self.exponent

    def divide(self, residue: int, divisor: int) -> int:
        """Divide by a small number coprime to M, after adding the multiple of M that is needed."""
        modulus = gmpy2.mpz(self.value)
        multiple = -gmpy2.mpz(residue) * gmpy2.invert(modulus % divisor, divisor) % divisor
        return int(gmpy2.divexact(residue + multiple * modulus, divisor))

    def square(self, residue: int) -> int:
        return int(self.reduce(gmpy2.mpz(residue) ** 2))

    def jacobi(self, number: int) -> int:
        return int(gmpy2.jacobi(number, self.value))

    def dense_residue(self, seed: int) -> int:
        """Give a repeatable residue whose bits all look random."""
        noise = random.Random(seed).randbytes(self.exponent // 8 + 1)
        return self.reduce(int.from_bytes(noise, "little"))

    def to_bytes(self, residue: int) -> bytes:
        return residue.to_bytes(self.residue_bytes, "little")


def res64(residue: int) -> str:
    """Give the low 64 bits in hexadecimal, by which GIMPS compares residues."""
    return f"{residue & 0xFFFF_FFFF_FFFF_FFFF:016x}"


def parse_exponent(text: str) -> int:
    match = re.fullmatch(r"[Mm]?([+-]?[0-9]{1,30})", text.strip())
    if not match:
        raise InputError(f"{text[:40]!r} is not an exponent. {_RANGE}")
    return int(match[1])


def modulus_named(name: str) -> Modulus | None:
    """Undo str(modulus), for names in files. Give None if `name` is no such name."""
    match = re.fullmatch(r"M([0-9]{1,30})", name)
    return Modulus(int(match[1])) if match else None


def _in_range(p: int) -> int:
    try:
        p = operator.index(p)
    except TypeError:
        raise InputError(f"{p!r} is not an exponent. {_RANGE}") from None
    if not 2 <= p <= MAX_EXPONENT:
        shown = p if p.bit_length() < 128 else "given"
        raise InputError(f"The exponent {shown} is out of range. {_RANGE}")
    return p


def with_prime_exponent(p: int) -> Modulus:
    """Give 2^p - 1 for a primality test, or say what is wrong with p."""
    p = _in_range(p)
    if not gmpy2.is_prime(p):  # exact below 2^64
        divisor = next(d for d in range(2, math.isqrt(p) + 1) if p % d == 0)
        near = [q for q in (gmpy2.prev_prime(p), gmpy2.next_prime(p)) if q <= MAX_EXPONENT]
        raise InputError(
            f"{p} is divisible by {divisor}, so 2^{divisor} - 1 divides 2^{p} - 1. "
            f"Give a prime exponent, such as {' or '.join(map(str, near))}."
        )
    return Modulus(p)


def with_odd_exponent(p: int) -> Modulus:
    """Give 2^p - 1 for timing or checking an engine, where p need not be prime."""
    p = _in_range(p)
    if p % 2 == 0 and p != 2:
        raise InputError(f"The exponent {p} is even. Give an odd one, such as {p - 1}.")
    return Modulus(p)


# Known factors are kept as decimal text, since Python refuses to print a very long integer.


def parse_factors(text: str) -> tuple[str, ...]:
    words = [word.strip() for word in text.split(",")]
    if not all(word.isascii() and word.isdigit() for word in words):
        raise InputError(f"{text[:60]!r} is not a list of factors. Give decimal numbers: F1,F2.")
    return tuple(word.lstrip("0") or "0" for word in words)


def factor_product(factors: Iterable[str]) -> int:
    return int(math.prod(map(gmpy2.mpz, factors)))


def require_factors(modulus: Modulus, factors: Iterable[str]) -> None:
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
    if product.bit_length() == modulus.exponent:
        raise InputError(f"Those factors multiply to {modulus} itself, so no cofactor is left.")
