"""What to try after a failed check: the same again, then safer, longer and exact transforms."""

import logging
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from prp.backends import Backend
from prp.errors import ComputeError, DeviceError, RoundoffError
from prp.files.records import Count, read_record, write_record
from prp.modulus import SpecialModulus
from prp.transform.plan import Plan, lengths
from prp.transform.rings import M31M61, RINGS
from prp.units import format_length

_LONGER_LENGTHS = 2  # how many lengths beyond the first are tried
# A length that is too tight fails often, but seldom twice in one place. So this many round-off
# errors, wherever they come, lead to a longer one.
_ROUNDOFFS_PER_RUNG = 3
_REPEATS_ON_LAST_RUNG = 4  # before giving up; any other rung is left after one
_RECORD_VERSION = 1
_RECORD_NAME = "recovery.json"

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Recovery:
    """recovery.json: a task's errors so far, and the safer transform that they have led to."""

    errors: dict[str, Count]  # by kind
    length: Count  # the least FFT length to use in `ring`, or 0
    ring: str = "fp64"
    safe_on: str | None  # the hardware that needs the safe variant
    exact_on: str | None = None  # the hardware that needs the exact ring


def read_recovery(folder: Path) -> Recovery | None:
    return read_record(folder / _RECORD_NAME, _RECORD_VERSION, Recovery)


def write_recovery(folder: Path, recovery: Recovery) -> None:
    write_record(folder / _RECORD_NAME, _RECORD_VERSION, recovery)


@dataclass(frozen=True)
class Rung:
    """One way to run a task: a transform, in its fast variant or its safe one."""

    plan: Plan
    safe: bool

    def __str__(self) -> str:
        transform = f"{format_length(self.plan.length)} in {self.plan.ring.name}"
        return f"the {'safe' if self.safe else 'fast'} variant of {transform}"


def _usual_rungs(backend: Backend) -> list[Rung]:
    """List the first length and the next longer ones, each fast and then safe."""
    plans = [backend.plan]
    if backend.name != "bigint":
        while len(plans) <= _LONGER_LENGTHS and (longer := plans[-1].longer()):
            plans.append(longer)
    return [Rung(plan, safe) for plan in plans for safe in (False, True)]


def _exact_rung(modulus: SpecialModulus) -> list[Rung]:
    """Give the shortest transform that no digits can overflow. The list is empty if none fits."""
    for length in lengths(M31M61):
        if modulus.exponent <= length * M31M61.worst_case_bits(length):
            return [Rung(Plan(modulus, length, M31M61), safe=True)]
    return []


class Ladder:
    """Ever safer ways to run a task, and which of them is in use.

    Errors are counted in the caller's `errors`. If the task has a folder, both the counts and the
    rung survive a restart.
    """

    def __init__(self, backend: Backend, task_folder: Path | None, errors: Counter[str]) -> None:
        self._backend, self._task_folder, self._errors = backend, task_folder, errors
        self._rungs = _usual_rungs(backend)
        self._usual_count = len(self._rungs)
        if backend.has_variants and backend.options.ring not in RINGS:
            exact = _exact_rung(backend.plan.modulus)
            self._rungs += [rung for rung in exact if rung not in self._rungs]
        self._level = 0
        if task_folder and (recovery := read_recovery(task_folder)):
            errors |= Counter(recovery.errors)
            self._level = self._recorded_level(recovery)
        if self._level and backend.name != "bigint":
            log.info("Using %s, because of earlier errors.", self.rung)
        self._first_level = self._level
        self._failed_up_to = -1  # the furthest iteration that a failed check has covered
        self._repeats = 0  # of failures that came before getting past there
        self._roundoffs = 0  # on this rung

    @property
    def rung(self) -> Rung:
        return self._rungs[self._level]

    @property
    def _on_last_rung(self) -> bool:
        return self._level == len(self._rungs) - 1

    def _recorded_level(self, recovery: Recovery) -> int:
        """A length is kept in the same ring, and a safe or exact variant on the same hardware."""
        hardware = str(self._backend)
        if recovery.exact_on == hardware:
            return len(self._rungs) - 1
        least_length = recovery.length if recovery.ring == self._backend.plan.ring.name else 0
        safe = recovery.safe_on == hardware
        levels = [i for i in range(self._usual_count) if self._rungs[i].safe == safe]
        return next((i for i in levels if self._rungs[i].plan.length >= least_length), levels[-1])

    def _remember(self) -> None:
        if self._task_folder is None:
            return
        hardware = str(self._backend)
        exact = self._level >= self._usual_count
        lengthened = self.rung.plan != self._backend.plan and not exact
        recovery = Recovery(
            errors=dict(self._errors),
            length=self.rung.plan.length if lengthened else 0,
            ring=self._backend.plan.ring.name,
            safe_on=hardware if self.rung.safe else None,
            exact_on=hardware if exact else None,
        )
        write_recovery(self._task_folder, recovery)

    def count(self, error: ComputeError) -> None:
        """Count an error of the host, which no other rung would cure."""
        self._errors[error.kind] += 1
        self._remember()

    def inherit(self, kind: str, count: int) -> None:
        """Count the errors that another program met in the same test."""
        if count > self._errors[kind]:
            self._errors[kind] = count
            self._remember()

    def failed(self, error: ComputeError, checked: int, reached: int, unit: str) -> None:
        """Count an error between two iterations, and climb if it does not look like an accident."""
        self._errors[error.kind] += 1
        self._repeats = self._repeats + 1 if checked <= self._failed_up_to else 0
        self._failed_up_to = max(self._failed_up_to, reached - 1, checked)
        if isinstance(error, RoundoffError):
            self._roundoffs += 1
        log.warning("%s. Going back to %s %d.", error, unit, checked)
        # The safe variant rounds no better than the fast one, so round-off skips it.
        rungs_to_next_length = 1 if self.rung.safe else 2
        has_next_length = self._level + rungs_to_next_length < len(self._rungs)
        if self._repeats >= (_REPEATS_ON_LAST_RUNG if self._on_last_rung else 1):
            self.climb(error)
        elif self._roundoffs >= _ROUNDOFFS_PER_RUNG and has_next_length:
            self.climb(error, rungs_to_next_length)
        self._remember()

    def climb(self, error: ComputeError, rungs: int = 1) -> None:
        """Move to a safer rung, or raise DeviceError if there is none."""
        if self._on_last_rung:
            self._level = self._first_level  # nothing helped, so the next run need not start slow
            self._remember()
            raise DeviceError(
                f"{error}, and neither retries, safer variants nor longer transforms cure it on "
                f"{self._backend}. The checkpoints are kept. Undo any overclocking, update the "
                "driver or choose another --backend; `prp check` can locate a kernel's fault."
            ) from error
        self._level += rungs
        self._roundoffs = 0
        log.warning("%s, and it looks like no accident. Moving to %s.", error, self.rung)
        self._remember()
