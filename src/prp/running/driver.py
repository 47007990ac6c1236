"""Run computations on one task's hardware, and go back and retry after errors."""

import gc
import logging
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from prp.backends import Backend, Options
from prp.diagnostics import startup
from prp.engine import Engine, EngineInfo
from prp.errors import ComputeError, DeviceError
from prp.files.card import remember_card
from prp.running.attempt import Attempt
from prp.running.computation import Work
from prp.running.crosscheck import CrossCheck
from prp.running.pace import Pace, choose_block
from prp.running.recovery import Ladder
from prp.running.task import Setup

log = logging.getLogger(__name__)
T = TypeVar("T")


class Driver:
    def __init__(self, backend: Backend, setup: Setup, folder: Path, task_folder: Path) -> None:
        self.setup, self.backend = setup, backend
        self._folder, self._task_folder = folder, task_folder
        self.ladder = Ladder(backend, task_folder)
        plan = self.ladder.rung.plan
        self.info = EngineInfo(backend.name, str(backend), plan.ring.name, plan.length)
        self._engine: Engine | None = None
        self._has_opened = False
        if backend.device:
            selector = backend.options.device
            card = f"{backend.device.name} ({backend.device.identity})"
            remember_card(folder, None if selector is None else str(selector), card)

    @property
    def errors(self) -> Counter[str]:
        return self.ladder.errors

    def engine(self) -> Engine:
        """Give an engine on the first rung that passes the known-answer test."""
        while self._engine is None:
            try:
                try:
                    rung = self.ladder.rung
                    self._engine = startup.open_tested(
                        self.backend, self.setup.stop, rung.plan, rung.safe
                    )
                except ComputeError as error:
                    self.ladder.climb(error)
            except DeviceError as error:
                if self._has_opened:
                    raise
                self.backend = self.backend.fall_back(error)
                self.ladder = Ladder(self.backend, self._task_folder)
        if self._engine.info != self.info:
            log.info("M%d runs on %s.", self._engine.modulus.exponent, self._engine.info)
        self.info, self._has_opened = self._engine.info, True
        return self._engine

    def release(self) -> None:
        """Give the engine's memory back, for another process or task."""
        self._engine = None
        gc.collect()

    def failed(self, error: ComputeError, checked: int = 0, reached: int = 0) -> None:
        self._engine = None  # the fault may lie in its tables
        self.ladder.failed(error, checked, reached)

    def retrying(self, compute: Callable[[Engine], T]) -> T:
        """Run a computation that has no checkpoints."""
        while True:
            try:
                return compute(self.engine())
            except ComputeError as error:
                self.failed(error)

    def finish(self, work: Work) -> None:
        """Take the work to its end, checked and saved."""
        while not self._try_once(work):
            pass

    def _try_once(self, work: Work) -> bool:
        engine = self.engine()
        if work.checked.iteration == work.end:
            return True
        speed = work.stop.watch(lambda: startup.seconds_per_iteration(engine), "timing the engine")
        speed *= work.squarings_per_iteration
        if not work.latest.block:
            block = self.setup.settings.block or choose_block(work.total, speed)
            work.checked = work.latest = replace(work.latest, block=block)
        start = work.latest
        pace = Pace(work.total, start.block, start.iteration, speed, self.errors.total())
        attempt = Attempt(work, engine, pace, self._cross_check(), self._open_other_length)
        try:
            attempt.run()
        except ComputeError as error:
            work.go_back()
            self.failed(error, work.checked.iteration, attempt.reached)
            return False
        return True

    def _cross_check(self) -> CrossCheck | None:
        if not self.setup.settings.cross_check:
            return None
        if not self.backend.device:
            log.warning("No GPU is in use, so there is nothing to cross-check.")
            return None
        return CrossCheck(self.backend, self.ladder.rung, self._folder, self.setup.stop)

    def _open_other_length(self) -> Engine:
        plan = self.ladder.rung.plan
        other = self.backend.name != "bigint" and plan.longer()
        if not other:
            return Backend("bigint", plan, Options()).open()
        return startup.open_tested(self.backend, self.setup.stop, other, self.ladder.rung.safe)
