"""The engine on big integers: the ground truth for the other two."""

from collections.abc import Sequence
from dataclasses import dataclass

import gmpy2

from prp.bigint import reduce
from prp.engine import EngineInfo


@dataclass
class Number:
    value: int


class BigintEngine:
    def __init__(self, p: int) -> None:
        self.p = p
        self.info = EngineInfo("bigint", "GMP", "integer", 0)
        self.max_roundoff = 0.0
        self.prepared_bytes = p // 8 + 64

    def load(self, value: int) -> Number:
        return Number(reduce(gmpy2.mpz(value), self.p))

    def read(self, y: Number) -> int:
        return int(y.value)

    def copy(self, y: Number) -> Number:
        return Number(y.value)

    def square(self, x: Number, count: int = 1, plus: int = 0, shift: int = 0) -> None:
        for _ in range(count):
            shift = 2 * shift % self.p
            x.value = reduce(x.value * x.value + (gmpy2.mpz(plus) << shift), self.p)

    def ladder(self, x: Number, bits: Sequence[int]) -> None:
        for bit in bits:
            x.value = reduce(x.value * x.value * 3**bit, self.p)

    def prepare(self, y: Number) -> int:
        return y.value

    def mul(self, x: Number, y: int, minus: int | None = None) -> None:
        x.value = reduce(x.value * (y - (minus or 0)), self.p)

    def wait(self) -> None:
        """Nothing runs behind the caller."""
