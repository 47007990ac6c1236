"""The base-3 Fermat test, with Gerbicz's error check.

With x_k = 3^(2^k) mod M, the number M = 2^p - 1 is a probable prime if x_p = 9, and M = 2^p + 1 if
x_p = 1. A Cert is the same chain of squarings from another start.
"""

import math
from collections.abc import Callable
from dataclasses import replace

from prp.algorithms.base import Slices, State, StateKind
from prp.algorithms.blinding import Blinding
from prp.algorithms.powers import times
from prp.engine import Engine, Reg
from prp.errors import GerbiczError
from prp.modulus import SpecialModulus

PRP = StateKind("prp", ("residue", "product"))
CERT = StateKind("cert", ("residue", "product", "origin"))


def has_threes(modulus: SpecialModulus, residue: int, iteration: int) -> bool:
    """Check x_k modulo the power of 3 that divides M, as 3 divides 2^p + 1 for an odd p.

    Every product is zero modulo that power, so Gerbicz's check and a proof are blind there.
    """
    return residue % math.gcd(modulus.threes, 3**2 ** min(iteration, 5)) == 0


def _patterned_iterations(state: State) -> range:
    """Give the iterations at which x_k may have a pattern, which the transform cannot square.

    If (2^p + 1) / f is a probable prime, then x_p is a small power of 3 plus a multiple of M / f,
    whose bits repeat. So are a few residues before x_p, and those after it until that power fills
    the number. The factors of a Mersenne number are too large to make a pattern.
    """
    if state.modulus.is_mersenne or state.kind != PRP:
        return range(0)
    p = state.modulus.exponent
    return range(p - 24, p + p.bit_length())


class PrpSquarings:
    def __init__(self, engine: Engine, state: State) -> None:
        self._engine, self._blinding = engine, Blinding(engine)
        self._patterned = _patterned_iterations(state)
        self._load(state)

    @staticmethod
    def start(modulus: SpecialModulus, block: int = 0, shift: int = 0) -> State:
        """Give the first state of a PRP test. A block of 0 is left to the driver to choose."""
        three = modulus.reduce(3)
        return State(
            PRP, modulus, iteration=0, residue=three, block=block, first_shift=shift, product=1
        )

    @staticmethod
    def start_from(modulus: SpecialModulus, origin: int) -> State:
        """Give the first state of a Cert."""
        return State(CERT, modulus, iteration=0, residue=origin, block=0, product=1, origin=origin)

    @staticmethod
    def last_iteration(modulus: SpecialModulus) -> int:
        return modulus.exponent

    @staticmethod
    def residue_after(
        engine: Engine, product: int, block: int, raise_if_stopped: Callable[[], None]
    ) -> int:
        """Recover x_k from the Gerbicz product d alone, which is all that gpuOwl saves.

        At a multiple k of the block, x_k = 3 d^(2^block - 1).
        """
        d = engine.load(product)
        x, ones = engine.copy(d), 1
        # x = d^(2^ones - 1) throughout. Each bit of `block` doubles `ones`, and may add 1.
        for bit in f"{block:b}"[1:]:
            before = engine.copy(x)
            for _ in range(ones):
                raise_if_stopped()
                engine.square(x)
            times(engine, x, before)
            ones *= 2
            if bit == "1":
                engine.square(x)
                times(engine, x, d)
                ones += 1
        return engine.modulus.reduce(3 * engine.read(x))

    def _load(self, state: State) -> None:
        assert state.product is not None
        self._loaded, self.iteration = state, state.iteration
        self._shift, self._product_shift = state.shift, 0
        self._x = self._engine.load(state.modulus.rotate(state.residue, state.shift))
        self._product = self._engine.load(state.product)

    def _times_x(self, product: Reg) -> None:
        if self.iteration in self._patterned:
            self._blinding.times(product, self._x)
        else:
            times(self._engine, product, self._x)

    def _square_x(self, count: int) -> None:
        first, end = self.iteration, self.iteration + count
        blinded = range(max(first, self._patterned.start), min(end, self._patterned.stop))
        if not blinded:
            self._engine.square(self._x, count, covered=True)
            return
        self._engine.square(self._x, blinded.start - first)
        self._blinding.square(self._x, len(blinded))
        self._engine.square(self._x, end - blinded.stop)

    def advance(self, count: int) -> None:
        engine, block, end = self._engine, self._loaded.block, self.iteration + count
        while self.iteration < end:
            if self.iteration % block == 0:
                self._times_x(self._product)
                self._product_shift += self._shift
            step = min(end - self.iteration, block - self.iteration % block)
            self._square_x(step)
            self._shift = engine.modulus.shift_after(self._shift, step)
            self.iteration += step

    def residue(self, reload: bool) -> int:
        shifted = self._engine.read(self._x)
        if reload:
            self._x = self._engine.load(shifted)
        return self._engine.modulus.rotate(shifted, -self._shift)

    def snapshot(self) -> State:
        engine = self._engine
        residue = self.residue(reload=False)
        product = engine.modulus.rotate(engine.read(self._product), -self._product_shift)
        return replace(self._loaded, iteration=self.iteration, residue=residue, product=product)

    def check(self, state: State, slices: Slices) -> None:
        """Run on to a multiple k of the block, and check that d x_k = x_0 d^(2^block).

        Here d is the product of the residues at all earlier multiples of the block.
        """
        engine, modulus = self._engine, state.modulus
        self._load(state)  # so that the check covers the very numbers that will be saved
        for count in slices(state.iterations_to_block):
            self.advance(count)
        extended, squared = engine.copy(self._product), engine.copy(self._product)
        self._times_x(extended)
        for count in slices(state.block):
            engine.square(squared, count)
        if state.origin is None:
            expected = 3 * engine.read(squared)
        else:
            expected = engine.read(times(engine, squared, engine.load(state.origin)))
        # The product's shift is the same on both sides, but only the left has x_k's.
        expected = modulus.rotate(expected, self._shift)
        # A driver that wipes its buffers satisfies the identity, so zero counts as failure.
        is_wiped = expected == 0 and not modulus.is_power_of_three
        lacks_threes = state.kind == PRP and not has_threes(modulus, state.residue, state.iteration)
        if engine.read(extended) != expected or is_wiped or lacks_threes:
            raise GerbiczError(f"The Gerbicz check failed at iteration {state.iteration}")
