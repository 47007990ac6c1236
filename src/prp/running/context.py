"""What a task is given by the command that runs it: flags, a way to stop, and listeners."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

from prp.files.runs import PAUSE, Run
from prp.modulus import SpecialModulus
from prp.running.progress import Listener, Progress
from prp.running.settings import Settings
from prp.system import workclock
from prp.system.guest import on_battery
from prp.system.stopping import Stop

_POLL_SECONDS = 0.25
_PAUSE_NOTICES = {
    "request": "Paused. `prp resume` goes on.",
    "battery": "Paused until the machine is plugged in.",
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Context:
    """Only `settings` and `run` can be sent to another process."""

    settings: Settings
    stop: Stop = field(default_factory=Stop)
    run: Run | None = None  # by which `prp pause` reaches the task
    listeners: tuple[Listener, ...] = ()

    def stopping_when(self, condition: Callable[[], bool]) -> Self:
        return replace(self, stop=self.stop.or_when(condition))

    def with_listener(self, listener: Listener) -> Self:
        """The new listener hears each event before the others."""
        return replace(self, listeners=(listener, *self.listeners))

    def report(self, progress: Progress) -> None:
        for listener in self.listeners:
            listener.on_progress(progress)

    def report_idle(self, is_over: Callable[[], bool], free_device: Callable[[], None]) -> None:
        for listener in self.listeners:
            listener.on_idle(is_over, free_device)

    def _report_pause(self, reason: str | None) -> None:
        for listener in self.listeners:
            listener.on_pause(reason)

    def stop_or_pause(self, save: Callable[[], None] | None = None) -> None:
        """Raise Stopped if a stop is requested, and wait out any pause. Long work calls this often.

        `save` is called before a pause, since the machine may be switched off during it.
        """
        self.stop.raise_if_requested()
        reason = _reason_to_pause(self)
        if reason is None:
            return
        with workclock.paused():
            if save:
                save()
            try:
                announced = None
                while reason:
                    if reason != announced:
                        log.info(_PAUSE_NOTICES[reason])
                        announced = reason
                    self._report_pause(reason)
                    self.stop.sleep(_POLL_SECONDS)
                    reason = _reason_to_pause(self)
            finally:
                self._report_pause(None)
        log.info("The pause is over.")


def _reason_to_pause(context: Context) -> str | None:
    if context.run and context.run.is_requested(PAUSE):
        return "request"
    if context.settings.on_battery == "pause" and on_battery():
        return "battery"
    return None


class Steps:
    """Reports the progress of work that has no checkpoints, such as building a proof."""

    def __init__(self, context: Context, modulus: SpecialModulus, stage: str, total: int) -> None:
        self._context, self._modulus, self._stage, self._total = context, modulus, stage, total
        self._began, self._done = workclock.seconds(), 0

    def begin_next(self) -> None:
        """Report the steps that are done, or raise Stopped if a stop is requested."""
        self._context.stop_or_pause()
        if self._done:
            ms_per_step = 1000 * (workclock.seconds() - self._began) / self._done
            p, name = self._modulus.exponent, str(self._modulus)
            self._context.report(
                Progress(p, self._done, self._total, ms_per_step, self._stage, name)
            )
        self._done += 1
