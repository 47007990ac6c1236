"""A Task says what to compute. An Assignment adds where it came from, and where its result goes."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from prp.files.gimps import results
from prp.files.gimps.results import Fields
from prp.files.gimps.workline import LineParts
from prp.files.gimps.workpaths import WorkPaths
from prp.files.history import History
from prp.files.outcome import Outcome
from prp.files.taskfolder import TaskFolder
from prp.modulus import MAX_EXPONENT, SpecialModulus, factor_product
from prp.names import (
    cofactor_name,
    for_testing,
    named_by_factors,
    require_factors,
    with_implied_factors,
)
from prp.running.context import Context
from prp.running.settings import Settings
from prp.worktypes.result import Result


@dataclass(frozen=True)
class ReadyTask:
    """A task whose hardware has been chosen."""

    hardware: str  # its name, for `prp status`
    # This computes until the task is done or stopped. If it is done, it also writes the outcome.
    run: Callable[[Context], Result]


@dataclass(frozen=True)
class Task(ABC):
    """Each kind of work is a subclass. Tasks that are equal give the same result."""

    kind: ClassVar[str]  # its name in folders and in JSON
    title: ClassVar[str]  # its name in messages
    result_type: ClassVar[type[Result]]
    goes_first: ClassVar[bool] = False  # whether it comes before the other lines of a work file
    # Whether the later lines of its number wait for it, because a factor would end them.
    holds_up_its_number: ClassVar[bool] = False
    largest_exponent: ClassVar[int] = MAX_EXPONENT
    first_stage: ClassVar[str] = ""  # it says what `total_iterations` counts; by default, squarings

    modulus: SpecialModulus
    factors: tuple[str, ...] = ()  # those already known

    def __post_init__(self) -> None:
        for_testing(self.modulus, self.largest_exponent)
        # W7 and 2^7 + 1 with the factor 3 are the same task.
        factors = with_implied_factors(self.modulus, self.factors)
        object.__setattr__(self, "factors", factors)
        object.__setattr__(self, "modulus", named_by_factors(self.modulus, factors))
        require_factors(self.modulus, factors)

    def __str__(self) -> str:
        return f"{self.title} of {cofactor_name(str(self.modulus), self.factors)}"

    @classmethod
    @abstractmethod
    def parse(cls, line: LineParts) -> "WorkLine":
        """Give the meaning of a work line of this kind, or raise InputError with the reason."""

    @property
    @abstractmethod
    def total_iterations(self) -> int:
        """What `prp status` measures progress against, or 0 if only the run itself can tell."""

    @abstractmethod
    def choose_hardware(self, assignment: "Assignment | None", settings: Settings) -> ReadyTask:
        """Make the task ready to run, or raise InputError. Nothing is written yet.

        With no assignment, the task has no work folder, and must never write anything.
        """

    @classmethod
    def recomputed_fields(cls, history: History, outcome: Outcome[Any]) -> Fields:
        """Work out again the fields of a stored result that follow from the last checkpoint."""
        return {}

    def squarings_after(self, stage: str, folder: Path, settings: Settings) -> float:
        """Estimate the time of the stages after this one, counted in squarings, for `prp status`.

        `folder` is the task's own.
        """
        return 0

    def with_inputs(self, work_folder: Path) -> Self:
        """Read any file that the task starts from, or raise InputError if it cannot start."""
        return self

    def is_settled_by(self, new_factors: Iterable[str]) -> bool:
        """Tell whether these factors of the number make the task needless."""
        known = factor_product(self.factors)
        return any(known % factor_product([factor]) for factor in new_factors)

    def key_fields(self) -> Fields:
        """Give the fields of a subclass that tell its tasks apart."""
        return {}

    @property
    def key(self) -> str:
        """The text by which outcome.json names its task.

        Stored outcomes are recognised by it, so these fields and their order must not change.
        """
        fields = {"kind": self.kind, "p": self.modulus.exponent, "factors": self.factors}
        plus_one = {} if self.modulus.is_mersenne else {"c": self.modulus.c}
        return json.dumps(fields | self.key_fields() | plus_one)

    def folder_in(self, work_folder: Path) -> TaskFolder:
        return TaskFolder(work_folder, self.kind, self.modulus)


@dataclass(frozen=True)
class WorkLine:
    """A line of a work file that prp can run."""

    text: str
    task: Task
    aid: str | None  # PrimeNet's assignment ID
    least_length: int = 0  # of the FFT
    # For a test that needs P-1 first, `task` is the P-1. Without a factor, this line replaces it.
    then: "WorkLine | None" = None

    @property
    def tasks(self) -> tuple[Task, ...]:
        return (self.task, self.then.task) if self.then else (self.task,)

    @staticmethod
    def of(line: LineParts, task: Task) -> "WorkLine":
        return WorkLine(line.text, task, line.aid, line.least_length)


@dataclass(frozen=True)
class Assignment:
    task: Task
    paths: WorkPaths
    line: WorkLine | None = None  # None for a task from the command line
    takes_over: bool = False  # whether to go on from gpuOwl's or PRPLL's savefiles

    @staticmethod
    def from_line(line: WorkLine, paths: WorkPaths) -> "Assignment":
        return Assignment(line.task, paths, line, takes_over=True)

    @property
    def task_folder(self) -> TaskFolder:
        return self.task.folder_in(self.paths.folder)

    def choose_hardware(self, settings: Settings) -> ReadyTask:
        return self.task.with_inputs(self.paths.folder).choose_hardware(self, settings)

    def result_fields(self, own_fields: Fields, settings: Settings) -> Fields:
        """Add the fields that every result line has to those of one kind of work."""
        known = {"known-factors": list(self.task.factors)} if self.task.factors else {}
        sender = results.sender_fields(settings.user, settings.computer, self.paths.layout)
        return own_fields | known | sender

    def outcome(self, result: Result, result_fields: Fields) -> Outcome[Result]:
        """With no `result_fields`, there is to be no result line."""
        return Outcome(
            task=self.task.key,
            result=result,
            fields=result_fields,
            results=self.paths.relative(self.paths.results_file),
            work=self.paths.work_file.name if self.line else None,
            work_line=self.line.text if self.line else None,
        )
