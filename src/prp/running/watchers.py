"""Watchers that report on a computation, to the user and to AutoPrimeNet."""

import logging
from collections import Counter

from prp.algorithms.base import Algorithm, State
from prp.engine import Engine
from prp.errors import StorageError
from prp.files.foreign import owl
from prp.files.foreign.owllog import LogForm, OwlLog
from prp.files.gimps.workpaths import WorkPaths, mirror_folder
from prp.modulus import res64
from prp.running.computation import Computation, Watcher
from prp.running.progress import unit_of
from prp.system.disk import delete

log = logging.getLogger(__name__)


class CheckLog(Watcher):
    """Logs each check that is passed."""

    def __init__(self, computation: Computation) -> None:
        self._name, self._total = computation.name, computation.goal
        self._unit = unit_of(computation.stage)

    def checked(self, state: State, seconds_per_iteration: float, engine: Engine) -> None:
        log.debug(
            f"{self._name} checked at {self._unit} {state.iteration} "
            f"({state.iteration / max(1, self._total):.2%}): res64 {res64(state.residue)}, "
            f"{1000 * seconds_per_iteration:.3f} ms/iter, round-off {engine.max_roundoff:.3f}"
        )


class InterimLog(Watcher):
    """`--log N`: logs the residue every N iterations."""

    def __init__(self, computation: Computation, every: int) -> None:
        self._name, self._every = computation.name, every

    def next_wanted(self, iteration: int) -> int:
        return (iteration // self._every + 1) * self._every

    def reached(self, algorithm: Algorithm, seconds_per_iteration: float) -> None:
        residue = algorithm.residue(reload=False)
        log.info(
            f"{self._name} at iteration {algorithm.iteration}: res64 {res64(residue)}, "
            f"{1000 * seconds_per_iteration:.3f} ms/iter"
        )


class AutoPrimeNetReport(Watcher):
    """Leaves progress where AutoPrimeNet looks for it: in gpuOwl's log, or in PRPLL's savefile."""

    def __init__(
        self, computation: Computation, paths: WorkPaths, form: LogForm, errors: Counter[str]
    ) -> None:
        self._paths, self._errors = paths, errors
        self._log = OwlLog(paths.progress_log, form, computation.total)

    def checked(self, state: State, seconds_per_iteration: float, engine: Engine) -> None:
        try:
            self._log.write(state, seconds_per_iteration, engine.info.length)
            if self._paths.layout == "prpll" and owl.can_hold(state):
                self._write_savefile(state, seconds_per_iteration)
        except StorageError as error:
            log.warning("AutoPrimeNet will miss some progress. %s", error)

    def _write_savefile(self, state: State, seconds_per_iteration: float) -> None:
        folder = mirror_folder(self._paths.folder, state.modulus)
        path = folder / owl.savefile_path(folder, state, "prpll").name
        # AutoPrimeNet divides this time by the iteration, and should get the current speed.
        seconds = seconds_per_iteration * state.iteration
        owl.write_savefile(path, state, "prpll", errors=self._errors.total(), seconds=seconds)
        delete([older for older in folder.iterdir() if older != path])
