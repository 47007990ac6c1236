"""What the savefiles of all other programs have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from prp.errors import InputError
from prp.files.gimps.proof import ProofFile
from prp.modulus import SpecialModulus
from prp.names import for_testing

# Gives a residue squared so many times.
Squarer: TypeAlias = Callable[[int, int], int]


@dataclass(frozen=True)
class GerbiczProduct:
    """What gpuOwl saves in place of a PRP residue. It gives a residue, which must end in res64."""

    value: int
    block: int
    res64: str


@dataclass(frozen=True)
class UncheckedResidue:
    """One that was saved between two checks, with the means to finish the next check."""

    value: int
    squarings: int  # that the check takes
    passes: Callable[[Squarer], bool]


@dataclass(frozen=True, kw_only=True)
class Savefile(ABC):
    """A savefile whose header has been read.

    Its iteration is only a claim: a residue does not show how many squarings led to it.
    """

    path: Path
    kind: str  # "prp" or "ll"
    modulus: SpecialModulus
    iteration: int
    is_self_checked: bool  # whether its name or a checksum agrees with that iteration
    errors: dict[str, int]  # by kind
    seconds: float = 0.0  # of work so far
    shift: int = 0  # the other program held the residue times 2^shift
    last_checked: "Savefile | None" = None  # an earlier state that the same file holds
    proof_power: int = 0  # if the file gives it
    proof_parts: int = 1

    @abstractmethod
    def read_body(self) -> int | GerbiczProduct | UncheckedResidue:
        """Give the residue, or what stands for it. Raise InputError if the file is damaged."""

    @abstractmethod
    def proof_residues(self) -> dict[int, Path]:
        """Map the iteration of each residue that was kept for a proof to its file."""

    @abstractmethod
    def read_proof_residue(self, iteration: int) -> int | None:
        """Give None if it is damaged."""

    def begun_proof(self) -> ProofFile | None:
        """Give the file with the finished parts of a proof in several parts, if any are finished.

        Raise InputError with the cause if the other program's proof cannot be carried on.
        """
        return None


@dataclass(frozen=True, kw_only=True)
class ForeignStage1:
    """Stage 1 of P-1, as another program has left it. Only that program's word stands behind it."""

    path: Path
    modulus: SpecialModulus
    b1: int
    residue: int = field(repr=False)
    iteration: int | None = None  # as prp counts; None if the stage has ended
    has_factor_step: bool = True  # whether the exponent holds the 2p that prp's does
    known: int = 1  # the product of the factors that were divided out of the number


def modulus_in_file(path: Path, exponent: int, c: int = -1) -> SpecialModulus:
    try:
        return for_testing(SpecialModulus(exponent, c))
    except InputError:
        raise InputError(f"{path} has the exponent {exponent}, which prp cannot test.") from None
