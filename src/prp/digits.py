"""Between a residue and its balanced digits, through 32-bit limbs, in linear time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from prp.bigint import reduce
from prp.jit import entry
from prp.plan import Plan


def to_digits(value: int, plan: Plan) -> NDArray[np.int32]:
    """Cut a residue into digits in [-2^(bits-1), 2^(bits-1)].

    Signed digits cancel, so convolution sums grow like sqrt(length) rather than length.
    """
    size = 4 * (plan.p // 32 + 1)
    limbs = np.frombuffer(reduce(value, plan.p).to_bytes(size, "little"), "<u4")
    digits = np.empty(plan.length, np.int32)
    _split(limbs, digits, plan.small_bits, plan.big_words)
    return digits


def from_digits(digits: NDArray[np.signedinteger[Any]], plan: Plan) -> int:
    """Add up digits of any size."""
    limbs = np.zeros(plan.p // 32 + 1, "<u4")
    carry = _join(digits, limbs, plan.small_bits, plan.big_words)
    return reduce(int.from_bytes(limbs.data, "little") + carry, plan.p)


@entry
def _split(
    limbs: NDArray[np.uint32], digits: NDArray[np.int32], small_bits: int, big_words: int
) -> None:
    window = held = limb = phase = carry = 0
    for j in range(len(digits)):
        big = phase < big_words
        phase += big * len(digits) - big_words
        bits = small_bits + big
        if held < bits:
            window |= int(np.int64(limbs[limb])) << held
            held += 32
            limb += 1
        value = (window & ((1 << bits) - 1)) + carry
        window >>= bits
        held -= bits
        carry = (value + (1 << (bits - 1))) >> bits
        digits[j] = value - (carry << bits)
    digits[0] += carry  # 2^p = 1


@entry
def _join(
    digits: NDArray[np.signedinteger[Any]],
    limbs: NDArray[np.uint32],
    small_bits: int,
    big_words: int,
) -> int:
    window = held = limb = phase = carry = 0
    for j in range(len(digits)):
        big = phase < big_words
        phase += big * len(digits) - big_words
        bits = small_bits + big
        value = digits[j] + carry
        carry = value >> bits
        window |= (value & ((1 << bits) - 1)) << held
        held += bits
        if held >= 32:
            limbs[limb] = window & 0xFFFFFFFF
            window >>= 32
            held -= 32
            limb += 1
    limbs[limb] = window
    return carry
