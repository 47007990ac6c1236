"""Keep a search going on its hardware: open and test it, and try again after a failed check."""

import logging
from collections import Counter
from collections.abc import Callable

from prp.algorithms.trial.level import Level
from prp.algorithms.trial.search import Search, Stretch
from prp.backends.trial import TrialBackend
from prp.diagnostics.trialspeed import open_tested
from prp.errors import ComputeError, DeviceError
from prp.files.taskfolder import TaskFolder
from prp.modulus import SpecialModulus
from prp.running.context import Context
from prp.running.driver import remember_card
from prp.running.recovery import Recovery, read_recovery, write_recovery
from prp.worktypes.trial.checkpoint import Place

# Of failures in a row: this many lead to the safe variant, and this many end the task.
_FAILURES_TO_PLAY_SAFE, _MOST_FAILURES = 2, 6

log = logging.getLogger(__name__)


class Searcher:
    """Owns a task's search. With a folder, its errors and its variant survive a restart."""

    def __init__(
        self,
        backend: TrialBackend,
        modulus: SpecialModulus,
        context: Context,
        folder: TaskFolder | None,
    ) -> None:
        self.backend, self._modulus, self._context, self._folder = backend, modulus, context, folder
        recovery = read_recovery(folder.path) if folder else None
        self.errors = Counter(recovery.errors if recovery else {})  # by kind
        self._is_safe = recovery is not None and recovery.safe_on == str(backend)
        self._search: Search | None = None
        self._has_opened = False
        if backend.device and folder:
            selector = backend.options.device
            card = f"{backend.device.name} ({backend.device.identity})"
            remember_card(folder.work_folder, None if selector is None else str(selector), card)

    def level(self, bits: int) -> Level:
        return self._opened().level(bits)

    def advance(self, place: Place, between: Callable[[], None]) -> Stretch:
        """Give the next stretch of a level, once it has passed its checks."""
        failures = 0
        while True:
            search = self._opened()
            try:
                return search.advance(place.level, place.position, between)
            except ComputeError as error:
                self.close()  # the fault may lie in its tables
                self.errors[error.kind] += 1
                failures += 1
                bits = place.level.bits
                log.warning("%s. Going back to %.2f%% of %d bits.", error, 100 * place.share, bits)
                if failures == _MOST_FAILURES:
                    raise self._giving_up(error) from error
                if failures == _FAILURES_TO_PLAY_SAFE and not self._is_safe:
                    self._play_safe(error)
                self._remember()

    def close(self) -> None:
        search, self._search = self._search, None
        if search:
            search.close()

    def _opened(self) -> Search:
        while self._search is None:
            try:
                self._search = self._open_sound_variant()
            except DeviceError as error:
                if self._has_opened:  # a device that fails in mid-run should not go unnoticed
                    raise
                self.backend = self.backend.fall_back(error)
        self._has_opened = True
        self._search.in_bursts = self._context.settings.throttle < 100
        return self._search

    def _open_sound_variant(self) -> Search:
        while True:
            try:
                return open_tested(self.backend, self._modulus, self._context.stop, self._is_safe)
            except ComputeError as error:
                if self._is_safe:
                    raise self._giving_up(error) from error
                self._play_safe(error)

    def _play_safe(self, error: ComputeError) -> None:
        log.warning("%s, and it looks like no accident. Moving to the safe variant.", error)
        self._is_safe = True

    def _giving_up(self, error: ComputeError) -> DeviceError:
        self._is_safe = False  # it did not help, so the next run need not start slow
        self._remember()
        return DeviceError(
            f"{error}, and neither retries nor the safe variant cure it on {self.backend}. The "
            "checkpoint is kept. Undo any overclocking, update the driver or choose another "
            "--backend; `prp check --trial` can locate a kernel's fault."
        )

    def _remember(self) -> None:
        if self._folder:
            safe_on = str(self.backend) if self._is_safe else None
            recovery = Recovery(errors=dict(self.errors), length=0, safe_on=safe_on)
            write_recovery(self._folder.path, recovery)
