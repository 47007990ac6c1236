"""The end of a P-1 stage: take a GCD with M, and split it into prime factors."""

import itertools
from collections.abc import Iterator

import gmpy2

from prp.algorithms.primes import primes_between
from prp.modulus import Modulus

_CHEAP_BITS = 2048  # a number this small is quick to test for primality, and to run P-1 on
_LARGEST_TRIAL_K = 20_000  # trial division tries 2kp + 1 below this k
_MOST_PRIMES = 3_000_000  # that each stage of the repeated P-1 tries


def _divisors(number: int, modulus: Modulus, b1: int, b2: int) -> Iterator[int]:
    """Give divisors of the number, most of them trivial.

    After trial division, P-1 is repeated modulo the number. This time a GCD is taken after every
    prime, so that factors which P-1 found together now appear one by one.
    """
    small = (3, *(k * modulus.factor_step + 1 for k in range(1, _LARGEST_TRIAL_K)))
    yield from (gmpy2.gcd(q, number) for q in small if modulus.is_multiple_of(q))
    if number.bit_length() > _CHEAP_BITS:
        return
    x = gmpy2.powmod(3, modulus.factor_step, number)
    for q in itertools.islice(primes_between(1, b1), _MOST_PRIMES):
        prime_power = q
        while prime_power <= b1:
            x = gmpy2.powmod(x, q, number)
            prime_power *= q
            yield gmpy2.gcd(x - 1, number)
    if x != 1:
        for q in itertools.islice(primes_between(b1, b2), _MOST_PRIMES):
            yield gmpy2.gcd(gmpy2.powmod(x, q, number) - 1, number)


def _is_small_prime(number: int) -> bool:
    return number.bit_length() <= _CHEAP_BITS and bool(gmpy2.is_prime(number))


def _split(number: int, modulus: Modulus, b1: int, b2: int) -> list[int]:
    if _is_small_prime(number):
        return [number]
    part = next((d for d in _divisors(number, modulus, b1, b2) if 1 < d < number), None)
    if part is None:
        return [number]
    return _split(part, modulus, b1, b2) + _split(number // part, modulus, b1, b2)


def new_factors(multiple: int, modulus: Modulus, known: int, b1: int, b2: int) -> list[int]:
    """Give the proper factors that `multiple` shares with M / known.

    They are split into primes, as far as that is cheap.
    """
    cofactor = gmpy2.mpz(modulus.value) // known
    with gmpy2.context(allow_release_gil=True):
        # P-1 in base 3 cannot find the factor 3 by itself.
        common = gmpy2.gcd(multiple * modulus.threes, cofactor)
    parts = _split(common, modulus, b1, b2) if common > 1 else []
    if common == cofactor:
        # A part that did not split is then only the rest of M, and no discovery.
        parts = [part for part in parts if _is_small_prime(part)]
    return sorted(int(factor) for factor in parts if factor < cofactor)
