"""The end of a task in words: its verdict, the number's size, and whether a prime is news."""

import gmpy2

from prp.modulus import SpecialModulus, factor_product
from prp.names import parse_number
from prp.worktypes.result import Result

# The exponents of the known Mersenne primes. The last was found in October 2024.
KNOWN_PRIME_EXPONENTS = (
    *(2, 3, 5, 7, 13, 17, 19, 31, 61, 89, 107, 127, 521, 607, 1279, 2203, 2281, 3217, 4253, 4423),
    *(9689, 9941, 11213, 19937, 21701, 23209, 44497, 86243, 110503, 132049, 216091, 756839),
    *(859433, 1257787, 1398269, 2976221, 3021377, 6972593, 13466917, 20996011, 24036583),
    *(25964951, 30402457, 32582657, 37156667, 42643801, 43112609, 57885161, 74207281, 77232917),
    *(82589933, 136279841),
)


def decimal_digits(modulus: SpecialModulus, known_factors: list[str]) -> int:
    """Count the digits of what is left after the known factors, without writing it out."""
    # The 1 in 2^n ± 1 can be left out: an odd number cannot cross a power of ten by it.
    with gmpy2.context(precision=256):
        logarithm = modulus.exponent * gmpy2.log10(2) - gmpy2.log10(factor_product(known_factors))
        return int(gmpy2.floor(logarithm)) + 1


def _about_the_number(result: Result) -> str:
    modulus = parse_number(result.number)
    digits = decimal_digits(modulus, result.known_factors)
    size = "It has 1 digit" if digits == 1 else f"It has {digits:,} digits"
    if not modulus.is_mersenne or result.known_factors:
        return f"{size}."
    is_known = modulus.exponent in KNOWN_PRIME_EXPONENTS
    if result.status == "P" and is_known:
        return f"{size}, and is a known Mersenne prime."
    if result.status == "P":
        return (
            f"{size}, and is NOT among the {len(KNOWN_PRIME_EXPONENTS)} Mersenne primes that prp "
            "knows. Keep this folder, and tell GIMPS at mersenne.org, which will verify it."
        )
    if is_known:
        return (
            f"{size}, and is a known Mersenne prime, so this result is WRONG. "
            "Run `prp torture` and `prp check` to look for the fault."
        )
    return f"{size}."


def describe_end(result: Result) -> str:
    if result.status in ("P", "C"):
        return f"{result.final_line()}\n{_about_the_number(result)}"
    return result.final_line()
