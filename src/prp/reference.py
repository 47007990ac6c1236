"""The engine on big integers: the ground truth for the other two."""

from collections.abc import Sequence
from dataclasses import dataclass

import gmpy2

from prp.engine import EngineInfo
from prp.modulus import Modulus


@dataclass
class Number:
    value: int


class BigintEngine:
    def __init__(self, modulus: Modulus) -> None:
        self.modulus = modulus
        self.info = EngineInfo("bigint", "GMP", "integer", 0)
        self.max_roundoff = 0.0
        self.prepared_bytes = modulus.residue_bytes + 64

    def load(self, value: int) -> Number:
        return Number(self.modulus.reduce(gmpy2.mpz(value)))

    def read(self, y: Number) -> int:
        return int(y.value)

    def copy(self, y: Number) -> Number:
        return Number(y.value)

    def square(self, x: Number, count: int = 1, plus: int = 0, shift: int = 0) -> None:
        for _ in range(count):
            shift = self.modulus.shift_after(shift, 1)
            x.value = self.modulus.reduce(x.value * x.value + (gmpy2.mpz(plus) << shift))

    def ladder(self, x: Number, bits: Sequence[int]) -> None:
        for bit in bits:
            x.value = self.modulus.reduce(x.value * x.value * 3**bit)

    def prepare(self, y: Number) -> int:
        return y.value

    def mul(self, x: Number, y: int, minus: int | None = None) -> None:
        x.value = self.modulus.reduce(x.value * (y - (minus or 0)))

    def wait(self) -> None:
        """Nothing runs behind the caller."""
