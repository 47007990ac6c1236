"""Transform lengths, and how an exponent is cut into digits."""

import math
import re
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

from prp.errors import InputError
from prp.rings import FP64
from prp.rings.base import Ring

MAX_EXPONENT = 1_200_000_000
MIN_TRANSFORM_EXPONENT = 1000  # below this, big integers do the work
MIN_BITS = 3


@cache
def lengths(ring: Ring = FP64) -> tuple[int, ...]:
    """The longest are for recovery from errors at the largest exponents."""
    return tuple(m << k for k in range(5, 24) for m in ring.first_radices if m << k <= ring.longest)


def first_radix(length: int) -> int:
    """Give the m, from 8 to 15, of a length m 2^k."""
    return length >> (length.bit_length() - 4)


def max_exponent(length: int, ring: Ring = FP64) -> int:
    return int(ring.max_bits(length) * length)


def format_length(length: int) -> str:
    for unit, suffix in ((2**20, "M"), (2**10, "K")):
        if length >= unit:
            return f"{length / unit:.10g}{suffix}"
    return str(length)


def parse_length(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]{1,12})?)([KM]?)", text.strip().upper())
    words = Fraction(match[1]) * {"": 1, "K": 2**10, "M": 2**20}[match[2]] if match else None
    if words is None or words.denominator != 1:
        raise InputError(f"{text!r} is not a length. Give a number of words, like 384K or 7.5M.")
    return int(words)


@dataclass(frozen=True)
class Plan:
    """A residue mod 2^p - 1 as `length` digits; digit j starts at bit ceil(p j / length)."""

    p: int
    length: int
    ring: Ring = FP64

    @property
    def bits(self) -> float:
        return self.p / self.length

    @property
    def small_bits(self) -> int:
        """The width of the narrower digits; the others have one bit more."""
        return self.p // self.length

    @property
    def big_words(self) -> int:
        return self.p % self.length

    @property
    def short_carries(self) -> bool:
        """Whether two digits can absorb a carry, which lets the carry fuse with the transforms.

        What a carry leaves in the second digit grows like sqrt(length), and must stay small
        beside a digit. Eleven bits also keep any sum that passes rounding from overflowing it.
        """
        return self.small_bits >= max(11, math.log2(self.length) / 2 + 2)

    @property
    def carry_reach(self) -> int:
        """How many pairs of digits a carry must be taken through."""
        if self.short_carries:
            return 1
        largest_carry_bits = self.length.bit_length() + self.small_bits + 4
        return 1 + -(-largest_carry_bits // (2 * self.small_bits))

    def start_bit(self, word: int) -> int:
        return -(-self.p * word // self.length)

    def longer(self) -> "Plan | None":
        fits = (n for n in lengths(self.ring) if n > self.length and self.p >= MIN_BITS * n)
        return next((Plan(self.p, n, self.ring) for n in fits), None)


def largest_exponent(ring: Ring) -> int:
    return min(MAX_EXPONENT, max_exponent(lengths(ring)[-1], ring))


def choose_plan(p: int, length: int | None = None, ring: Ring = FP64) -> Plan:
    """Take the shortest safe length, or check the one that was asked for."""
    offered = lengths(ring)
    shortest = next((n for n in offered if p <= max_exponent(n, ring)), None)
    if shortest is None:
        raise InputError(
            f"The ring {ring.name} holds exponents only up to {largest_exponent(ring)}. "
            f"For M{p}, use --ring m31m61, or omit --ring."
        )
    if length is None:
        return Plan(p, shortest, ring)
    cure = f"Use --length {format_length(shortest)}, or omit --length."
    if length not in offered:
        *first, last = ring.first_radices
        radices = "8 to 15" if len(first) == 7 else f"{', '.join(map(str, first))} or {last}"
        raise InputError(
            f"There is no {ring.name} transform of {length} words: lengths are {radices} times a "
            f"power of two, from {format_length(offered[0])} to {format_length(offered[-1])}. "
            f"{cure}"
        )
    need = f"M{p} has {p / length:.2f} bits per word at length {format_length(length)}"
    if length < shortest:
        limit = ring.max_bits(length)
        raise InputError(f"{need}, but {ring.name} is safe only up to {limit:.2f}. {cure}")
    if p < MIN_BITS * length and length > shortest:
        raise InputError(f"{need}, and a word needs at least {MIN_BITS}. {cure}")
    return Plan(p, length, ring)
