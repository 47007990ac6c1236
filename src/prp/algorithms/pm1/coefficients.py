"""The polynomial of stage 2: X^n F(X) = the product of (X - h)(1 - h X), over n *roots* h = H^u.

That needs no inverse of H. F is unchanged when X becomes 1/X, so it is the sum of f_|k| X^k for k
from -n to n, and only f_0 to f_n are kept.
"""

from collections.abc import Callable, Iterator, Sequence

from prp.algorithms.powers import power, times
from prp.engine import Engine, Prepared, Reg, pieces

_LEAPS = (2, 4, 6)  # from one u towards the next; each takes a buffer


def mirrored(coefficients: list[Prepared]) -> list[Prepared]:
    """Give f_n, ..., f_0, ..., f_n: all the coefficients of X^n F(X)."""
    return coefficients[:0:-1] + coefficients


class Roots:
    """The powers H^u, for a list of rising odd u that starts with 1."""

    def __init__(
        self, engine: Engine, h: Reg, one: Reg, offsets: list[int], between: Callable[[], None]
    ) -> None:
        self._one = one
        self._engine, self._h, self._offsets, self._between = engine, h, offsets, between
        self._leaps = {leap: engine.prepare(power(engine, h, leap)) for leap in _LEAPS}

    def _times(self, scale: Reg, slots: Sequence[Prepared]) -> Iterator[Sequence[Prepared]]:
        """Give scale H^u for each u, a few at a time. Slots are used again when all are full."""
        engine, offsets, done, reached = self._engine, self._offsets, 0, 1
        x = times(engine, engine.copy(scale), self._h)
        while done < len(offsets):
            for piece in pieces(len(slots), engine):
                filled, factors, targets = slots[piece][: len(offsets) - done], [], []
                for slot in filled:
                    # The slot gets each power on the way, and keeps the last: the one for its u.
                    while reached <= offsets[done]:
                        goal = next(
                            (u for u in offsets[done : done + 2] if u > reached), reached + 2
                        )
                        leap = min(goal - reached, _LEAPS[-1])
                        factors.append(self._leaps[leap])
                        targets.append(slot)
                        reached += leap
                    done += 1
                self._between()
                engine.mul_each(x, factors, targets)
                yield filled

    def polynomial(self, slots: list[Prepared]) -> list[Prepared]:
        """Give f_0 to f_n, in the first n + 1 slots.

        A tree multiplies the X - h. The product of the 1 - h X is the same, read backwards.
        """
        engine, n = self._engine, len(self._offsets)
        minus_one = engine.copy(self._one)
        for _ in range(2):
            engine.add(minus_one, self._one, -1)
        for _ in self._times(minus_one, slots[:n]):
            pass
        one = engine.prepare(self._one, into=slots[n])

        def multiply(factors: list[Prepared]) -> None:
            """Replace the -h by their product's coefficients. Its highest is 1, and is left out."""
            if len(factors) > 1:
                first, second = factors[: len(factors) // 2], factors[len(factors) // 2 :]
                multiply(first)
                multiply(second)
                engine.convolve(factors, [*first, one], [*second, one], 0, self._between)

        multiply(slots[:n])
        coefficients = slots[: n + 1]
        engine.convolve(coefficients, coefficients, coefficients[::-1], n, self._between)
        return coefficients

    def evaluate(self, x: Reg, slots: Sequence[Prepared]) -> Reg:
        """Give x^n F(x), from the factors alone and by ordinary products. This spoils the slots."""
        engine, product = self._engine, self._engine.copy(self._one)
        for scale, minuend in (self._one, x), (x, self._one):
            prepared = engine.prepare(minuend)
            for filled in self._times(scale, slots):
                for slot in filled:
                    engine.mul(product, prepared, minus=slot)
            del prepared  # its memory is needed next
        return product
