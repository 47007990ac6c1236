"""The base-3 Fermat test, with Gerbicz's error check.

With x_k = 3^(2^k) mod M, the number M = 2^p - 1 is a probable prime if x_p = 9.
A Cert is the same chain of squarings from another start.
"""

from collections.abc import Callable
from dataclasses import replace

from prp.algorithms.base import Slices, State
from prp.algorithms.powers import times
from prp.bigint import divide, reduce, rotate, square
from prp.engine import Engine
from prp.errors import GerbiczError


class Fermat:
    def __init__(self, engine: Engine, state: State) -> None:
        self._engine = engine
        self._load(state)

    @staticmethod
    def start(p: int, block: int, shift: int) -> State:
        return State("prp", p, 0, reduce(3, p), block, shift, product=1)

    @staticmethod
    def start_from(p: int, origin: int) -> State:
        return State("cert", p, 0, origin, 0, product=1, origin=origin)

    @staticmethod
    def last_iteration(p: int) -> int:
        return p

    @staticmethod
    def verdict(p: int, final: int, known: int, heed: Callable[[], None]) -> tuple[bool, int]:
        """Give whether M / known passes, and the residue 3^(M - 1) = x_p / 9 that GIMPS records.

        If that cofactor is prime, the residue is 3^(known - 1) modulo it.
        """
        if p == 2:  # every x_k is 0
            return final == 0, 0
        residue, expected = divide(final, 9, p), 1
        for bit in f"{known - 1:b}":
            heed()
            expected = reduce(square(expected, p) * 3 ** int(bit), p)
        return reduce((residue - expected) * known, p) == 0, residue

    @staticmethod
    def residue_after(engine: Engine, product: int, block: int, heed: Callable[[], None]) -> int:
        """Give x_k = 3 d^(2^block - 1), from the product d at a multiple k of the block."""
        d = engine.load(product)
        x, ones = engine.copy(d), 1  # x = d^(2^ones - 1)
        for bit in f"{block:b}"[1:]:
            before = engine.copy(x)
            for _ in range(ones):
                heed()
                engine.square(x)
            x, ones = times(engine, x, before), 2 * ones
            if bit == "1":
                engine.square(x)
                x, ones = times(engine, x, d), ones + 1
        return reduce(3 * engine.read(x), engine.p)

    def _load(self, state: State) -> None:
        assert state.product is not None
        self._loaded, self.iteration = state, state.iteration
        self._shift, self._product_shift = state.shift, 0
        self._x = self._engine.load(rotate(state.residue, state.shift, state.p))
        self._product = self._engine.load(state.product)

    def advance(self, count: int) -> None:
        engine, block, end = self._engine, self._loaded.block, self.iteration + count
        while self.iteration < end:
            if self.iteration % block == 0:
                times(engine, self._product, self._x)
                self._product_shift += self._shift
            step = min(end - self.iteration, block - self.iteration % block)
            engine.square(self._x, step)
            self._shift = self._shift * pow(2, step, engine.p) % engine.p
            self.iteration += step

    def residue(self, reload: bool) -> int:
        shifted = self._engine.read(self._x)
        if reload:
            self._x = self._engine.load(shifted)
        return rotate(shifted, -self._shift, self._engine.p)

    def snapshot(self) -> State:
        engine, residue = self._engine, self.residue(reload=False)
        product = rotate(engine.read(self._product), -self._product_shift, engine.p)
        return replace(self._loaded, iteration=self.iteration, residue=residue, product=product)

    def check(self, state: State, slices: Slices) -> None:
        """Check d x_k = x_0 d^(2^block) at the next multiple k of the block, for the product d."""
        engine, p = self._engine, state.p
        self._load(state)  # so the check covers the very numbers that are saved
        for count in slices(-state.iteration % state.block):
            self.advance(count)
        extended, squared = engine.copy(self._product), engine.copy(self._product)
        times(engine, extended, self._x)
        for count in slices(state.block):
            engine.square(squared, count)
        if state.origin is not None:
            times(engine, squared, engine.load(state.origin))
        expected = rotate(engine.read(squared) * (3 if state.origin is None else 1), self._shift, p)
        # A driver that wipes its buffers satisfies the identity, so zero counts as failure.
        if engine.read(extended) != expected or (expected == 0 and p > 2):
            raise GerbiczError(f"The Gerbicz check failed at iteration {state.iteration}")
