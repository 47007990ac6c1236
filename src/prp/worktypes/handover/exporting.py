"""Hand a test over to gpuOwl or PRPLL, with its proof residues."""

import logging
from pathlib import Path

from prp.algorithms.base import State
from prp.algorithms.lucas import Lucas
from prp.algorithms.squarings import PRP, PrpSquarings
from prp.errors import InputError
from prp.files.checkpoint import Checkpoint, DamagedError
from prp.files.foreign import owl
from prp.files.taskfolder import TaskFolder
from prp.modulus import SpecialModulus
from prp.names import require_mersenne
from prp.running.computation import resume
from prp.running.context import Context
from prp.running.driver import Driver
from prp.running.settings import BLOCKS
from prp.running.watchers import CheckLog
from prp.system.disk import make_folder
from prp.system.stopping import Stop
from prp.worktypes.handover import TransferResult
from prp.worktypes.proof.proving import Prover
from prp.worktypes.proof.residues import Residues

log = logging.getLogger(__name__)


def _exportable_checkpoint(folder: TaskFolder, driver: Driver) -> Checkpoint:
    """Check any unchecked work. A PRP test also runs on to a block, where a savefile must fall."""
    modulus, is_prp = folder.modulus, folder.kind == "prp"
    algorithm = PrpSquarings if is_prp else Lucas
    computation = resume(
        algorithm,
        folder.history,
        driver.context,
        start=algorithm.start(modulus),
        total=algorithm.last_iteration(modulus),
    )
    latest = computation.latest
    if latest.origin is not None:
        raise InputError(
            f"{modulus} cannot be exported: gpuOwl's savefile needs a Gerbicz product from "
            "iteration 0, and this test went on from a bare residue. Finish it with prp."
        )
    computation.end = latest.iteration
    if is_prp and latest.iteration:
        computation.end += latest.iterations_to_block
    if not 0 < computation.end < computation.total:
        raise InputError(f"{modulus} is at iteration {latest.iteration}: run it with `prp test`.")
    if computation.checked.iteration < computation.end:
        computation.watchers.append(CheckLog(computation))
        if is_prp:
            computation.watchers.append(Prover(computation, folder.path))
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
    modulus: SpecialModulus,
    work_folder: Path,
    context: Context,
    *,
    ll: bool,
    program: str,
    target: Path,
) -> TransferResult:
    """Write a savefile into the work folder `target`. Without `ll`, a PRP test is preferred."""
    require_mersenne(modulus, "An export", "PRPLL and gpuOwl cannot test it.")
    folders = [TaskFolder(work_folder, kind, modulus) for kind in (["ll"] if ll else ["prp", "ll"])]
    folder = next((folder for folder in folders if folder.history.reached()), None)
    if folder is None:
        raise InputError(f"There is no checkpoint in {folders[0].path}. Check P and --dir.")
    with folder.locked():
        driver = Driver(context.settings.backend_for(modulus), context, folder)
        checkpoint = _exportable_checkpoint(folder, driver)
        state = checkpoint.state
        path = owl.savefile_path(target, state, program)
        if path.exists() and owl.open_savefile(path).iteration > state.iteration:
            raise InputError(f"{path} is further on than the export. Choose another --to.")
        make_folder(path.parent)
        residues = Residues(folder.path, modulus)
        copied = _export_residues(residues, state, path.parent / "proof", program, context.stop)
        errors = driver.errors.total()
        owl.write_savefile(path, state, program, errors=errors, seconds=checkpoint.seconds)
    _warn_of_obstacles(path, state, residues.recorded_power())
    return TransferResult.of(state, copied, path)


def _warn_of_obstacles(path: Path, state: State, power: int | None) -> None:
    if state.unvouched:
        log.warning(
            "Nothing vouched for the first %d iterations, and the savefile cannot say so.",
            state.unvouched,
        )
    if state.kind == PRP and state.block not in BLOCKS:
        log.warning("PRPLL cannot go on with this test's block of %d.", state.block)
    unverified = path.with_name(f"{state.modulus.exponent}-unverified.prp")
    if unverified.exists():
        log.warning("PRPLL prefers %s to the export. Move that file away.", unverified)
    if power:
        log.info("To keep the proof, go on with -proof %d.", power)
