"""Transform lengths, and how an exponent is cut into digits."""

import math
from dataclasses import dataclass
from functools import cache

from prp.errors import InputError
from prp.modulus import MAX_EXPONENT, Modulus
from prp.transform.rings import FP64
from prp.transform.rings.base import Ring
from prp.units import format_length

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


@dataclass(frozen=True)
class Plan:
    """A residue mod 2^p - 1 as `length` digits; digit j starts at bit ceil(p j / length)."""

    modulus: Modulus
    length: int
    ring: Ring = FP64

    @property
    def exponent(self) -> int:
        return self.modulus.exponent

    @property
    def bits(self) -> float:
        return self.exponent / self.length

    @property
    def small_bits(self) -> int:
        """The width of the narrower digits; the others have one bit more."""
        return self.exponent // self.length

    @property
    def big_words(self) -> int:
        return self.exponent % self.length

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
        return -(-self.exponent * word // self.length)

    def longer(self) -> "Plan | None":
        fits = (n for n in lengths(self.ring) if n > self.length and self.exponent >= MIN_BITS * n)
        return next((Plan(self.modulus, n, self.ring) for n in fits), None)


def largest_exponent(ring: Ring) -> int:
    return min(MAX_EXPONENT, max_exponent(lengths(ring)[-1], ring))


def choose_plan(modulus: Modulus, length: int | None = None, ring: Ring = FP64) -> Plan:
    """Take the shortest safe length, or check the one that was asked for."""
    p, offered = modulus.exponent, lengths(ring)
    shortest = next((n for n in offered if p <= max_exponent(n, ring)), None)
    if shortest is None:
        raise InputError(
            f"The ring {ring.name} holds exponents only up to {largest_exponent(ring)}. "
            f"For {modulus}, use --ring m31m61, or omit --ring."
        )
    if length is None:
        return Plan(modulus, shortest, ring)
    cure = f"Use --length {format_length(shortest)}, or omit --length."
    if length not in offered:
        *first, last = ring.first_radices
        radices = "8 to 15" if len(first) == 7 else f"{', '.join(map(str, first))} or {last}"
        raise InputError(
            f"There is no {ring.name} transform of {length} words: lengths are {radices} times a "
            f"power of two, from {format_length(offered[0])} to {format_length(offered[-1])}. "
            f"{cure}"
        )
    need = f"{modulus} has {p / length:.2f} bits per word at length {format_length(length)}"
    if length < shortest:
        limit = ring.max_bits(length)
        raise InputError(f"{need}, but {ring.name} is safe only up to {limit:.2f}. {cure}")
    if p < MIN_BITS * length and length > shortest:
        raise InputError(f"{need}, and a word needs at least {MIN_BITS}. {cure}")
    return Plan(modulus, length, ring)
