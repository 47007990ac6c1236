"""What the runner needs of a primality test."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import ClassVar, Protocol, TypeAlias

from prp.engine import Engine

# Cuts a number of squarings into runs, between which the caller may report progress or stop.
Slices: TypeAlias = Callable[[int], Iterable[int]]


@dataclass(frozen=True)
class State:
    """A test at one iteration, in plain unshifted residues that suit any engine."""

    kind: str
    p: int
    iteration: int
    residue: int
    block: int  # checks fall on multiples of this
    first_shift: int = 0
    product: int | None = None  # Gerbicz's: of every x_k with k a multiple of block, k < iteration

    @property
    def shift(self) -> int:
        """The engine holds the residue times 2^shift, and each squaring doubles the shift."""
        return self.first_shift * pow(2, self.iteration, self.p) % self.p


class Test(Protocol):
    """A test in progress on one engine."""

    kind: ClassVar[str]
    iteration: int

    def __init__(self, engine: Engine, state: State) -> None: ...

    @staticmethod
    def start(p: int, block: int, shift: int) -> State: ...

    @staticmethod
    def last_iteration(p: int) -> int: ...

    @staticmethod
    def verdict(last: State) -> tuple[bool, int]:
        """Give whether the number passed, and the residue that GIMPS records."""

    def advance(self, count: int) -> None: ...

    def snapshot(self) -> State: ...

    def check(self, state: State, slices: Slices) -> Callable[[], None] | None:
        """Go on from a snapshot, and raise a ComputeError if it is wrong.

        Any part of the check that needs no engine is returned, to be run in another process.
        """
