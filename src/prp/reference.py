"""The engine on big integers, which is the ground truth for the other three."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import gmpy2

from prp.engine import EngineInfo, polynomial_product
from prp.modulus import SpecialModulus


@dataclass
class Number:
    value: int


class BigintEngine:
    def __init__(self, modulus: SpecialModulus) -> None:
        self.modulus = modulus
        self.info = EngineInfo("bigint", "GMP", "integer", 0)
        self.max_roundoff = 0.0
        self.prepared_bytes = modulus.residue_bytes + 64

    def load(self, value: int) -> Number:
        return Number(self.modulus.reduce(gmpy2.mpz(value)))

    def verify(self, y: Number) -> None:
        """Big integers have no round-off."""

    def read(self, y: Number) -> int:
        return int(y.value)

    def copy(self, y: Number) -> Number:
        return Number(y.value)

    def add(self, x: Number, y: Number, factor: int = 1) -> None:
        x.value = self.modulus.reduce(x.value + factor * y.value)

    def _set_to_product(self, x: Number, product: int, factor: int = 1, addend: int = 0) -> None:
        x.value = self.modulus.reduce(product * factor + addend)

    def square(
        self, x: Number, count: int = 1, plus: int = 0, shift: int = 0, covered: bool = False
    ) -> None:
        for _ in range(count):
            shift = self.modulus.shift_after(shift, 1)
            self._set_to_product(x, x.value * x.value, addend=gmpy2.mpz(plus) << shift)

    def square_and_triple(self, x: Number, bits: Sequence[int]) -> None:
        for bit in bits:
            self._set_to_product(x, x.value * x.value, factor=3**bit)

    def prepare(self, y: Number, into: Number | None = None) -> Number:
        into = into or Number(0)
        into.value = y.value
        return into

    def mul(self, x: Number, y: Number, minus: Number | None = None) -> None:
        self._set_to_product(x, x.value * (y.value - (minus.value if minus else 0)))

    def bank(self, count: int) -> list[Number]:
        return [Number(0) for _ in range(count)]

    def mul_each(
        self,
        x: Number,
        factors: Sequence[Number],
        slots: Sequence[Number] = (),
        minus: Number | None = None,
    ) -> None:
        for i, factor in enumerate(factors):
            before = x.value
            self.mul(x, factor, minus)
            if slots:
                slots[i].value = before

    def mul_pairs(
        self, outputs: Sequence[Number], first: Sequence[Number], second: Sequence[Number]
    ) -> None:
        for output, one, other in zip(outputs, first, second, strict=True):
            output.value = self.modulus.reduce(one.value * other.value)

    def convolve(
        self,
        outputs: Sequence[Number],
        first: Sequence[Number],
        second: Sequence[Number],
        start: int,
        between: Callable[[], None],
        plain: bool = False,
    ) -> None:
        between()
        sums = polynomial_product([one.value for one in first], [one.value for one in second])
        for output, total in zip(outputs, sums[start:], strict=False):
            output.value = self.modulus.reduce(total)

    def wait(self) -> None:
        """Every operation has ended by the time that it returns."""
