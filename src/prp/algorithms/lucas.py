"""The Lucas-Lehmer test. It has no check of its own, so its engine checks each product.

With s_0 = 4 and s_(k+1) = s_k^2 - 2 mod M, the number M = 2^p - 1 is prime if s_(p-2) = 0.
"""

from dataclasses import replace

from prp.algorithms.base import Slices, State, StateKind, require_same_residue
from prp.engine import Engine
from prp.errors import JacobiError, StuckError
from prp.modulus import SpecialModulus

LL = StateKind("ll")


def check_jacobi(state: State) -> None:
    """Check that the Jacobi symbol (s_(k+1) - 2 | M) is not +1. Half of all errors make it +1.

    This is all that can be checked of a residue that another program has computed. The check looks
    one step ahead because that symbol, unlike the one of s_k, fixes all later ones.
    """
    if state.modulus.jacobi(state.modulus.square(state.residue) - 4) == 1:
        raise JacobiError(f"The Jacobi check failed at iteration {state.iteration}")


def check_not_stuck(state: State) -> None:
    """Refuse the values that trap the sequence.

    0 leads to -2 and then to 2 for ever, and -1 stays -1.
    """
    stuck = [-2, -1, 2]
    if state.iteration < Lucas.last_iteration(state.modulus):
        stuck.append(0)
    for value in stuck:
        if state.residue == state.modulus.reduce(value):
            raise StuckError(f"The residue was stuck at {value} at iteration {state.iteration}")


def claims_prime(state: State) -> bool:
    """Tell whether this is the end of the test, with the residue 0."""
    return state.iteration == Lucas.last_iteration(state.modulus) and state.residue == 0


class Lucas:
    def __init__(self, engine: Engine, state: State) -> None:
        self._engine, self._loaded = engine, state
        self.iteration, self._shift = state.iteration, state.shift
        self._s = engine.load(state.modulus.rotate(state.residue, state.shift))

    @staticmethod
    def start(modulus: SpecialModulus, block: int = 0, shift: int = 0) -> State:
        """Give the first state. A block of 0 is left to the driver to choose."""
        four = modulus.reduce(4)
        return State(LL, modulus, iteration=0, residue=four, block=block, first_shift=shift)

    @staticmethod
    def last_iteration(modulus: SpecialModulus) -> int:
        return modulus.exponent - 2

    @staticmethod
    def verdict(last: State) -> tuple[bool, int]:
        """Give whether M is prime, and the final residue. The theorem does not cover M = 3."""
        return last.residue == 0 or last.modulus.exponent == 2, last.residue

    def advance(self, count: int) -> None:
        self._engine.square(self._s, count, plus=-2, shift=self._shift)
        self._shift = self._engine.modulus.shift_after(self._shift, count)
        self.iteration += count

    def residue(self, reload: bool) -> int:
        """The engine checks its own reads, so there is no need to reload."""
        return self._engine.modulus.rotate(self._engine.read(self._s), -self._shift)

    def snapshot(self) -> State:
        return replace(self._loaded, iteration=self.iteration, residue=self.residue(reload=False))

    def check(self, state: State, slices: Slices) -> None:
        check_not_stuck(state)
        require_same_residue(self, state)
