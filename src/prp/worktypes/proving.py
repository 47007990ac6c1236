"""Keep the residues for a proof during a test, and build the proof at its end."""

import logging
import math
import shutil
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from prp.algorithms import proof
from prp.algorithms.base import Test
from prp.engine import Engine
from prp.errors import InputError, MismatchError
from prp.files.checkpoint import DamagedError
from prp.files.outcome import PROOF_NAME
from prp.files.proof import ProofFile, open_proof, write_proof
from prp.files.residues import Residues
from prp.running.computation import Watcher, Work
from prp.running.driver import Driver
from prp.running.pace import Progress
from prp.running.task import Settings, Task
from prp.system.disk import delete, explaining
from prp.units import format_size
from prp.worktypes.verifying import holds

PROVED_FROM = 1_000_000
DISK_ALLOWANCE = 6 * 2**30
_SPARE_RESIDUES = 16  # room for the checkpoints

log = logging.getLogger(__name__)


def wanted_power(p: int, settings: Settings, recorded: int | None) -> int:
    """Each further power halves the verifier's work, and doubles the disk and the build."""
    power = recorded if settings.proof is None else settings.proof
    allowance = settings.proof_disk
    if power is None:
        power = 5 + int(math.log(p / 105_000, 4)) if p >= PROVED_FROM else 0  # Prime95's steps
        allowance = DISK_ALLOWANCE if allowance is None else allowance
    if allowance is not None:
        power = min(power, max(0, (8 * allowance // p).bit_length() - 1))
    return min(power, proof.highest_power(p))


class Prover(Watcher):
    def __init__(self, task: Task, work: Work, settings: Settings) -> None:
        self._task, self._work = task, work
        self._residues = Residues(work.store.folder, task.p)
        self._writer = ThreadPoolExecutor(1)  # the engine need not wait for the disk
        self._writing: Future[None] | None = None
        recorded = self._residues.recorded_power()
        self.power = wanted_power(task.p, settings, recorded)
        self._points = proof.points(task.p, self.power)
        self._validate()
        self._fit_the_disk()
        if self.power != recorded and (self.power or task.p >= PROVED_FROM or recorded):
            self._residues.record_power(self.power)
        if self.power:
            size = format_size(len(self._points) * task.p // 8)
            log.info(
                "M%d gets a proof of power %d, which takes %s of disk.", task.p, self.power, size
            )

    def _lower(self, reason: str) -> None:
        self.power -= 1
        self._points = proof.points(self._task.p, self.power)
        fate = f"falls to power {self.power}" if self.power else "is dropped"
        log.warning("%s, so the proof %s. The result is not affected.", reason, fate)

    def _validate(self) -> None:
        for k in [k for k in self._points if k <= self._work.latest.iteration]:
            self._work.stop.raise_if_requested()
            try:
                if k in self._points:
                    self._residues.read(k)
            except DamagedError as error:
                while k in self._points:
                    self._lower(str(error))

    def _fit_the_disk(self) -> None:
        folder, saved = self._work.store.folder, self._residues.iterations()
        with explaining("measure the free space in", folder):
            free = shutil.disk_usage(folder).free
        room, before = free // (self._task.p // 8 + 512) + len(saved), self.power
        while self.power and len(self._points) + self.power + 1 + _SPARE_RESIDUES > room:
            self._lower(f"Only {format_size(free)} is free in {folder}")
        self._residues.discard(saved - set(self._points) if self.power < before else set())

    def next_wanted(self, iteration: int) -> int:
        return next((k for k in self._points if k > iteration), super().next_wanted(iteration))

    def reached(self, test: Test, speed: float) -> None:
        self.flush()
        value = test.residue(reload=True)
        self._writing = self._writer.submit(self._residues.write, test.iteration, value)

    def flush(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def went_back(self, iteration: int, end: int) -> None:
        self.flush()
        self._residues.discard({k for k in self._residues.iterations() if iteration < k <= end})

    def prove(self, driver: Driver) -> ProofFile | None:
        """Give a proof that has passed verification, at whatever power the residues allow."""
        path, refuted = self._work.store.folder / PROOF_NAME, None
        while self.power:
            try:
                built = self._left_from_before(path) or self._build(driver, path)
            except DamagedError as error:
                self._lower(str(error))
                continue
            digest = built.md5()
            if digest == refuted:
                self._lower("The saved residues do not give a valid proof")
            elif holds(built, driver, self._work.store):
                return built
            else:
                refuted = digest
                driver.failed(MismatchError("The new proof did not pass verification"))
            delete([path])
        return None

    def _left_from_before(self, path: Path) -> ProofFile | None:
        try:
            built = open_proof(path) if path.exists() else None
        except InputError:
            return None
        fits = built and (built.task, built.power) == (self._task, self.power)
        return built if built and fits and built.residue(0) == self._work.checked.residue else None

    def _build(self, driver: Driver, path: Path) -> ProofFile:
        work, task, power = self._work, self._task, self.power
        log.info("Building the proof of M%d.", task.p)

        def build(engine: Engine) -> None:
            began, fetched = time.monotonic(), 0

            def fetch(k: int) -> int:
                nonlocal fetched
                work.stop.raise_if_requested()
                if work.on_progress and fetched:
                    each = 1000 * (time.monotonic() - began) / fetched
                    work.on_progress(Progress(task.p, fetched, 2**power - 1, each, "proof"))
                fetched += 1
                return self._residues.read(k)

            final = work.checked.residue
            write_proof(path, task, power, final, proof.middles(engine, final, power, fetch))

        driver.retrying(build)
        return open_proof(path)
