"""Short pieces of work that, between them, reach every kernel and every path through it.

Each takes an engine and one of its registers, and gives the register that holds the result. A fast
engine runs the carry between two products in another way than the carry after the last one, so
each piece has at least two products.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from prp.engine import Engine, Reg
from prp.transform.plan import Plan

Operation: TypeAlias = Callable[[Engine, Reg], Reg]


def square(count: int, engine: Engine, x: Reg) -> Reg:
    engine.square(x, count, covered=True)  # as in a PRP test; here the comparison covers them
    return x


def _copy(engine: Engine, x: Reg) -> Reg:
    copy = engine.copy(x)
    engine.square(x)  # which must leave the copy alone
    return copy


def _add_at(bits: list[int], count: int, engine: Engine, x: Reg) -> Reg:
    """Take `count` Lucas-Lehmer steps for each bit. The first of them subtracts 2 at that bit."""
    for bit in bits:
        engine.square(x, count, plus=-2, shift=engine.modulus.shift_before(bit))
    return x


def _add_and_subtract(engine: Engine, x: Reg) -> Reg:
    first = engine.copy(x)
    engine.square(x)
    engine.add(x, first)
    engine.square(x)
    engine.add(x, first, -1)
    return x


def _square_and_triple(engine: Engine, x: Reg) -> Reg:
    engine.square_and_triple(x, [1, 0, 1])
    return x


def _multiply(engine: Engine, x: Reg) -> Reg:
    factor = engine.prepare(x)
    engine.mul(x, factor)
    engine.mul(x, factor)
    return x


def _difference(engine: Engine, x: Reg) -> Reg:
    first = engine.prepare(x)
    engine.square(x)
    second = engine.prepare(x)
    engine.mul(x, first, minus=second)
    engine.mul(x, second, minus=first)
    return x


def _polynomial(engine: Engine, x: Reg) -> Reg:
    """The coefficients are short numbers, since the transform may have no bits to spare."""
    modulus, slots = engine.modulus, engine.bank(8)
    coefficients, terms, outputs = slots[:2], slots[2:6], slots[6:]
    for seed, slot in enumerate(coefficients):
        short = modulus.dense_residue(seed) >> 15 * modulus.exponent // 16
        engine.prepare(engine.load(short), into=slot)
    engine.mul_each(x, coefficients * 2, terms)
    first = [coefficients[1], *coefficients]
    engine.convolve(outputs, first, terms, 2, lambda: None, plain=True)
    engine.mul_each(x, outputs)
    # Lines of 18, 16 and 4 points have stages of every radix in OpenCL.
    for second, start in (terms * 4, 0), (terms * 4, 11), (terms, 2):
        engine.convolve(outputs, first, second, start, lambda: None)
        engine.mul_each(x, outputs)
    return x


def operations(plan: Plan) -> dict[str, Operation]:
    """Name each piece of work. `plan` says where the words of the engine under test lie."""
    # Word 0 starts a span. The others lie inside one, in either column of their strips.
    even_words = [0, plan.length // 2 + 6, plan.length // 4 + 4]
    # A word's second bit is taken, since a shift may reach only the even bit below it.
    even_bits, odd_bits = ([plan.start_bit(j + odd) + 1 for j in even_words] for odd in (0, 1))
    return {
        "load": partial(square, 0),
        "copy": _copy,
        "square": partial(square, 2),
        "add to an even word": partial(_add_at, even_bits, 1),
        "add to an odd word": partial(_add_at, odd_bits, 1),
        "add to the top word": partial(_add_at, [plan.exponent - 1], 2),
        "square and triple": _square_and_triple,
        "multiply": _multiply,
        "multiply by a difference": _difference,
        "add and subtract": _add_and_subtract,
        "polynomial product": _polynomial,
    }


def every_operation(plan: Plan, engine: Engine, x: Reg) -> Reg:
    """Chain them, so that a fault in any one spoils the result.

    The polynomial product is left out: it needs much memory, and stage 2 has its own check of it.
    """
    for operation in operations(plan).values():
        if operation is not _polynomial:
            x = operation(engine, x)
    return x
