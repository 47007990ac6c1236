"""What the user is told when a task ends or stops. Its fields are the keys of the JSON output."""

from abc import ABC, abstractmethod
from typing import Any

from prp.modulus import SpecialModulus
from prp.names import cofactor_name
from prp.running.crosscheck import read_cross_checks
from prp.running.driver import Driver
from prp.units import counted


class Result(ABC):
    """Each subclass is a dataclass that has at least these fields.

    It lists them again itself, because the order of a public class's arguments must not change.
    A result's truth may be its verdict, so ask `is None` of one that may be missing.
    """

    exponent: int
    kind: str
    status: str  # "stopped", or a verdict that depends on the kind
    iterations: int
    resumed_from: int
    backend: str
    device: str
    ring: str
    length: int
    errors: int
    known_factors: list[str]
    cross_checks: int
    last_cross_check: str | None
    number: str  # its name, such as M9941, W986191 or F20

    def __post_init__(self) -> None:
        if not self.number:  # release 0.1.0 stored none, and had only Mersenne numbers
            object.__setattr__(self, "number", str(SpecialModulus(self.exponent)))

    @abstractmethod
    def verdict(self) -> str:
        """Give the words that follow the number's name, such as "is prime (P): res64 ..."."""

    @property
    def new_factors(self) -> list[str]:
        return []

    def final_line(self) -> str:
        name = cofactor_name(self.number, self.known_factors)
        checks = describe_checks(self.errors, self.cross_checks, self.last_cross_check)
        return ", ".join([f"{name} {self.verdict()}", *checks])


def describe_checks(errors: int, cross_checks: int, last_cross_check: str | None) -> list[str]:
    """Give a phrase for each count that is not zero."""
    phrases = []
    if errors:
        phrases.append(f"{counted(errors, 'error')} corrected")
    if cross_checks:
        phrases.append(f"{counted(cross_checks, 'cross-check')} passed (last {last_cross_check})")
    return phrases


def common_fields(driver: Driver, known_factors: tuple[str, ...]) -> dict[str, Any]:
    """Give the fields of a Result that every kind of work fills in the same way."""
    cross_checks = read_cross_checks(driver.folder.path)
    return {
        "exponent": driver.folder.modulus.exponent,
        "number": str(driver.folder.modulus),
        "kind": driver.folder.kind,
        "backend": driver.info.backend,
        "device": driver.info.device,
        "ring": driver.info.ring,
        "length": driver.info.length,
        "errors": driver.errors.total(),
        "known_factors": list(known_factors),
        "cross_checks": cross_checks.count,
        "last_cross_check": cross_checks.last_as_text,
    }
