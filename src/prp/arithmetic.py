"""`prp.Modulus`: the engines' arithmetic, for people who script their own searches."""

import operator
from collections.abc import Callable
from typing import SupportsIndex

from prp.algorithms.powers import power, times
from prp.backends import Options, choose_backend
from prp.diagnostics.startup import open_tested
from prp.engine import Engine, Reg
from prp.errors import InputError
from prp.names import parse_number
from prp.system.stopping import Stop

_BITS_PER_SLICE = 2**28  # Ctrl-C is heard after squaring about this many, over all squarings


class Modulus:
    """Arithmetic modulo 2^n - 1 or 2^n + 1. Calling it with an integer gives a residue.

    For a Wagstaff number it works modulo 2^p + 1. Only one thread may use it at a time.
    """

    def __init__(self, number: str | int, options: Options | None = None) -> None:
        backend = choose_backend(parse_number(number), options or Options())
        self._engine = open_tested(backend, Stop())

    def __call__(self, value: SupportsIndex) -> "Residue":
        return Residue(self._engine, self._engine.load(operator.index(value)))

    def __int__(self) -> int:
        return self._engine.modulus.value

    def __repr__(self) -> str:
        return f"<prp.Modulus {self._engine.modulus} on {self._engine.info}>"


class Residue:
    """An immutable value that stays on the device. An integer can stand in for the other operand.

    `int` and `==` fetch it. They raise PrpError if any product that led to it had too much
    round-off, so a result is never silently wrong for that reason.
    """

    __slots__ = ("_engine", "_register")

    def __init__(self, engine: Engine, register: Reg) -> None:
        self._engine, self._register = engine, register

    def _register_of(self, other: "Residue | int") -> Reg:
        if not isinstance(other, Residue):
            return self._engine.load(operator.index(other))
        if other._engine is not self._engine:
            raise InputError("These residues come from two prp.Modulus objects. Use m(int(x)).")
        return other._register

    def _changed(self, change: Callable[[Reg], object]) -> "Residue":
        copy = self._engine.copy(self._register)
        change(copy)
        return Residue(self._engine, copy)

    def squared(self, count: int = 1) -> "Residue":
        """Square `count` times, at the speed of a test."""
        if operator.index(count) < 0:
            raise InputError(f"A residue cannot be squared {count} times. Give 0 or more.")
        engine = self._engine
        step = max(16, _BITS_PER_SLICE // max(engine.modulus.exponent, 4096))
        x = engine.copy(self._register)
        for done in range(0, count, step):
            engine.square(x, min(step, count - done))
        return Residue(engine, x)

    def __add__(self, other: "Residue | int") -> "Residue":
        return self._changed(lambda x: self._engine.add(x, self._register_of(other)))

    def __sub__(self, other: "Residue | int") -> "Residue":
        return self._changed(lambda x: self._engine.add(x, self._register_of(other), -1))

    def __rsub__(self, other: int) -> "Residue":
        return Residue(self._engine, self._register_of(other)) - self

    def __neg__(self) -> "Residue":
        return 0 - self

    def __mul__(self, other: "Residue | int") -> "Residue":
        if other is self:
            return self.squared()
        return self._changed(lambda x: times(self._engine, x, self._register_of(other)))

    __radd__, __rmul__ = __add__, __mul__

    def __pow__(self, exponent: int) -> "Residue":
        if operator.index(exponent) < 0:
            raise InputError("prp does not invert a residue. Give an exponent of 0 or more.")
        return Residue(self._engine, power(self._engine, self._register, exponent))

    def __int__(self) -> int:
        return self._engine.read(self._register)

    def __bool__(self) -> bool:
        return int(self) != 0

    def __eq__(self, other: object) -> bool:
        modulus = self._engine.modulus
        if isinstance(other, Residue):
            return modulus == other._engine.modulus and int(self) == int(other)
        if isinstance(other, SupportsIndex):
            return int(self) == modulus.reduce(operator.index(other))
        return NotImplemented

    def __hash__(self) -> int:
        return hash(int(self))

    def __repr__(self) -> str:
        return f"<residue modulo {self._engine.modulus}>"
