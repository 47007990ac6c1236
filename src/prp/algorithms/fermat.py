"""The base-3 Fermat test, with Gerbicz's error check.

With x_k = 3^(2^k) mod M, the number M = 2^p - 1 is a probable prime if x_p = 9.
"""

from dataclasses import replace
from typing import ClassVar

from prp.algorithms.base import Slices, State
from prp.bigint import divide, reduce, rotate
from prp.engine import Engine
from prp.errors import GerbiczError


class Fermat:
    kind: ClassVar[str] = "prp"

    def __init__(self, engine: Engine, state: State) -> None:
        self._engine = engine
        self._load(state)

    @staticmethod
    def start(p: int, block: int, shift: int) -> State:
        return State("prp", p, 0, reduce(3, p), block, shift, product=1)

    @staticmethod
    def last_iteration(p: int) -> int:
        return p

    @staticmethod
    def verdict(last: State) -> tuple[bool, int]:
        """The type 1 residue is 3^(M - 1) = x_p / 9. For M = 3 it is 0, as every x_k is."""
        type_1 = divide(last.residue, 9, last.p) if last.p > 2 else 0
        return last.residue == reduce(9, last.p), type_1

    def _load(self, state: State) -> None:
        assert state.product is not None
        self._origin, self.iteration = state, state.iteration
        self._shift, self._product_shift = state.shift, 0
        self._x = self._engine.load(rotate(state.residue, state.shift, state.p))
        self._product = self._engine.load(state.product)

    def advance(self, count: int) -> None:
        engine, block, end = self._engine, self._origin.block, self.iteration + count
        while self.iteration < end:
            if self.iteration % block == 0:
                engine.mul(self._product, engine.prepare(self._x))
                self._product_shift += self._shift
            step = min(end - self.iteration, block - self.iteration % block)
            engine.square(self._x, step)
            self._shift = self._shift * pow(2, step, engine.p) % engine.p
            self.iteration += step

    def snapshot(self) -> State:
        engine = self._engine
        residue = rotate(engine.read(self._x), -self._shift, engine.p)
        product = rotate(engine.read(self._product), -self._product_shift, engine.p)
        return replace(self._origin, iteration=self.iteration, residue=residue, product=product)

    def check(self, state: State, slices: Slices) -> None:
        """Check d x_k = 3 d^(2^block) at the next multiple k of the block, d being the product."""
        engine, p = self._engine, state.p
        self._load(state)  # so the check covers the very numbers that are saved
        for count in slices(-state.iteration % state.block):
            self.advance(count)
        extended, squared = engine.copy(self._product), engine.copy(self._product)
        engine.mul(extended, engine.prepare(self._x))
        for count in slices(state.block):
            engine.square(squared, count)
        expected = rotate(3 * engine.read(squared), self._shift, p)
        # A driver that wipes its buffers satisfies the identity, so zero counts as failure.
        if engine.read(extended) != expected or (expected == 0 and p > 2):
            raise GerbiczError(f"The Gerbicz check failed at iteration {state.iteration}")
