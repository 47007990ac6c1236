"""What every long algorithm offers, so that one driver can run, check and resume them all."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from prp.errors import MismatchError
from prp.modulus import SpecialModulus

# Cuts a number of squarings into short runs. Between runs, the caller can show progress or stop.
Slices: TypeAlias = Callable[[int], Iterable[int]]


@dataclass(frozen=True)
class StateKind:
    """What the states of one algorithm hold. Its module declares this."""

    name: str  # in checkpoints
    residues: tuple[str, ...] = ("residue",)  # the fields of a State that it always has
    may_outrun_exponent: bool = False  # whether it can have more iterations than the exponent
    is_comparable: bool = True  # whether every run has the same residue at the same iteration


@dataclass(frozen=True)
class State:
    """An algorithm at one iteration. Residues are unshifted integers, so any engine can go on."""

    kind: StateKind
    modulus: SpecialModulus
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
    def needs_checksums(self) -> bool:
        """Work that the Gerbicz check does not cover needs an engine that checks each product."""
        return self.product is None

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

    def check(self, state: State, slices: Slices) -> None:
        """Raise a ComputeError if the latest snapshot, `state`, is wrong. Then go on from it."""


def require_same_residue(algorithm: Algorithm, state: State) -> None:
    """Read the residue again. An engine's checksums do not cover what the host then does to it."""
    if algorithm.residue(reload=False) != state.residue:
        raise MismatchError(f"Two readings of the residue at {state.iteration} differ")
