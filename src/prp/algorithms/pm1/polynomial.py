"""Stage 2 of P-1 by evaluating a polynomial, after Montgomery and Kruppa.

A factor whose k has the further prime m D - u or m D + u divides F(H^(m D)), where F is the
polynomial of coefficients.py. So one value of F covers D numbers.

Bluestein's trick makes the values a convolution. Let r = H^(D/2), and n be F's degree. Since
2 m k = (m + k)^2 - m^2 - k^2, the sum over k of f_|k| r^(n^2 - k^2) times the *term* r^((m + k)^2)
is F(r^(2m)) r^(n^2 + m^2). That power of r does no harm, and so no exponent is ever negative.

A state means what it does in pairing.py, so either method can go on from the other's checkpoints.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from prp.algorithms.base import Slices, State, require_same_residue
from prp.algorithms.pm1.coefficients import Roots, mirrored
from prp.algorithms.pm1.pairing import require_not_zero
from prp.algorithms.pm1.polyplan import PolynomialPlan
from prp.algorithms.powers import power, times
from prp.engine import Engine, Prepared, Reg, pieces
from prp.errors import MismatchError


class _DirectValue(NamedTuple):
    """A value that was worked out from the roots."""

    value: Reg
    excess: int  # it has this power of H as a further factor


class _Terms:
    """r^(j^2) for j = first, first + 1, ..., at two multiplications each."""

    def __init__(self, engine: Engine, r: Reg, first: int, between: Callable[[], None]) -> None:
        self._engine, self._between, self.j = engine, between, first
        self.value, self._ratio = power(engine, r, first**2), power(engine, r, 2 * first + 1)
        self._ratio_of_ratios = engine.prepare(power(engine, r, 2))

    def _pieces(self, slots: Sequence[Prepared]) -> Iterator[Sequence[Prepared]]:
        return (slots[piece] for piece in pieces(len(slots), self._engine, self._between))

    def fill_with_ratios(self, slots: Sequence[Prepared]) -> None:
        for piece in self._pieces(slots):
            self._engine.mul_each(self._ratio, [self._ratio_of_ratios] * len(piece), piece)

    def fill(self, slots: Sequence[Prepared]) -> None:
        """An engine is quickest if it stays with one register, so all the ratios come first."""
        self.fill_with_ratios(slots)
        for piece in self._pieces(slots):
            self._engine.mul_each(self.value, piece, piece)
            self.j += len(piece)


class PolynomialStage2:
    def __init__(
        self,
        engine: Engine,
        state: State,
        *,
        h: int,
        b2: int,
        plan: PolynomialPlan,
        raise_if_stopped: Callable[[], None],
    ) -> None:
        """Raise MemoryError if the plan's buffers cannot be allocated."""
        self._engine, self._loaded, self._plan = engine, state, plan
        self._between, self._slots = raise_if_stopped, engine.bank(plan.buffers)
        self._h, self._x = engine.load(h), engine.load(state.residue)
        self._one = engine.load(1)  # a copy is far quicker than a load
        self.iteration = self.covered = state.iteration
        # The next value to be multiplied in is that of `_m`.
        multiples = plan.multiples(state.iteration, b2)
        self._m, self._end_m = multiples.start, multiples.stop
        self._terms: _Terms | None = None
        self._coefficients: list[Prepared] = []
        self._window: list[Prepared] = []  # the values of this round, and then the terms to keep
        self._values = self._values_used = 0  # of this round
        self._first_value: _DirectValue | None = None  # until it has been compared

    def _roots(self) -> Roots:
        return Roots(self._engine, self._h, self._one, self._plan, self._between)

    def _set_up(self) -> _Terms:
        engine, n, between = self._engine, self._plan.degree, self._between
        self._first_value = self._direct_value(self._m, self._slots)
        coefficients = self._roots().polynomial(self._slots)
        self._coefficients, self._window = coefficients, self._slots[n + 1 :]
        # From k + 1 down to k, the factor r^(n^2 - k^2) grows by r^(2k + 1).
        r = power(engine, self._h, self._plan.step // 2)
        factor, factors = engine.copy(self._one), self._window[: n + 1]
        _Terms(engine, r, 0, between).fill_with_ratios([*reversed(factors[:n]), factors[n]])
        for piece in pieces(n + 1, engine, between):  # each ratio gives way to a factor
            engine.mul_each(factor, factors[piece], factors[piece])
        falling = coefficients[::-1]
        for piece in pieces(n + 1, engine, between):
            engine.mul_pairs(falling[piece], falling[piece], factors[piece])
        # The first value needs the terms from m - n on. Those below zero mirror those above.
        negative = max(0, n - self._m)
        _Terms(engine, r, 1, between).fill(self._window[:negative][::-1])
        terms = _Terms(engine, r, self._m - n + negative, between)
        terms.fill(self._window[negative : 2 * n])
        return terms

    def _next_round(self) -> None:
        """Add terms to the 2n that are kept. The values then replace the oldest."""
        self._terms = self._terms or self._set_up()
        kept = 2 * self._plan.degree
        self._window = self._window[self._values :] + self._window[: self._values]
        self._values = self._values_used = 0
        count = min(self._plan.values, self._end_m - self._m)
        self._terms.fill(self._window[kept : kept + count])
        terms = self._window[: kept + count]
        coefficients, plain = mirrored(self._coefficients), self._plan.plain
        self._engine.convolve(terms[:count], coefficients, terms, kept, self._between, plain)
        if self._first_value is not None:  # it shows whether the set-up was right
            self._require_value(terms[0], self._first_value)
            self._first_value = None
        self._values = count

    def advance(self, count: int) -> None:
        end_m = self._plan.multiples(self.iteration, self.iteration + count).stop
        while self.covered < self.iteration + count:
            if self._values_used == self._values:
                self._next_round()
            used = self._values_used
            values = self._window[used : min(used + end_m - self._m, self._values)]
            self._engine.mul_each(self._x, values)
            self._m, self._values_used = self._m + len(values), used + len(values)
            self.covered = max(self.covered, self._m * self._plan.step - self._plan.reach - 1)
        self.iteration += count

    def _direct_value(self, m: int, free: Sequence[Prepared]) -> _DirectValue:
        """The roots give r^(2 m n) F, which lacks the factor r^((m - n)^2)."""
        engine, plan = self._engine, self._plan
        value, excess = self._roots().evaluate(power(engine, self._h, m * plan.step), free)
        times(engine, value, power(engine, self._h, plan.step // 2 * (m - plan.degree) ** 2))
        return _DirectValue(value, excess)

    def _require_equal(self, spoilt: Reg, expected: Reg, what: str) -> None:
        """One reading is enough, and for a large number on a card it is what takes the time."""
        self._engine.add(spoilt, expected, -1)
        if self._engine.read(spoilt):
            raise MismatchError(
                f"The {what} of stage 2 went wrong near {self._m * self._plan.step}"
            )

    def _require_value(self, value: Prepared, expected: _DirectValue) -> None:
        found = power(self._engine, self._h, expected.excess)
        self._engine.mul(found, value)
        self._require_equal(found, expected.value, "polynomial")

    def residue(self, reload: bool) -> int:
        return self._engine.read(self._x)

    def snapshot(self) -> State:
        """This multiplies nothing, so a pause may call it in the middle of a round."""
        return replace(self._loaded, iteration=self.iteration, residue=self.residue(reload=False))

    def check(self, state: State, slices: Slices) -> None:
        """The engine has checked each product. This checks that they were the right products."""
        require_not_zero(state)
        require_same_residue(self, state)
        if self._terms:
            exponent = self._plan.step // 2 * self._terms.j**2
            self._require_equal(power(self._engine, self._h, exponent), self._terms.value, "terms")
        if self._values_used:
            *free, latest = self._window[: self._values_used]
            expected = self._direct_value(self._m - 1, free or [self._engine.prepare(self._one)])
            self._require_value(latest, expected)
