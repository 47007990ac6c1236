"""A long computation with checkpoints: where it stands, and who wants to hear of it."""

import logging
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from prp.algorithms.base import State, Test
from prp.engine import Engine, EngineInfo
from prp.files.store import CHECKED, UNCHECKED, Store
from prp.running.pace import Progress
from prp.running.task import Setup
from prp.system.stopping import Stop

log = logging.getLogger(__name__)


class Watcher:
    """Follows a computation. `speed` is in seconds per iteration."""

    def next_wanted(self, iteration: int) -> int:
        """Give the next iteration at which `reached` is to be called."""
        return sys.maxsize

    def reached(self, test: Test, speed: float) -> None:
        pass

    def flush(self) -> None:
        """Put on disk all that the next checkpoint takes for granted."""

    def checked(self, state: State, speed: float, info: EngineInfo) -> None:
        pass

    def went_back(self, iteration: int, end: int) -> None:
        pass


@dataclass
class Work:
    """What outlives an attempt."""

    open_test: Callable[[Engine, State], Test]
    store: Store
    stop: Stop
    on_progress: Callable[[Progress], None] | None
    stage: str  # for messages; empty for the task's main computation
    total: int
    end: int  # where this run stops
    checked: State
    latest: State  # checked or not
    seconds_before: float
    resumed_from: int = 0
    squarings_per_iteration: float = 1.0
    watchers: list[Watcher] = field(default_factory=list)
    began: float = field(default_factory=time.monotonic)

    @property
    def name(self) -> str:
        return f"M{self.latest.modulus.exponent} {self.stage}".strip()

    @property
    def done(self) -> bool:
        return self.checked.iteration == self.total

    def save(self, status: str, state: State) -> None:
        for watcher in self.watchers:
            watcher.flush()
        self.store.save(status, state, self.seconds_before + time.monotonic() - self.began)

    def go_back(self) -> None:
        self.latest = self.checked
        self.store.discard_unchecked(self.end)
        for watcher in self.watchers:
            watcher.went_back(self.checked.iteration, self.end)


def resume(
    open_test: Callable[[Engine, State], Test],
    store: Store,
    fresh: State,
    total: int,
    setup: Setup,
    stage: str = "",
) -> Work:
    """Go on from the newest sound checkpoint, or else from `fresh`.

    The block of a fresh state is 0, to be chosen later from the engine's speed.
    """
    settings = setup.settings
    end = total if settings.iters is None else min(total, settings.iters)
    saved = store.newest(CHECKED, 0, end)
    unchecked = store.newest(UNCHECKED, saved[0].iteration + 1 if saved else 1, end)
    latest, seconds = unchecked or saved or (fresh, 0.0)
    if latest.origin != fresh.origin:
        log.warning("The checkpoints in %s began from another value. Starting anew.", store.folder)
        store.discard_all()
        return resume(open_test, store, fresh, total, setup, stage)
    if settings.shift is not None:
        latest = replace(latest, first_shift=settings.shift)
    if settings.stop_after:
        end = min(end, latest.iteration + settings.stop_after)
    checked = saved[0] if saved else replace(fresh, block=latest.block)
    checked = replace(checked, first_shift=latest.first_shift)
    work = Work(
        open_test, store, setup.stop, setup.on_progress, stage, total, end, checked, latest, seconds
    )
    if latest.iteration > fresh.iteration:
        work.resumed_from = latest.iteration
        log.info("Resuming %s from iteration %d.", work.name, latest.iteration)
    return work
