"""P-1 as a kind of work: its work lines and its result. search.py runs the stages."""

import json
import logging
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

from prp.algorithms.depth import usual_bits
from prp.algorithms.pm1.bounds import require_bounds
from prp.algorithms.pm1.factors import is_algebraic, is_known_prime
from prp.errors import DeviceError, InputError
from prp.files.gimps.results import Fields, number_fields
from prp.files.gimps.workline import LineParts
from prp.files.outcome import Outcome, write_outcome
from prp.modulus import factor_product
from prp.names import parse_number
from prp.running.driver import Driver
from prp.running.settings import Settings
from prp.system.stopping import Stopped
from prp.worktypes.enginetask import EngineResult, EngineTask
from prp.worktypes.outcomecheck import are_factors, read_verified_outcome
from prp.worktypes.pm1.duration import likely_squarings, read_stage_2_squarings
from prp.worktypes.pm1.handover import take_over_stage_1
from prp.worktypes.pm1.keptwork import KeptWork
from prp.worktypes.pm1.search import Search
from prp.worktypes.pm1.stage2 import PolynomialSize
from prp.worktypes.task import Assignment, Task, WorkLine

FIRST_TEST_SAVES = 1.3  # how many tests a factor saves if the number has had none yet
KEPT_RUNS = 20  # finished runs are kept, so that a larger B2 can go on from them

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class FactorResult(EngineResult):
    """`status` is "F" (a factor), "NF" (none), "stopped", or "skipped" if P-1 would not pay.

    `iterations` counts the steps of stage 1, or gives the bound that stage 2 has reached.
    The result is true if it has a factor.
    """

    status: Literal["F", "NF", "stopped", "skipped"]
    factors: list[str]
    b1: int
    b2: int | None  # None if stage 2 had no part in the result
    chance: float | None  # None if it is not known how far the number has been searched
    stage: int
    d: int | None = None  # the step of stage 2
    b2_start: int | None = None  # where stage 2 began, if that is above B1
    composite_factors: list[str] = field(default_factory=list)  # the `factors` that did not split
    unvouched: int = 0  # the iterations of stage 1 that another program did, if no factor was found
    polynomial: PolynomialSize | None = None  # if stage 2 ended by that method

    def __bool__(self) -> bool:
        return bool(self.factors)

    @property
    def new_factors(self) -> list[str]:
        return self.factors

    def verdict(self) -> str:
        noun = "factor" if len(self.factors) == 1 else "factors"
        listed = ", ".join(
            f"{factor} (composite)" if factor in self.composite_factors else factor
            for factor in self.factors
        )
        so_far = f", with the {noun} {listed} so far" if self.factors else ""
        found = {
            "F": f"has the {noun} {listed} (F)",
            "NF": "has no factor that these bounds can find (NF)",
            "stopped": f"stopped in stage {self.stage} at {self.iterations}{so_far}",
            "skipped": "gets no P-1, since that would cost more than it is likely to save",
        }[self.status]
        details = [f"{name} {bound}" for name, bound in (("B1", self.b1), ("B2", self.b2)) if bound]
        if self.b2_start:
            details.append(f"stage 2 began at {self.b2_start}")
        details.append(f"backend {self.backend}")
        if self.unvouched:
            details.append(f"but NOTHING VOUCHES for the {self.unvouched} imported iterations")
        return f"{found}: {', '.join(details)}"

    def result_fields(self) -> Fields:
        number = number_fields(parse_number(self.number))
        fields: Fields = {"status": self.status, **number, "worktype": "P-1"}
        optional = {
            "b1": self.b1,
            "b2": self.b2,
            "b2-start": self.b2_start,
            "d": self.d,
            "factors": self.factors,
            "composite-factors": self.composite_factors,
            "unvouched-iterations": self.unvouched,
        }
        if self.polynomial:
            optional |= {
                "poly1-size": self.polynomial.degree,
                "poly2-size": self.polynomial.terms,
                "stage2-fft-length": self.polynomial.length,
            }
        return fields | {key: value for key, value in optional.items() if value}


def _bounds_of(result: FactorResult) -> tuple[int, int]:
    return result.b1, result.b2 or result.b1


def _composites_among(factors: list[str]) -> list[str]:
    return [factor for factor in factors if not is_known_prime(factor_product([factor]))]


@dataclass(frozen=True, kw_only=True)
class Factoring(EngineTask):
    kind = "pm1"
    title = "P-1"
    result_type = FactorResult
    holds_up_its_number = True

    b1: int = 0  # a bound of 0 is for prp to choose
    b2: int = 0
    b2_start: int = 0  # stage 2 is already done up to here
    bits: float | None = None  # there is no factor below 2^bits
    tests_saved: float = 0.0  # by finding a factor
    # Whether a factor is wanted for its own sake, and not just to save tests.
    is_hunt: bool = field(default=True, compare=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_bounds(self.b1 or None, self.b2 or None)
        if not (0 <= (self.bits or 0) <= 200 and 0 <= self.tests_saved <= 100):
            raise InputError(
                "P-1 takes 0 to 200 bits of trial factoring, and 0 to 100 tests saved."
            )
        if self.b2_start < 0:
            raise InputError(f"Stage 2 cannot start at {self.b2_start}.")

    @classmethod
    def parse(cls, line: LineParts) -> WorkLine:
        is_pminus1 = line.keyword.lower() == "pminus1"
        task = cls._parse_pminus1(line) if is_pminus1 else cls._parse_pfactor(line)
        return WorkLine.of(line, task.with_bounds_of(line))

    @classmethod
    def _parse_pminus1(cls, line: LineParts) -> Self:
        """Pminus1=k,b,n,c,B1,B2[,bits[,start of stage 2]]"""
        line.require_form((6, 7, 8), factors=True, bounds=True)
        b1, b2 = line.whole(4), line.whole(5)
        require_bounds(b1, None)
        return cls(
            line.modulus,
            line.factors,
            b1=b1,
            b2=max(b1, b2) if b2 else 0,
            bits=line.decimal(6),
            b2_start=line.whole(7),
            tests_saved=0 if b2 else FIRST_TEST_SAVES,  # this guides the choice of B2
        )

    @classmethod
    def _parse_pfactor(cls, line: LineParts) -> Self:
        """Pfactor=k,b,n,c[,bits,tests saved], or Pfactor=p[,bits,whether it had a first test]"""
        line.require_form((1, 3, 4, 6), factors=True, bounds=True)
        if line.is_short:
            bits = line.decimal(1)
            tests_saved = 1.0 if line.whole(2) else None
        else:
            bits, tests_saved = line.decimal(4), line.decimal(5)
        if tests_saved is None:
            tests_saved = FIRST_TEST_SAVES
        return cls(line.modulus, line.factors, bits=bits, tests_saved=tests_saved, is_hunt=False)

    def with_bounds(self, b1: int | None, b2: int | None) -> Self:
        require_bounds(b1, b2)
        return replace(self, b1=b1 or 0, b2=b2 or 0)

    def with_bounds_of(self, line: LineParts) -> Self:
        """Apply the `B1=n,B2=n;` that a line may start with."""
        if not line.bounds:
            return self
        b1, b2 = line.bounds
        return self.with_bounds(b1, max(b1, b2) if b1 and b2 else b2 or None)

    @property
    def total_iterations(self) -> int:
        return 0  # the bounds are chosen when the task starts

    @property
    def _factored_bits(self) -> float:
        return usual_bits(self.modulus.exponent) if self.bits is None else self.bits

    def _given_bounds(self, settings: Settings) -> tuple[int, int]:
        return self.b1 or settings.b1 or 0, self.b2 or settings.b2 or 0

    def squarings_after(self, stage: str, folder: Path, settings: Settings) -> float:
        if stage not in ("", "stage 1"):
            return 0
        if stage and (planned := read_stage_2_squarings(folder)) is not None:
            return planned
        # With the exponent rounded, the lines of a long queue share one search for the bounds.
        p = int(float(f"{self.modulus.exponent:.2g}"))
        stage_1, stage_2 = likely_squarings(
            p,
            self._factored_bits,
            self.tests_saved,
            *self._given_bounds(settings),
            b2_start=self.b2_start,
            is_hunt=self.is_hunt,
            memory=settings.memory,
        )
        return stage_2 if stage else stage_1 + stage_2

    def key_fields(self) -> Fields:
        return super().key_fields() | {
            "b1": self.b1,
            "b2": self.b2,
            "b2_start": self.b2_start,
            "bits": self.bits,
            "saved": self.tests_saved,
        }

    def _not_algebraic(self, factors: Iterable[str]) -> list[str]:
        return [one for one in factors if not is_algebraic(factor_product([one]), self.modulus)]

    def is_settled_by(self, new_factors: Iterable[str]) -> bool:
        return super().is_settled_by(self._not_algebraic(new_factors))

    def _bounds_from_flags(self, settings: Settings) -> tuple[int, int]:
        """Give the bounds that shape the run, although the task's key does not hold them."""
        b1, b2 = self._given_bounds(settings)
        return b1 - self.b1, b2 - self.b2

    def _must_reach_b2(self, assignment: Assignment | None, settings: Settings) -> bool:
        """One factor ends a work line. Whoever gives `prp factor` a B2 wants all that it finds."""
        return not (assignment and assignment.line) and bool(self._given_bounds(settings)[1])

    def _is_answered_by(
        self,
        earlier: Outcome[FactorResult],
        b1: int,
        b2: int,
        assignment: Assignment,
        settings: Settings,
    ) -> bool:
        """Tell whether a finished run has done all that these bounds ask for. 0 is a free bound."""
        result = earlier.result
        # Earlier releases did not mark composite factors, and left some whole that now split.
        has_unmarked_composite = result.composite_factors != _composites_among(result.factors)
        if has_unmarked_composite:
            return False
        is_same_request = earlier.task == self.key and (
            earlier.bounds_from_flags == self._bounds_from_flags(settings)
        )
        if b1 not in (0, result.b1) or not (is_same_request or (b1 and b2)):
            return False
        if b2 and b2 <= (result.b2 or max(result.b1, self.b2_start)):
            return True
        if result.factors and not result.b2:  # stage 1's factors took the place of stage 2
            is_news = bool(self._not_algebraic(result.factors))
            return is_news and not self._must_reach_b2(assignment, settings)
        return not b2

    def _stage_2_start(self, b1: int, b2: int | None) -> int | None:
        return self.b2_start if b2 and self.b2_start > b1 else None

    def _repeat(
        self, earlier: Outcome[FactorResult], assignment: Assignment, driver: Driver
    ) -> FactorResult:
        """Give a second result line only to another results file, or for a new assignment ID."""
        paths, aid = assignment.paths, assignment.line.aid if assignment.line else None
        has_new_aid = aid is not None and aid not in (earlier.result_line or "")
        is_new = has_new_aid or earlier.results != paths.relative(paths.results_file)
        if not is_new:
            log.info("This P-1 has been done, and its result is not added again.")
        b2_start = self._stage_2_start(earlier.result.b1, earlier.result.b2)
        result = replace(earlier.result, b2_start=b2_start)  # older outcomes lack it
        self._conclude(assignment, driver, result, reported=not is_new)
        return result

    def _earlier_run(self, assignment: Assignment) -> Outcome[FactorResult] | None:
        """Give the latest finished run, if it had the same known factors and start of stage 2."""
        ended, its_task = assignment.task_folder.ended_path, {}
        earlier = read_verified_outcome(ended, self.modulus, FactorResult)
        if earlier is None or earlier.result.status == "skipped":
            return None
        with suppress(ValueError, TypeError):
            its_task = dict(json.loads(earlier.task))
        has_same_factors = tuple(earlier.result.known_factors) == self.factors
        return earlier if has_same_factors and its_task.get("b2_start") == self.b2_start else None

    def run(self, assignment: Assignment | None, driver: Driver) -> FactorResult:
        settings, earlier = driver.settings, None
        b1, b2 = self._given_bounds(settings)

        def repeated(b1: int, b2: int) -> FactorResult | None:
            if not (assignment and earlier):
                return None
            is_answered = self._is_answered_by(earlier, b1, b2, assignment, settings)
            return self._repeat(earlier, assignment, driver) if is_answered else None

        if assignment:
            assignment.task_folder.reuse_ended_stages()
            earlier = self._earlier_run(assignment)
            if (answer := repeated(b1, b2)) is not None:
                return answer
            take_over_stage_1(assignment.task_folder)
        search = Search(self, assignment, driver, self.b2_start)
        status: Literal["F", "NF", "stopped", "skipped"] = "stopped"
        with suppress(Stopped):
            worth_running = search.choose_bounds(
                b1=b1,
                b2=b2,
                bits=self._factored_bits,
                tests_saved=self.tests_saved,
                is_hunt=self.is_hunt,
            )
            if not worth_running:
                log.debug(
                    "P-1 would cost more than it is likely to save, so the test comes at once."
                )
                status = "skipped"
            elif (answer := repeated(search.b1, search.b2)) is not None:
                return answer
            else:
                search.announce(self.bits, done=_bounds_of(earlier.result) if earlier else None)
                search.run(must_reach_b2=self._must_reach_b2(assignment, settings))
                status = "F" if search.factors else "NF"
        reached_b2 = search.b2 if search.stage == 2 else None
        result = FactorResult(
            status=status,
            factors=search.factors,
            composite_factors=_composites_among(search.factors),
            b1=search.b1,
            b2=reached_b2,
            b2_start=self._stage_2_start(search.b1, reached_b2),
            d=search.d if search.stage == 2 else None,
            polynomial=search.polynomial if search.stage == 2 else None,
            chance=search.chance,
            unvouched=search.unvouched if status == "NF" else 0,
            stage=search.stage,
            iterations=search.iterations,
            resumed_from=search.resumed_from,
            **self.common_fields(driver),
        )
        if status != "stopped":
            self._conclude(assignment, driver, result, stage_1_length=search.stage_1_length)
        return result

    def _conclude(
        self,
        assignment: Assignment | None,
        driver: Driver,
        result: FactorResult,
        reported: bool = False,
        stage_1_length: int | None = None,
    ) -> None:
        """Verify the factors, and write the outcome. If it is `reported`, it gets no line."""
        log.debug("%s: status %s %s", self, result.status, " ".join(result.factors))
        if not are_factors(result.factors, self.modulus):
            raise DeviceError("A factor went wrong in memory. Test the processor and its memory.")
        if assignment is None:
            return
        folder = assignment.task_folder
        has_run = result.status != "skipped"
        fields = {}
        if has_run and not reported:
            fields = self.line_fields(assignment, result.result_fields(), driver)
            if stage_1_length:  # PrimeNet's credit goes by this, and stage 2's may be longer
                fields["fft-length"] = stage_1_length
        outcome = assignment.outcome(result, fields)
        outcome.keep = has_run or bool(KeptWork(folder).largest_b1)
        outcome.bounds_from_flags = self._bounds_from_flags(driver.settings)
        outcome.test_follows = not result.factors
        folder.delete_oldest_ended(kept=KEPT_RUNS - 1)
        write_outcome(folder.path, outcome)


def factoring_first(
    line: LineParts, test: Task, *, bits: float | None, tests_saved: float, text_afterwards: str
) -> WorkLine:
    """Give the meaning of a test's line that asks for P-1 first."""
    factoring = Factoring(
        test.modulus, test.factors, bits=bits, tests_saved=tests_saved, is_hunt=False
    )
    then = replace(WorkLine.of(line, test), text=text_afterwards)
    return replace(WorkLine.of(line, factoring.with_bounds_of(line)), then=then)
