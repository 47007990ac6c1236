"""Compute the outcome of a PRP test, an LL test or a Cert."""

import logging
import secrets
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from prp.algorithms.fermat import Fermat
from prp.algorithms.lucas import Lucas
from prp.errors import InputError
from prp.files import results
from prp.files.desk import mirror_folder
from prp.files.outcome import write_outcome
from prp.files.results import Fields
from prp.modulus import res64
from prp.queue.delivery import free_proof_name
from prp.running.computation import Work, resume
from prp.running.driver import Driver
from prp.running.order import Order
from prp.system.disk import explaining
from prp.system.stopping import Stopped
from prp.worktypes import transfer
from prp.worktypes.proving import Prover

_SEARCHED_BELOW = 57_885_162  # GIMPS has tested every smaller exponent twice

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TestResult:
    """`status` is "P" (prime or probable prime), "C" (composite) or "stopped"."""

    __test__ = False  # pytest would take this for a group of tests

    exponent: int
    kind: str
    status: str
    iterations: int
    res64: str
    resumed_from: int
    backend: str
    device: str
    ring: str
    length: int
    errors: int
    known_factors: list[str]
    proof: str | None = None


def _summary(order: Order, driver: Driver, work: Work) -> Fields:
    last, info = work.latest, driver.info
    result = TestResult(
        *(
            last.modulus.exponent,
            last.kind,
            "stopped",
            last.iteration,
            res64(last.residue),
            work.resumed_from,
        ),
        *(info.backend, info.device, info.ring, info.length, driver.errors.total()),
        list(order.task.factors),
    )
    return asdict(result)


def compute_test(order: Order, driver: Driver) -> Fields:
    task, setup, store = order.task, driver.setup, order.store
    algorithm = Lucas if task.kind == "ll" else Fermat
    if order.takes_over:
        transfer.take_over(order.desk.folder, store, driver)
    fresh = algorithm.start(task.modulus, 0, secrets.randbelow(task.p) if task.kind == "ll" else 0)
    work = resume(algorithm, store, fresh, algorithm.last_iteration(task.modulus), setup)
    with suppress(Stopped):
        prover = Prover(task, work, setup.settings) if task.kind == "prp" else None
        work.watchers += [prover] if prover else []
        driver.finish(order.watched(work, driver))
        if work.done:
            return _conclude(order, driver, work, prover)
    return _summary(order, driver, work)


def _conclude(order: Order, driver: Driver, work: Work, prover: Prover | None) -> Fields:
    task, last, heed = order.task, work.checked, work.stop.raise_if_requested
    if task.kind == "ll":
        passed, residue = Lucas.verdict(last)
    else:
        passed, residue = Fermat.verdict(task.modulus, last.residue, task.known, heed)
    fields, target = results.verdict_fields(task, passed, residue), None
    log.info("%s: status %s, res64 %s.", task, fields["status"], res64(residue))
    if built := prover and prover.prove(driver):
        target = free_proof_name(built.path, order.desk.proofs / f"{task.p}-{built.power}.proof")
        fields["proof"] = {"version": 2, "power": built.power, "hashsize": 64, "md5": built.md5()}
    summary = _summary(order, driver, work) | {"status": fields["status"], "res64": res64(residue)}
    outcome = order.outcome(driver, summary, fields, last.shift)
    if target:
        summary["proof"], outcome.proof = str(target), order.relative(target)
    outcome.leftovers = [order.relative(mirror_folder(order.desk.folder, task.p))]
    outcome.keep = passed and task.p >= _SEARCHED_BELOW and not task.factors  # as evidence
    write_outcome(work.store.folder, outcome)
    return summary


def _cert_path(order: Order) -> Path:
    return order.desk.folder / f"M{order.task.p}.cert"


def read_cert_start(order: Order) -> int:
    path, p = _cert_path(order), order.task.p
    if not path.is_file():
        raise InputError(f"Its start value {path} is not there. AutoPrimeNet downloads it.")
    with explaining("read", path):
        whole = path.stat().st_size == (p + 7) // 8
        value = int.from_bytes(path.read_bytes(), "little") if whole else 0
    if not 0 < value < order.task.modulus.value:
        raise InputError(f"{path} is not a residue of M{p}. Delete it, to have it fetched again.")
    return value


def compute_cert(order: Order, driver: Driver) -> Fields:
    fresh = Fermat.start_from(order.task.modulus, read_cert_start(order))
    work = resume(Fermat, order.store, fresh, order.task.squarings, driver.setup)
    with suppress(Stopped):
        driver.finish(order.watched(work, driver))
    summary = _summary(order, driver, work)
    if work.done:
        fields = results.cert_fields(work.checked)
        summary |= {"status": "done", "sha3_hash": fields["sha3-hash"]}
        outcome = order.outcome(driver, summary, fields, work.checked.shift)
        outcome.leftovers = [_cert_path(order).name]  # AutoPrimeNet would use it again
        write_outcome(work.store.folder, outcome)
    return summary
