"""What the user is told when a task ends or stops. Its fields are the keys of the JSON output."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from prp.modulus import SpecialModulus
from prp.names import cofactor_name
from prp.units import counted


@dataclass(frozen=True, kw_only=True)
class Result(ABC):
    """A result's truth may be its verdict, so ask `is None` of one that may be missing."""

    exponent: int
    number: str = ""  # its name, such as M9941, W986191 or F20
    kind: str
    status: str  # "stopped", or a verdict that depends on the kind
    known_factors: list[str]
    iterations: int
    resumed_from: int
    backend: str
    device: str
    errors: int

    def __post_init__(self) -> None:
        if not self.number:  # release 0.1.0 stored none, and had only Mersenne numbers
            object.__setattr__(self, "number", str(SpecialModulus(self.exponent)))

    @abstractmethod
    def verdict(self) -> str:
        """Give the words that follow the number's name, such as "is prime (P): res64 ..."."""

    @property
    def new_factors(self) -> list[str]:
        return []

    def checks(self) -> list[str]:
        """Give phrases on the errors that were corrected, and on any extra checks."""
        return describe_checks(self.errors, cross_checks=0, last_cross_check=None)

    def final_line(self) -> str:
        name = cofactor_name(self.number, self.known_factors)
        return ", ".join([f"{name} {self.verdict()}", *self.checks()])


def describe_checks(errors: int, cross_checks: int, last_cross_check: str | None) -> list[str]:
    """Give a phrase for each count that is not zero."""
    phrases = []
    if errors:
        phrases.append(f"{counted(errors, 'error')} corrected")
    if cross_checks:
        phrases.append(f"{counted(cross_checks, 'cross-check')} passed (last {last_cross_check})")
    return phrases
