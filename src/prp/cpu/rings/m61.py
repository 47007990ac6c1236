"""The field of 2^61 - 1, where products are made from halves of 31 and 30 bits."""

from prp.cpu.rings.modular import Field
from prp.cpu.simd import Vec


def _dot(pairs: list[tuple[Vec, Vec]]) -> Vec:
    """The high halves meet at 2^62, which is 2. Nothing here reaches 2^64."""
    outer = middle = pairs[0][0].constant(0)
    for a, b in pairs:
        a0, a1, b0, b1 = a & (2**31 - 1), a.above(31), b & (2**31 - 1), b.above(31)
        outer += a0.short_product(b0) + a1.short_product(b1 + b1)
        middle += a0.short_product(b1) + a1.short_product(b0)
    return FIELD.fold(outer + ((middle << 31) & FIELD.q) + middle.above(30))


FIELD = Field(61, _dot)
