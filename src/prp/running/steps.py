"""Progress for work that has no checkpoints, such as building a proof."""

from prp.modulus import SpecialModulus
from prp.running.pausing import stop_or_pause
from prp.running.progress import Progress
from prp.running.settings import Settings
from prp.system import workclock


class Steps:
    def __init__(self, settings: Settings, modulus: SpecialModulus, stage: str, total: int) -> None:
        self._settings, self._modulus, self._stage, self._total = settings, modulus, stage, total
        self._began, self._done = workclock.seconds(), 0

    def begin_next(self) -> None:
        """Report the steps that are done, or raise Stopped if a stop is requested."""
        stop_or_pause(self._settings)
        if self._done:
            ms_per_step = 1000 * (workclock.seconds() - self._began) / self._done
            p, name = self._modulus.exponent, str(self._modulus)
            self._settings.report(
                Progress(p, self._done, self._total, ms_per_step, self._stage, name)
            )
        self._done += 1
