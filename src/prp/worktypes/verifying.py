"""Check a proof. Its squarings have the Gerbicz check, so a fault cannot condemn a good proof."""

import logging
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from prp.algorithms import proof
from prp.algorithms.fermat import Fermat
from prp.backends import choose_backend
from prp.engine import Engine
from prp.errors import MismatchError
from prp.files.proof import ProofFile, open_proof
from prp.files.taskfolder import TaskFolder
from prp.modulus import factor_product, res64
from prp.running.computation import resume
from prp.running.driver import Driver
from prp.running.settings import Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class VerifyResult:
    """`status` and `res64` are what a valid proof shows, and None for any other."""

    exponent: int
    valid: bool
    status: str | None
    res64: str | None
    power: int
    known_factors: tuple[str, ...]
    backend: str


def _claim_holds(start: int, end: int, squarings: int, driver: Driver) -> bool:
    """Tell whether `start`, squared that many times, is `end`."""
    if start == 0:  # a proof of zeros would otherwise pass
        return False
    computation = resume(
        Fermat,
        driver.folder.stage_history("cert"),
        # These flags are meant for the test, not for the verification of its proof.
        replace(driver.settings, iters=None, stop_after=None, shift=None),
        start=Fermat.start_from(driver.folder.modulus, start),
        total=squarings,
        stage="verification",
    )
    driver.finish(computation)
    return computation.checked.residue == end


def holds(file: ProofFile, driver: Driver) -> bool:
    """Verify a proof. The squarings keep their checkpoints in the driver's task folder."""
    modulus, power = file.modulus, file.power
    if not all(0 < file.residue(i) < modulus.value for i in range(power + 1)):
        return False

    def middles() -> Iterator[int]:
        for index in range(1, power + 1):
            driver.settings.stop.raise_if_requested()
            yield file.residue(index)

    def last_claim(engine: Engine) -> tuple[int, int]:
        return proof.last_claim(engine, file.residue(0), power, middles())

    log.info("Verifying the proof of %s.", modulus)
    squarings = proof.spans(modulus.exponent, power)[-1]
    while True:
        start, end = driver.retrying(last_claim)
        if _claim_holds(start, end, squarings, driver):
            return True
        # The claim itself is computed with no check, so compute it again before saying no.
        if driver.retrying(last_claim) == (start, end):
            return False
        driver.failed(MismatchError("Two computations of the proof's last claim differ"))


def run_verify(path: Path, settings: Settings) -> VerifyResult:
    file = open_proof(path)
    with tempfile.TemporaryDirectory(prefix="prp-verify-") as scratch:
        folder = TaskFolder(Path(scratch), "prp", file.modulus)
        with folder.locked():
            driver = Driver(choose_backend(file.modulus, settings.options), settings, folder)
            valid = holds(file, driver)
    status = low_bits = None
    if valid:
        known = factor_product(file.factors)
        passed, residue = Fermat.verdict(
            file.modulus, file.residue(0), known, settings.stop.raise_if_requested
        )
        status, low_bits = ("P" if passed else "C"), res64(residue)
    return VerifyResult(
        exponent=file.modulus.exponent,
        valid=valid,
        status=status,
        res64=low_bits,
        power=file.power,
        known_factors=file.factors,
        backend=driver.info.backend,
    )
