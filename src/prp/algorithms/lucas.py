"""The Lucas-Lehmer test, with the Jacobi check.

With s_0 = 4 and s_(k+1) = s_k^2 - 2 mod M, the number M = 2^p - 1 is prime if s_(p-2) = 0.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from prp.algorithms.base import Slices, State
from prp.engine import Engine
from prp.errors import JacobiError, StuckError
from prp.modulus import Modulus


def check_jacobi(state: State) -> None:
    """(s_k - 2 | M) is never +1 for k > 0. An error makes it so, for good, half of the time.

    The symbol of s_(k+1) fixes all later ones, and that of s_k does not. Looking one step ahead
    means that a state which passes cannot make every later check fail.
    """
    if state.modulus.jacobi(state.modulus.square(state.residue) - 4) == 1:
        raise JacobiError(f"The Jacobi check failed at iteration {state.iteration}")


def check_not_stuck(state: State) -> None:
    """0 leads to -2 and then to 2 for ever, and -1 stays -1. Jacobi passes some of those."""
    modulus = state.modulus.value
    stuck = {2: 2, modulus - 1: -1, modulus - 2: -2}
    if state.iteration < Lucas.last_iteration(state.modulus):
        stuck[0] = 0
    if state.residue in stuck:
        raise StuckError(
            f"The residue was stuck at {stuck[state.residue]} at iteration {state.iteration}"
        )


class Lucas:
    def __init__(self, engine: Engine, state: State) -> None:
        self._engine = engine
        self._load(state)

    @staticmethod
    def start(modulus: Modulus, block: int, shift: int) -> State:
        return State("ll", modulus, 0, modulus.reduce(4), block, shift)

    @staticmethod
    def last_iteration(modulus: Modulus) -> int:
        return modulus.exponent - 2

    @staticmethod
    def verdict(last: State) -> tuple[bool, int]:
        """The theorem leaves out M = 3."""
        return last.residue == 0 or last.modulus.exponent == 2, last.residue

    def _load(self, state: State) -> None:
        self._loaded, self.iteration, self._shift = state, state.iteration, state.shift
        self._s = self._engine.load(state.modulus.rotate(state.residue, state.shift))

    def advance(self, count: int) -> None:
        self._engine.square(self._s, count, plus=-2, shift=self._shift)
        self._shift = self._engine.modulus.shift_after(self._shift, count)
        self.iteration += count

    def residue(self, reload: bool) -> int:
        shifted = self._engine.read(self._s)
        if reload:
            self._s = self._engine.load(shifted)
        return self._engine.modulus.rotate(shifted, -self._shift)

    def snapshot(self) -> State:
        return replace(self._loaded, iteration=self.iteration, residue=self.residue(reload=False))

    def check(self, state: State, slices: Slices) -> Callable[[], None]:
        check_not_stuck(state)
        self._load(state)  # a faulty read then shows in later checks too
        return partial(check_jacobi, state)
