"""The number under test, 2^n - 1 or 2^n + 1: its name, and arithmetic modulo it."""

import math
import random
from collections.abc import Iterable
from dataclasses import dataclass, field

import gmpy2

MAX_EXPONENT = 1_200_000_000
MAX_TRIAL_EXPONENT = 2**32 - 1  # trial factoring never holds the number itself


@dataclass(frozen=True)
class SpecialModulus:
    """The number M = 2^exponent + c. Its arithmetic is on the host, for work that is rare."""

    exponent: int
    c: int = -1  # or 1
    # The Wagstaff number (2^p + 1) / 3 is tested modulo 2^p + 1, so this changes only the name.
    wagstaff: bool = field(default=False, compare=False)

    def __str__(self) -> str:
        if self.wagstaff:
            return f"W{self.exponent}"
        return self.file_name if self.is_mersenne or self.is_fermat else f"2^{self.exponent}+1"

    @property
    def file_name(self) -> str:
        """A name without ^ or +, which shells give a meaning. P stands for "plus one"."""
        if self.is_fermat:
            return f"F{self.exponent.bit_length() - 1}"
        return f"{'M' if self.is_mersenne else 'P'}{self.exponent}"

    @property
    def argument(self) -> str:
        """The number as it is given to a command, in any shell."""
        if self.is_mersenne:
            return str(self.exponent)
        return f'"{self}"' if "^" in str(self) else str(self)

    @property
    def is_mersenne(self) -> bool:
        return self.c == -1

    @property
    def is_fermat(self) -> bool:
        return self.c == 1 and self.exponent.bit_count() == 1

    @property
    def value(self) -> int:
        return (1 << self.exponent) + self.c

    @property
    def wrap(self) -> int:
        """What 2^exponent is worth: a carry that leaves the top enters the bottom times this."""
        return -self.c

    @property
    def period(self) -> int:
        """The least k with 2^k = 1."""
        return self.exponent if self.is_mersenne else 2 * self.exponent

    @property
    def factor_step(self) -> int:
        """A prime factor is 1 more than a multiple of this, unless it divides a smaller such M."""
        return 4 * self.exponent if self.is_fermat and self.exponent > 2 else 2 * self.exponent

    @property
    def threes(self) -> int:
        """The largest power of 3 that divides M."""
        large_power = 3**30
        return math.gcd(pow(2, self.exponent, large_power) + self.c, large_power)

    @property
    def is_power_of_three(self) -> bool:
        """Only then can a power of 3 be zero. That is so for 2^2 - 1, 2^1 + 1 and 2^3 + 1."""
        return self.exponent <= 3 and self.threes == self.value

    @property
    def residue_bytes(self) -> int:
        """Modulo 2^n + 1, the residue 2^n has n + 1 bits."""
        return (self.exponent + (7 if self.is_mersenne else 8)) // 8

    def is_multiple_of(self, number: int) -> bool:
        return number > 1 and bool((gmpy2.powmod(2, self.exponent, number) + self.c) % number == 0)

    def reduce(self, number: int) -> int:
        """Give number mod M, by adding the high bits onto the low ones, or subtracting them."""
        # Most numbers are reduced already, and writing M out to compare with it is slow.
        # 2^n - 1 ends in the bits 11, so a number that does not, and is no longer, is less than M.
        is_short = number >= 0 and number.bit_length() <= self.exponent
        if is_short and (number & 3 != 3 or not self.is_mersenne):
            return number
        low_bits, modulus = (1 << self.exponent) - 1, self.value
        while not -modulus < number <= modulus:
            number = (number & low_bits) + self.wrap * (number >> self.exponent)
        if number < 0:
            return number + modulus
        return 0 if number == modulus else number

    def rotate(self, residue: int, bits: int) -> int:
        """Multiply by 2^bits. `bits` may be negative."""
        bits %= self.period
        return self.reduce(residue << bits if bits else residue)

    def shift_after(self, shift: int, squarings: int) -> int:
        """A residue that is multiplied by 2^shift has that shift doubled by each squaring."""
        return shift * pow(2, squarings, self.period) % self.period

    def shift_before(self, bit: int) -> int:
        """Give a shift that one squaring takes to this bit, or else to the even bit below it."""
        if self.period % 2:
            return bit * (self.period + 1) // 2 % self.period
        return bit % self.period // 2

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


def factor_product(factors: Iterable[str]) -> int:
    """Known factors are kept as decimal text, since Python refuses to print a very long integer."""
    return int(math.prod(map(gmpy2.mpz, factors)))
