"""Products that are safe for any operands.

A length's limit holds for digits that look random. Those of a number with a pattern, such as M / 3,
are alike, so the convolution's sums grow far larger and are rounded wrongly. Adding a random number
to each operand hides any pattern. That costs more products, so it is done only where it is needed.
"""

from functools import cached_property

from prp.algorithms.powers import times
from prp.engine import Engine, Reg


class Blinding:
    def __init__(self, engine: Engine, seed: int = 1) -> None:
        self._engine, self._seed = engine, seed

    @cached_property
    def _r(self) -> Reg:
        return self._engine.load(self._engine.modulus.dense_residue(self._seed))

    @cached_property
    def _r_squared(self) -> Reg:
        square = self._engine.copy(self._r)
        self._engine.square(square)
        return square

    def _plus_r(self, y: Reg, factor: int = 1) -> Reg:
        total = self._engine.copy(y)
        self._engine.add(total, self._r, factor)
        return total

    def square(self, x: Reg, count: int = 1) -> None:
        """Square x `count` times, by x^2 = (x + r)(x - r) + r^2."""
        for _ in range(count):
            below = self._plus_r(x, -1)
            self._engine.add(x, self._r)
            times(self._engine, x, below)
            self._engine.add(x, self._r_squared)

    def times(self, x: Reg, y: Reg) -> Reg:
        """Multiply x by y in place, by x y = (x + r)(y + r) - (x + y + r) r. Give x."""
        engine, blinded_y = self._engine, self._plus_r(y)
        surplus = engine.copy(x)
        engine.add(surplus, blinded_y)
        engine.add(x, self._r)
        times(engine, x, blinded_y)
        engine.add(x, times(engine, surplus, self._r), -1)
        return x

    def power(self, y: Reg, exponent: int) -> Reg:
        """Give y^exponent in a new register. The exponent must be positive."""
        x = self._engine.copy(y)
        for bit in f"{exponent:b}"[1:]:
            self.square(x)
            if bit == "1":
                self.times(x, y)
        return x
