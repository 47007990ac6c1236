"""Split the divisor that a stage of P-1 has found into primes, and tell what kind each part is."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import gmpy2

from prp.algorithms.pm1.primes import primes_between
from prp.modulus import SpecialModulus

_CHEAP_BITS = 8192  # a number this small is quick to test for primality, and to run P-1 on
_LARGEST_TRIAL_K = 20_000  # trial division tries 2kp + 1 below this k
_LARGEST_TRIAL_PRIME = 1000  # and every prime up to here
# Each stage of the repeated P-1 tries this many primes, or fewer on a number of more bits.
_MOST_PRIMES, _BITS_FOR_MOST_PRIMES = 3_000_000, 512
_BASES = (3, 5, 7, 11)  # of the repeated P-1


def is_known_prime(number: int) -> bool:
    """A number that is too long to test counts as composite. P-1 finds no prime of that size."""
    return number.bit_length() <= _CHEAP_BITS and bool(gmpy2.is_prime(number))


def _proper_divisors(number: int) -> list[int]:
    small = [d for d in range(1, math.isqrt(number) + 1) if number % d == 0]
    return sorted({*small, *(number // d for d in small)} - {number})


def _algebraic_divisors(number: int, modulus: SpecialModulus) -> Iterator[int]:
    """Give what a divisor of M shares with each 2^d - 1 whose d properly divides the period."""
    for d in _proper_divisors(modulus.period):
        yield gmpy2.gcd(gmpy2.powmod(2, d, number) - 1, number)


def is_algebraic(factor: int, modulus: SpecialModulus) -> bool:
    """Tell whether each prime of a factor also divides a smaller 2^d - 1 or 2^d + 1.

    Such a factor is no discovery: 3 divides every 2^n + 1 with an odd n.
    """
    while (shared := max(_algebraic_divisors(factor, modulus))) > 1:
        factor //= shared
    return factor == 1


def _prime_factors(number: int) -> Iterator[int]:
    for q in primes_between(1, math.isqrt(number)):
        while number % q == 0:
            number //= q
            yield q
    if number > 1:
        yield number


@dataclass(frozen=True)
class Splitter:
    """Splits divisors of M that P-1 found with these bounds."""

    modulus: SpecialModulus
    b1: int
    b2_start: int
    b2: int

    def split(self, number: int) -> list[int]:
        """Give parts whose product is the number. They are primes, as far as that is cheap."""
        parts, number = [], gmpy2.mpz(number)
        if number > 1 and not is_known_prime(number):
            for q in self._small_primes_of_m():
                while number % q == 0:
                    parts.append(q)
                    number //= q
        unsplit = [number]
        while unsplit:
            part = unsplit.pop()
            divisors = () if part == 1 or is_known_prime(part) else self._divisors(part)
            if divisor := next((d for d in divisors if 1 < d < part), None):
                unsplit += [divisor, part // divisor]
            elif part > 1:
                parts.append(part)
        return sorted(map(int, parts))

    def _small_primes_of_m(self) -> Iterator[int]:
        steps = (k * self.modulus.factor_step + 1 for k in range(1, _LARGEST_TRIAL_K))
        candidates = itertools.chain(primes_between(2, _LARGEST_TRIAL_PRIME), steps)
        return (q for q in candidates if self.modulus.is_multiple_of(q) and gmpy2.is_prime(q))

    def _divisors(self, number: int) -> Iterator[int]:
        """Give divisors of the number, most of them trivial."""
        if not self.modulus.is_mersenne:
            yield from _algebraic_divisors(number, self.modulus)
        if number.bit_length() > _CHEAP_BITS:
            return
        if gmpy2.is_square(number):
            yield gmpy2.isqrt(number)
        # Another base helps only if the one before has the same order modulo every factor.
        for base in _BASES:
            while base != 1:
                divisor, prime = self._first_find(base, number)
                if divisor == 1:
                    return
                yield divisor
                # All the factors came at once. With that prime first, an earlier one parts them.
                base = gmpy2.powmod(base, prime, number)

    def _first_find(self, base: int, number: int) -> tuple[int, int]:
        """Repeat P-1 with a GCD after every prime. Give the first GCD above 1, and its prime."""
        for x, prime in self._powers(base, number):
            if (divisor := gmpy2.gcd(x - 1, number)) > 1:
                return divisor, prime
        return 1, 1

    def _powers(self, x: int, number: int) -> Iterator[tuple[int, int]]:
        """Give each power of x that P-1 would look at, with the prime that it has gained."""
        most = int(_MOST_PRIMES * min(1, _BITS_FOR_MOST_PRIMES / number.bit_length()) ** 2)
        yield x, 1
        for q in _prime_factors(self.modulus.factor_step):
            x = gmpy2.powmod(x, q, number)
            yield x, q
        for q in itertools.islice(primes_between(1, self.b1), most):
            prime_power = q
            while prime_power <= self.b1:
                x = gmpy2.powmod(x, q, number)
                prime_power *= q
                yield x, q
        for q in itertools.islice(primes_between(max(self.b1, self.b2_start), self.b2), most):
            yield gmpy2.powmod(x, q, number), q


def discoveries(parts: list[int], modulus: SpecialModulus, known: int) -> list[int]:
    """Give the parts of a divisor of M / known that are worth reporting, in order."""
    parts = sorted(parts)
    is_whole = bool(parts) and math.prod(map(gmpy2.mpz, parts)) * known == modulus.value
    if is_whole and (len(parts) == 1 or not is_known_prime(parts[-1])):
        parts.pop()  # it is only the rest of M
    return parts
