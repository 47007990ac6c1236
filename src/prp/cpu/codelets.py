"""A codelet is one loop of vector code. A program is a list of calls to codelets, called steps.

A function under `@codelet` is traced with the objects of simd.py, and Numba compiles the result.
Calling it runs nothing, but gives a step:

    step = stage(lanes, field, radix, blocks=16, twiddles=table)

Positional arguments are constants of the compiled code, so each set of them is compiled once.
Keyword arguments are read when the step runs: the codelet sees an integer as an `Index`, and a
NumPy array as an `Array`. So most codelets serve many lengths.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any, NamedTuple

import numpy as np
from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from prp.cpu.simd import Code, Index
from prp.system.jit import c_function, call_address, kernel

_ARGUMENTS = 6  # the step's address, and the five numbers that `run` takes
_addresses: dict[str, int] = {}


@dataclass
class Call(Code):
    """What a codelet is told by `run`."""

    item: Index  # the strip or the pair to work on
    groups_ahead: Index  # of the items to fetch meanwhile: 1, or 0 if the next are another thread's
    operands: tuple[Index, ...]


@dataclass(frozen=True)
class Constant:
    """Marks a part of a keyword argument as a constant of the compiled code. So is None."""

    value: int


class Step(NamedTuple):
    address: int
    arguments: list[Any]  # integers and arrays


def _flattened(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple):
        for member in value:
            yield from _flattened(member)
    elif not isinstance(value, Constant | None):
        yield value


def _converted(value: Any, convert: Callable[[Any], Any]) -> Any:
    """Convert what lies within any tuples, and keep the tuples' types."""
    if not isinstance(value, tuple):
        return value if isinstance(value, Constant | None) else convert(value)
    members = [_converted(member, convert) for member in value]
    return type(value)(*members) if hasattr(value, "_fields") else tuple(members)


def _dtype_of(argument: Any) -> str:
    """An integer has none."""
    return argument.dtype.name if isinstance(argument, np.ndarray) else ""


def emit(
    builder: Any, values: Any, lanes: int, trace: Callable[..., None], dtypes: dict[str, Any]
) -> None:
    """Write a codelet's instructions. The values are the arguments of its compiled function."""
    step, item, groups_ahead, *operands = (Index(builder, value) for value in values)
    call = Call(builder, lanes, item, groups_ahead, tuple(operands))
    call.align_stack()
    numbers, positions = call.array(step, np.int64), iter(range(1, 1000))

    def read(dtype: str) -> Any:
        number = numbers.index(next(positions))
        return call.array(number, dtype) if dtype else number

    trace(call, **{key: _converted(dtype, read) for key, dtype in dtypes.items()})


def _compile(name: str, lanes: int, trace: Callable[..., None], dtypes: dict[str, Any]) -> int:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        emit(builder, cgutils.unpack_tuple(builder, values[0]), lanes, trace, dtypes)
        return context.get_dummy_value()

    def declare(typing_context: Any, arguments: Any) -> Any:
        return types.void(arguments), generate

    body = intrinsic(declare)

    def function(step: int, item: int, groups_ahead: int, a: int, b: int, c: int) -> int:
        body((step, item, groups_ahead, a, b, c))
        return 0

    return c_function(function, name, types.int32(*[types.int64] * _ARGUMENTS))


def codelet(trace: Callable[..., None]) -> Callable[..., Step]:
    @wraps(trace)
    def step(lanes: int, *constants: Any, **arguments: Any) -> Step:
        dtypes = {key: _converted(value, _dtype_of) for key, value in arguments.items()}
        key = repr((trace.__module__, trace.__name__, lanes, constants, dtypes))
        if key not in _addresses:
            name = f"{trace.__name__}_{hashlib.sha256(key.encode()).hexdigest()[:16]}"
            _addresses[key] = _compile(
                name, lanes, lambda call, **read: trace(call, *constants, **read), dtypes
            )
        return Step(_addresses[key], list(_flattened(tuple(arguments.values()))))

    return step


class Program:
    """`table` has a row for each step: the codelet's address, and then its arguments."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps = steps  # the table holds only addresses, so the arrays must be kept alive
        self.table = np.zeros(
            (len(steps), 1 + max((len(one.arguments) for one in steps), default=0)), np.int64
        )
        for row, (address, arguments) in zip(self.table, steps, strict=True):
            numbers = [one.ctypes.data if _dtype_of(one) else one for one in arguments]
            row[: 1 + len(numbers)] = address, *numbers


@kernel
def run(
    table: NDArray[np.int64], item: int, groups_ahead: int, operands: tuple[int, int, int]
) -> None:
    """Run a program's steps on one strip or pair."""
    for i in range(len(table)):
        step = np.int64(table.ctypes.data) + i * table.strides[0]
        a, b, c = operands
        call_address(table[i, 0], (step, item, np.int64(groups_ahead), a, b, c))
