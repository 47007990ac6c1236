"""Order a loop's instructions so that long chains of operations start early.

A processor looks only about a hundred instructions ahead. In the order of the source, which LLVM
mostly keeps, that window fills with operations that wait for each other.
"""

from collections import Counter
from typing import Any

from llvmlite import ir

# An operation moves up so many places for each one in the chain that waits for it. More would keep
# too many numbers in registers.
_PLACES_PER_LINK = 16
_FREE = ("load", "fneg", "bitcast", "insertelement")


def _is_operation(instruction: Any) -> bool:
    """Tell whether it takes a vector unit. Filling all lanes with one number is part of a load."""
    if isinstance(instruction, ir.ShuffleVector):
        return bool(instruction.operands[0].type.count > 1)
    return isinstance(instruction.type, ir.VectorType) and instruction.opname not in _FREE


def _is_store(instruction: Any) -> bool:
    return isinstance(instruction.type, ir.VoidType)  # a prefetch counts as one


def _chain_lengths(instructions: list[Any]) -> Counter[int]:
    """Count the operations on the longest way from each instruction onwards, by its `id`."""
    lengths: Counter[int] = Counter()
    for instruction in reversed(instructions):
        lengths[id(instruction)] += _is_operation(instruction)
        for operand in instruction.operands:
            lengths[id(operand)] = max(lengths[id(operand)], lengths[id(instruction)])
    return lengths


def start_long_chains_early(instructions: list[Any]) -> list[Any]:
    """A load may move ahead of a store, so the instructions must not load what they have stored."""
    unplaced, placed = set(map(id, instructions)), []

    def place(instruction: Any) -> None:
        """Loads and addresses come just before their first use."""
        if id(instruction) in unplaced:
            unplaced.remove(id(instruction))
            for operand in instruction.operands:
                place(operand)
            placed.append(instruction)

    chains = _chain_lengths(instructions)
    movers = [one for one in instructions if _is_operation(one) or _is_store(one)]
    new_places = {id(one): n - _PLACES_PER_LINK * chains[id(one)] for n, one in enumerate(movers)}
    in_source_order = iter(instructions)
    for mover in sorted(movers, key=lambda one: new_places[id(one)]):
        while _is_store(mover) and id(mover) in unplaced:  # nothing may fall behind a store
            place(next(in_source_order))
        place(mover)
    for instruction in in_source_order:
        place(instruction)
    return placed
