"""Take over a test from gpuOwl, PRPLL or Prime95, with its proof residues."""

import logging
import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from prp.algorithms.base import State
from prp.algorithms.lucas import Lucas, check_jacobi, check_not_stuck
from prp.algorithms.squarings import PrpSquarings
from prp.engine import Engine
from prp.errors import InputError, JacobiError, MismatchError, PrpError, StuckError
from prp.files.foreign.finding import find_savefiles, open_savefile
from prp.files.foreign.prime95folder import require_prime95_stopped
from prp.files.foreign.savefile import GerbiczProduct, Savefile, UncheckedResidue
from prp.files.gimps.proof import REFUTED_NAME
from prp.files.history import CHECKED
from prp.files.taskfolder import TaskFolder
from prp.modulus import res64
from prp.running.context import Context
from prp.running.driver import Driver
from prp.running.replay import prp_state_at, squared
from prp.system.disk import make_folder
from prp.system.helper import run_in_helper
from prp.worktypes.handover import TransferResult, vouching
from prp.worktypes.handover.begunproof import import_proof
from prp.worktypes.proof.residues import Residues

INLINE_JACOBI_BITS = 1_000_000  # a Jacobi symbol this small takes less than starting a helper

log = logging.getLogger(__name__)


class _FailedCheckError(InputError):
    """A savefile's latest residue is wrong, but an earlier one in it may be sound."""


def _checked_ll_state(savefile: Savefile, residue: int, driver: Driver) -> State:
    start = Lucas.start(savefile.modulus, driver.choose_block(savefile.modulus.exponent))
    state = replace(start, iteration=savefile.iteration, residue=residue)
    try:
        check_not_stuck(state)
        if state.modulus.exponent > INLINE_JACOBI_BITS:
            log.debug("Taking the Jacobi symbol of %s.", savefile.path)
            run_in_helper(partial(check_jacobi, state), driver.stop)
        else:
            check_jacobi(state)
    except (JacobiError, StuckError) as error:
        raise InputError(f"{savefile.path} holds a wrong residue. {error}.") from None
    return state


def _state_from_product(savefile: Savefile, product: GerbiczProduct, driver: Driver) -> State:
    def residue_after(engine: Engine) -> int:
        raise_if_stopped = driver.stop.raise_if_requested
        return PrpSquarings.residue_after(engine, product.value, product.block, raise_if_stopped)

    def recover(engine: Engine) -> int:
        residue = residue_after(engine)
        if residue and res64(residue) == product.res64:
            return residue
        # Blame the file only if the engine gives the same answer twice.
        if residue_after(engine) != residue:
            raise MismatchError("Two computations of the savefile's residue differ")
        raise InputError(f"{savefile.path} holds a wrong residue: it fails the Gerbicz check.")

    start = PrpSquarings.start(savefile.modulus, product.block)
    residue = driver.retrying(recover)
    return replace(start, iteration=savefile.iteration, residue=residue, product=product.value)


def _checked_value(savefile: Savefile, residue: UncheckedResidue, driver: Driver) -> int:
    """Finish the other program's check. If that would take long, only a proof can vouch."""
    p = savefile.modulus.exponent
    longest_gerbicz_check = 2 * math.isqrt(p)
    if residue.squarings <= max(vouching.affordable_replay(p), longest_gerbicz_check):
        log.debug("Finishing the error check that %s was saved in.", savefile.path)
        if not residue.passes(partial(squared, driver=driver)):
            raise _FailedCheckError(
                f"{savefile.path} fails its own error check at iteration {savefile.iteration}, "
                "so prp does not go on from there."
            )
    return residue.value


def _read_state(savefile: Savefile, driver: Driver) -> State:
    """Read the file, and check all that can be checked without trusting its iteration."""
    p = savefile.modulus.exponent
    # prp must run some iterations itself. An LL prime, for one, is confirmed by replaying them.
    if savefile.iteration >= (p - 2 if savefile.kind == "ll" else p):
        raise InputError(f"{savefile.path} holds a finished test. Give an earlier savefile.")
    body = savefile.read_body()
    if isinstance(body, GerbiczProduct):
        return _state_from_product(savefile, body, driver)
    if isinstance(body, UncheckedResidue):
        body = _checked_value(savefile, body, driver)
    if savefile.kind == "ll":
        return _checked_ll_state(savefile, body, driver)
    if not body:
        raise InputError(f"{savefile.path} holds a wrong residue: it is zero.")
    return prp_state_at(savefile.iteration, body, driver.choose_block(p), driver)


def _as_witness(savefile: Savefile, driver: Driver) -> vouching.Witness:
    def read() -> int | None:
        with suppress(InputError):
            return _read_state(savefile, driver).residue
        return None

    return vouching.Witness(str(savefile.path), savefile.iteration, read)


def _import(
    savefile: Savefile, others: Iterable[Savefile], folder: TaskFolder, driver: Driver
) -> TransferResult:
    path, state = savefile.path, _read_state(savefile, driver)
    witnesses = [_as_witness(other, driver) for other in others if other.is_self_checked]
    voucher = vouching.find_voucher(savefile, state.residue, witnesses, folder.history, driver)
    copied = import_proof(savefile, folder, driver) if savefile.kind == "prp" else 0
    if voucher:
        log.info("Iteration %d of %s is vouched for by %s.", state.iteration, path, voucher)
    else:
        state = replace(state, unvouched=state.iteration)
        gets_a_proof = Residues(folder.path, savefile.modulus).recorded_power()
        log.log(
            logging.INFO if gets_a_proof else logging.WARNING,
            "Nothing vouches for iteration %d of %s. Unless a proof does, the result will say so.",
            state.iteration,
            path,
        )
    # PrimeNet compares the shifts of a test and its double check, so the test keeps its own.
    first_shift = (
        state.modulus.shift_after(savefile.shift, -state.iteration) if savefile.shift else 0
    )
    state = replace(state, first_shift=first_shift)
    for kind, count in savefile.errors.items():
        driver.ladder.inherit(kind, count)
    folder.history.save(CHECKED, state, savefile.seconds)
    log.info("Took over %s, and %d proof residues. The originals stay.", path, copied)
    return TransferResult.of(state, copied, path)


def _warn(error: PrpError) -> None:
    log.warning("%s", error)


def take_over(folder: TaskFolder, driver: Driver) -> None:
    """Import the furthest sound savefile in the work folder, if it is ahead of the checkpoints."""
    if (folder.path / REFUTED_NAME).exists():  # the savefile may be what spoilt that proof
        return
    untried = find_savefiles(folder, refuse=_warn)
    while untried and untried[0].iteration > folder.history.reached():
        savefile = untried.pop(0)
        try:
            _import(savefile, untried, folder, driver)
            return
        except InputError as error:
            _warn(error)
            if isinstance(error, _FailedCheckError) and savefile.last_checked:
                untried.append(savefile.last_checked)
                untried.sort(key=lambda one: one.iteration, reverse=True)


def run_import(path: Path, work_folder: Path, context: Context) -> TransferResult:
    savefile = open_savefile(path)
    require_prime95_stopped(path.parent)
    backend = context.settings.backend_for(savefile.modulus)
    if not savefile.iteration:
        raise InputError(f"{path} is at iteration 0, so it holds no work.")
    make_folder(work_folder)
    folder = TaskFolder(work_folder, savefile.kind, savefile.modulus)
    with folder.locked():
        reached = folder.history.reached()
        if reached > savefile.iteration:
            raise InputError(
                f"{folder.path} is already at iteration {reached}, past {path}. "
                "To go back, import into another --dir."
            )
        its_home = TaskFolder(path.absolute().parent.parent, savefile.kind, savefile.modulus)
        others = find_savefiles(its_home, refuse=lambda _: None)
        driver = Driver(backend, context, folder)
        try:
            return _import(savefile, others, folder, driver)
        except _FailedCheckError as error:
            if not savefile.last_checked or savefile.last_checked.iteration < reached:
                raise
            _warn(error)
            return _import(savefile.last_checked, others, folder, driver)
