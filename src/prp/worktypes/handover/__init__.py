"""Taking a test over from another program, and handing one to it."""

from dataclasses import dataclass
from pathlib import Path

from prp.algorithms.base import State
from prp.modulus import res64


@dataclass(frozen=True, kw_only=True)
class TransferResult:
    """What `prp import` and `prp export` report."""

    exponent: int
    kind: str
    iterations: int
    res64: str
    residues: int  # how many were copied for the proof
    file: str
    number: str

    @staticmethod
    def of(state: State, residues: int, savefile: Path) -> "TransferResult":
        return TransferResult(
            exponent=state.modulus.exponent,
            kind=state.kind.name,
            iterations=state.iteration,
            res64=res64(state.residue),
            residues=residues,
            file=str(savefile),
            number=str(state.modulus),
        )
