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
from prp.files.checkpoint import Checkpoint, DamagedError
from prp.files.history import CHECKED
from prp.files.residues import Residues
from prp.files.taskfolder import TaskFolder
from prp.modulus import Modulus, res64
from prp.running.computation import resume
from prp.running.driver import Driver
from prp.running.settings import BLOCKS, Settings
from prp.running.watchers import CheckLog
from prp.system.stopping import Stop
from prp.worktypes.proving import Prover

_LL_BLOCK = 200  # an LL savefile names none

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class TransferResult:
    exponent: int
    kind: str
    iterations: int
    res64: str
    residues: int  # how many were copied for the proof
    file: str

    @staticmethod
    def of(state: State, residues: int, savefile: Path) -> "TransferResult":
        return TransferResult(
            exponent=state.modulus.exponent,
            kind=state.kind,
            iterations=state.iteration,
            res64=res64(state.residue),
            residues=residues,
            file=str(savefile),
        )


def _checked_ll_state(path: Path, header: owl.Header, residue: int, stop: Stop) -> State:
    start = Lucas.start(header.modulus, block=_LL_BLOCK)
    state = replace(start, iteration=header.iteration, residue=residue)
    try:
        check_not_stuck(state)
        stop.watch(lambda: check_jacobi(state), f"checking {path}")
    except ComputeError as error:
        raise InputError(f"{path} holds a wrong residue. {error}.") from None
    # A prime is announced only after its last stretch is replayed, so prp must run some itself.
    if state.iteration == Lucas.last_iteration(state.modulus):
        raise InputError(f"{path} holds a finished test. Give an earlier savefile.")
    return state


def _checked_prp_state(path: Path, header: owl.Header, product: int, driver: Driver) -> State:
    """Compute the residue from the Gerbicz product. It must match the res64 in the header."""
    raise_if_stopped = driver.settings.stop.raise_if_requested

    def recover(engine: Engine) -> int:
        residue = Fermat.residue_after(engine, product, header.block, raise_if_stopped)
        if residue and res64(residue) == header.res64:
            return residue
        # Blame the file only if the engine gives the same answer twice.
        if Fermat.residue_after(engine, product, header.block, raise_if_stopped) != residue:
            raise MismatchError("Two computations of the savefile's residue differ")
        raise InputError(f"{path} holds a wrong residue: it fails the Gerbicz check.")

    residue = driver.retrying(recover)
    start = Fermat.start(header.modulus, block=header.block)
    return replace(start, iteration=header.iteration, residue=residue, product=product)


def _import_residues(source: Path, state: State, driver: Driver) -> int:
    """Copy the proof residues up to the state's iteration, and give how many there were."""
    p = state.modulus.exponent
    residues = Residues(driver.folder.path, state.modulus)
    highest_power = proof.highest_power(p)
    found = set()
    for k in proof.points(p, highest_power):
        driver.settings.stop.raise_if_requested()
        path = source / str(k)
        if k <= state.iteration and path.is_file():
            if value := owl.read_residue(path, state.modulus):
                residues.write(k, value)
                found.add(k)
            else:
                log.warning("Leaving out %s, which is damaged.", path)
    if found:
        # The files do not give their power, so take the lowest that needs them all.
        powers = range(highest_power + 1)
        residues.record_power(next(n for n in powers if found <= set(proof.points(p, n))))
    return len(found)


def _import(path: Path, driver: Driver) -> TransferResult:
    header, body = owl.read_savefile(path)
    if header.kind == "ll":
        state = _checked_ll_state(path, header, body, driver.settings.stop)
        copied = 0
    else:
        state = _checked_prp_state(path, header, body, driver)
        copied = _import_residues(path.parent / "proof", state, driver)
    driver.ladder.inherit("gerbicz", header.errors)
    driver.folder.history.save(CHECKED, state, header.seconds)
    log.info("Took over %s, and %d proof residues. The originals stay.", path, copied)
    return TransferResult.of(state, copied, path)


def take_over(driver: Driver) -> None:
    """Import the furthest sound savefile in the work folder, if it is ahead of the checkpoints."""
    folder = driver.folder
    ahead = []
    for path in owl.find_savefiles(folder.work_folder, folder.modulus):
        try:
            header = owl.read_header(path)
        except InputError as error:
            log.warning("%s", error)
            continue
        same_test = (header.kind, header.modulus) == (folder.kind, folder.modulus)
        if same_test and header.iteration > folder.history.reached():
            ahead.append((header.iteration, path))
    for _, path in sorted(ahead, reverse=True):
        try:
            _import(path, driver)
            return
        except InputError as error:
            log.warning("%s", error)


def run_import(path: Path, work_folder: Path, settings: Settings) -> TransferResult:
    header = owl.read_header(path)
    backend = choose_backend(header.modulus, settings.options)
    if not header.iteration:
        raise InputError(f"{path} is at iteration 0, so it holds no work.")
    folder = TaskFolder(work_folder, header.kind, header.modulus)
    with folder.locked():
        reached = folder.history.reached()
        if reached > header.iteration:
            raise InputError(
                f"{folder.path} is already at iteration {reached}, past {path}. "
                "To go back, import into another --dir."
            )
        return _import(path, Driver(backend, settings, folder))


def _exportable_checkpoint(driver: Driver) -> Checkpoint:
    """Check any unchecked work. A PRP test also runs on to a block, where a savefile must fall."""
    modulus, is_prp = driver.folder.modulus, driver.folder.kind == "prp"
    algorithm = Fermat if is_prp else Lucas
    computation = resume(
        algorithm,
        driver.folder.history,
        driver.settings,
        start=algorithm.start(modulus),
        total=algorithm.last_iteration(modulus),
    )
    latest = computation.latest
    computation.end = latest.iteration
    if is_prp and latest.iteration:
        computation.end += latest.iterations_to_block
    if not 0 < computation.end < computation.total:
        raise InputError(f"{modulus} is at iteration {latest.iteration}: run it with `prp test`.")
    if computation.checked.iteration < computation.end:
        computation.watchers.append(CheckLog(computation))
        if is_prp:
            computation.watchers.append(Prover(computation))
        driver.finish(computation)
    return Checkpoint(computation.checked, computation.seconds_before)


def _export_residues(
    residues: Residues, state: State, target: Path, program: str, stop: Stop
) -> int:
    copied = 0
    for k in sorted(k for k in residues.iterations() if k <= state.iteration):
        stop.raise_if_requested()
        try:
            owl.write_residue(target / str(k), state.modulus, residues.read(k), program)
            copied += 1
        except DamagedError as error:
            log.warning("%s, so it stays behind.", error)
    return copied


def run_export(
    modulus: Modulus, work_folder: Path, settings: Settings, *, ll: bool, program: str, target: Path
) -> TransferResult:
    """Write a savefile into the work folder `target`. Without `ll`, a PRP test is preferred."""
    folders = [TaskFolder(work_folder, kind, modulus) for kind in (["ll"] if ll else ["prp", "ll"])]
    folder = next((folder for folder in folders if folder.history.reached()), None)
    if folder is None:
        raise InputError(f"There is no checkpoint in {folders[0].path}. Check P and --dir.")
    with folder.locked():
        driver = Driver(choose_backend(modulus, settings.options), settings, folder)
        checkpoint = _exportable_checkpoint(driver)
        state = checkpoint.state
        path = owl.savefile_path(target, state, program)
        if path.exists() and owl.read_header(path).iteration > state.iteration:
            raise InputError(f"{path} is further on than the export. Choose another --to.")
        residues = Residues(folder.path, modulus)
        copied = _export_residues(residues, state, path.parent / "proof", program, settings.stop)
        errors = driver.errors.total()
        owl.write_savefile(path, state, program, errors=errors, seconds=checkpoint.seconds)
    _warn_of_obstacles(path, state, residues.recorded_power())
    return TransferResult.of(state, copied, path)


def _warn_of_obstacles(path: Path, state: State, power: int | None) -> None:
    if state.kind == "prp" and state.block not in BLOCKS:
        log.warning("PRPLL cannot go on with this test's block of %d.", state.block)
    unverified = path.with_name(f"{state.modulus.exponent}-unverified.prp")
    if unverified.exists():
        log.warning("PRPLL prefers %s to the export. Move that file away.", unverified)
    if power:
        log.info("To keep the proof, go on with -proof %d.", power)
