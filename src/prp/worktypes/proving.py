"""Keep the residues for a proof during a test, and build the proof at its end."""

import itertools
import logging
import math
import shutil
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from prp.algorithms import proof
from prp.algorithms.base import Algorithm
from prp.engine import Engine
from prp.errors import InputError, MismatchError
from prp.files.checkpoint import DamagedError
from prp.files.outcome import PROOF_NAME
from prp.files.proof import ProofFile, open_proof, write_proof
from prp.files.residues import Residues
from prp.modulus import Modulus
from prp.running.computation import Computation, Watcher
from prp.running.driver import Driver
from prp.running.progress import Progress
from prp.running.settings import Settings
from prp.system.disk import delete, explaining
from prp.units import format_size
from prp.worktypes.verifying import holds

PROVED_FROM = 1_000_000  # smaller exponents get a proof only on request
DISK_ALLOWANCE = 6 * 2**30
_SPARE_RESIDUES = 16  # the disk that is left for checkpoints, counted in residues
_FILE_OVERHEAD = 512  # bytes, for a residue's header and checksum

log = logging.getLogger(__name__)


def wanted_power(modulus: Modulus, settings: Settings, recorded: int | None) -> int:
    """Give the power from --proof, or else the one that the test began with, or else the default.

    Each further power halves the verifier's work, and doubles the disk and the time to build.
    """
    p = modulus.exponent
    power = recorded if settings.proof is None else settings.proof
    allowance = settings.proof_disk
    if power is None:
        power = 5 + int(math.log(p / 105_000, 4)) if p >= PROVED_FROM else 0  # Prime95's steps
        if allowance is None:
            allowance = DISK_ALLOWANCE
    power = min(power, proof.highest_power(p))
    if allowance is not None:
        while power and 2**power * p / 8 > allowance:
            power -= 1
    return power


class Prover(Watcher):
    """If residues are lost or the disk is short, it lowers the power, and the test goes on."""

    def __init__(self, computation: Computation, factors: tuple[str, ...] = ()) -> None:
        self._computation, self._factors = computation, factors
        self._modulus, self._folder = computation.latest.modulus, computation.history.folder
        self._residues = Residues(self._folder, self._modulus)
        self._writer = ThreadPoolExecutor(1)  # so that the engine need not wait for the disk
        self._writing: Future[None] | None = None

        recorded = self._residues.recorded_power()
        self._set_power(wanted_power(self._modulus, computation.settings, recorded))
        self._fit_the_saved_residues()
        self._fit_the_disk()
        # A power of 0 is recorded too, wherever the next run would otherwise want a proof.
        matters = self.power or recorded or self._modulus.exponent >= PROVED_FROM
        if matters and self.power != recorded:
            self._residues.record_power(self.power)
        if self.power:
            size = format_size(len(self._points) * self._modulus.residue_bytes)
            log.info(
                f"{self._modulus} gets a proof of power {self.power}, which takes {size} of disk."
            )

    def _set_power(self, power: int) -> None:
        self.power = power
        self._points = proof.points(self._modulus.exponent, power)

    def _lower_power(self, reason: str) -> None:
        self._set_power(self.power - 1)
        fate = f"falls to power {self.power}" if self.power else "is dropped"
        log.warning("%s, so the proof %s. The result is not affected.", reason, fate)

    def _fit_the_saved_residues(self) -> None:
        """Lower the power until every residue that the test has passed is there and sound."""
        passed = [k for k in self._points if k <= self._computation.latest.iteration]
        for k in passed:
            self._computation.settings.stop.raise_if_requested()
            try:
                if k in self._points:  # a lower power may no longer need it
                    self._residues.read(k)
            except DamagedError as error:
                while k in self._points:
                    self._lower_power(str(error))

    def _fit_the_disk(self) -> None:
        """Lower the power until the residues, the proof and the checkpoints all fit."""
        with explaining("measure the free space in", self._folder):
            free = shutil.disk_usage(self._folder).free
        saved = self._residues.iterations()
        room = free // (self._modulus.residue_bytes + _FILE_OVERHEAD) + len(saved)
        # The proof itself holds power + 1 residues.
        while self.power and len(self._points) + self.power + 1 + _SPARE_RESIDUES > room:
            self._lower_power(f"Only {format_size(free)} is free in {self._folder}")
            self._residues.discard(saved - set(self._points))

    def next_wanted(self, iteration: int) -> int:
        return next((k for k in self._points if k > iteration), super().next_wanted(iteration))

    def reached(self, algorithm: Algorithm, seconds_per_iteration: float) -> None:
        self.flush()
        value = algorithm.residue(reload=True)
        self._writing = self._writer.submit(self._residues.write, algorithm.iteration, value)

    def flush(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def went_back(self, iteration: int, end: int) -> None:
        self.flush()
        self._residues.discard({k for k in self._residues.iterations() if iteration < k <= end})

    def prove(self, driver: Driver) -> ProofFile | None:
        """Give a proof that has passed verification, at whatever power the residues allow."""
        path = self._folder / PROOF_NAME
        refuted_md5 = None
        while self.power:
            try:
                built = self._built_before(path) or self._build(driver, path)
            except DamagedError as error:
                self._lower_power(str(error))
                continue
            if built.md5 == refuted_md5:
                # The same wrong proof came twice, so the engine is not to blame.
                self._lower_power("The saved residues do not give a valid proof")
            elif holds(built, driver):
                return built
            else:
                refuted_md5 = built.md5
                driver.failed(MismatchError("The new proof did not pass verification"))
            delete([path])
        return None

    def _built_before(self, path: Path) -> ProofFile | None:
        """Give the proof of a run that was stopped during verification, if it is still wanted."""
        if not path.exists():
            return None
        try:
            built = open_proof(path)
        except InputError:
            return None
        wanted = self._modulus, self._factors, self.power
        if (built.modulus, built.factors, built.power) != wanted:
            return None
        return built if built.residue(0) == self._computation.checked.residue else None

    def _build(self, driver: Driver, path: Path) -> ProofFile:
        log.info("Building the proof of %s.", self._modulus)
        driver.retrying(lambda engine: self._write(engine, path))
        return open_proof(path)

    def _write(self, engine: Engine, path: Path) -> None:
        settings, final = self._computation.settings, self._computation.checked.residue
        began, counter = time.monotonic(), itertools.count()

        def residue_at(k: int) -> int:
            """Each residue is needed once, so their count is the measure of progress."""
            settings.stop.raise_if_requested()
            if done := next(counter):
                progress = Progress(
                    exponent=self._modulus.exponent,
                    iteration=done,
                    total=2**self.power - 1,
                    ms_per_iter=1000 * (time.monotonic() - began) / done,
                    stage="proof",
                )
                settings.report(progress)
            return self._residues.read(k)

        residues = itertools.chain([final], proof.middles(engine, final, self.power, residue_at))
        write_proof(path, self._modulus, self._factors, self.power, residues)
