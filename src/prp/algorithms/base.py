"""What the driver needs of a long computation."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from prp.modulus import Modulus

# Cuts a number of squarings into runs, between which the caller may report progress or stop.
Slices: TypeAlias = Callable[[int], Iterable[int]]


@dataclass(frozen=True)
class State:
    """A test at one iteration, in plain unshifted residues that suit any engine."""

    kind: str
    modulus: Modulus
    iteration: int
    residue: int
    block: int  # checks fall on multiples of this
    first_shift: int = 0
    product: int | None = None  # Gerbicz's: of every x_k with k a multiple of block, k < iteration
    origin: int | None = None  # the value at iteration 0, where the kind does not fix it

    @property
    def on_a_block(self) -> bool:
        return self.iteration % self.block == 0

    @property
    def shift(self) -> int:
        """The engine holds the residue times 2^shift, and each squaring doubles the shift."""
        return self.modulus.shift_after(self.first_shift, self.iteration)


class Test(Protocol):
    """A checked computation in progress on one engine."""

    iteration: int

    def advance(self, count: int) -> None: ...

    def residue(self, reload: bool) -> int:
        """With `reload`, go on from the number that was read, so that the next check covers it."""

    def snapshot(self) -> State: ...

    def check(self, state: State, slices: Slices) -> Callable[[], None] | None:
        """Go on from a snapshot, and raise a ComputeError if it is wrong.

        Any part of the check that needs no engine is returned, to be run in another process.
        """
