"""How long to run between looks at the clock, between saves, and between checks."""

import time
from dataclasses import dataclass

SAVE_SECONDS = 540.0  # with the check itself, under ten minutes
CHECK_SHARE = 0.02  # of the run, at most, while no error has been seen
_SLICE_SECONDS = 0.2
_SPEED_WINDOW_SECONDS = 2.0
_CHECKS_PER_TEST = 8  # at least, so that a late error in a short test costs little


@dataclass(frozen=True)
class Progress:
    """`stage` is empty for a test itself, and else names the step, such as "proof"."""

    exponent: int
    iteration: int
    total: int
    ms_per_iter: float
    stage: str = ""

    @property
    def seconds_left(self) -> float:
        return (self.total - self.iteration) * self.ms_per_iter / 1000


def choose_block(total: int, seconds_per_iteration: float) -> int:
    """A check costs a block of squarings, and each block costs a multiplication."""
    largest = min(total / 200, SAVE_SECONDS * CHECK_SHARE / seconds_per_iteration)
    # PRPLL can take over a test with any of these blocks but the last.
    return next((b for b in (1000, 500) if b <= largest), 200 if total > 20_000 else 20)


class Pace:
    def __init__(self, total: int, block: int, iteration: int, speed: float, errors: int) -> None:
        self.seconds_per_iteration = speed
        self.check_seconds = block * speed  # what a check costs the run
        self._block = block
        self._caution: int = 2 ** min(errors, 4)
        self._most_iterations = max(block, total // (_CHECKS_PER_TEST * self._caution))
        self._check_by = iteration + block + 1  # bad hardware should show at once
        self._checked_at = self._saved_at = self._window_start = time.monotonic()
        self._window_iterations = 0

    @property
    def slice(self) -> int:
        return max(1, int(_SLICE_SECONDS / self.seconds_per_iteration))

    def ran(self, count: int) -> None:
        self._window_iterations += count
        elapsed = time.monotonic() - self._window_start
        if elapsed >= _SPEED_WINDOW_SECONDS:
            self.seconds_per_iteration = elapsed / self._window_iterations
            self._window_start, self._window_iterations = time.monotonic(), 0

    def check_due(self, iteration: int) -> bool:
        if iteration % self._block:
            return False
        interval = max(SAVE_SECONDS, self.check_seconds / CHECK_SHARE) / self._caution
        return iteration >= self._check_by or time.monotonic() - self._checked_at >= interval

    def save_due(self) -> bool:
        """Whether to save unchecked work, because checks cost too much to come in time."""
        return time.monotonic() - self._saved_at >= SAVE_SECONDS * 1.05

    def saved(self) -> None:
        self._saved_at = time.monotonic()

    def check_began(self, iteration: int) -> None:
        self._checked_at = time.monotonic()
        self._check_by = iteration + self._most_iterations
