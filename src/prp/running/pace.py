"""When a computation pauses: to look for a signal, to save, and to check its work."""

import time

from prp.system import workclock

SAVE_SECONDS = 540.0  # so that saves are under ten minutes apart, the check included
CHECK_SHARE = 0.02  # checks may take this share of the time, or more after an error
_SLICE_SECONDS = 0.2
_SPEED_WINDOW_SECONDS = 2.0  # the speed is measured over this long
_LEAST_CHECKS_PER_TEST = 8  # so that a late error in a short test costs little
_MOST_HALVINGS = 4  # each error halves the time between checks, up to this many times


def choose_block(total: int, seconds_per_iteration: float) -> int:
    """Choose a Gerbicz block: each block costs a multiplication, and each check a whole block."""
    affordable = min(total / 200, SAVE_SECONDS * CHECK_SHARE / seconds_per_iteration)
    for block in (1000, 500):
        if block <= affordable:
            return block
    # PRPLL cannot take over a test with a block of 20, but these tests take only seconds.
    return 200 if total > 20_000 else 20


class Pace:
    def __init__(
        self, *, total: int, block: int, iteration: int, seconds_per_iteration: float, errors: int
    ) -> None:
        self.seconds_per_iteration = seconds_per_iteration
        self.check_seconds = block * seconds_per_iteration  # how long a check holds up the work
        self._block = block
        self._caution: int = 2 ** min(errors, _MOST_HALVINGS)
        self._longest_gap = max(block, total // (_LEAST_CHECKS_PER_TEST * self._caution))
        self._check_by = iteration + block + 1  # an early check shows bad hardware at once
        self._checked_at = self._saved_at = time.monotonic()
        self._window_start, self._window_iterations = workclock.seconds(), 0

    @property
    def slice(self) -> int:
        """How many iterations to run before looking for a signal again."""
        return max(1, int(_SLICE_SECONDS / self.seconds_per_iteration))

    def ran(self, count: int) -> None:
        """Count some iterations towards the current speed."""
        self._window_iterations += count
        elapsed = workclock.seconds() - self._window_start
        if elapsed >= _SPEED_WINDOW_SECONDS:
            self.seconds_per_iteration = elapsed / self._window_iterations
            self._window_start, self._window_iterations = workclock.seconds(), 0

    def check_due(self, iteration: int) -> bool:
        if iteration % self._block:
            return False
        interval = max(SAVE_SECONDS, self.check_seconds / CHECK_SHARE) / self._caution
        return iteration >= self._check_by or time.monotonic() - self._checked_at >= interval

    def save_due(self) -> bool:
        """Tell whether to save unchecked work, as happens where checks cost too much."""
        return time.monotonic() - self._saved_at >= SAVE_SECONDS * 1.05

    def saved(self) -> None:
        self._saved_at = time.monotonic()

    def check_began(self, iteration: int) -> None:
        self._checked_at = time.monotonic()
        self._check_by = iteration + self._longest_gap
