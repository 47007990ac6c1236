"""The field of 2^31 - 1, where two products fit in a lane."""

from prp.cpu.rings.modular import Field
from prp.cpu.simd import Vec


def _dot(pairs: list[tuple[Vec, Vec]]) -> Vec:
    first, *rest = (a.short_product(b) for a, b in pairs)
    total = sum(rest, first)
    return (total & FIELD.q) + FIELD.fold(total.above(31))


FIELD = Field(31, _dot)
