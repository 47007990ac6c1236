"""Threads that share a list of tasks, in phases, without returning to Python.

A thread draws the next ticket, waits until every task of the earlier phases is done, and runs
its own. A phase needs its tasks but no particular thread, so a busy core slows the rest little.
"""

import ctypes
import sys
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from prp.jit import inline

_TICKETS, _DONE, _NAP = 0, 16, 32  # cache lines apart
_SPINS = 100_000  # tens of microseconds: longer than the usual wait, cheap beside a lost time slice
_NAP_MICROSECONDS = 20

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
        return builder.atomic_rmw("add", address, ir.IntType(64)(1), "acq_rel")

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


@inline
def draw_ticket(board: Board) -> int:
    return int(_increment(board, _TICKETS))


@inline
def report_done(board: Board) -> None:
    _increment(board, _DONE)


@inline
def wait_until_done(board: Board, tasks: int) -> None:
    spins = 0
    while _peek(board, _DONE) < tasks:
        spins += 1
        if spins > _SPINS:  # an idle core lets the system move a stalled thread onto it
            _call(board[_NAP], _NAP_MICROSECONDS)
