"""Threads that share a list of tasks, in phases, without returning to Python.

A thread claims the next task only once every task of the earlier phases is done, so a waiting
thread holds up nobody. If other work takes a core, the other threads do its share.
"""

import ctypes
import sys
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from prp.system.jit import inline, kernel

_CLAIMED, _DONE, _NAP = 0, 16, 32  # cache lines apart
_SPINS = 20_000  # tens of microseconds: longer than the usual wait, cheap beside a lost time slice
_NAP_MICROSECONDS = 20
_ONE = ir.IntType(64)(1)

Board = NDArray[np.int64]

if sys.platform == "win32":
    _nap = ctypes.windll.kernel32.SwitchToThread
else:
    _nap = ctypes.CDLL(None).usleep


def new_board() -> Board:
    board = np.zeros(_NAP + 1, np.int64)
    board[_NAP] = ctypes.cast(_nap, ctypes.c_void_p).value or 0
    return board


def _slot(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    board = context.make_array(signature.args[0])(context, builder, values[0])
    return builder.gep(board.data, [values[1]])


@intrinsic
def _increment(typing_context: Any, board: Any, slot: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _slot(context, builder, signature, values)
        return builder.atomic_rmw("add", address, _ONE, "acq_rel")

    return types.int64(board, types.int64), generate


@intrinsic
def _peek(typing_context: Any, board: Any, slot: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(_slot(context, builder, signature, values), "acquire", 8)

    return types.int64(board, types.int64), generate


@intrinsic
def _call(typing_context: Any, address: Any, argument: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(32), [ir.IntType(32)])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), [values[1]])

    return types.int32(types.int64, types.int32), generate


@intrinsic
def _advance(typing_context: Any, board: Any, slot: Any, expected: Any) -> Any:
    """Add one to a slot if it still holds what was expected, and say whether it did."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, following = (
            _slot(context, builder, signature, values),
            builder.add(values[2], _ONE),
        )
        return builder.extract_value(
            builder.cmpxchg(address, values[2], following, "acq_rel", "acquire"), 1
        )

    return types.boolean(board, types.int64, types.int64), generate


@kernel
def claim_task(board: Board, earlier: NDArray[np.int64], repeats: int) -> int:
    """Wait for a task that can run, and give its number. Give -1 once all are done.

    The list of tasks repeats, and its task i must follow the first `earlier[i]` of them.
    """
    total, spins = len(earlier) * repeats, 0
    while True:
        task, done = _peek(board, _CLAIMED), _peek(board, _DONE)
        if done == total:
            return -1
        index = task % len(earlier)
        if (
            task < total
            and done >= task - index + earlier[index]
            and _advance(board, _CLAIMED, task)
        ):
            return int(task)
        spins += 1
        if spins > _SPINS:  # an idle core lets the system move a stalled thread onto it
            _call(board[_NAP], _NAP_MICROSECONDS)


@inline
def report_done(board: Board) -> None:
    _increment(board, _DONE)
