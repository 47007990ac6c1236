"""Between a residue and its balanced digits, through bytes, in linear time."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from prp.system.jit import entry
from prp.transform.plan import Plan

Digits: TypeAlias = NDArray[np.signedinteger[Any]]


def _windows(data: bytes | bytearray) -> NDArray[np.int64]:
    """View the 64 bits that start at each byte."""
    return np.ndarray(len(data) - 7, "<i8", data, strides=(1,))


def to_digits(value: int, plan: Plan) -> Digits:
    """Cut a residue into digits in [-2^(bits-1), 2^(bits-1)].

    Signed digits cancel, so convolution sums grow like sqrt(length) rather than length.
    """
    value = plan.modulus.reduce(value)
    data = value.to_bytes(plan.exponent // 8 + 8, "little")
    digits = np.empty(plan.length, plan.ring.digit_type)
    carry = _split(_windows(data), digits, plan.small_bits, plan.big_words)
    # Modulo 2^p + 1, the residue 2^p has a bit above the top word.
    digits[0] += plan.modulus.wrap * (carry + int(value >> plan.exponent))
    return digits


def from_digits(digits: Digits, plan: Plan) -> int:
    """Add up digits of any size."""
    data = bytearray(plan.exponent // 8 + 8)
    carry = _join(digits, _windows(data), plan.small_bits, plan.big_words)
    del digits  # an engine's copy of them can be freed, which lowers the peak of a run's memory
    return plan.modulus.reduce(int.from_bytes(data, "little") + plan.modulus.wrap * carry)


@entry
def _split(windows: NDArray[np.int64], digits: Digits, small_bits: int, big_words: int) -> int:
    start = phase = carry = 0
    for j in range(len(digits)):
        big = phase < big_words
        phase += big * len(digits) - big_words
        bits, window = small_bits + big, windows[start >> 3] >> (start & 7)
        value = (window & ((1 << bits) - 1)) + carry
        # Ties go to even. Short digits have many ties, and a bias would add up over a sum.
        carry = (value + (1 << (bits - 1)) - 1 + (window >> bits & 1)) >> bits
        digits[j] = value - (carry << bits)
        start += bits
    return carry


@entry
def _join(digits: Digits, windows: NDArray[np.int64], small_bits: int, big_words: int) -> int:
    window = held = byte = phase = carry = 0
    for j in range(len(digits)):
        big = phase < big_words
        phase += big * len(digits) - big_words
        bits = small_bits + big
        value = digits[j] + carry
        carry = value >> bits
        window |= (value & ((1 << bits) - 1)) << held
        windows[byte] = window
        held += bits
        byte, window, held = byte + (held >> 3), window >> (held & ~7), held & 7
    return carry
