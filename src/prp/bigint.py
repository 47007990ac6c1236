"""Big-integer helpers mod 2^p - 1. All but `square` and `jacobi` take linear time."""

import random

import gmpy2


def mersenne(p: int) -> int:
    return (1 << p) - 1


def reduce(value: int, p: int) -> int:
    """Give value mod 2^p - 1 by folding, since 2^p = 1."""
    if value >= 0 and value.bit_length() <= p and ~(value & 3) & 3:
        return value  # surely below the modulus, which is long to write out
    modulus = mersenne(p)
    while not 0 <= value <= modulus:
        value = (value & modulus) + (value >> p)
    return 0 if value == modulus else value


def rotate(value: int, bits: int, p: int) -> int:
    """Multiply by 2^bits; `bits` may be negative."""
    return reduce(value << (bits % p) if bits % p else value, p)


def divide(value: int, divisor: int, p: int) -> int:
    """Divide by a small number coprime to 2^p - 1, adding the multiple that makes it exact."""
    modulus = gmpy2.mpz(mersenne(p))
    multiple = -gmpy2.mpz(value) * gmpy2.invert(modulus % divisor, divisor) % divisor
    return int(gmpy2.divexact(value + multiple * modulus, divisor))


def square(value: int, p: int) -> int:
    return int(reduce(gmpy2.mpz(value) ** 2, p))


def jacobi(value: int, p: int) -> int:
    with gmpy2.context(allow_release_gil=True):
        return int(gmpy2.jacobi(value, mersenne(p)))


def dense_value(p: int, seed: int) -> int:
    """Give a repeatable residue whose bits all look random."""
    return reduce(int.from_bytes(random.Random(seed).randbytes(p // 8 + 1), "little"), p)


def to_bytes(value: int, p: int) -> bytes:
    return value.to_bytes((p + 7) // 8, "little")


def res64(value: int) -> str:
    return f"{value & 0xFFFF_FFFF_FFFF_FFFF:016x}"
