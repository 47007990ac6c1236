"""Take one task to its end: resume it, compute its outcome, and deliver that."""

import json
import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from prp import transfer
from prp.algorithms.fermat import Fermat
from prp.algorithms.lucas import Lucas
from prp.backends import Backend, choose_backend
from prp.bigint import mersenne, res64
from prp.delivery import deliver, free_proof_name
from prp.driver import Driver
from prp.errors import InputError, PrpError
from prp.exponent import require_count
from prp.files import results
from prp.files.atomic import explaining, make_folder
from prp.files.desk import Desk
from prp.files.heartbeat import beating
from prp.files.logfile import logging_to
from prp.files.outcome import Outcome, read_outcome, write_outcome
from prp.files.results import Fields
from prp.files.store import Store
from prp.files.workline import Line
from prp.pace import Progress
from prp.proving import Prover
from prp.stopping import Stopped
from prp.task import Setup, Task
from prp.watchers import AutoPrimeNetReport, InterimLog, mirror_folder
from prp.work import Work, resume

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
    factors: tuple[str, ...] = ()
    proof: str | None = None


@dataclass(frozen=True)
class Order:
    """A task, and the place that it came from."""

    task: Task
    desk: Desk
    line: Line | None = None
    takes_over: bool = False  # whether to go on from gpuOwl's or PRPLL's savefiles

    @property
    def store(self) -> Store:
        return Store(self.desk.folder, self.task.kind, self.task.p)

    @property
    def cert_start(self) -> Path:
        return self.desk.folder / f"M{self.task.p}.cert"

    @property
    def key(self) -> str:
        return json.dumps(asdict(replace(self.task, least_length=0)))


class _Computation:
    def __init__(self, order: Order, backend: Backend, setup: Setup) -> None:
        self._order, self._task, self._desk, self._setup = order, order.task, order.desk, setup
        self._store = order.store
        self._driver = Driver(backend, setup, self._desk.folder, self._store.folder)

    def _relative(self, path: Path) -> str:
        try:
            return os.path.relpath(path.absolute(), self._desk.folder.absolute())
        except ValueError:  # on another drive
            return str(path.absolute())

    def _watched(self, work: Work) -> Work:
        if self._setup.settings.log:
            work.watchers.append(InterimLog(work, self._setup.settings.log))
        if self._order.line:
            work.watchers.append(AutoPrimeNetReport(work, self._desk, self._driver.errors))
        return work

    def _summary(self, work: Work, resumed_from: int) -> Fields:
        last, info = work.latest, self._driver.info
        result = TestResult(
            *(last.p, last.kind, "stopped", last.iteration, res64(last.residue), resumed_from),
            *(info.backend, info.device, info.ring, info.length, self._driver.errors.total()),
            self._task.factors,
        )
        return asdict(result)

    def _outcome(self, summary: Fields, fields: Fields, shift: int = 0) -> Outcome:
        desk, line, driver = self._desk, self._order.line, self._driver
        fields |= results.run_fields(self._task, driver.info.length, shift, driver.errors)
        fields |= results.sender_fields(self._setup.settings, desk.layout)
        outcome = Outcome(self._order.key, summary, fields, self._relative(desk.results))
        if line:
            outcome.work, outcome.work_line = self._relative(desk.work), line.text
        outcome.leftovers.append(self._relative(mirror_folder(desk.folder, self._task.p)))
        return outcome

    def test(self) -> Fields:
        task, setup, driver = self._task, self._setup, self._driver
        algorithm = Lucas if task.kind == "ll" else Fermat
        if self._order.takes_over:
            transfer.take_over(self._desk.folder, self._store, driver)
        fresh = algorithm.start(task.p, 0, secrets.randbelow(task.p) if task.kind == "ll" else 0)
        work = resume(algorithm, self._store, fresh, algorithm.last_iteration(task.p), setup)
        resumed_from = work.latest.iteration
        with suppress(Stopped):
            prover = Prover(task, work, setup.settings) if task.kind == "prp" else None
            work.watchers += [prover] if prover else []
            driver.finish(self._watched(work))
            if work.done:
                return self._conclude(work, prover, resumed_from)
        return self._summary(work, resumed_from)

    def _conclude(self, work: Work, prover: Prover | None, resumed_from: int) -> Fields:
        task, last = self._task, work.checked
        if task.kind == "ll":
            passed, residue = Lucas.verdict(last)
        else:
            heed = self._setup.stop.raise_if_requested
            passed, residue = Fermat.verdict(task.p, last.residue, task.known, heed)
        fields = results.verdict_fields(task, passed, residue)
        log.info("%s: status %s, res64 %s.", task, fields["status"], res64(residue))
        target = None
        if built := prover and prover.prove(self._driver):
            target = free_proof_name(
                built.path, self._desk.proofs / f"{task.p}-{built.power}.proof"
            )
            fields["proof"] = {
                "version": 2,
                "power": built.power,
                "hashsize": 64,
                "md5": built.md5(),
            }
        summary = self._summary(work, resumed_from)
        summary |= {"status": fields["status"], "res64": res64(residue)}
        summary["proof"] = str(target) if target else None
        outcome = self._outcome(summary, fields, last.shift)
        outcome.proof = self._relative(target) if target else None
        outcome.evidence = passed and task.p >= _SEARCHED_BELOW and not task.factors
        write_outcome(self._store.folder, outcome)
        return summary

    def cert(self) -> Fields:
        task, path = self._task, self._order.cert_start
        fresh = Fermat.start_from(task.p, _read_cert_start(path, task.p))
        work = resume(Fermat, self._store, fresh, task.squarings, self._setup)
        resumed_from = work.latest.iteration
        with suppress(Stopped):
            self._driver.finish(self._watched(work))
        summary = self._summary(work, resumed_from)
        if work.done:
            fields = results.cert_fields(work.checked)
            summary |= {"status": "done", "sha3_hash": fields["sha3-hash"]}
            outcome = self._outcome(summary, fields, work.checked.shift)
            outcome.leftovers = [self._relative(path)]  # AutoPrimeNet would use it again
            write_outcome(self._store.folder, outcome)
        return summary


def _read_cert_start(path: Path, p: int) -> int:
    if not path.is_file():
        raise InputError(f"Its start value {path} is not there. AutoPrimeNet downloads it.")
    with explaining("read", path):
        whole = path.stat().st_size == (p + 7) // 8
        value = int.from_bytes(path.read_bytes(), "little") if whole else 0
    if not 0 < value < mersenne(p):
        raise InputError(f"{path} is not a residue of M{p}. Delete it, to have it fetched again.")
    return value


def choose_for(order: Order, setup: Setup) -> Backend:
    """Refuse a task that cannot start, before anything is written."""
    task = order.task
    if task.kind == "cert":
        _read_cert_start(order.cert_start, task.p)
    require_count(setup.settings.shift, "--shift", 0, task.p - 1)
    return choose_backend(task.p, setup.options, least_length=task.least_length)


def compute(order: Order, backend: Backend, setup: Setup) -> Fields:
    """Give a summary. Unless its status is "stopped", an outcome now waits in the locked store."""
    with beating(order.store.folder, str(order.task), str(backend)) as beat:

        def on_progress(progress: Progress) -> None:
            beat(progress)
            if setup.on_progress:
                setup.on_progress(progress)

        log.info("Starting %s.", order.task)
        computation = _Computation(order, backend, replace(setup, on_progress=on_progress))
        summary = computation.cert() if order.task.kind == "cert" else computation.test()
    if summary["status"] == "stopped":
        log.info("Stopped at iteration %d. The same command goes on.", summary["iterations"])
    return summary


def deliver_waiting(folder: Path, store: Store, setup: Setup) -> Outcome | None:
    if outcome := read_outcome(store.folder):
        deliver(folder, store, outcome, setup.stop)
    return outcome


@contextmanager
def keeping_a_log(folder: Path) -> Iterator[None]:
    make_folder(folder)
    with logging_to(folder):
        try:
            yield
        except PrpError as error:
            log.error("%s", error)
            raise


def run_order(order: Order, setup: Setup) -> Fields:
    """Run a task that was given on the command line."""
    backend, folder, store = choose_for(order, setup), order.desk.folder, order.store
    with store.locked(), keeping_a_log(folder):
        earlier = deliver_waiting(folder, store, setup)
        if earlier and earlier.task == order.key:
            return earlier.summary
        make_folder(store.folder)
        summary = compute(order, backend, setup)
        deliver_waiting(folder, store, setup)
        return summary
