"""What every long algorithm offers, so that one driver can run, check and resume them all."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from prp.modulus import Modulus

# Cuts a number of squarings into short runs. Between runs, the caller can show progress or stop.
Slices: TypeAlias = Callable[[int], Iterable[int]]


@dataclass(frozen=True)
class State:
    """An algorithm at one iteration. Residues are unshifted integers, so any engine can go on."""

    kind: str
    modulus: Modulus
    iteration: int
    residue: int
    block: int  # checks fall on multiples of this many iterations
    first_shift: int = 0
    # For the Gerbicz check: the product of the residues at all earlier multiples of `block`.
    product: int | None = None
    # The first residue, where it is not the usual one: a Cert's start value, for example. In a PRP
    # test whose product was started anew, it is the first residue in that product.
    origin: int | None = None
    # So many of the iterations were imported on another program's word alone.
    unvouched: int = 0

    @property
    def on_a_block(self) -> bool:
        return self.iteration % self.block == 0

    @property
    def iterations_to_block(self) -> int:
        """How far it is to a multiple of `block`. That is 0 if the state is on one."""
        return -self.iteration % self.block

    @property
    def shift(self) -> int:
        """The engine holds the residue times 2^shift, and each squaring doubles the shift."""
        return self.modulus.shift_after(self.first_shift, self.iteration)


class Algorithm(Protocol):
    """An algorithm in progress on one engine. It is made from an engine and a State."""

    iteration: int

    def advance(self, count: int) -> None:
        """Do `count` more iterations."""

    def residue(self, reload: bool) -> int:
        """Read the current residue.

        With `reload`, go on from the number that was read. A faulty read then fails the next check.
        """

    def snapshot(self) -> State:
        """Read everything that is needed to resume from here."""

    def check(self, state: State, slices: Slices) -> Callable[[], None] | None:
        """Raise a ComputeError if the latest snapshot, `state`, is wrong. Then go on from it.

        If part of the check needs no engine, return that part, so that another process can run it.
        """
