"""Keep the residues for a proof during a test, and build the proof at its end."""

import itertools
import logging
import math
import shutil
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from prp.algorithms import proof
from prp.algorithms.base import Algorithm
from prp.engine import Engine
from prp.errors import InputError, MismatchError
from prp.files.checkpoint import DamagedError
from prp.files.gimps.proof import REFUTED_NAME, ProofFile, open_proof, write_proof
from prp.files.outcome import PROOF_NAME
from prp.modulus import SpecialModulus
from prp.running.computation import Computation, Watcher
from prp.running.context import Steps
from prp.running.driver import Driver
from prp.running.replay import prp_state_at
from prp.running.settings import Settings
from prp.system.disk import explaining, rename
from prp.units import format_size
from prp.worktypes.proof.chain import Chain
from prp.worktypes.proof.residues import Residues
from prp.worktypes.proof.verifying import holds

PROVED_FROM = 1_000_000  # smaller exponents get a proof only on request
DISK_ALLOWANCE = 6 * 2**30
_SPARE_RESIDUES = 16  # the disk that is left for checkpoints, counted in residues
_FILE_OVERHEAD = 512  # bytes, for a residue's header and checksum

log = logging.getLogger(__name__)


def wanted_power(
    modulus: SpecialModulus,
    settings: Settings,
    recorded: int | None,
    layout: proof.Layout | None = None,
) -> int:
    """Give the power from --proof, or else the one that the test began with, or else the default.

    Each further power halves the verifier's work, and doubles the disk and the time to build.
    """
    if modulus.is_power_of_three:  # its residues are zero
        return 0
    p = modulus.exponent
    layout = layout or proof.Layout(p)
    power = recorded if settings.proof is None else settings.proof
    allowance = settings.proof_disk
    if power is None:
        power = 5 + int(math.log(p / 105_000, 4)) if p >= PROVED_FROM else 0  # Prime95's steps
        if allowance is None:
            allowance = DISK_ALLOWANCE
    power = min(power, proof.highest_power(layout.span))
    if allowance is not None:
        while power and len(layout.unfinished) * 2**power * p / 8 > allowance:
            power -= 1
    return power


def fate_of_proof(power: int) -> str:
    return f"the proof falls to power {power}" if power else "the proof is dropped"


class Prover(Watcher):
    """If residues are lost or the disk is short, it lowers the power, and the test goes on."""

    def __init__(
        self, computation: Computation, folder: Path, factors: tuple[str, ...] = ()
    ) -> None:
        self._computation, self._factors = computation, factors
        self._modulus, self._folder = computation.latest.modulus, folder
        self._residues = Residues(self._folder, self._modulus)
        self._writer = ThreadPoolExecutor(1)  # so that the engine need not wait for the disk
        self._writing: Future[None] | None = None
        self.confirms_test = False  # whether the last residue has been shown to follow from 3

        recorded = self._residues.recorded_power()
        self._layout, settings = self._residues.layout(), computation.context.settings
        self._set_power(wanted_power(self._modulus, settings, recorded, self._layout))
        if (
            settings.proof is None
            and settings.proof_disk is not None
            and self.power < (recorded or 0)
        ):
            allowed = format_size(settings.proof_disk)
            log.warning(
                "A proof may take only %s of disk, so %s.", allowed, fate_of_proof(self.power)
            )
        self._fit_the_saved_residues()
        if self.power:
            self._fit_the_disk()
        # A power of 0 is recorded too, wherever the next run would otherwise want a proof.
        matters = self.power or recorded or self._modulus.exponent >= PROVED_FROM
        if matters and self.power != recorded:
            self._residues.record_power(self.power)
        if self.power:
            size = format_size(len(self._points) * self._modulus.residue_bytes)
            parts = f" in {self._layout.parts} parts" if self._layout.parts > 1 else ""
            log.info(
                f"{self._modulus} gets a proof of power {self.power}{parts}, "
                f"which takes {size} of disk."
            )

    def _set_power(self, power: int) -> None:
        self.power = power
        self._points = self._layout.points(power)

    def _lower_power(self, reason: str) -> None:
        self._set_power(self.power - 1)
        log.warning("%s, so %s.", reason, fate_of_proof(self.power))

    def _fit_the_saved_residues(self) -> None:
        """Lower the power until every residue that the test has passed is there and sound."""
        passed = [k for k in self._points if k <= self._computation.latest.iteration]
        reason = None
        for k in passed:
            self._computation.context.stop.raise_if_requested()
            try:
                if k in self._points:  # a lower power may no longer need it
                    self._residues.read(k)
            except DamagedError as error:
                reason = error
                while k in self._points:
                    self._set_power(self.power - 1)
        # A finished part gives a lower power too, if its last middle values are left out.
        for part, index in itertools.product(range(self._layout.finished), range(self.power + 1)):
            try:
                if self.power and index <= self.power:
                    self._residues.read_part(part, index)
            except DamagedError as error:
                reason = error
                self._set_power(max(0, index - 1))
        if reason:
            log.warning("%s, so %s.", reason, fate_of_proof(self.power))

    def _fit_the_disk(self) -> None:
        """Lower the power until the residues, the proof and the checkpoints all fit."""
        with explaining("measure the free space in", self._folder):
            free = shutil.disk_usage(self._folder).free
        saved = self._residues.iterations()
        room = free // (self._modulus.residue_bytes + _FILE_OVERHEAD) + len(saved)
        room -= _SPARE_RESIDUES
        # Each part of the proof itself holds power + 1 residues.
        while self.power and len(self._points) + self._layout.parts * (self.power + 1) > room:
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
        """Give a proof that has passed verification, at whatever power the residues allow.

        If the test turns out to have gone astray, it is first run again from where it was sound.
        """
        path, refuted_path = self._folder / PROOF_NAME, self._folder / REFUTED_NAME
        if refuted_path.exists():
            self._settle_doubt(driver)
        earlier_md5 = None
        while self.power:
            try:
                built = self._built_before(path) or self._build(driver, path)
            except DamagedError as error:
                self._lower_power(str(error))
                continue
            if holds(built, driver):
                self.confirms_test = True
                return built
            log.warning("The proof did not pass verification, so the result is in doubt.")
            md5 = built.md5
            rename(path, refuted_path)  # so that the doubt outlasts a stop
            if self._settle_doubt(driver):
                continue
            if md5 == earlier_md5:
                self._lower_power("The residues are right, but twice gave the same wrong proof")
            else:
                driver.failed(MismatchError("The residues are right, but the proof was wrong"))
            earlier_md5 = md5
        return None

    def _settle_doubt(self, driver: Driver) -> bool:
        """Make sure that the test's last residue follows from 3. Give whether anything changed."""
        computation, refuted = self._computation, _open_if_sound(self._folder / REFUTED_NAME)
        if refuted and refuted.final != self._final():  # the test has been run again since
            return False
        power = refuted.power if refuted else self.power
        chain = Chain(self._residues, power, computation.checked, driver)
        if sound := chain.mend():
            iteration, residue = sound
            state = prp_state_at(iteration, residue, computation.checked.block, driver)
            computation.go_back_to(state)
            error = MismatchError("The last residue does not follow from 3")
            driver.failed(error, iteration, iteration)
            driver.finish(computation)
        self.confirms_test = True
        return bool(sound) or chain.mended

    def _final(self) -> int:
        """Give x_p. The tests of some residue types end one squaring before it."""
        last = self._computation.checked
        is_final = last.iteration == self._modulus.exponent
        return last.residue if is_final else self._modulus.square(last.residue)

    def _built_before(self, path: Path) -> ProofFile | None:
        """Give the proof of a run that was stopped during verification, if it is still wanted."""
        built = _open_if_sound(path)
        wanted = self._modulus, self._factors, self.power, self._layout.parts
        if not built or (built.modulus, built.factors, built.power, built.parts) != wanted:
            return None
        return built if built.final == self._final() else None

    def _build(self, driver: Driver, path: Path) -> ProofFile:
        log.debug("Building the proof of %s.", self._modulus)
        driver.retrying(lambda engine: self._write(engine, path))
        return open_proof(path)

    def _write(self, engine: Engine, path: Path) -> None:
        # Each residue is needed once, so their count is the measure of progress.
        layout, power, saved = self._layout, self.power, self._residues
        total = len(layout.unfinished) * (2**power - 1)
        steps = Steps(self._computation.context, self._modulus, "proof", total)

        def values_of(part: int) -> Iterator[int]:
            def residue_at(k: int) -> int:
                steps.begin_next()
                return saved.read(layout.start(part) + k)

            if part < layout.finished:
                yield from (saved.read_part(part, index) for index in range(power + 1))
                return
            is_last = part == layout.parts - 1
            final = self._final() if is_last else saved.read(layout.start(part + 1))
            yield final
            yield from proof.middles(engine, final, layout.span, power, residue_at)

        values = itertools.chain.from_iterable(map(values_of, range(layout.parts)))
        write_proof(path, self._modulus, self._factors, power, values, layout.parts)


def _open_if_sound(path: Path) -> ProofFile | None:
    if path.exists():
        with suppress(InputError):
            return open_proof(path)
    return None
