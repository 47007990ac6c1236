"""Single steps of arithmetic that come out right, whatever their operands and despite faults.

The engine must have checksums. A step that fails its checksum has met a pattern in its operands, or
a fault. Doing it again with a new blinding cures both.
"""

import logging
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from prp.algorithms.blinding import Blinding
from prp.algorithms.powers import power, times
from prp.engine import Engine, Reg
from prp.errors import ComputeError, DeviceError

_TRIES = 4  # of a step that has failed
# A GPU would idle if the host waited for each step's checksum. So it may run ahead by this many
# steps, or by steps that keep this many bytes in use.
_MOST_STEPS_AHEAD, _MOST_BYTES_AHEAD = 64, 2**29

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Value:
    """Its register never changes, but is replaced if the step that made it is done again."""

    register: Reg


@dataclass(frozen=True)
class _Step:
    compute: Callable[[Blinding | None], Reg]
    operands: tuple[Value, ...]
    result: Value


class Calculator:
    """It keeps each step until its result is known to be sound."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._unverified: list[_Step] = []
        fitting = min(_MOST_STEPS_AHEAD, _MOST_BYTES_AHEAD // engine.prepared_bytes)
        self._most_ahead = fitting if engine.info.backend == "gpu" else 0

    def load(self, number: int) -> Value:
        return self._run(lambda _: self.engine.load(number))

    def add(self, x: Value, y: Value, factor: int) -> Value:
        def compute(_: Blinding | None) -> Reg:
            total = self.engine.copy(x.register)
            self.engine.add(total, y.register, factor)
            return total

        return self._run(compute, x, y)

    def multiply(self, x: Value, y: Value) -> Value:
        def compute(blinding: Blinding | None) -> Reg:
            product = self.engine.copy(x.register)
            if blinding:
                return blinding.times(product, y.register)
            return times(self.engine, product, y.register)

        return self._run(compute, x, y)

    def square(self, x: Value, count: int) -> Value:
        def compute(blinding: Blinding | None) -> Reg:
            square = self.engine.copy(x.register)
            (blinding or self.engine).square(square, count)
            return square

        return self._run(compute, x)

    def power(self, x: Value, exponent: int) -> Value:
        def compute(blinding: Blinding | None) -> Reg:
            if blinding and exponent:
                return blinding.power(x.register, exponent)
            return power(self.engine, x.register, exponent)

        return self._run(compute, x)

    def _run(self, compute: Callable[[Blinding | None], Reg], *operands: Value) -> Value:
        result = Value(compute(None))
        self._unverified.append(_Step(compute, operands, result))
        if len(self._unverified) > self._most_ahead:
            self._mend()
        return result

    def _is_sound(self, value: Value) -> bool:
        with suppress(ComputeError):
            self.engine.verify(value.register)
            return True
        return False

    def _mend(self) -> None:
        """A flaw is passed on, so a sound result vouches for the steps that led to it."""
        vouched_for: set[Value] = set()
        failed = []
        for step in reversed(self._unverified):
            if step.result in vouched_for or self._is_sound(step.result):
                vouched_for.update(step.operands)
            else:
                failed.append(step)
        for step in reversed(failed):
            self._redo(step)
        self._unverified = []

    def _redo(self, step: _Step) -> None:
        """If no try helps, an operand is damaged. The result then stays unsound."""
        log.debug("A step modulo %s failed its check, and is done again.", self.engine.modulus)
        for _ in range(_TRIES):
            step.result.register = step.compute(Blinding(self.engine, secrets.randbits(64)))
            if self._is_sound(step.result):
                return

    def read(self, value: Value) -> int:
        self._mend()
        with suppress(ComputeError):  # the fault may lie in the reading itself
            return self.engine.read(value.register)
        try:
            return self.engine.read(value.register)
        except ComputeError as error:
            raise DeviceError(
                f"{error}, and computing it again does not help: a stored value is damaged, or the "
                "hardware is faulty. Undo any overclocking; `prp torture` can test the machine."
            ) from error
