"""A Cert: the squarings that are left of someone's proof, from PrimeNet's start value."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

from prp.algorithms.base import State
from prp.algorithms.squarings import CERT, PrpSquarings
from prp.errors import InputError
from prp.files.foreign.owllog import LogForm
from prp.files.gimps.results import Fields
from prp.files.gimps.workline import LineParts
from prp.files.history import History
from prp.files.outcome import Outcome, write_outcome
from prp.modulus import SpecialModulus, res64
from prp.names import require_mersenne
from prp.running.computation import resume
from prp.running.driver import Driver
from prp.system.disk import reading
from prp.system.stopping import Stopped
from prp.worktypes.enginetask import EngineResult, EngineTask, finish_and_report
from prp.worktypes.task import Assignment, WorkLine


@dataclass(frozen=True, kw_only=True)
class CertResult(EngineResult):
    status: Literal["done", "stopped"]
    res64: str
    proof: None = None  # a script may read this key of every line that `prp run --json` prints
    sha3_hash: str | None = None

    def verdict(self) -> str:
        found = f"has the Cert hash {self.sha3_hash}"
        if self.status == "stopped":
            found = f"stopped at iteration {self.iterations}"
        return f"{found}: res64 {self.res64}, backend {self.backend}"


def _start_path(folder: Path, modulus: SpecialModulus) -> Path:
    """Name the file of the start value, in little-endian bytes. AutoPrimeNet downloads it."""
    return folder / f"{modulus}.cert"


def _read_start(folder: Path, modulus: SpecialModulus) -> int:
    path = _start_path(folder, modulus)
    if not path.is_file():
        raise InputError(f"Its start value {path} is not there. AutoPrimeNet downloads it.")
    with reading(path) as file:
        if path.stat().st_size == modulus.residue_bytes:
            value = int.from_bytes(file.read(), "little")
            if 0 < value < modulus.value:
                return value
    raise InputError(f"{path} is not a residue of {modulus}. Delete it, to have it fetched again.")


def _sha3_hash(last: State) -> str:
    """PrimeNet wants the digest written as a little-endian number."""
    return hashlib.sha3_256(last.modulus.to_bytes(last.residue)).digest()[::-1].hex()


@dataclass(frozen=True, kw_only=True)
class Cert(EngineTask):
    kind = "cert"
    title = "Cert"
    result_type = CertResult
    goes_first = True  # it is short, and someone else's result waits for it

    squarings: int = 0
    start: int = field(default=0, compare=False, repr=False)  # set by `with_inputs`

    @classmethod
    def parse(cls, line: LineParts) -> WorkLine:
        """Cert=k,b,n,c,squarings"""
        line.require_form((5,), factors=False, bounds=False)
        modulus, squarings = line.modulus, line.whole(4)
        require_mersenne(modulus, "A Cert", "Use `prp verify` on its proof.")
        if not 0 < squarings <= modulus.exponent:
            raise InputError(f"A Cert of {modulus} cannot have {squarings} squarings.")
        return WorkLine.of(line, cls(modulus, squarings=squarings))

    @property
    def total_iterations(self) -> int:
        return self.squarings

    def is_settled_by(self, new_factors: Iterable[str]) -> bool:
        return False  # PrimeNet waits for it all the same

    def key_fields(self) -> Fields:
        return super().key_fields() | {"squarings": self.squarings}

    @classmethod
    def recomputed_fields(cls, history: History, outcome: Outcome[Any]) -> Fields:
        last = history.checked_at(CERT, outcome.result.iterations)
        return {"worktype": "Cert", "sha3-hash": _sha3_hash(last)} if last else {}

    def with_inputs(self, work_folder: Path) -> Self:
        return replace(self, start=_read_start(work_folder, self.modulus))

    def run(self, assignment: Assignment | None, driver: Driver) -> CertResult:
        start = PrpSquarings.start_from(self.modulus, self.start)
        computation = resume(
            PrpSquarings, driver.history, driver.context, start=start, total=self.squarings
        )
        with suppress(Stopped):
            finish_and_report(computation, driver, assignment, LogForm())
        result = CertResult(
            status="stopped",
            iterations=computation.latest.iteration,
            res64=res64(computation.latest.residue),
            resumed_from=computation.resumed_from,
            **self.common_fields(driver),
        )
        if not computation.done:
            return result

        last = computation.checked
        result = replace(result, status="done", sha3_hash=_sha3_hash(last))
        if assignment:
            self._write_outcome(assignment, driver, result, last)
        return result

    def _write_outcome(
        self, assignment: Assignment, driver: Driver, result: CertResult, last: State
    ) -> None:
        fields = {
            "worktype": "Cert",
            "exponent": self.modulus.exponent,
            "sha3-hash": result.sha3_hash,
            "squarings": self.squarings,
        }
        outcome = assignment.outcome(
            result, self.line_fields(assignment, fields, driver, last.shift)
        )
        # AutoPrimeNet would use this start value again, for the next Cert of the same number.
        outcome.leftovers = [_start_path(assignment.paths.folder, self.modulus).name]
        write_outcome(assignment.task_folder.path, outcome)
