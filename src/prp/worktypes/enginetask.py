"""What the tasks that compute on an engine share: a driver, a ring and a length."""

from abc import abstractmethod
from collections import Counter
from dataclasses import dataclass
from typing import Any

from prp.files.foreign.owllog import LogForm
from prp.files.gimps import results
from prp.files.gimps.results import Fields
from prp.running.computation import Computation
from prp.running.context import Context
from prp.running.crosscheck import PassedChecks, read_cross_checks
from prp.running.driver import Driver
from prp.running.settings import Settings
from prp.running.watchers import AutoPrimeNetReport, CheckLog, InterimLog
from prp.units import require_count
from prp.worktypes.result import Result, describe_checks
from prp.worktypes.task import Assignment, ReadyTask, Task

# Stored outcomes are recognised by `Task.key`, which has all of these for each of these tasks.
_BLANK_KEY_FIELDS: Fields = {
    "squarings": 0,
    "b1": 0,
    "b2": 0,
    "b2_start": 0,
    "bits": None,
    "saved": 0.0,
    "least_length": 0,
}


@dataclass(frozen=True, kw_only=True)
class EngineResult(Result):
    ring: str
    length: int
    cross_checks: int = 0
    last_cross_check: str | None = None

    def checks(self) -> list[str]:
        return describe_checks(self.errors, self.cross_checks, self.last_cross_check)


@dataclass(frozen=True)
class EngineTask(Task):
    @abstractmethod
    def run(self, assignment: Assignment | None, driver: Driver) -> EngineResult:
        """Compute until the task is done or stopped. Write the outcome of a finished assignment."""

    def choose_hardware(self, assignment: Assignment | None, settings: Settings) -> ReadyTask:
        require_count(settings.shift, "--shift", 0, self.modulus.exponent - 1)
        least_length = assignment.line.least_length if assignment and assignment.line else 0
        backend = settings.backend_for(self.modulus, least_length)

        def run(context: Context) -> Result:
            driver = Driver(backend, context, assignment.task_folder if assignment else None)
            context.stop_or_pause()
            return self.run(assignment, driver)

        return ReadyTask(str(backend), run)

    def key_fields(self) -> Fields:
        return dict(_BLANK_KEY_FIELDS)

    def error_counts(self, errors: Counter[str]) -> dict[str, int]:
        """Give the `errors` field of the result line."""
        return {"gerbicz": 0, **errors}

    def common_fields(self, driver: Driver) -> dict[str, Any]:
        """Give the fields of an EngineResult that every kind of work fills in the same way."""
        passed = read_cross_checks(driver.folder.path) if driver.folder else PassedChecks(0, None)
        return {
            "exponent": self.modulus.exponent,
            "number": str(self.modulus),
            "kind": self.kind,
            "known_factors": list(self.factors),
            "backend": driver.info.backend,
            "device": driver.info.device,
            "errors": driver.errors.total(),
            "ring": driver.info.ring,
            "length": driver.info.length,
            "cross_checks": passed.count,
            "last_cross_check": passed.last_as_text,
        }

    def line_fields(
        self, assignment: Assignment, own_fields: Fields, driver: Driver, shift: int = 0
    ) -> Fields:
        """Give all the fields of the result line, with the transform and the errors."""
        fields = own_fields | {"fft-length": driver.info.length}
        if self.modulus.is_mersenne:
            fields["shift-count"] = shift
        fields["error-code"] = results.error_code(driver.errors)
        fields["errors"] = self.error_counts(driver.errors)
        return assignment.result_fields(fields, driver.settings)


def finish_and_report(
    computation: Computation, driver: Driver, assignment: Assignment | None, log_form: LogForm
) -> None:
    """Run one of a task's computations, and report it to the user and to AutoPrimeNet."""
    watchers = computation.watchers
    watchers.append(CheckLog(computation))
    if driver.settings.log and computation.latest.kind.is_comparable:
        watchers.append(InterimLog(computation, driver.settings.log))
    if assignment and assignment.line and driver.modulus.is_mersenne:
        watchers.append(AutoPrimeNetReport(computation, assignment.paths, log_form, driver.errors))
    driver.finish(computation)
