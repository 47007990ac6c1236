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
from prp.files.store import Store
from prp.modulus import res64
from prp.running.computation import resume
from prp.running.driver import Driver
from prp.running.task import Settings, Setup

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class VerifyResult:
    """`status` and `res64` are what a valid proof shows, and None for any other."""

    exponent: int
    valid: bool
    status: str | None
    res64: str | None
    power: int
    known_factors: tuple[str, ...]
    backend: str


def holds(file: ProofFile, driver: Driver, store: Store) -> bool:
    """The squarings keep their checkpoints inside `store`."""
    p, power, setup = file.task.p, file.power, replace(driver.setup, settings=Settings())
    if not all(0 < file.residue(i) < file.task.modulus.value for i in range(power + 1)):
        return False

    def middles() -> Iterator[int]:
        for i in range(power):
            setup.stop.raise_if_requested()
            yield file.residue(i + 1)

    def last_claim(engine: Engine) -> tuple[int, int]:
        return proof.last_claim(engine, file.residue(0), power, middles())

    log.info("Verifying the proof of M%d.", p)
    while True:
        start, end = driver.retrying(last_claim)
        if start:
            fresh, total = Fermat.start_from(file.task.modulus, start), proof.spans(p, power)[-1]
            work = resume(Fermat, store.inner("cert"), fresh, total, setup, "verification")
            driver.finish(work)
            if work.checked.residue == end:
                return True
        if driver.retrying(last_claim) == (start, end):
            return False
        driver.failed(MismatchError("Two computations of the proof's last claim differ"))


def run_verify(path: Path, setup: Setup) -> VerifyResult:
    file = open_proof(path)
    task, status, residue = file.task, None, None
    with tempfile.TemporaryDirectory(prefix="prp-verify-") as name:
        store = Store(Path(name), "prp", task.p)
        with store.locked():
            driver = Driver(
                choose_backend(task.modulus, setup.options), setup, Path(name), store.folder
            )
            valid = holds(file, driver, store)
    if valid:
        passed, value = Fermat.verdict(
            task.modulus, file.residue(0), task.known, setup.stop.raise_if_requested
        )
        status, residue = "P" if passed else "C", res64(value)
    backend = driver.info.backend
    return VerifyResult(task.p, valid, status, residue, file.power, task.factors, backend)
