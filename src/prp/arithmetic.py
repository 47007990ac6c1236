"""`prp.Modulus`: the engines' arithmetic, for people who script their own searches."""

import operator
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any, SupportsIndex
from weakref import WeakValueDictionary

import gmpy2

from prp.algorithms.calculator import Calculator, Value
from prp.algorithms.pm1.gcd import checked_gcd
from prp.backends import Backend, Options, choose_backend
from prp.diagnostics.startup import open_tested
from prp.errors import DeviceError, InputError
from prp.modulus import res64
from prp.names import parse_number
from prp.system.stopping import Stop
from prp.transform.checksum import has_blind_rows

_BITS_PER_SLICE = 2**28  # Ctrl-C is heard after squaring about this many, over all squarings
_CONSTANTS_KEPT, _CONSTANT_BITS = 8, 64  # so many short integers stay loaded
_SHOWN_BITS = 128  # a longer value is shown by its lowest 64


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
        self._number, self._options = parse_number(number), options or Options()
        backend = _safe_for_patterns(choose_backend(self._number, self._options))
        self._calculator = Calculator(open_tested(replace(backend, checksums=True), Stop()))
        self._constant = lru_cache(_CONSTANTS_KEPT)(self._calculator.load)

    def __call__(self, value: SupportsIndex) -> "Residue":
        number = operator.index(value)
        load = self._constant if number.bit_length() <= _CONSTANT_BITS else self._calculator.load
        return Residue(self, load(number))

    def __int__(self) -> int:
        return self._number.value // 3 if self._number.wagstaff else self._number.value

    def _reduced(self, number: int) -> int:
        """The engine works modulo 2^p + 1, which is three times a Wagstaff number."""
        number = self._number.reduce(number)
        return number % int(self) if self._number.wagstaff else number

    def __repr__(self) -> str:
        return f"<prp.Modulus {self._number} on {self._calculator.engine.info}>"

    def __reduce__(self) -> tuple[Callable[..., "Modulus"], tuple[Any, ...]]:
        return _unpickle_modulus, (str(self._number), self._options)


_unpickled: WeakValueDictionary[tuple[str, Options, int], Modulus] = WeakValueDictionary()


def _unpickle_modulus(name: str, options: Options) -> Modulus:
    """Opening an engine is slow, so all that one thread unpickles for a number shares one."""
    key = name, options, threading.get_ident()
    if (modulus := _unpickled.get(key)) is None:
        modulus = _unpickled[key] = Modulus(name, options)
    return modulus


class Residue:
    """An immutable value that stays on the device. An integer can stand in for the other operand.

    `int` and `==` fetch it. Every step that led to it has then passed its checksum.
    """

    __slots__ = ("_calculator", "_modulus", "_value")

    def __init__(self, modulus: Modulus, value: Value) -> None:
        self._modulus, self._calculator, self._value = modulus, modulus._calculator, value

    def _value_of(self, other: "Residue | int") -> Value:
        if not isinstance(other, Residue):
            return self._modulus(other)._value
        if other._modulus is self._modulus:
            return other._value
        if int(other._modulus) != int(self._modulus):
            raise InputError("These residues are modulo two different numbers. Use m(int(x)).")
        return self._modulus(int(other))._value

    def squared(self, count: int = 1) -> "Residue":
        """Square `count` times, at nearly the speed of a test."""
        if operator.index(count) < 0:
            raise InputError(f"A residue cannot be squared {count} times. Give 0 or more.")
        value = self._value
        step = max(16, _BITS_PER_SLICE // max(self._modulus._number.exponent, 4096))
        for done in range(0, count, step):
            value = self._calculator.square(value, min(step, count - done))
        return Residue(self._modulus, value)

    def gcd(self) -> int:
        """Give the greatest common divisor of this value and the modulus."""
        return checked_gcd(int(self), int(self._modulus))

    def inverse(self) -> "Residue":
        """Give the residue whose product with this one is 1."""
        try:
            inverse = self._modulus(gmpy2.invert(int(self), int(self._modulus)))
        except ZeroDivisionError:
            raise InputError(
                "This residue has no inverse, since it shares a factor with the modulus. "
                "`gcd()` gives that factor."
            ) from None
        if inverse * self != 1:
            raise DeviceError("An inverse came out wrong. Test the processor and its memory.")
        return inverse

    def __add__(self, other: "Residue | int") -> "Residue":
        return Residue(self._modulus, self._calculator.add(self._value, self._value_of(other), 1))

    def __sub__(self, other: "Residue | int") -> "Residue":
        return Residue(self._modulus, self._calculator.add(self._value, self._value_of(other), -1))

    def __rsub__(self, other: int) -> "Residue":
        return self._modulus(other) - self

    def __neg__(self) -> "Residue":
        return 0 - self

    def __mul__(self, other: "Residue | int") -> "Residue":
        if other is self:
            return self.squared()
        return Residue(self._modulus, self._calculator.multiply(self._value, self._value_of(other)))

    __radd__, __rmul__ = __add__, __mul__

    def __pow__(self, exponent: int) -> "Residue":
        if operator.index(exponent) < 0:
            return self.inverse() ** -exponent
        return Residue(self._modulus, self._calculator.power(self._value, exponent))

    def __int__(self) -> int:
        return self._modulus._reduced(self._calculator.read(self._value))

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
        value = int(self)
        shown = str(value) if value.bit_length() <= _SHOWN_BITS else f"0x...{res64(value)}"
        return f"<prp.Residue {shown} modulo {self._modulus._number}>"

    def __reduce__(self) -> tuple[Modulus, tuple[int]]:
        return self._modulus, (int(self),)
