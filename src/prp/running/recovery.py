"""What to try after a failed check: the same again, then safer, longer and exact transforms."""

import itertools
import logging
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from prp.backends import Backend
from prp.errors import ComputeError, DeviceError, StorageError
from prp.modulus import Modulus
from prp.system.disk import read_record, write_record
from prp.transform.plan import Plan, lengths
from prp.transform.rings import M31M61
from prp.units import format_length

VERSION = 1
_NAME = "recovery.json"
_LONGER_LENGTHS = 2
_ROUNDOFFS_PER_RUNG = 3  # a tight length fails often, though seldom twice in one place
_LEAST_RETRIES = 4

log = logging.getLogger(__name__)


def recorded_errors(folder: Path) -> int:
    with suppress(AttributeError, StorageError, TypeError, ValueError):
        record = read_record(folder / _NAME, VERSION) or {}
        return int(sum(record.get("errors", {}).values()))
    return 0


@dataclass(frozen=True)
class Rung:
    plan: Plan
    safe: bool

    def __str__(self) -> str:
        transform = f"{format_length(self.plan.length)} in {self.plan.ring.name}"
        return f"the {'safe' if self.safe else 'fast'} variant of {transform}"


def _exact_rung(modulus: Modulus) -> list[Rung]:
    """Give a transform that is right for any digits at all, on sound hardware."""
    fits = (n for n in lengths(M31M61) if modulus.exponent <= n * M31M61.worst_case_bits(n))
    return [Rung(Plan(modulus, n, M31M61), safe=True) for n in itertools.islice(fits, 1)]


class Ladder:
    """The rung in use and the errors so far, which recovery.json keeps across restarts."""

    def __init__(self, backend: Backend, folder: Path) -> None:
        self._backend, self._path = backend, folder / _NAME
        self.errors: Counter[str] = Counter()
        plans = [backend.plan]
        while len(plans) <= _LONGER_LENGTHS and backend.name != "bigint":
            plans += [plans[-1].longer() or plans[-1]]
        self._rungs = list(dict.fromkeys(Rung(p, safe) for p in plans for safe in (False, True)))
        self._usual_rungs = len(self._rungs)
        if backend.name != "bigint" and backend.options.ring == "auto":
            self._rungs += [
                rung for rung in _exact_rung(backend.plan.modulus) if rung not in self._rungs
            ]
        self._first = self._level = 0
        self._recall()
        self._failed_at = -1
        self._repeats = self._roundoffs = 0

    @property
    def rung(self) -> Rung:
        return self._rungs[self._level]

    def _recall(self) -> None:
        try:
            if (record := read_record(self._path, VERSION)) is None:
                return
            errors = Counter({str(kind): int(count) for kind, count in record["errors"].items()})
            length, safe = int(record["length"]), record["safe_on"] == str(self._backend)
            if record.get("ring", "fp64") != self._backend.plan.ring.name:
                length = 0
            exact = record.get("exact_on") == str(self._backend)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            log.warning("Ignoring %s, which is damaged: %s.", self._path, error)
            return
        self.errors, usual = errors, self._rungs[: self._usual_rungs]
        enough = (i for i, rung in enumerate(usual) if rung.plan.length >= length)
        level = len(self._rungs) - 1 if exact else next(enough, len(usual) - 2) + safe
        self._first = self._level = level
        if self._level and self._backend.name != "bigint":
            log.info("Using %s, because of earlier errors.", self.rung)

    def _remember(self) -> None:
        exact = self._level >= self._usual_rungs
        moved = self.rung.plan != self._backend.plan and not exact
        record = {
            "errors": dict(self.errors),
            "length": self.rung.plan.length if moved else 0,
            "safe_on": str(self._backend) if self.rung.safe else None,
            "ring": self._backend.plan.ring.name,
            "exact_on": str(self._backend) if exact else None,
        }
        write_record(self._path, VERSION, record)

    def inherit(self, kind: str, count: int) -> None:
        """Count the errors that another program met in the same test."""
        if count > self.errors[kind]:
            self.errors[kind] = count
            self._remember()

    def failed(self, error: ComputeError, checked: int, reached: int) -> None:
        """Count an error between two iterations, and climb if it is no accident."""
        self.errors[error.kind] += 1
        self._repeats = self._repeats + 1 if checked <= self._failed_at else 0
        self._failed_at = max(self._failed_at, reached - 1, checked)
        self._roundoffs += error.kind == "roundoff"
        log.warning("%s. Going back to iteration %d.", error, checked)
        longer = self._level + 2 - self._level % 2
        if self._repeats >= (1 if self._level + 1 < len(self._rungs) else _LEAST_RETRIES):
            self.climb(error)
        elif self._roundoffs >= _ROUNDOFFS_PER_RUNG and longer < len(self._rungs):
            self.climb(error, longer - self._level)  # the safe variant rounds no better
        self._remember()

    def climb(self, error: ComputeError, rungs: int = 1) -> None:
        if self._level + 1 == len(self._rungs):
            self._level = self._first  # nothing helped, so the next run need not start slow
            self._remember()
            raise DeviceError(
                f"{error}, and neither retries, safer variants nor longer transforms cure it on "
                f"{self._backend}. The checkpoints are kept. Undo any overclocking, update the "
                "driver or choose another --backend; `prp check` can locate a kernel's fault."
            ) from error
        self._level += rungs
        self._roundoffs = 0
        log.warning("%s, and not by accident. Moving to %s.", error, self.rung)
        self._remember()
