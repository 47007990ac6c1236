"""From a multiple of some factors of M to those factors."""

import itertools
from collections.abc import Iterator

import gmpy2

from prp.algorithms.primes import primes_between
from prp.modulus import Modulus

_CHEAP_BITS = 2048
_TRIAL_MULTIPLES = 20_000
_LONGEST_SEARCH = 3_000_000  # primes


def _candidates(number: int, p: int, b1: int, b2: int) -> Iterator[int]:
    """Repeat P-1 modulo the number, with a GCD at every prime, so that factors come one by one."""
    small = (2 * k * p + 1 for k in range(1, _TRIAL_MULTIPLES))
    yield from (gmpy2.gcd(q, number) for q in small if pow(2, p, q) == 1)
    if number.bit_length() > _CHEAP_BITS:
        return
    x = gmpy2.powmod(3, 2 * p, number)
    for q in itertools.islice(primes_between(1, b1), _LONGEST_SEARCH):
        multiple = q
        while multiple <= b1:
            x, multiple = gmpy2.powmod(x, q, number), multiple * q
            yield gmpy2.gcd(x - 1, number)
    if x != 1:
        for q in itertools.islice(primes_between(b1, b2), _LONGEST_SEARCH):
            yield gmpy2.gcd(gmpy2.powmod(x, q, number) - 1, number)


def _split(number: int, p: int, b1: int, b2: int) -> list[int]:
    if number.bit_length() <= _CHEAP_BITS and gmpy2.is_prime(number):
        return [number]
    part = next((d for d in _candidates(number, p, b1, b2) if 1 < d < number), None)
    return _split(part, p, b1, b2) + _split(number // part, p, b1, b2) if part else [number]


def new_factors(multiple: int, modulus: Modulus, known: int, b1: int, b2: int) -> list[int]:
    """Give the proper factors that `multiple` shares with M / known, prime where that is cheap."""
    cofactor = gmpy2.mpz(modulus.value) // known
    with gmpy2.context(allow_release_gil=True):
        common = gmpy2.gcd(multiple, cofactor)
    parts = _split(common, modulus.exponent, b1, b2) if common > 1 else []
    if common == cofactor:  # the last part is then what is left, unless it is seen to be prime
        parts = [f for f in parts if f.bit_length() <= _CHEAP_BITS and gmpy2.is_prime(f)]
    return sorted(int(factor) for factor in parts if factor < cofactor)
