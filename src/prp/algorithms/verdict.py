"""From the last residue of a PRP test to its verdict, and to the residue that GIMPS records.

With x_k = 3^(2^k) mod M, GIMPS knows five types of residue:

    1  3^(M - 1) = x_p / 9               5  the same, in a test of a cofactor
    2  3^((M - 1) / 2) = x_(p-1) / 3     3  x_p                               4  x_(p-1)

That is for M = 2^p - 1. For M = 2^p + 1, types 1 and 5 are x_p itself, and prp gives no others.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import gmpy2

from prp.modulus import SpecialModulus, res64


@dataclass(frozen=True)
class Pepin:
    """Pépin's residue x_(p-1) of a Fermat number, in the two forms that are published."""

    res64: str
    selfridge_hurwitz: tuple[int, int, int]  # modulo 2^35 - 1, 2^36 - 1 and 2^36

    @staticmethod
    def of(residue: int) -> "Pepin":
        return Pepin(
            res64(residue), (residue % (2**35 - 1), residue % (2**36 - 1), residue % 2**36)
        )


def has_pepin_test(modulus: SpecialModulus) -> bool:
    """A Fermat number other than 3 is prime just when Pépin's residue is -1."""
    return modulus.is_fermat and modulus.exponent > 1


def pass_proves_prime(modulus: SpecialModulus, *, ll: bool, known_factors: list[str]) -> bool:
    """Lucas-Lehmer and Pépin's test prove a prime. A cofactor can only be a probable prime."""
    return ll or (has_pepin_test(modulus) and not known_factors)


def last_iteration_for(modulus: SpecialModulus, residue_type: int) -> int:
    ends_early = residue_type in (2, 4) or has_pepin_test(modulus)
    return modulus.exponent - 1 if ends_early else modulus.exponent


def _shared_with_cofactor(modulus: SpecialModulus, known: int) -> int:
    """Give gcd(M / known, known), without writing M out."""
    square = gmpy2.mpz(known) ** 2
    remainder = (gmpy2.powmod(2, modulus.exponent, square) + modulus.c) % square
    return int(gmpy2.gcd(remainder // known, known))


def fermat_verdict(
    modulus: SpecialModulus,
    final: int,
    known: int,
    raise_if_stopped: Callable[[], None],
    base: int = 3,
) -> tuple[bool, int]:
    """Give whether M / known passes, and the residue of type 1 or 5.

    `final` is x_p, and `known` is the product of the known factors, or 1. If the cofactor
    M / known is prime, then the residue equals base^(known - 1) modulo that cofactor.
    """
    if modulus.threes // math.gcd(modulus.threes, known) > 1:
        # The test says nothing about a cofactor that 3 divides, but only 3 itself is then prime.
        return 3 * known == modulus.value, final
    residue = modulus.divide(final, base**2) if modulus.is_mersenne else final
    if (shared := _shared_with_cofactor(modulus, known)) > 1:
        # Such a cofactor has a known divisor, yet it may well pass the test below.
        return shared * known == modulus.value and bool(gmpy2.is_prime(shared)), residue
    expected = 1
    for bit in f"{known - 1:b}":
        raise_if_stopped()
        expected = modulus.reduce(modulus.square(expected) * base ** int(bit))
    # The cofactor divides a number just when M divides that number times `known`.
    return modulus.reduce((residue - expected) * known) == 0, residue


def variant_verdict(modulus: SpecialModulus, last: int, residue_type: int) -> tuple[bool, int]:
    """Give whether M passes, and the residue of type 2, 3 or 4."""
    passing = (9,) if residue_type == 3 else (3, -3)
    passed = last in map(modulus.reduce, passing)
    return passed, modulus.divide(last, 3) if residue_type == 2 and last else last
