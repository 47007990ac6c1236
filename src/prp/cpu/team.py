"""Threads that share out work in duties, without returning to Python.

A duty is a row of units. Each thread starts on an equal stretch of it, and works from the front.
One that has finished takes the back half of the longest stretch that is left. So most units
follow their neighbour on the same thread, and a slow core, or a busy one, just does fewer.
"""

import ctypes
import sys
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from prp.system.jit import call_address, kernel

# The rows of the board. They are two cache lines apart, and only their first numbers are used.
_DONE, _NAP_ADDRESS, _FIRST_STRETCH = 0, 1, 2
# A stretch is one number, so that it can change atomically: its duty, first unit and end.
_UNIT_BITS = 18
_UNIT_MASK = 2**_UNIT_BITS - 1
_SPINS = 3000  # about 100 microseconds: longer than the usual wait, cheap beside a lost time slice
_NAP_MICROSECONDS = 20
# ARM's own `yield` takes no time, so the spins would be over too soon. A barrier does take some.
_ARM_PAUSE = "llvm.aarch64.isb", [ir.IntType(32)(15)]
_PAUSES = {"x86_64": ("llvm.x86.sse2.pause", []), "aarch64": _ARM_PAUSE, "arm64": _ARM_PAUSE}

Board = NDArray[np.int64]

if sys.platform == "win32":
    _nap = ctypes.windll.kernel32.SwitchToThread
else:
    _nap = ctypes.CDLL(None).usleep


class Turn(NamedTuple):
    """One thread's part in one duty."""

    board: Any
    thread: Any
    duty: Any  # counted from 1
    units: Any


def new_board(threads: int) -> Board:
    board = np.zeros((_FIRST_STRETCH + threads, 16), np.int64)
    board[_NAP_ADDRESS] = ctypes.cast(_nap, ctypes.c_void_p).value or 0
    return board


def _cell(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return context.make_array(signature.args[0])(context, builder, values[0]).data


@intrinsic
def _read(typing_context: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(_cell(context, builder, signature, values), "acquire", 8)

    return types.int64(row), generate


@intrinsic
def _swap(typing_context: Any, row: Any, expected: Any, new: Any) -> Any:
    """Change a number if it is still what was expected, and say whether it was."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        cell = _cell(context, builder, signature, values)
        return builder.extract_value(builder.cmpxchg(cell, *values[1:], "acq_rel", "acquire"), 1)

    return types.boolean(row, types.int64, types.int64), generate


@intrinsic
def _pause(typing_context: Any) -> Any:
    """Leave the core to its other hardware thread for a moment."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        architecture = llvm.get_process_triple().split("-")[0]
        if architecture in _PAUSES:
            name, operands = _PAUSES[architecture]
            kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
            builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)
        return context.get_dummy_value()

    return types.void(), generate


@kernel
def _stretch(turn: Turn, thread: int) -> tuple[int, int, int]:
    """Give a thread's stretch as it is stored, and its first unit and its end."""
    stored, threads = _read(turn.board[_FIRST_STRETCH + thread]), len(turn.board) - _FIRST_STRETCH
    duty = stored >> 2 * _UNIT_BITS
    if duty < turn.duty:  # nobody has touched it yet
        return stored, turn.units * thread // threads, turn.units * (thread + 1) // threads
    if duty > turn.duty:  # the others have gone on without this thread
        return stored, 0, 0
    return stored, stored >> _UNIT_BITS & _UNIT_MASK, stored & _UNIT_MASK


@kernel
def _change_stretch(turn: Turn, thread: int, stored: int, first: int, end: int) -> bool:
    new = (turn.duty << _UNIT_BITS | first) << _UNIT_BITS | end
    return bool(_swap(turn.board[_FIRST_STRETCH + thread], stored, new))


@kernel
def claim(turn: Turn) -> tuple[int, bool]:
    """Give a unit to work on, or -1. Also say whether the one after it is likely to be next."""
    while True:
        own, first, end = _stretch(turn, turn.thread)
        if first < end:
            if _change_stretch(turn, turn.thread, own, first + 1, end):
                return first, first + 1 < end
            continue
        slowest, stored = turn.thread, own
        for thread in range(len(turn.board) - _FIRST_STRETCH):
            theirs, their_first, their_end = _stretch(turn, thread)
            if their_end - their_first > end - first:
                slowest, stored, first, end = thread, theirs, their_first, their_end
        if first == end:
            return -1, False
        middle = (first + end) // 2
        if _change_stretch(turn, slowest, stored, first, middle):
            _change_stretch(turn, turn.thread, own, middle + 1, end)  # none touches an empty one
            return middle, middle + 1 < end


@kernel
def finish_duty(board: Board, own_units: int, all_units_so_far: int) -> None:
    """Report what this thread did, and wait for the others."""
    done = _read(board[_DONE])
    while own_units and not _swap(board[_DONE], done, done + own_units):
        done = _read(board[_DONE])
    spins = 0
    while _read(board[_DONE]) < all_units_so_far:
        spins += 1
        if spins > _SPINS:  # an idle core lets the system move a stalled thread onto it
            call_address(board[_NAP_ADDRESS, 0], (_NAP_MICROSECONDS,))
        _pause()
