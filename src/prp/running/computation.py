"""A long computation with checkpoints: where it stands, and who follows it."""

import logging
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from prp.algorithms.base import Algorithm, State
from prp.engine import Engine
from prp.files.checkpoint import Checkpoint
from prp.files.history import CHECKED, UNCHECKED, History
from prp.running.context import Context
from prp.running.progress import unit_of
from prp.system import workclock

log = logging.getLogger(__name__)


class Watcher:
    """Follows a computation, for example to log it. Override the events of interest."""

    def next_wanted(self, iteration: int) -> int:
        """Give the next iteration after this one at which `reached` is to be called."""
        return sys.maxsize

    def reached(self, algorithm: Algorithm, seconds_per_iteration: float) -> None:
        """The algorithm is at the wanted iteration. Its work so far may be unchecked."""

    def flush(self) -> None:
        """A checkpoint is about to be saved. Finish writing whatever must be on disk before it."""

    def checked(self, state: State, seconds_per_iteration: float, engine: Engine) -> None:
        """A state has passed its check, and is saved."""

    def went_back(self, iteration: int, end: int) -> None:
        """A check failed, so the work from `iteration` to `end` is to be done again."""


@dataclass(kw_only=True)
class Computation:
    """One run of an algorithm to its end, such as a test or a stage of P-1. A task has one or more.

    It holds no engine, so it can go on with another engine after an error.
    """

    open_algorithm: Callable[[Engine, State], Algorithm]
    history: History | None  # without one, it goes back to `checked` but cannot be resumed
    context: Context
    stage: str  # for messages; empty for a task's main computation
    total: int  # the last iteration
    end: int  # where this run stops, which --iters can make earlier
    checked: State  # the latest state that has passed a check
    latest: State  # the latest state that was read from an engine, checked or not
    seconds_before: float  # spent in earlier runs
    resumed_from: int = 0
    squarings_per_iteration: float = 1.0  # for a first guess at the speed
    # This is true of a last state that announces a prime, which another engine must then confirm.
    needs_second_opinion: Callable[[State], bool] | None = None
    watchers: list[Watcher] = field(default_factory=list)
    began: float = field(default_factory=workclock.seconds)
    # While an attempt runs, this saves its work. An algorithm that pauses in mid-step calls it.
    save_before_pause: Callable[[], None] | None = None
    report_progress: Callable[[], None] | None = None  # likewise, for a step that takes long
    least_stride: int = 0  # for an algorithm that can be checked anywhere, whatever its block

    @property
    def name(self) -> str:
        return f"{self.latest.modulus} {self.stage}".strip()

    @property
    def goal(self) -> int:
        """What progress is measured against. For a test that is told to stop early, that stop."""
        return self.total if self.stage else self.end

    @property
    def stride(self) -> int:
        """A run of iterations ends at each multiple of this, where it may be checked."""
        return max(self.latest.block, self.least_stride)

    @property
    def done(self) -> bool:
        return self.checked.iteration == self.total

    def save(self, status: str, state: State) -> None:
        for watcher in self.watchers:
            watcher.flush()
        if self.history:
            self.history.save(status, state, self.seconds_before + workclock.seconds() - self.began)

    def go_back(self) -> None:
        """Drop all work since the last state that passed a check."""
        self.latest = self.checked
        if self.history:
            self.history.discard_unchecked(self.end)
        for watcher in self.watchers:
            watcher.went_back(self.checked.iteration, self.end)

    def go_back_to(self, state: State) -> None:
        """Drop all work since an earlier state, even work that passed its checks."""
        self.checked = replace(state, first_shift=self.checked.first_shift)
        self.save(CHECKED, self.checked)
        if self.history:
            self.history.discard_after(state.iteration)
        self.go_back()


def _newest_checkpoints(
    history: History, start: State, end: int
) -> tuple[Checkpoint | None, Checkpoint | None]:
    """Give the newest checkpoint up to `end` that has passed a check, and the newest of all."""
    last_checked = history.newest(start.kind, CHECKED, 0, end)
    checked_up_to = last_checked.state.iteration if last_checked else 0
    newest = history.newest(start.kind, UNCHECKED, checked_up_to + 1, end) or last_checked
    if newest and start.origin not in (None, newest.state.origin):
        log.info("The checkpoints in %s began from another value. Starting anew.", history.folder)
        history.discard_after(-1)
        return None, None
    return last_checked, newest


def resume(
    open_algorithm: Callable[[Engine, State], Algorithm],
    history: History | None,
    context: Context,
    *,
    start: State,
    total: int,
    stage: str = "",
) -> Computation:
    """Go on from the newest sound checkpoint, or from `start` if there is none."""
    settings = context.settings
    end = total if settings.iters is None else min(total, settings.iters)
    last_checked, newest = _newest_checkpoints(history, start, end) if history else (None, None)
    newest = newest or Checkpoint(start, seconds=0)

    latest = newest.state
    if settings.shift is not None:
        latest = replace(latest, first_shift=settings.shift)
    if settings.stop_after:
        end = min(end, latest.iteration + settings.stop_after)
    # Going back after an error must change neither the block nor the shift.
    checked = last_checked.state if last_checked else replace(start, block=latest.block)
    checked = replace(checked, first_shift=latest.first_shift)

    computation = Computation(
        open_algorithm=open_algorithm,
        history=history,
        context=context,
        stage=stage,
        total=total,
        end=end,
        checked=checked,
        latest=latest,
        seconds_before=newest.seconds,
    )
    if latest.iteration > start.iteration:
        computation.resumed_from = latest.iteration
        log.info("Resuming %s from %s %d.", computation.name, unit_of(stage), latest.iteration)
    return computation
