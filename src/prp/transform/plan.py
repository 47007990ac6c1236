"""Transform lengths, and how an exponent is cut into digits."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from prp.errors import InputError
from prp.modulus import MAX_EXPONENT, SpecialModulus
from prp.transform.rings import FP64, Ring, most_bits_for_carry
from prp.units import format_length

MIN_TRANSFORM_EXPONENT = 1000  # below this, big integers do the work
MIN_BITS = 3
# The CPU engine has these odd factors too, in fp64. They make 20 lengths an octave.
_FINE_FACTORS = (21, 25, 27, 33, 35, 39, 45, 49, 63, 75, 81, 105)
_SHORTEST_FINE = 16 * 1024  # below this, all is quick
_NEARBY = 1.15  # a length this much longer than another is never faster


@cache
def lengths(ring: Ring = FP64, fine: bool = False) -> tuple[int, ...]:
    """List those that every engine has, and with `fine` also the CPU engine's own.

    The longest are for recovery from errors at the largest exponents.
    """
    every = [odd << twos for odd in ring.odd_factors for twos in range(5, 27)]
    if fine and ring == FP64:
        more = (odd << twos for odd in _FINE_FACTORS for twos in range(9, 27))
        every += [length for length in more if length >= _SHORTEST_FINE]
    return tuple(sorted(length for length in every if 256 <= length <= ring.longest))


def odd_part(number: int) -> int:
    return number // (number & -number)


def max_exponent(length: int, ring: Ring = FP64) -> int:
    return int(ring.max_bits(length) * length)


@dataclass(frozen=True)
class Plan:
    """A residue mod 2^p ± 1 as `length` digits; digit j starts at bit ceil(p j / length)."""

    modulus: SpecialModulus
    length: int
    ring: Ring = FP64

    @property
    def exponent(self) -> int:
        return self.modulus.exponent

    @property
    def right_angle(self) -> bool:
        """Whether point j holds words j and j + length / 2, as for 2^p + 1, not 2j and 2j + 1."""
        return not self.modulus.is_mersenne

    @property
    def bits(self) -> float:
        return self.exponent / self.length

    @property
    def spare_bits(self) -> float:
        """How many more bits a word the ring could hold at this length."""
        return self.ring.max_bits(self.length) - self.bits

    def holds_sums_of(self, products: int, plain: bool = False) -> bool:
        """Tell whether one carry can take the sum of so many products.

        The sums grow like the root of their number, and fourfold with each bit. The last digit that
        a carry reaches keeps a rest that grows likewise. In a `plain` sum each addition rounds too.
        """
        rest = 0.09 * self.length * products / 4 ** (self.bits * (2 * self.carry_reach - 1))
        if rest > 1:  # it would grow from one product of polynomials to the next
            return False
        growth = math.sqrt(products) * (1 + rest)
        rounding = 1.15 * math.sqrt(1 + products / 160) if plain and self.ring.floating else 1
        fits_fields = math.log(growth * rounding, 4) <= self.spare_bits
        return fits_fields and self.bits + math.log2(growth) <= most_bits_for_carry(self.length)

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

    def words_of(self, points: NDArray[np.int64]) -> NDArray[np.int64]:
        """Give the word in each point's real part, and along a last axis that in its other part."""
        if self.right_angle:
            return np.stack([points, points + self.length // 2], -1)
        return np.stack([2 * points, 2 * points + 1], -1)

    def row_words(self, width: int) -> int:
        """Give how many neighbouring words lie in one row of a matrix of this many columns."""
        return width if self.right_angle else 2 * width

    def start_bit(self, word: int) -> int:
        return -(-self.exponent * word // self.length)

    def longer(self) -> "Plan | None":
        fits = (n for n in lengths(self.ring) if n > self.length and self.exponent >= MIN_BITS * n)
        return next((Plan(self.modulus, n, self.ring) for n in fits), None)


def nearby_plans(plan: Plan, least_length: int = 0) -> list[Plan]:
    """List the plans that the CPU engine might run faster than this one, and this one."""
    if plan.ring != FP64 or plan.length < _SHORTEST_FINE:
        return [plan]
    return [
        Plan(plan.modulus, n)
        for n in lengths(FP64, fine=True)
        if least_length <= n <= _NEARBY * plan.length
        and MIN_BITS * n <= plan.exponent <= max_exponent(n)
    ] or [plan]


def largest_exponent(ring: Ring) -> int:
    return min(MAX_EXPONENT, max_exponent(lengths(ring)[-1], ring))


def choose_plan(modulus: SpecialModulus, length: int | None = None, ring: Ring = FP64) -> Plan:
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
    if length not in lengths(ring, fine=True):
        more = ", and the CPU engine has some between those" if ring == FP64 else ""
        *first, last = map(str, ring.odd_factors)
        raise InputError(
            f"There is no {ring.name} transform of {length} words: lengths are {', '.join(first)} "
            f"or {last} times a power of two, from {format_length(offered[0])} to "
            f"{format_length(offered[-1])}{more}. {cure}"
        )
    need = f"{modulus} has {p / length:.2f} bits per word at length {format_length(length)}"
    if p > max_exponent(length, ring):
        limit = ring.max_bits(length)
        raise InputError(f"{need}, but {ring.name} is safe only up to {limit:.2f}. {cure}")
    if p < MIN_BITS * length and length > shortest:
        raise InputError(f"{need}, and a word needs at least {MIN_BITS}. {cure}")
    return Plan(modulus, length, ring)
