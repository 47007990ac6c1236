"""How far a computation is, as it is reported to the user and to callers of the API."""

from dataclasses import dataclass

from prp.files.heartbeat import SQUARING_STAGES


def unit_of(stage: str) -> str:
    """Name what a stage counts. Stage 2 counts the bound up to which all primes are done."""
    if stage in SQUARING_STAGES:
        return "iteration"
    return "bound" if stage == "stage 2" else "step"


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
