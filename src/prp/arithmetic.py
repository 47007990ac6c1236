"""`prp.Modulus`: the engines' arithmetic, for people who script their own searches."""

import logging
import operator
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol, SupportsIndex

from prp.algorithms.blinding import Blinding
from prp.algorithms.powers import power, times
from prp.backends import Backend, Options, choose_backend
from prp.diagnostics.startup import open_tested
from prp.engine import Engine, Reg
from prp.errors import ComputeError, DeviceError, InputError
from prp.names import parse_number
from prp.system.stopping import Stop
from prp.transform.checksum import has_blind_rows

_BITS_PER_SLICE = 2**28  # Ctrl-C is heard after squaring about this many, over all squarings
_TRIES = 4  # of a step that has failed
# A GPU would idle if the host waited for each step's checksum. So it may run ahead by this many
# steps, or by steps that keep this many bytes in use.
_MOST_STEPS_AHEAD, _MOST_BYTES_AHEAD = 64, 2**29

log = logging.getLogger(__name__)


class _Multiplier(Protocol):
    """The quick way to multiply, or `Blinding`."""

    def square(self, x: Reg, count: int = 1) -> None: ...

    def times(self, x: Reg, y: Reg) -> Reg: ...


class _Plainly:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def square(self, x: Reg, count: int = 1) -> None:
        self._engine.square(x, count)

    def times(self, x: Reg, y: Reg) -> Reg:
        return times(self._engine, x, y)


@dataclass(eq=False)
class _Value:
    """Its register is replaced if the step that made it must be done again."""

    register: Reg


@dataclass(frozen=True)
class _Step:
    compute: Callable[..., Reg]  # takes a _Multiplier and the operands' registers
    operands: tuple[_Value, ...]
    result: _Value


class _Calculator:
    """Runs steps on an engine, and keeps each until its result is known to be sound.

    A step fails because of a pattern in its operands, or a fault. Blinding it anew cures both.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine, self._plainly = engine, _Plainly(engine)
        self._unverified: list[_Step] = []
        fitting = min(_MOST_STEPS_AHEAD, _MOST_BYTES_AHEAD // engine.prepared_bytes)
        self._most_ahead = fitting if engine.info.backend == "gpu" else 0

    def run(self, compute: Callable[..., Reg], *operands: _Value) -> _Value:
        result = _Value(compute(self._plainly, *(one.register for one in operands)))
        self._unverified.append(_Step(compute, operands, result))
        if len(self._unverified) > self._most_ahead:
            self._mend()
        return result

    def _is_sound(self, value: _Value) -> bool:
        with suppress(ComputeError):
            self.engine.verify(value.register)
            return True
        return False

    def _mend(self) -> None:
        """A flaw is passed on, so a sound result vouches for the steps that led to it."""
        vouched_for: set[_Value] = set()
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
            blinding = Blinding(self.engine, seed=secrets.randbits(64))
            step.result.register = step.compute(blinding, *(one.register for one in step.operands))
            if self._is_sound(step.result):
                return

    def read(self, value: _Value) -> int:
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


def _safe_for_patterns(backend: Backend) -> Backend:
    """Where a checksum could miss the errors of a pattern, take a length that has none."""
    plan = backend.plan
    if backend.name == "bigint" or not has_blind_rows(plan):
        return backend
    while plan.bits > plan.ring.worst_case_bits(plan.length):
        if (longer := plan.longer()) is None:
            raise InputError(
                f"The ring {plan.ring.name} is too small for arithmetic modulo {plan.modulus}. "
                "Use the ring m31m61."
            )
        plan = longer
    return backend if plan == backend.plan else replace(backend, plan=plan, tuned=None)


class Modulus:
    """Arithmetic modulo 2^n - 1, 2^n + 1 or a Wagstaff number. Call it for an integer's residue.

    Only one thread may use it at a time.
    """

    def __init__(self, number: str | int, options: Options | None = None) -> None:
        self._number = parse_number(number)
        backend = _safe_for_patterns(choose_backend(self._number, options or Options()))
        self._engine = open_tested(replace(backend, checksums=True), Stop())
        self._calculator = _Calculator(self._engine)

    def __call__(self, value: SupportsIndex) -> "Residue":
        number = operator.index(value)
        return Residue(self, self._calculator.run(lambda _: self._engine.load(number)))

    def __int__(self) -> int:
        return self._number.value // 3 if self._number.wagstaff else self._number.value

    def _reduced(self, number: int) -> int:
        """The engine works modulo 2^p + 1, which is three times a Wagstaff number."""
        number = self._number.reduce(number)
        return number % int(self) if self._number.wagstaff else number

    def __repr__(self) -> str:
        return f"<prp.Modulus {self._number} on {self._engine.info}>"


def _sum(engine: Engine, factor: int, _: _Multiplier, x: Reg, y: Reg) -> Reg:
    total = engine.copy(x)
    engine.add(total, y, factor)
    return total


def _product(engine: Engine, multiplier: _Multiplier, x: Reg, y: Reg) -> Reg:
    return multiplier.times(engine.copy(x), y)


def _squared(engine: Engine, count: int, multiplier: _Multiplier, x: Reg) -> Reg:
    square = engine.copy(x)
    multiplier.square(square, count)
    return square


def _power(engine: Engine, exponent: int, multiplier: _Multiplier, base: Reg) -> Reg:
    if isinstance(multiplier, _Plainly) or not exponent:
        return power(engine, base, exponent)
    x = engine.copy(base)
    for bit in f"{exponent:b}"[1:]:
        multiplier.square(x)
        if bit == "1":
            multiplier.times(x, base)
    return x


class Residue:
    """An immutable value that stays on the device. An integer can stand in for the other operand.

    `int` and `==` fetch it. Every step that led to it has then passed its checksum.
    """

    __slots__ = ("_modulus", "_value")

    def __init__(self, modulus: Modulus, value: _Value) -> None:
        self._modulus, self._value = modulus, value

    def _as_residue(self, other: "Residue | int") -> "Residue":
        if not isinstance(other, Residue):
            return self._modulus(other)
        if other._modulus is not self._modulus:
            raise InputError("These residues come from two prp.Modulus objects. Use m(int(x)).")
        return other

    def _step(self, compute: Callable[..., Reg], *others: "Residue | int") -> "Residue":
        operands = [self._value, *(self._as_residue(other)._value for other in others)]
        return Residue(self._modulus, self._modulus._calculator.run(compute, *operands))

    def squared(self, count: int = 1) -> "Residue":
        """Square `count` times, at about the speed of a test."""
        if operator.index(count) < 0:
            raise InputError(f"A residue cannot be squared {count} times. Give 0 or more.")
        engine, x = self._modulus._engine, self
        step = max(16, _BITS_PER_SLICE // max(engine.modulus.exponent, 4096))
        for done in range(0, count, step):
            x = x._step(partial(_squared, engine, min(step, count - done)))
        return x

    def __add__(self, other: "Residue | int") -> "Residue":
        return self._step(partial(_sum, self._modulus._engine, 1), other)

    def __sub__(self, other: "Residue | int") -> "Residue":
        return self._step(partial(_sum, self._modulus._engine, -1), other)

    def __rsub__(self, other: int) -> "Residue":
        return self._as_residue(other) - self

    def __neg__(self) -> "Residue":
        return 0 - self

    def __mul__(self, other: "Residue | int") -> "Residue":
        if other is self:
            return self.squared()
        return self._step(partial(_product, self._modulus._engine), other)

    __radd__, __rmul__ = __add__, __mul__

    def __pow__(self, exponent: int) -> "Residue":
        if operator.index(exponent) < 0:
            raise InputError("prp does not invert a residue. Give an exponent of 0 or more.")
        return self._step(partial(_power, self._modulus._engine, exponent))

    def __int__(self) -> int:
        return self._modulus._reduced(self._modulus._calculator.read(self._value))

    def __bool__(self) -> bool:
        return int(self) != 0

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Residue):
            return int(self._modulus) == int(other._modulus) and int(self) == int(other)
        if isinstance(other, SupportsIndex):
            return int(self) == self._modulus._reduced(operator.index(other))
        return NotImplemented

    def __hash__(self) -> int:
        return hash(int(self))

    def __repr__(self) -> str:
        return f"<residue modulo {self._modulus._number}>"
