"""Two sums of a residue's words modulo a small prime, by which every product can be checked.

Word j starts at bit e_j. Take a number u with u^length 2^p = 2^p mod M, which is 1 or -1.

    The *product sum* adds up word j times 2^e_j u^j.
        That of a convolution is the product of those of its two operands.
    The *carry sum* adds up word j times 2^e_j u^s, where s is the first word of its row.
        A carry within a row does not change it. One between two rows does, by a known amount.

So the first checks a product up to its rounded sums, and the second from there to its new digits.
"""

import itertools
import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

import gmpy2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from prp.errors import InputError
from prp.transform.plan import Plan, odd_part

Ints: TypeAlias = NDArray[np.int64]

# Below 2^29, the products of a thread's words fit 64 bits. An error escapes once in `prime` times.
_LARGEST_PRIME, _SMALLEST_PRIME = 2**29, 2**26


def _powers(base: int, exponents: ArrayLike, prime: int) -> Ints:
    exponents = np.asarray(exponents, np.int64) % (prime - 1)
    result = np.ones_like(exponents)
    for bit in range(prime.bit_length()):
        result = result * np.where(exponents >> bit & 1, base, 1) % prime
        base = base * base % prime
    return result


def _logarithm(number: int, base: int, prime: int) -> int | None:
    """Give an x with base^x = number, by baby steps and giant steps."""
    steps = np.arange(math.isqrt(prime) + 1)
    babies = number * _powers(base, -steps, prime) % prime
    giants = _powers(base, steps * len(steps), prime)
    _, baby, giant = np.intersect1d(babies, giants, return_indices=True)
    return int(baby[0] + giant[0] * len(steps)) if len(baby) else None


@lru_cache(maxsize=64)
def _prime_and_root(p: int, wrap: int, length: int) -> tuple[int, int] | None:
    """Give the largest prime modulo which u exists, and that u."""
    # Modulo 2^p + 1, the prime needs a root of unity for the twos that p and the length share.
    step = 2 if wrap == 1 else 2 * math.gcd(p, length & -length)
    for prime in range(_LARGEST_PRIME - step + 1, _SMALLEST_PRIME, -step):
        if not gmpy2.is_prime(prime):
            continue
        power = wrap * pow(2, -p, prime) % prime
        if pow(power, (prime - 1) // math.gcd(length, prime - 1), prime) != 1:
            continue
        for base in itertools.count(2):
            if (x := _logarithm(power, pow(base, length, prime), prime)) is not None:
                return prime, pow(base, x, prime)
    return None


@dataclass(frozen=True)
class Checksum:
    plan: Plan
    prime: int
    root: int  # u

    @staticmethod
    def near(plan: Plan) -> "Checksum":
        """Give the checksum of this plan, or of the next longer one that suits a checksum.

        Where an odd prime divides both the exponent and the length, the product sum misses the
        errors of some rows. No prime exponent and no Fermat number has such a length.
        """
        plans = [plan]
        while longer := plans[-1].longer():
            plans.append(longer)
        for one in sorted(plans, key=lambda one: math.gcd(one.exponent, odd_part(one.length)) > 1):
            if found := _prime_and_root(one.exponent, one.modulus.wrap, one.length):
                return Checksum(one, *found)
        raise InputError(
            f"No length of the ring {plan.ring.name} can check products modulo {plan.modulus}. "
            "Choose another --ring."
        )

    @property
    def inverse(self) -> int:
        """1 / prime modulo 2^32, for Montgomery's reduction. That divides a number by 2^32."""
        return pow(self.prime, -1, 2**32)

    def centred(self, numbers: Any, times_two_to: int = 0) -> NDArray[np.int32]:
        """Give the residues nearest to zero, after a scaling that some reductions will undo."""
        prime, half = self.prime, self.prime // 2
        scaled = np.asarray(numbers, np.int64) * pow(2, times_two_to, prime)
        return np.asarray((scaled + half) % prime - half, np.int32)

    def factors(self, words: Ints, powers_of_root: ArrayLike) -> Ints:
        """Give 2^e_j u^k, for each word j and its k."""
        twos = _powers(2, -(-self.plan.exponent * words // self.plan.length), self.prime)
        return twos * _powers(self.root, powers_of_root, self.prime) % self.prime

    def both_factors(self, words: Ints, row_words: int) -> Ints:
        """Give each word's factor in the product sum, and along a new first axis in the carry sum.

        These split as weights do: see Weights in tables.py.
        """
        return self.factors(words, np.stack([words, words - words % row_words]))

    def row_carry_factors(self, rows: Ints, row_words: int) -> Ints:
        """Give what the carry sum gains if 1 is carried into a row from the row before."""
        starts = rows * row_words
        gains = self.factors(starts, starts) - self.factors(starts, starts - row_words)
        return gains % self.prime


def has_blind_rows(plan: Plan) -> bool:
    """Tell whether the product sum misses the errors of some rows, at every length.

    That is so if M has an algebraic factor of half its size: for 2^2k - 1 and 2^(4k + 2) + 1.
    """
    return plan.exponent % 2 == 0 if plan.modulus.is_mersenne else plan.exponent % 4 == 2
