"""The polynomial of stage 2: X^n F(X) = the product of (X - h)(1 - h X), over n *roots* h = H^u.

That needs no inverse of H. F is unchanged when X becomes 1/X, so it is the sum of f_|k| X^k for k
from -n to n, and only f_0 to f_n are kept.

Each u is a sum of one member from each of a few progressions. So the roots are copies of a few
roots, each copy times some power of H, and the same holds for their polynomials.
"""

from collections.abc import Callable, Iterator, Sequence

from prp.algorithms.pm1.polyplan import PolynomialPlan, Progression
from prp.algorithms.pm1.shortcut import SMALL_PRIMES
from prp.algorithms.powers import power, times
from prp.engine import Engine, Prepared, Reg, pieces


def mirrored(coefficients: list[Prepared]) -> list[Prepared]:
    """Give f_n, ..., f_0, ..., f_n: all the coefficients of X^n F(X)."""
    return coefficients[:0:-1] + coefficients


def _prime_parts(progression: Progression) -> Iterator[tuple[int, int, Progression]]:
    """Split a progression into a sum of shorter ones. Give (length, gap over its gap, itself)."""
    stride = 1
    for prime in SMALL_PRIMES:
        while progression.length % (stride * prime) == 0:
            yield prime, stride, progression
            stride *= prime


class Roots:
    def __init__(
        self, engine: Engine, h: Reg, one: Reg, plan: PolynomialPlan, between: Callable[[], None]
    ) -> None:
        self._engine, self._h, self._one, self._between = engine, h, one, between
        self._plan, self._first = plan, power(engine, h, plan.first_offset)
        self._ratios = {each: power(engine, h, each.gap) for each in plan.progressions}

    def _pieces(self, count: int) -> Iterator[slice]:
        return pieces(count, self._engine, self._between)

    def polynomial(self, slots: list[Prepared]) -> list[Prepared]:
        """Give f_0 to f_n, in the first n + 1 slots. This spoils n / 2 more.

        The product of the 1 - h X is that of the X - h, read backwards.
        """
        engine, n, degree = self._engine, self._plan.degree, 1
        one, minus_root = engine.prepare(self._one, into=slots[n]), engine.copy(self._first)
        for _ in range(2):
            engine.add(minus_root, self._first, -1)
        engine.prepare(minus_root, into=slots[0])

        def multiply(factors: list[Prepared]) -> None:
            """Replace some copies by their product. A highest coefficient is 1, and is left out."""
            if half := len(factors) // degree // 2 * degree:
                first, second = factors[:half], factors[half:]
                multiply(first)
                multiply(second)
                engine.convolve(factors, [*first, one], [*second, one], 0, self._between)

        # The last products are the dearest, so they get the fewest copies.
        parts = [part for progression in self._ratios for part in _prime_parts(progression)]
        for copies, stride, progression in sorted(parts, reverse=True):
            ratio = power(engine, self._ratios[progression], stride)
            self._fill_with_copies(slots[: copies * degree], ratio, slots[n + 1 :][:degree])
            multiply(slots[: copies * degree])
            degree *= copies
        coefficients = slots[: n + 1]
        engine.convolve(coefficients, coefficients, coefficients[::-1], n, self._between)
        return coefficients

    def _fill_with_copies(self, slots: list[Prepared], ratio: Reg, powers: list[Prepared]) -> None:
        """Give each copy the roots of the one before, times the ratio.

        That multiplies coefficient k by ratio^(degree - k). `powers` has a slot for each of those.
        """
        engine, degree, prepared = self._engine, len(powers), self._engine.prepare(ratio)
        rising = powers[::-1]
        for piece in self._pieces(degree):
            engine.mul_each(ratio, [prepared] * len(rising[piece]), rising[piece])
        for start in range(degree, len(slots), degree):
            before, copy = slots[start - degree : start], slots[start : start + degree]
            for piece in self._pieces(degree):
                engine.mul_pairs(copy[piece], before[piece], powers[piece])

    def _times_powers(self, scale: Reg, progressions: Sequence[Progression]) -> Iterator[Reg]:
        """Give scale H^u for each u in the sum of the progressions. The register is only lent."""
        if not progressions:
            self._between()
            yield scale
            return
        (progression, *rest), x = progressions, self._engine.copy(scale)
        ratio = self._engine.prepare(self._ratios[progression])
        for i in range(progression.length):
            if i:
                self._engine.mul(x, ratio)
            yield from self._times_powers(x, rest)

    def evaluate(self, x: Reg, slots: Sequence[Prepared]) -> tuple[Reg, int]:
        """Give H^e x^n F(x) and e, from the factors alone. This spoils the slots.

        A root is a b, where a is in a table and b is one of a few outer powers. With b, those also
        hold c = T / b, for a fixed T. So T a - x c stands for a b - x, at one multiplication.
        """
        engine, plan, size = self._engine, self._plan, 1
        inner, outer = [], []
        for progression in sorted(plan.progressions, key=lambda each: -each.length):
            if size**2 < plan.degree and size * progression.length <= len(slots):
                inner.append(progression)
                size *= progression.length
            else:
                outer.append(progression)
        top_exponent = 2 * plan.first_offset + sum(each.span for each in outer)
        top, table = power(engine, self._h, top_exponent), slots[:size]
        product, minus = engine.copy(self._one), None
        for of_table, of_outer in (self._one, x), (x, self._one):
            entries = self._times_powers(times(engine, engine.copy(of_table), top), inner)
            for entry, slot in zip(entries, table, strict=True):
                engine.prepare(entry, into=slot)
            for c in self._times_powers(times(engine, engine.copy(of_outer), self._first), outer):
                minus = engine.prepare(c, into=minus)
                for piece in self._pieces(size):
                    engine.mul_each(product, table[piece], minus=minus)
        return product, plan.degree * top_exponent
