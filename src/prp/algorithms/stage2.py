"""Stage 2 of P-1: find a factor whose k has one further prime, in (B1, B2].

If that prime is mD - j or mD + j, the factor divides H^((mD)^2) - H^(j^2). The residue is the
product of such differences, and the iteration is the bound up to which it covers every prime.
"""

import logging
from collections.abc import Callable
from dataclasses import replace

from prp.algorithms.base import Slices, State
from prp.algorithms.pairing import Pairing
from prp.algorithms.powers import power
from prp.engine import Engine, Prepared, Reg
from prp.errors import MismatchError, StuckError

SPARE_BUFFERS = 4  # that the steps and the checks borrow for a moment
_TINY_EXPONENT = 1000

log = logging.getLogger(__name__)


class Squares:
    """H^(n^2) for n = first, first + step, ..., at two multiplications each."""

    def __init__(self, engine: Engine, h: Reg, first: int, step: int) -> None:
        self._engine, self._step, self.n = engine, step, first
        self.value = power(engine, h, first**2)
        self.prepared = engine.prepare(self.value)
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


class Stage2:
    def __init__(
        self,
        h: int,
        b2: int,
        choose: Callable[[int, int], Pairing],
        buffers: int,
        heed: Callable[[], None],
        engine: Engine,
        state: State,
    ) -> None:
        """choose(low, buffers) gives the pairing to use from a bound on."""
        self._h, self._engine, self._loaded, self._heed = h, engine, state, heed
        self.iteration = state.iteration
        self._x = engine.load(state.residue)
        self._table: list[Prepared] = []
        while True:
            self.pairing = choose(state.iteration, buffers)
            try:
                self._set_up(b2)
                break
            except MemoryError:
                if self.pairing.buffers == 1:
                    raise
                buffers, self._table = max(1, len(self._table) * 3 // 4), []
                log.warning("Memory ran out, so stage 2 uses at most %d buffers.", buffers)

    def _set_up(self, b2: int) -> None:
        engine, step, self._offsets = self._engine, self.pairing.step, self.pairing.offsets
        h = engine.load(self._h)
        self._walk = self.pairing.walk(self.iteration, b2)
        self._next = next(self._walk, None)
        self._giant = Squares(engine, h, step * self._next[0] if self._next else 0, step)
        spare = [engine.prepare(h) for _ in range(SPARE_BUFFERS)]
        baby = Squares(engine, h, 1, 2)
        for j in self._offsets:
            self._heed()
            baby.advance_to(j)
            self._table.append(baby.prepared)
        engine.wait()  # some drivers allocate only now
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
        engine = self._engine
        value, expected = engine.read(y), engine.read(power(engine, engine.load(self._h), exponent))
        if value != expected or (not value and engine.modulus.exponent > 2):
            raise MismatchError(f"{what} of stage 2 went wrong before {self.iteration}")

    def snapshot(self) -> State:
        """A restart makes its steps anew, so it could never see that these had gone wrong."""
        self._require_power(self._giant.value, self._giant.n**2, "The steps")
        return replace(self._loaded, iteration=self.iteration, residue=self.residue(reload=False))

    def check(self, state: State, slices: Slices) -> None:
        # Only a tiny M can have all of its factors caught.
        if not state.residue and state.modulus.exponent >= _TINY_EXPONENT:
            raise StuckError(f"The product of stage 2 became zero before {state.iteration}")
        product = self._engine.load(1)
        for entry in self._table:
            self._heed()
            self._engine.mul(product, entry)
        self._require_power(product, sum(j * j for j in self._offsets), "The buffers")
