"""Move a test from or to gpuOwl and PRPLL, with its proof residues."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

from prp.algorithms import proof
from prp.algorithms.base import State
from prp.algorithms.fermat import Fermat
from prp.algorithms.lucas import Lucas, check_jacobi, check_not_stuck
from prp.backends import choose_backend
from prp.engine import Engine
from prp.errors import ComputeError, InputError, MismatchError
from prp.files import owl
from prp.files.checkpoint import DamagedError
from prp.files.residues import Residues
from prp.files.store import CHECKED, Store
from prp.modulus import Modulus, res64, with_prime_exponent
from prp.running.computation import resume
from prp.running.driver import Driver
from prp.running.task import BLOCKS, Setup, Task
from prp.running.watchers import owl_header
from prp.system.stopping import Stop
from prp.worktypes.proving import Prover

_LL_BLOCK = 200

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TransferResult:
    exponent: int
    kind: str
    iterations: int
    res64: str
    residues: int  # moved along, for the proof
    file: str


def _checked_state(path: Path, header: owl.Header, value: int, driver: Driver) -> State:
    p, k, stop = header.p, header.iteration, driver.setup.stop
    if header.kind == "ll":
        state = replace(Lucas.start(Modulus(p), _LL_BLOCK, 0), iteration=k, residue=value)
        try:
            check_not_stuck(state)
            stop.watch(lambda: check_jacobi(state), f"checking {path}")
        except ComputeError as error:
            raise InputError(f"{path} holds a wrong residue. {error}.") from None
        if k == p - 2:  # a verdict needs a last stretch that prp can replay
            raise InputError(f"{path} holds a finished test. Give an earlier savefile.")
        return state

    def rebuild(engine: Engine) -> int:
        residue = Fermat.residue_after(engine, value, header.block, stop.raise_if_requested)
        if residue and res64(residue) == header.res64:
            return residue
        if Fermat.residue_after(engine, value, header.block, stop.raise_if_requested) != residue:
            raise MismatchError("Two computations of the savefile's residue differ")
        raise InputError(f"{path} holds a wrong residue: it fails the Gerbicz check.")

    return State("prp", Modulus(p), k, driver.retrying(rebuild), header.block, product=value)


def _import_residues(source: Path, state: State, store: Store, stop: Stop) -> int:
    p, residues = state.modulus.exponent, Residues(store.folder, state.modulus.exponent)
    powers = range(proof.highest_power(p) + 1)
    found = set()
    for k in proof.points(p, powers[-1]):
        stop.raise_if_requested()
        if k <= state.iteration and (source / str(k)).is_file():
            if value := owl.read_residue(source / str(k), p):
                residues.write(k, value)
                found.add(k)
            else:
                log.warning("Leaving out %s, which is damaged.", source / str(k))
    if found:
        residues.record_power(next(n for n in powers if found <= set(proof.points(p, n))))
    return len(found)


def _import(path: Path, store: Store, driver: Driver) -> TransferResult:
    header, value = owl.read_savefile(path)
    state, moved = _checked_state(path, header, value, driver), 0
    if state.kind == "prp":
        moved = _import_residues(path.parent / "proof", state, store, driver.setup.stop)
    driver.ladder.inherit("gerbicz", header.errors)
    store.save(CHECKED, state, header.seconds)
    log.info("Took over %s, and %d proof residues. The originals stay.", path, moved)
    return TransferResult(
        state.modulus.exponent, state.kind, state.iteration, res64(state.residue), moved, str(path)
    )


def take_over(folder: Path, store: Store, driver: Driver) -> None:
    """Import the furthest sound savefile in the work folder, if it is ahead of the checkpoints."""
    ahead = []
    for path in owl.find_savefiles(folder, store.p):
        try:
            header = owl.read_header(path)
        except InputError as error:
            log.warning("%s", error)
            continue
        if (header.kind, header.p) == (store.kind, store.p) and header.iteration > store.reached():
            ahead.append((header.iteration, path))
    for _, path in sorted(ahead, reverse=True):
        try:
            _import(path, store, driver)
            return
        except InputError as error:
            log.warning("%s", error)


def run_import(path: Path, folder: Path, setup: Setup) -> TransferResult:
    header = owl.read_header(path)
    backend, store = (
        choose_backend(Modulus(header.p), setup.options),
        Store(folder, header.kind, header.p),
    )
    if not header.iteration:
        raise InputError(f"{path} is at iteration 0, so it holds no work.")
    with store.locked():
        if store.reached() > header.iteration:
            raise InputError(
                f"{store.folder} is already at iteration {store.reached()}, past {path}. "
                "To go back, import into another --dir."
            )
        return _import(path, store, Driver(backend, setup, folder, store.folder))


def _exportable_state(store: Store, driver: Driver) -> tuple[State, float]:
    """Their PRP savefiles fall on a block, so run on to the next one. Check all that is new."""
    algorithm, setup = Lucas if store.kind == "ll" else Fermat, driver.setup
    total = algorithm.last_iteration(Modulus(store.p))
    work = resume(algorithm, store, algorithm.start(Modulus(store.p), 0, 0), total, setup)
    start = work.latest
    work.end = start.iteration
    if store.kind == "prp" and start.iteration:
        work.end += -start.iteration % start.block
    if not 0 < work.end < total:
        raise InputError(f"M{store.p} is at iteration {start.iteration}: run it with `prp test`.")
    if work.checked.iteration < work.end:
        if store.kind == "prp":
            work.watchers.append(Prover(Task("prp", store.p), work, setup.settings))
        driver.finish(work)
    return work.checked, work.seconds_before


def run_export(
    p: int, kind: str | None, program: str, folder: Path, target: Path, setup: Setup
) -> TransferResult:
    stores = [
        Store(folder, one, with_prime_exponent(p).exponent)
        for one in ([kind] if kind else ["prp", "ll"])
    ]
    store = next((store for store in stores if store.reached()), None)
    if store is None:
        raise InputError(f"There is no checkpoint in {stores[0].folder}. Check P and --dir.")
    with store.locked():
        driver = Driver(choose_backend(Modulus(p), setup.options), setup, folder, store.folder)
        state, seconds = _exportable_state(store, driver)
        header, value = owl_header(state, driver.errors, seconds)
        path, residues, moved = (
            owl.savefile_path(target, header, program),
            Residues(store.folder, p),
            0,
        )
        if path.exists() and owl.read_header(path).iteration > state.iteration:
            raise InputError(f"{path} is further on than the export. Choose another --to.")
        for k in sorted(k for k in residues.iterations() if k <= state.iteration):
            setup.stop.raise_if_requested()
            try:
                owl.write_residue(path.parent / f"proof/{k}", p, residues.read(k), program)
                moved += 1
            except DamagedError as error:
                log.warning("%s, so it stays behind.", error)
        owl.write_savefile(path, header, value, program)
    _warn_of_obstacles(path, state, residues.recorded_power())
    return TransferResult(p, state.kind, state.iteration, res64(state.residue), moved, str(path))


def _warn_of_obstacles(path: Path, state: State, power: int | None) -> None:
    if state.kind == "prp" and state.block not in BLOCKS:
        log.warning("PRPLL cannot go on with this test's block of %d.", state.block)
    if (unverified := path.with_name(f"{state.modulus.exponent}-unverified.prp")).exists():
        log.warning("PRPLL prefers %s to the export. Move that file away.", unverified)
    if power:
        log.info("To keep the proof, go on with -proof %d.", power)
