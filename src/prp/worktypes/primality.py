"""The two tests of primality: PRP, which can make a proof, and Lucas-Lehmer."""

import logging
import secrets
import zlib
from abc import abstractmethod
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Literal

import gmpy2

from prp.algorithms.base import State
from prp.algorithms.lucas import LL, Lucas, claims_prime
from prp.algorithms.pm1.stage1 import Stage1, bit_array
from prp.algorithms.squarings import PRP, PrpSquarings
from prp.algorithms.verdict import (
    Pepin,
    fermat_verdict,
    has_pepin_test,
    last_iteration_for,
    pass_proves_prime,
    variant_verdict,
)
from prp.errors import InputError, PrpError
from prp.files.foreign.owllog import LogForm
from prp.files.gimps import proof
from prp.files.gimps.results import Fields, number_fields
from prp.files.gimps.workline import LineParts
from prp.files.gimps.workpaths import mirror_folders
from prp.files.history import History
from prp.files.outcome import Outcome, write_outcome
from prp.modulus import factor_product, res64
from prp.names import fermat_number, parse_number, require_mersenne
from prp.running.computation import Computation, resume
from prp.running.driver import Driver
from prp.system.stopping import Stop, Stopped
from prp.worktypes.enginetask import EngineResult, EngineTask, finish_and_report
from prp.worktypes.handover.importing import take_over
from prp.worktypes.pm1.task import FIRST_TEST_SAVES, factoring_first
from prp.worktypes.proof.proving import Prover
from prp.worktypes.task import Assignment, WorkLine

_SEARCHED_BELOW = 57_885_162  # GIMPS has tested every smaller exponent twice
_LARGEST_KNOWN_WAGSTAFF = 15_135_397
_OLD_RESIDUE_TYPES = (2, 3, 4)  # a double check must give the type that the first test gave

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class TestResult(EngineResult):
    """`status` is "P" (prime or probable prime), "C" (composite) or "stopped".

    It is true for "P" and false for "C". The truth of a stopped test raises PrpError.
    """

    __test__ = False  # pytest would take this for a group of tests

    status: Literal["P", "C", "stopped"]
    res64: str
    proof: str | None = None
    residue_type: int | None = None  # GIMPS's number for the kind of a finished PRP test's res64
    unvouched: int = 0  # imported iterations that nothing vouched for
    pepin: Pepin | None = None  # of a Fermat number

    @property
    def is_prime(self) -> bool | None:
        """Whether what is left after the known factors is at least a probable prime.

        This is None for a test that has not ended.
        """
        return None if self.status == "stopped" else self.status == "P"

    def __bool__(self) -> bool:
        if self.is_prime is None:
            raise PrpError(
                f"The test of {self.number} stopped at iteration {self.iterations}, so it is "
                "neither true nor false. Finish it, or look at its `status`."
            )
        return self.is_prime

    def verdict(self) -> str:
        is_proved = pass_proves_prime(
            parse_number(self.number), ll=self.kind == "ll", known_factors=self.known_factors
        )
        found = {
            "P": "is prime (P)" if is_proved else "is a probable prime (P)",
            "C": "is composite (C)",
            "stopped": f"stopped at iteration {self.iterations}",
        }[self.status]
        details = [f"res64 {self.res64}", f"backend {self.backend}"]
        if self.residue_type in _OLD_RESIDUE_TYPES:
            details[0] += f" of type {self.residue_type}"
        if self.pepin:
            residues = " ".join(map(str, self.pepin.selfridge_hurwitz))
            details.append(f"Pepin res64 {self.pepin.res64}, Selfridge-Hurwitz {residues}")
        if self.proof:
            details.append(f"proof {self.proof}")
        if self.unvouched:
            details.append(f"but NOTHING VOUCHES for the {self.unvouched} imported iterations")
        return f"{found}: {', '.join(details)}"


@dataclass(frozen=True)
class _PrimalityTest(EngineTask):
    result_type = TestResult
    algorithm: ClassVar[type[PrpSquarings] | type[Lucas]]
    log_form: ClassVar[LogForm]

    @abstractmethod
    def _start(self) -> State: ...

    @abstractmethod
    def _verdict(self, last: State, stop: Stop) -> tuple[bool, int]:
        """Give whether the number passed, and the residue that GIMPS records."""

    @abstractmethod
    def _residue_fields(self, residue: int) -> Fields:
        """Give the fields of the result line that name the test and its residue."""

    def _prover(self, computation: Computation) -> Prover | None:
        return None

    def _needs_second_opinion(self, last: State) -> bool:
        return False

    @property
    def total_iterations(self) -> int:
        return self.algorithm.last_iteration(self.modulus)

    @property
    def _would_be_news(self) -> bool:
        if self.modulus.is_mersenne:
            return self.modulus.exponent >= _SEARCHED_BELOW and not self.factors
        return self.modulus.exponent > _LARGEST_KNOWN_WAGSTAFF

    def _resume(self, driver: Driver) -> Computation:
        return resume(
            self.algorithm,
            driver.history,
            driver.context,
            start=self._start(),
            total=self.total_iterations,
        )

    def run(self, assignment: Assignment | None, driver: Driver) -> TestResult:
        if assignment and assignment.takes_over:
            take_over(assignment.task_folder, driver)
        computation = self._resume(driver)
        computation.needs_second_opinion = self._needs_second_opinion
        with suppress(Stopped):
            if prover := self._prover(computation):
                computation.watchers.append(prover)
            finish_and_report(computation, driver, assignment, self.log_form)
            if computation.done:
                return self._conclude(assignment, driver, computation, prover)
        return self._result_so_far(driver, computation)

    def _result_so_far(self, driver: Driver, computation: Computation) -> TestResult:
        return TestResult(
            status="stopped",
            iterations=computation.latest.iteration,
            res64=res64(computation.latest.residue),
            resumed_from=computation.resumed_from,
            unvouched=computation.latest.unvouched,
            **self.common_fields(driver),
        )

    def _verdict_fields(self, last: State, stop: Stop) -> Fields:
        """Give the fields of the result line that follow from the last residue."""
        passed, residue = self._verdict(last, stop)
        fields: Fields = {"status": "P" if passed else "C", **number_fields(self.modulus)}
        fields |= self._residue_fields(residue)
        if has_pepin_test(self.modulus):
            pepin = Pepin.of(last.residue)
            fields["pepin"] = {
                "res64": pepin.res64.upper(),
                "selfridge-hurwitz": list(pepin.selfridge_hurwitz),
            }
        return fields

    def _conclude(
        self,
        assignment: Assignment | None,
        driver: Driver,
        computation: Computation,
        prover: Prover | None,
    ) -> TestResult:
        """Build the proof, give the verdict, and write the outcome."""
        built = prover.prove(driver) if prover else None  # this may correct the last residue
        last = computation.checked
        fields = self._verdict_fields(last, driver.stop)
        status, low_bits = fields["status"], fields["res64"].lower()
        log.debug("%s: status %s, res64 %s.", self, status, low_bits)
        unvouched = 0 if prover and prover.confirms_test else last.unvouched
        if unvouched:
            fields["unvouched-iterations"] = unvouched

        result = replace(
            self._result_so_far(driver, computation),
            status=status,
            res64=low_bits,
            residue_type=fields.get("residue-type"),
            unvouched=unvouched,
            pepin=Pepin.of(last.residue) if has_pepin_test(self.modulus) else None,
        )
        if assignment is None:
            return result

        paths, proof_path, shift = assignment.paths, None, last.shift
        if built:
            proof_path = proof.free_path(built, paths.proof_folder_of(self.modulus))
            result = replace(result, proof=str(proof_path))
            fields["proof"] = {
                "version": proof.VERSION,
                "power": built.power,
                **({"power-multiplier": built.parts} if built.parts > 1 else {}),
                "hashsize": proof.HASH_SIZE,
                "md5": built.md5,
            }
            # A proof needs x_p, also where the test ends before it. Prime95 gives that one's shift.
            shift = self.modulus.shift_after(shift, self.modulus.exponent - last.iteration)
        fields = self.line_fields(assignment, fields, driver, shift)
        outcome = assignment.outcome(result, fields)
        outcome.proof = paths.relative(proof_path) if proof_path else None
        outcome.leftovers = [one.name for one in mirror_folders(paths.folder, self.modulus)]
        # Others will ask for the checkpoints of a new prime.
        outcome.keep = status == "P" and self._would_be_news
        write_outcome(assignment.task_folder.path, outcome)
        return result


@dataclass(frozen=True)
class PrpTest(_PrimalityTest):
    kind = "prp"
    title = "PRP test"
    algorithm = PrpSquarings
    log_form = LogForm()

    old_residue_type: int = 0  # 2, 3 or 4. With 0, the type is 1, or 5 for a cofactor

    @classmethod
    def parse(cls, line: LineParts) -> WorkLine:
        """PRP=k,b,n,c[,bits,tests saved[,base,residue type]], or PRP=p[,bits,tests saved]

        Mlucas's line for the Fermat number F_m is Fermat,Test=m.
        """
        if line.keyword.lower() == "fermat,test":
            line.require_form((1,), factors=True, bounds=False)
            return WorkLine.of(line, cls(fermat_number(line.whole(0)), line.factors))
        line.require_form((1, 3, 4, 5, 6, 7, 8), factors=True, bounds=True)
        modulus, base, residue_type = line.modulus, line.whole(6), line.whole(7)
        if base not in (0, 3):
            raise InputError(f"prp tests in base 3, not base {base}.")
        if not 0 <= residue_type <= 5:
            raise InputError(f"There is no residue type {residue_type}.")
        if line.factors and residue_type in _OLD_RESIDUE_TYPES:
            raise InputError(f"For a cofactor, prp gives residue type 1 or 5, not {residue_type}.")
        if residue_type in _OLD_RESIDUE_TYPES:
            require_mersenne(modulus, f"Residue type {residue_type}", "Give type 1 or 5.")
        old_type = residue_type if residue_type in _OLD_RESIDUE_TYPES else 0
        test: PrpTest = cls(modulus, line.factors, old_type)
        if line.factors and residue_type == 1:
            require_mersenne(modulus, "Residue type 1 of a cofactor", "Give type 5.")
            test = CofactorTest(modulus, line.factors)

        saved_field = 2 if line.is_short else 5
        tests_saved = line.decimal(saved_field)
        if not (tests_saved or line.bounds):
            return WorkLine.of(line, test)
        return factoring_first(
            line,
            test,
            bits=None if tests_saved is None else line.decimal(saved_field - 1),
            tests_saved=tests_saved or 1,
            text_afterwards=line.rewritten(saved_field, "0"),
        )

    @classmethod
    def recomputed_fields(cls, history: History, outcome: Outcome[Any]) -> Fields:
        last, stored = history.checked_at(PRP, outcome.result.iterations), outcome.fields
        if last is None:
            return {}
        old_type = next((one for one in _OLD_RESIDUE_TYPES if one == stored.get("residue-type")), 0)
        test = cls(last.modulus, tuple(stored.get("known-factors", ())), old_type)
        return test._verdict_fields(last, Stop())

    @property
    def residue_type(self) -> int:
        return self.old_residue_type or (5 if self.factors else 1)

    @property
    def total_iterations(self) -> int:
        return last_iteration_for(self.modulus, self.residue_type)

    def key_fields(self) -> Fields:
        own = {"residue_type": self.old_residue_type} if self.old_residue_type else {}
        return super().key_fields() | own

    def _start(self) -> State:
        return PrpSquarings.start(self.modulus)

    def _prover(self, computation: Computation) -> Prover | None:
        history = computation.history
        return Prover(computation, history.folder, self.factors) if history else None

    def _verdict(self, last: State, stop: Stop) -> tuple[bool, int]:
        if self.old_residue_type:
            return variant_verdict(self.modulus, last.residue, self.old_residue_type)
        known = factor_product(self.factors)
        if not has_pepin_test(self.modulus):
            return fermat_verdict(self.modulus, last.residue, known, stop.raise_if_requested)
        final = self.modulus.square(last.residue)
        if self.factors:
            return fermat_verdict(self.modulus, final, known, stop.raise_if_requested)
        return last.residue == self.modulus.reduce(-1), final

    def _residue_fields(self, residue: int) -> Fields:
        return {
            "worktype": "PRP-3",
            "res64": res64(residue).upper(),
            "residue-type": self.residue_type,
            "res2048": f"{residue & (2**2048 - 1):0512X}",
        }


@dataclass(frozen=True)
class CofactorTest(PrpTest):
    """Residue type 1 of a cofactor C, which is 3^(C - 1) mod C. Old double checks ask for it.

    Its exponent is no power of 2, so it is computed and checked like stage 1 of P-1, with no proof.
    """

    kind = "cofactor"

    @property
    def residue_type(self) -> int:
        return 1

    @property
    def total_iterations(self) -> int:
        """The bits of C - 1."""
        return self.modulus.exponent - factor_product(self.factors).bit_length() + 1

    @property
    def _cofactor(self) -> int:
        return int(gmpy2.divexact(self.modulus.value, factor_product(self.factors)))

    def _resume(self, driver: Driver) -> Computation:
        # Other known factors give another exponent, whose checkpoints must be kept apart.
        known = zlib.crc32(gmpy2.digits(factor_product(self.factors)).encode())
        return resume(
            partial(Stage1, bits=bit_array(self._cofactor - 1)),
            driver.stage_history("without", known),
            driver.context,
            start=Stage1.start(self.modulus),
            total=self.total_iterations,
            stage="cofactor",
        )

    def _prover(self, computation: Computation) -> None:
        return None

    def _verdict(self, last: State, stop: Stop) -> tuple[bool, int]:
        residue = int(gmpy2.mpz(last.residue) % self._cofactor)
        return residue == 1, residue


@dataclass(frozen=True)
class LucasTest(_PrimalityTest):
    kind = "ll"
    title = "LL test"
    algorithm = Lucas
    log_form = LogForm("LL {details}")

    def __post_init__(self) -> None:
        super().__post_init__()
        require_mersenne(self.modulus, "Lucas-Lehmer", "Omit --ll.")
        if self.factors:
            raise InputError("Lucas-Lehmer cannot test a cofactor. Omit --ll or --factors.")

    @classmethod
    def parse(cls, line: LineParts) -> WorkLine:
        """Test=p[,bits[,whether P-1 is done]]"""
        line.require_form((1, 2, 3), factors=False, bounds=True)
        test = cls(line.modulus)
        factoring_done = line.decimal(2)
        if factoring_done != 0 and not line.bounds:
            return WorkLine.of(line, test)
        spares_first_test = factoring_done == 0 and line.keyword.lower() != "doublecheck"
        return factoring_first(
            line,
            test,
            bits=None if factoring_done is None else line.decimal(1),
            tests_saved=FIRST_TEST_SAVES if spares_first_test else 1,
            text_afterwards=line.rewritten(2, "1"),
        )

    @classmethod
    def recomputed_fields(cls, history: History, outcome: Outcome[Any]) -> Fields:
        last = history.checked_at(LL, outcome.result.iterations)
        return cls(last.modulus)._verdict_fields(last, Stop()) if last else {}

    def _needs_second_opinion(self, last: State) -> bool:
        return claims_prime(last)

    def error_counts(self, errors: Counter[str]) -> dict[str, int]:
        return {kind.capitalize(): count for kind, count in errors.items()}

    def _start(self) -> State:
        # With a random shift, a double check feeds the transform other data than the first test.
        return Lucas.start(self.modulus, shift=secrets.randbelow(self.modulus.exponent))

    def _verdict(self, last: State, stop: Stop) -> tuple[bool, int]:
        return Lucas.verdict(last)

    def _residue_fields(self, residue: int) -> Fields:
        return {"worktype": "LL", "res64": res64(residue).upper()}
