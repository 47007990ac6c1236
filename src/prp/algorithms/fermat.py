"""The base-3 Fermat test, with Gerbicz's error check.

With x_k = 3^(2^k) mod M, the number M = 2^p - 1 is a probable prime if x_p = 9.
A Cert is the same chain of squarings from another start.
"""

from collections.abc import Callable
from dataclasses import replace

from prp.algorithms.base import Slices, State
from prp.algorithms.powers import times
from prp.engine import Engine
from prp.errors import GerbiczError
from prp.modulus import Modulus


class Fermat:
    def __init__(self, engine: Engine, state: State) -> None:
        self._engine = engine
        self._load(state)

    @staticmethod
    def start(modulus: Modulus, block: int, shift: int) -> State:
        return State("prp", modulus, 0, modulus.reduce(3), block, shift, product=1)

    @staticmethod
    def start_from(modulus: Modulus, origin: int) -> State:
        return State("cert", modulus, 0, origin, 0, product=1, origin=origin)

    @staticmethod
    def last_iteration(modulus: Modulus) -> int:
        return modulus.exponent

    @staticmethod
    def verdict(
        modulus: Modulus, final: int, known: int, heed: Callable[[], None]
    ) -> tuple[bool, int]:
        """Give whether M / known passes, and the residue 3^(M - 1) = x_p / 9 that GIMPS records.

        If that cofactor is prime, the residue is 3^(known - 1) modulo it.
        """
        if modulus.exponent == 2:  # every x_k is 0
            return final == 0, 0
        residue, expected = modulus.divide(final, 9), 1
        for bit in f"{known - 1:b}":
            heed()
            expected = modulus.reduce(modulus.square(expected) * 3 ** int(bit))
        return modulus.reduce((residue - expected) * known) == 0, residue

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
        return engine.modulus.reduce(3 * engine.read(x))

    def _load(self, state: State) -> None:
        assert state.product is not None
        self._loaded, self.iteration = state, state.iteration
        self._shift, self._product_shift = state.shift, 0
        self._x = self._engine.load(state.modulus.rotate(state.residue, state.shift))
        self._product = self._engine.load(state.product)

    def advance(self, count: int) -> None:
        engine, block, end = self._engine, self._loaded.block, self.iteration + count
        while self.iteration < end:
            if self.iteration % block == 0:
                times(engine, self._product, self._x)
                self._product_shift += self._shift
            step = min(end - self.iteration, block - self.iteration % block)
            engine.square(self._x, step)
            self._shift = engine.modulus.shift_after(self._shift, step)
            self.iteration += step

    def residue(self, reload: bool) -> int:
        shifted = self._engine.read(self._x)
        if reload:
            self._x = self._engine.load(shifted)
        return self._engine.modulus.rotate(shifted, -self._shift)

    def snapshot(self) -> State:
        engine, residue = self._engine, self.residue(reload=False)
        product = engine.modulus.rotate(engine.read(self._product), -self._product_shift)
        return replace(self._loaded, iteration=self.iteration, residue=residue, product=product)

    def check(self, state: State, slices: Slices) -> None:
        """Check d x_k = x_0 d^(2^block) at the next multiple k of the block, for the product d."""
        engine, modulus = self._engine, state.modulus
        self._load(state)  # so the check covers the very numbers that are saved
        for count in slices(-state.iteration % state.block):
            self.advance(count)
        extended, squared = engine.copy(self._product), engine.copy(self._product)
        times(engine, extended, self._x)
        for count in slices(state.block):
            engine.square(squared, count)
        if state.origin is not None:
            times(engine, squared, engine.load(state.origin))
        times_origin = engine.read(squared) * (3 if state.origin is None else 1)
        expected = modulus.rotate(times_origin, self._shift)
        # A driver that wipes its buffers satisfies the identity, so zero counts as failure.
        if engine.read(extended) != expected or (expected == 0 and modulus.exponent > 2):
            raise GerbiczError(f"The Gerbicz check failed at iteration {state.iteration}")
