"""Test an engine on a known answer before trusting it, and learn its speed."""

import time

from prp.bigint import divide, reduce
from prp.engine import Engine, Reg
from prp.errors import MismatchError

# A prime q with (q - 1) / 2 prime: it divides no Mersenne number in range, and the binary
# digits of 1 / q look random.
_DIVISOR = 2**64 - 1469


def check_known_answer(engine: Engine) -> None:
    """Raise 1 / q to the 12th power. The data is dense, yet the answer takes only linear time."""
    p = engine.p
    x = engine.load(divide(1, _DIVISOR, p))
    engine.square(x, 2)
    fourth = engine.prepare(x)
    engine.square(x)
    engine.mul(x, fourth)
    if reduce(engine.read(x) * _DIVISOR**12, p) != 1:
        raise MismatchError("The known-answer test gave a wrong residue")


def time_squarings(engine: Engine, x: Reg, count: int, step: int | None = None) -> float:
    """Give the seconds that squarings take by the wall clock. Ctrl-C is heard between steps."""
    step = step or max(count, 1)
    engine.wait()
    start = time.perf_counter()
    for done in range(0, count, step):
        engine.square(x, min(step, count - done))
    engine.wait()
    return time.perf_counter() - start


def seconds_per_iteration(engine: Engine) -> float:
    """Take a rough measure, in a fraction of a second."""
    x, count = engine.load(3), 1
    engine.square(x)
    while True:
        elapsed = time_squarings(engine, x, count)
        if elapsed > 0.02 or count >= 256:
            return max(elapsed, 1e-9) / count
        count *= 4
