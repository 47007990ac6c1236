"""Test an engine on a known answer before trusting it, and learn its speed."""

import time
from collections.abc import Callable
from fractions import Fraction
from functools import partial

import gmpy2

from prp.backends import Backend
from prp.engine import Engine, Reg
from prp.errors import MismatchError
from prp.system.stopping import Stop
from prp.transform.plan import Plan

# A prime q with (q - 1) / 2 prime: it divides no number in range, and the binary
# digits of 1 / q look random.
_DIVISOR = 2**64 - 1469


def check_known_answer(engine: Engine) -> None:
    """Run every operation on the residue 1 / q.

    Its digits look random, yet every result is a small fraction, which is quick to compare with.
    """
    modulus = engine.modulus
    x, first = engine.load(modulus.divide(1, _DIVISOR)), Fraction(1, _DIVISOR**4)
    engine.square(x, 2, covered=True)
    prepared_first = engine.prepare(x)
    # Three Lucas-Lehmer steps. They subtract 2 / 2^d, 2 / 2^(2d) and 2 / 2^(4d). Those fractions
    # are single bits, which lie in the top word, in an even word and in an odd word.
    d = 2 * (3 * modulus.exponent // (8 * (engine.info.length or modulus.exponent)))
    engine.square(x, 3, plus=-2, shift=modulus.shift_before(-d))
    later = first
    for place in (d, 2 * d, 4 * d):
        later = later**2 - Fraction(2, 2**place)
    prepared_later = engine.prepare(x)
    x, before = engine.copy(x), x
    engine.square_and_triple(x, [1])
    engine.add(x, before, -1)
    engine.mul(x, prepared_first)
    engine.mul(x, prepared_first, minus=prepared_later)
    del before, prepared_first, prepared_later  # to make room for the big integers below
    expected = (3 * later**2 - later) * first * (first - later)
    if modulus.reduce(gmpy2.mpz(engine.read(x)) * expected.denominator - expected.numerator):
        raise MismatchError("The known-answer test gave a wrong residue")


def open_tested(
    backend: Backend, stop: Stop, plan: Plan | None = None, safe: bool = False
) -> Engine:
    """Open an engine and run the known-answer test. Both may compile, so they run under watch."""

    def open_and_test() -> Engine:
        engine = backend.open(plan, safe)
        check_known_answer(engine)
        return engine

    return stop.watch(open_and_test, f"compiling and testing for {backend}")


def time_squarings(engine: Engine, x: Reg, count: int) -> float:
    """Give the seconds that a PRP test's squarings take by the wall clock."""
    engine.wait()
    start = time.perf_counter()
    engine.square(x, count, covered=True)
    engine.wait()
    return time.perf_counter() - start


def rough_seconds(engine: Engine, repeat: Callable[[int], None]) -> float:
    """Time one repeat, in a fraction of a second."""
    repeat(1)
    count = 1
    while True:
        engine.wait()
        start = time.perf_counter()
        repeat(count)
        engine.wait()
        elapsed = time.perf_counter() - start
        if elapsed > 0.02 or count >= 256:
            return max(elapsed, 1e-9) / count
        count *= 4


def seconds_per_iteration(engine: Engine) -> float:
    x = engine.load(3)
    return rough_seconds(engine, partial(engine.square, x, covered=True))
