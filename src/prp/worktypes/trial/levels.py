"""Search a range of levels in turn: save the work, report on it, and pause or stop when asked."""

import logging
import math
import time

from prp.algorithms.trial.level import Level
from prp.errors import StorageError
from prp.files.foreign import mfaktc
from prp.files.heartbeat import TRIAL_STAGE
from prp.files.taskfolder import TaskFolder
from prp.modulus import SpecialModulus
from prp.running.context import Context
from prp.running.progress import Progress
from prp.running.speed import Speedometer
from prp.system import workclock
from prp.system.stopping import Stopped
from prp.worktypes.trial.checkpoint import Place, Searched, write_searched
from prp.worktypes.trial.device import Searcher

SAVE_SECONDS = 60.0
_REPORT_SECONDS = 0.2

log = logging.getLogger(__name__)


def ghz_seconds(modulus: SpecialModulus, bits: int) -> float:
    """Give GIMPS's credit for a level. Progress is counted in this unit, whatever the number."""
    if bits > modulus.exponent:  # no factor is longer than the number
        return 0
    return 86400 * Level(modulus, bits, "linear").ghz_days


class LevelRun:
    """With no folder, it checks and recovers as usual, but writes nothing."""

    def __init__(
        self,
        modulus: SpecialModulus,
        levels: range,
        searched: Searched,
        searcher: Searcher,
        context: Context,
        folder: TaskFolder | None,
        progress_file: mfaktc.ProgressFile | None,
    ) -> None:
        self._modulus, self._searched, self._searcher = modulus, searched, searcher
        self._context, self._folder, self._progress_file = context, folder, progress_file
        self._credits = {bits: ghz_seconds(modulus, bits) for bits in levels}
        self._levels = levels
        self.total = math.ceil(sum(self._credits.values()))
        self.resumed_from = self.reached
        self.finished_bits = levels.start - 1  # all levels up to this one are done
        self._speedometer: Speedometer | None = None
        self._saved_at = self._reported_at = -math.inf
        self._busy_since = workclock.seconds()

    @property
    def _credit_so_far(self) -> float:
        places = self._searched.places.items()
        return sum(self._credits.get(bits, 0) * place.share for bits, place in places)

    @property
    def reached(self) -> int:
        return min(self.total, math.ceil(self._credit_so_far))

    @property
    def _ms_per_ghz_second(self) -> float:
        return self._speedometer.ms_per_iter if self._speedometer else 0

    def run(self) -> None:
        """Return at the end of the range, or of the level with a factor. Or raise Stopped."""
        try:
            with workclock.ticking():
                for bits in self._levels:
                    if bits <= self._modulus.exponent:
                        self._finish_level(bits)
                    self.finished_bits = bits
                    # Work that was taken over may have a factor in a later level too.
                    factors = self._searched.factors_in(self._levels)
                    if factors and factors[-1].bit_length() <= bits:
                        break
        except Stopped:
            self._report()
            raise
        finally:
            self._save()
            self._searcher.close()

    def _finish_level(self, bits: int) -> None:
        places = self._searched.places
        place = places.get(bits) or Place(self._searcher.level(bits))
        if self._speedometer is None and self._credits[bits] >= 1:  # less would show only overhead
            conditions = f"{self._searcher.backend}, throttle {self._context.settings.throttle}"
            path = self._folder.path if self._folder else None
            self._speedometer = Speedometer(path, conditions, guessed_seconds_per_iteration=0)
        while not place.is_done:
            self._stop_if_enough()
            self._busy_since = workclock.seconds()
            self._between_launches()
            stretch = self._searcher.advance(place, self._between_launches)
            before, place = place, Place(place.level, stretch.end)
            self._searched.factors.update(stretch.factors)
            places[bits] = place
            if self._speedometer:
                self._speedometer.ran(self._credits[bits] * (place.share - before.share))
            for factor in stretch.factors:
                log.info(
                    "%s has the factor %d. The search ends with this bit.", self._modulus, factor
                )
            if stretch.factors or time.monotonic() - self._saved_at >= SAVE_SECONDS:
                self._save()
        places[bits] = place

    def _stop_if_enough(self) -> None:
        wanted = self._context.settings.stop_after
        if wanted and self.reached - self.resumed_from >= wanted:
            raise Stopped

    def _between_launches(self) -> None:
        context = self._context
        if (percent := context.settings.throttle) < 100:
            busy_seconds = workclock.seconds() - self._busy_since
            context.stop.sleep(busy_seconds * (100 - percent) / percent)
        context.stop_or_pause(self._save)
        if time.monotonic() - self._reported_at >= _REPORT_SECONDS:
            self._report()
        self._busy_since = workclock.seconds()

    def _report(self) -> None:
        self._reported_at = time.monotonic()
        p, name, ms = self._modulus.exponent, str(self._modulus), self._ms_per_ghz_second
        self._context.report(Progress(p, self.reached, self.total, ms, TRIAL_STAGE, name))

    def _save(self) -> None:
        self._saved_at = time.monotonic()
        if not (self._folder and self._searched.places):
            return
        write_searched(self._folder, self._searched)
        log.debug("%s: %d of %d GHz-seconds are saved.", self._modulus, self.reached, self.total)
        if self._speedometer:
            self._speedometer.save()
        if self._progress_file and self.total:
            credit = sum(self._credits.values())
            try:
                ms_for_all = credit * self._ms_per_ghz_second
                self._progress_file.write(self._credit_so_far / credit, ms_for_all)
            except StorageError as error:
                log.warning("AutoPrimeNet will miss some progress. %s", error)
