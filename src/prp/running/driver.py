"""Run one task's computations on its hardware, and go back and retry after errors."""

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
from prp.files.history import History
from prp.files.records import read_record, write_record
from prp.files.taskfolder import TaskFolder
from prp.running.attempt import Attempt
from prp.running.computation import Computation
from prp.running.context import Context
from prp.running.crosscheck import CrossCheck
from prp.running.pace import Pace, choose_block
from prp.running.progress import unit_of
from prp.running.recovery import Ladder
from prp.running.speed import Speedometer
from prp.running.throttle import ThrottledEngine
from prp.transform.plan import Plan

T = TypeVar("T")
_CARDS_VERSION = 1

log = logging.getLogger(__name__)


def remember_card(folder: Path, selector: str | None, card: str) -> None:
    """Warn if the selector (an index, or None for the default) now means another card.

    devices.json holds what each selector meant when this work folder last used it.
    """
    path, key = folder / "devices.json", selector or "default"
    cards = read_record(path, _CARDS_VERSION, dict[str, str]) or {}
    if cards.get(key) == card:
        return
    if key in cards:
        log.warning(
            "THE DEVICE HAS CHANGED. In this folder, device %s was %s and is now %s. "
            "To hold on to one card, give --device its UUID or PCI address from `prp devices`.",
            key,
            cards[key],
            card,
        )
    write_record(path, _CARDS_VERSION, cards | {key: card})


class Driver:
    """Owns a task's engine. It makes an Attempt, and after each error it makes another.

    With no folder, it checks and recovers as usual, but reads and writes nothing.
    """

    def __init__(self, backend: Backend, context: Context, folder: TaskFolder | None) -> None:
        self.backend, self.context, self.folder = backend, context, folder
        self.settings, self.stop = context.settings, context.stop
        self.modulus = backend.plan.modulus
        self.errors: Counter[str] = Counter()  # by kind, those of earlier runs included
        self.ladder = self._new_ladder()
        plan = self.ladder.rung.plan
        self.info = EngineInfo(backend.name, str(backend), plan.ring.name, plan.length)
        self._engine: Engine | None = None
        self._has_opened = False
        if backend.device and folder:
            selector = backend.options.device
            card = f"{backend.device.name} ({backend.device.identity})"
            remember_card(folder.work_folder, None if selector is None else str(selector), card)

    def _new_ladder(self) -> Ladder:
        return Ladder(self.backend, self.folder.path if self.folder else None, self.errors)

    @property
    def history(self) -> History | None:
        """The checkpoints of the task's main computation."""
        return self.folder.history if self.folder else None

    def stage_history(self, name: str, *bounds: int) -> History | None:
        return self.folder.stage_history(name, *bounds) if self.folder else None

    def engine(self) -> Engine:
        """Give an engine that has passed the start-up test, opening one if need be."""
        return self._throttled(self._unthrottled_engine())

    def _throttled(self, engine: Engine) -> Engine:
        if self.settings.throttle == 100:
            return engine
        return ThrottledEngine(engine, self.settings.throttle, self.stop)

    def _unthrottled_engine(self) -> Engine:
        while self._engine is None:
            try:
                self._engine = self._open_first_sound_rung()
            except DeviceError as error:
                if self._has_opened:  # a device that fails in mid-run should not go unnoticed
                    raise
                self.backend = self.backend.fall_back(error)
                self.ladder = self._new_ladder()
        if self._engine.info != self.info:
            log.debug("%s runs on %s.", self._engine.modulus, self._engine.info)
        self.info, self._has_opened = self._engine.info, True
        return self._engine

    def _open_first_sound_rung(self) -> Engine:
        while True:
            rung = self.ladder.rung
            try:
                return startup.open_tested(self.backend, self.stop, rung.plan, rung.safe)
            except ComputeError as error:
                self.ladder.climb(error)

    def lengthen(self, plan: Plan) -> None:
        """Go on with a longer transform in the same ring, for work that needs its spare bits."""
        if plan.length > self.ladder.rung.plan.length:
            self.release()
            self.backend = replace(self.backend, plan=plan, tuned=None, tuned_seconds=None)
            self.ladder = self._new_ladder()

    def require_checksums(self) -> None:
        """From now on, use engines that check each product."""
        if not self.backend.checksums:
            self.backend = replace(self.backend, checksums=True)
            if self._engine and self.backend.name != "bigint":
                self.release()

    def release(self) -> None:
        """Give the engine's memory back, for another process or task."""
        self._engine = None
        gc.collect()

    def failed(
        self, error: ComputeError, checked: int = 0, reached: int = 0, stage: str = ""
    ) -> None:
        """Count an error that came between two iterations, and drop the engine that made it."""
        self._engine = None  # the fault may lie in its tables
        self.ladder.failed(error, checked, reached, unit_of(stage))

    def retrying(self, compute: Callable[[Engine], T]) -> T:
        """Run something short that has no checkpoints, from its start again after an error."""
        while True:
            try:
                return compute(self.engine())
            except ComputeError as error:
                self.failed(error)

    def finish(self, computation: Computation) -> None:
        """Take a computation to its `end`, and leave that state checked and saved."""
        if computation.latest.needs_checksums:
            self.require_checksums()
        while not self._attempt(computation):
            pass

    def _attempt(self, computation: Computation) -> bool:
        """Give whether the computation reached its end."""
        engine = self.engine()
        if computation.checked.iteration == computation.end:
            return True
        pace = self._set_pace(computation)
        conditions = f"{engine.info}, throttle {self.settings.throttle}"
        folder = computation.history.folder if computation.history else None
        attempt = Attempt(
            computation,
            engine,
            pace,
            Speedometer(folder, conditions, pace.seconds_per_iteration),
            cross_check=self._cross_check(),
            open_other_engine=self._open_other_length,
        )
        try:
            attempt.run()
        except ComputeError as error:
            computation.go_back()
            self.failed(error, computation.checked.iteration, attempt.reached, computation.stage)
            return False
        return True

    def time_engine(self, measure: Callable[[Engine], T]) -> T:
        """Measure at full speed, since one rest of a throttle would spoil a short timing."""
        engine = self._unthrottled_engine()
        return self.stop.watch(lambda: measure(engine), "timing the engine")

    def _time_a_squaring(self) -> float:
        return self.time_engine(startup.seconds_per_iteration) * 100 / self.settings.throttle

    def choose_block(self, total: int) -> int:
        """Give the block for a test that is imported without one."""
        return self.settings.block or choose_block(total, self._time_a_squaring())

    def _set_pace(self, computation: Computation) -> Pace:
        """Time the engine, and give a new computation the block that suits that speed."""
        seconds_per_iteration = self._time_a_squaring() * computation.squarings_per_iteration
        if not computation.latest.block:
            block = self.settings.block or choose_block(computation.total, seconds_per_iteration)
            computation.checked = computation.latest = replace(computation.latest, block=block)
        return Pace(
            total=computation.total,
            block=computation.stride,
            iteration=computation.latest.iteration,
            seconds_per_iteration=seconds_per_iteration,
            errors=self.errors.total(),
        )

    def _cross_check(self) -> CrossCheck | None:
        if not (self.settings.cross_check and self.folder):
            return None
        if not self.backend.device:
            log.warning("No GPU is in use, so there is nothing to cross-check.")
            return None
        return CrossCheck(self.backend, self.ladder.rung, self.folder, self.stop)

    def _open_other_length(self) -> Engine:
        """Open the next longer transform, or big integers if there is none."""
        rung = self.ladder.rung
        longer = None if self.backend.name == "bigint" else rung.plan.longer()
        if longer is None:
            engine = Backend("bigint", rung.plan, Options()).open()
        else:
            engine = startup.open_tested(self.backend, self.stop, longer, rung.safe)
        return self._throttled(engine)
