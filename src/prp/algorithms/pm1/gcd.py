"""A GCD that shows its own faults.

Both operands are multiplied by a prime, the marker, since gcd(ra, rb) = r gcd(a, b). Every step of
a GCD replaces its operands by sums of their multiples. A fault adds something else, and so loses
the marker along with any factor. That holds for a fault on the way to a helper process too. The
check costs a few passes over the operands, where Bezout's identity would double the time.
"""

from dataclasses import dataclass, field

import gmpy2

from prp.errors import MismatchError
from prp.modulus import SpecialModulus

# Neither is a Mersenne prime, which would divide a long run of wrong bits.
_MARKER, _CHECKSUM_PRIME = 2**64 - 59, 2**63 - 25


def take_gcd(a: int, b: int) -> int:
    with gmpy2.context(allow_release_gil=True):
        return int(gmpy2.gcd(a, b))


@dataclass(frozen=True)
class Multiple:
    """What a stage of P-1 leaves: a multiple of the factors that it has found."""

    value: int = field(repr=False)
    checksum: int  # the value may wait for minutes, until an earlier GCD has ended

    @staticmethod
    def of(value: int) -> "Multiple":
        return Multiple(value, value % _CHECKSUM_PRIME)

    def __mul__(self, other: "Multiple") -> "Multiple":
        value = int(gmpy2.mpz(self.value) * other.value)
        return Multiple(value, self.checksum * other.checksum % _CHECKSUM_PRIME)


@dataclass(frozen=True, repr=False)
class MarkedPair:
    """The operands of gcd(multiple, M / known), each times the marker."""

    multiple: int
    cofactor: int

    @staticmethod
    def of(multiple: Multiple, modulus: SpecialModulus, known: int) -> "MarkedPair":
        """Raise MismatchError if an operand went wrong before it had the marker."""
        scale = _MARKER * modulus.threes  # P-1 in base 3 cannot find the factor 3 by itself
        pair = MarkedPair(multiple.value * scale, int(gmpy2.mpz(modulus.value) // known * _MARKER))
        q = _CHECKSUM_PRIME
        number = pow(2, modulus.exponent, q) + modulus.c
        multiple_is_off = (pair.multiple % q - multiple.checksum * scale) % q
        cofactor_is_off = (pair.cofactor % q * known - number * _MARKER) % q
        if multiple_is_off or cofactor_is_off:
            raise MismatchError("An operand of a GCD failed its checksum")
        return pair

    def gcd(self) -> int:
        """Give the GCD with its marker, unchecked."""
        return take_gcd(self.multiple, self.cofactor)

    def unmarked(self, gcd: int) -> int:
        """Check a GCD of this pair, and take the marker out. Raise MismatchError if it is wrong."""
        operands = map(gmpy2.mpz, (self.multiple, self.cofactor))
        if gcd <= 0 or gcd % _MARKER or any(operand % gcd for operand in operands):
            raise MismatchError("A GCD failed its check")
        return gcd // _MARKER


def checked_gcd(a: int, b: int) -> int:
    pair = MarkedPair(a * _MARKER, b * _MARKER)
    return pair.unmarked(pair.gcd())
