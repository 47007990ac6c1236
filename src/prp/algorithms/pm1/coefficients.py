"""The polynomial of stage 2: F(X) = the product of h (X + 1/X) - (h^2 + 1), over h = H^u.

That factor is (X - h)(h X - 1) / X, so it needs no inverse of H. F is unchanged when X becomes 1/X,
so it is the sum of f_|k| X^k for k from -n to n, and only f_0 to f_n are kept.
"""

from collections.abc import Callable, Iterator

from prp.algorithms.powers import power
from prp.engine import Engine, Prepared, Reg


def odd_powers(engine: Engine, h: Reg, exponents: list[int]) -> Iterator[Reg]:
    """Give h^u for rising odd u, always in the same register."""
    x, square, reached = engine.copy(h), engine.prepare(power(engine, h, 2)), 1
    for u in exponents:
        for _ in range(reached, u, 2):
            engine.mul(x, square)
        reached = u
        yield x


def build_polynomial(
    engine: Engine, h: Reg, offsets: list[int], free: list[Prepared], between: Callable[[], None]
) -> list[Prepared]:
    """Multiply the factors by a tree. Take the coefficients out of the `free` slots."""
    powers, zero_register = odd_powers(engine, h, offsets), engine.load(0)
    zero, minus_one = engine.prepare(zero_register, into=free.pop()), engine.load(-1)

    def next_factor() -> list[Prepared]:
        x, constant = next(powers), engine.copy(minus_one)
        linear = engine.prepare(x, into=free.pop())
        square = engine.copy(x)
        engine.mul(square, linear)
        engine.add(constant, square, -1)
        return [engine.prepare(constant, into=free.pop()), linear]

    def product_of(count: int) -> list[Prepared]:
        if count == 1:
            return next_factor()
        first, second = product_of(count // 2), product_of(count - count // 2)
        reach = len(first) - 1
        terms = [
            second[abs(k)] if abs(k) < len(second) else zero
            for k in range(-reach, count + reach + 1)
        ]
        product = [free.pop() for _ in range(count + 1)]
        engine.convolve(product, first, terms, between)
        free.extend(first + second)
        return product

    coefficients = product_of(len(offsets))
    free.append(zero)
    return coefficients


def evaluate_directly(
    engine: Engine, h: Reg, offsets: list[int], x: Prepared, one: Reg, between: Callable[[], None]
) -> Reg:
    """Give x^n F(x), from the factors alone and by ordinary products."""
    product, prepared_one, operand = engine.copy(one), engine.prepare(one), engine.prepare(one)
    for root in odd_powers(engine, h, offsets):
        between()
        engine.mul(product, x, minus=engine.prepare(root, into=operand))
        root = engine.copy(root)
        engine.mul(root, x)
        engine.mul(product, engine.prepare(root, into=operand), minus=prepared_one)
    return product
