"""How far a computation is, as it is reported to the user and to callers of the API."""

from collections.abc import Callable
from dataclasses import dataclass

from prp.files.heartbeat import SQUARING_STAGES, TRIAL_STAGE


def unit_of(stage: str) -> str:
    """Name what a stage counts. Stage 2 counts the bound up to which all primes are done."""
    if stage in SQUARING_STAGES:
        return "iteration"
    return {"stage 2": "bound", TRIAL_STAGE: "GHz-second"}.get(stage, "step")


def ghz_days_a_day(stage: str, ms_per_iter: float | None) -> float | None:
    """Give the speed of trial factoring as GIMPS states it, or None in any other stage."""
    return 1000 / ms_per_iter if ms_per_iter and stage == TRIAL_STAGE else None


@dataclass(frozen=True)
class Progress:
    """`stage` is empty during a test itself. Otherwise it names the step, such as "proof"."""

    exponent: int
    iteration: int
    total: int
    ms_per_iter: float
    stage: str = ""
    number: str = ""  # its name, such as M9941 or F20

    @property
    def subject(self) -> str:
        return f"{self.number or f'M{self.exponent}'} {self.stage}".strip()

    @property
    def seconds_left(self) -> float:
        return (self.total - self.iteration) * self.ms_per_iter / 1000


class Listener:
    """Follows a task from outside, for example to draw a bar. Override the events of interest."""

    def on_progress(self, progress: Progress) -> None:
        """This is called several times a second while the task works."""

    def on_pause(self, reason: str | None) -> None:
        """This is called often during a pause, with the reason, and then once with None."""

    def on_idle(self, is_over: Callable[[], bool], free_device: Callable[[], None]) -> None:
        """The task does not need its device until `is_over()`.

        To run other work on it meanwhile, first call `free_device()`.
        """
