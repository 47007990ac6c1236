"""Stage 2 of P-1 by pairing primes: find a factor whose k has one further prime, in (B1, B2].

Let H be the result of stage 1. If that prime is mD - j or mD + j, then the factor divides
H^((mD)^2) - H^(j^2). The first power is called a giant step, and the second a baby step.

The residue of a state is the product of such differences. Its "iteration" is a bound: the product
covers every prime up to there, unless it is still on a shortcut: see shortcut.py.
"""

import logging
from collections.abc import Callable
from dataclasses import replace

from prp.algorithms.base import Slices, State, StateKind, require_same_residue
from prp.algorithms.pm1.pairplan import Pairing
from prp.algorithms.pm1.shortcut import Shortcut
from prp.algorithms.powers import power
from prp.engine import Engine, Prepared, Reg
from prp.errors import MismatchError, StuckError
from prp.modulus import SpecialModulus

# The product so far depends on the method and on the memory, so two runs cannot be compared.
STAGE_2 = StateKind("stage2", may_outrun_exponent=True, is_comparable=False)
SPARE_BUFFERS = 4  # left free, because the steps and the checks need them for a moment
_TINY_EXPONENT = 1000  # below this, P-1 may find all of M's factors, and the product is then 0

log = logging.getLogger(__name__)


def require_power(engine: Engine, y: Reg, h: Reg, exponent: int, what: str) -> None:
    value, expected = engine.read(y), engine.read(power(engine, h, exponent))
    if value != expected or (value == 0 and not engine.modulus.is_power_of_three):
        raise MismatchError(f"{what} of stage 2 went wrong")


def require_not_zero(state: State) -> None:
    if state.residue == 0 and state.modulus.exponent >= _TINY_EXPONENT:
        raise StuckError(f"The product of stage 2 became zero before {state.iteration}")


class Squares:
    """H^(n^2) for n = first, first + step, ..., at two multiplications each."""

    def __init__(self, engine: Engine, h: Reg, first: int, step: int) -> None:
        self._engine, self._step, self.n = engine, step, first
        self.value = power(engine, h, first**2)
        self.prepared = engine.prepare(self.value)
        # The second differences of n^2 are constant, and so is the ratio of one ratio to the next.
        self._ratio = power(engine, h, 2 * first * step + step**2)
        self._ratio_of_ratios = engine.prepare(power(engine, h, 2 * step**2))

    def advance_to(self, n: int) -> None:
        engine = self._engine
        while self.n < n:
            self.value = engine.copy(self._ratio)
            engine.mul(self.value, self.prepared)
            self.prepared = engine.prepare(self.value)
            engine.mul(self._ratio, self._ratio_of_ratios)
            self.n += self._step


class PairingStage2:
    def __init__(
        self,
        engine: Engine,
        state: State,
        *,
        h: int,
        b2: int,
        buffers: int,
        choose_pairing: Callable[[int, int], Pairing],
        raise_if_stopped: Callable[[], None],
        shortcut: Shortcut | None = None,
    ) -> None:
        """`choose_pairing(low, buffers)` plans the work from `low` to B2.

        If the buffers cannot all be allocated, it is asked again with fewer.
        """
        self._engine, self._loaded, self._h = engine, state, h
        self._raise_if_stopped = raise_if_stopped
        self.iteration = state.iteration
        self._x = engine.load(state.residue)
        self._table: list[Prepared] = []  # the baby steps
        while True:
            self.pairing = choose_pairing(state.iteration, buffers)
            try:
                self._set_up(b2, shortcut)
                break
            except MemoryError:
                if self.pairing.buffers == 1:
                    raise
                buffers = max(1, len(self._table) * 3 // 4)
                self._table = []
                log.warning("Memory ran out, so stage 2 uses at most %d buffers.", buffers)

    @staticmethod
    def start(modulus: SpecialModulus, low: int, b2: int) -> State:
        """Give the first state, for the primes in (low, b2]."""
        block = max(1, min(100_000, (b2 - low) // 16))
        return State(STAGE_2, modulus, iteration=low, residue=1, block=block)

    def _set_up(self, b2: int, shortcut: Shortcut | None) -> None:
        engine, step = self._engine, self.pairing.step
        self._offsets = self.pairing.offsets
        h = engine.load(self._h)
        self._walk = self.pairing.walk(self.iteration, b2, shortcut)
        self._next = next(self._walk, None)
        first_m = self._next[0] if self._next else 0
        self._giant = Squares(engine, h, first_m * step, step)
        spare = [engine.prepare(h) for _ in range(SPARE_BUFFERS)]
        baby = Squares(engine, h, 1, 2)
        for j in self._offsets:
            self._raise_if_stopped()
            baby.advance_to(j)
            self._table.append(baby.prepared)
        engine.wait()  # some drivers allocate a buffer only when it is first used
        spare.clear()

    def advance(self, count: int) -> None:
        self.iteration += count
        step, reach = self.pairing.step, self._offsets[-1]
        while self._next and self._next[0] * step - reach <= self.iteration:
            m, used = self._next
            self._giant.advance_to(m * step)
            for index in used:
                self._engine.mul(self._x, self._giant.prepared, minus=self._table[index])
            self._next = next(self._walk, None)

    def residue(self, reload: bool) -> int:
        return self._engine.read(self._x)

    def _require_power(self, y: Reg, exponent: int, what: str) -> None:
        require_power(self._engine, y, self._engine.load(self._h), exponent, what)

    def snapshot(self) -> State:
        return replace(self._loaded, iteration=self.iteration, residue=self.residue(reload=False))

    def check(self, state: State, slices: Slices) -> None:
        """The engine has checked each product. This checks that they were the right products."""
        require_not_zero(state)
        require_same_residue(self, state)
        self._require_power(self._giant.value, self._giant.n**2, "The steps")
        product = self._engine.load(1)
        for entry in self._table:
            self._raise_if_stopped()
            self._engine.mul(product, entry)
        self._require_power(product, sum(j * j for j in self._offsets), "The buffers")
