"""Take stage 1 of P-1 over from Prime95 or GMP-ECM, and hand it to GMP-ECM."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import gmpy2

from prp.algorithms.base import State
from prp.algorithms.pm1 import stage1
from prp.algorithms.pm1.bounds import LARGEST_B1
from prp.algorithms.pm1.stage1 import STAGE_1, Stage1, exponent_length
from prp.algorithms.powers import power
from prp.errors import InputError, PrpError
from prp.files.foreign import ecm, prime95pm1
from prp.files.foreign.savefile import ForeignStage1
from prp.files.history import CHECKED, History
from prp.files.taskfolder import TaskFolder
from prp.modulus import SpecialModulus, res64
from prp.reference import BigintEngine
from prp.system.disk import make_folder
from prp.system.stopping import Stop
from prp.worktypes.handover import TransferResult

_KIND = "pm1"
_BLOCK = 500  # of the Gerbicz-Li check

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Stage1Transfer(TransferResult):
    b1: int
    known: str = "1"  # the product of the factors that the other program had divided out


def _transfer(state: State, b1: int, path: Path, known: int = 1) -> Stage1Transfer:
    return Stage1Transfer(
        exponent=state.modulus.exponent,
        kind=_KIND,
        iterations=state.iteration,
        res64=res64(state.residue),
        residues=0,
        file=str(path),
        number=str(state.modulus),
        b1=b1,
        known=gmpy2.digits(known),
    )


def _own_residue(foreign: ForeignStage1) -> int:
    modulus, residue, known = foreign.modulus, foreign.residue, foreign.known
    if known > 1:
        # The residue means nothing modulo the known factors. As 1, it has them found again.
        cofactor = gmpy2.mpz(modulus.value) // known
        known //= gmpy2.gcd(known, gmpy2.powmod(cofactor, known.bit_length(), known))
        residue += cofactor * ((1 - residue) * gmpy2.invert(cofactor, known) % known)
    engine = BigintEngine(modulus)
    missing = 1 if foreign.has_factor_step else modulus.factor_step
    return engine.read(power(engine, engine.load(residue), missing))


def _state_of(foreign: ForeignStage1) -> State:
    modulus, b1, path = foreign.modulus, foreign.b1, foreign.path
    if not 2 <= b1 <= (stage1.LONGEST_LEG if foreign.iteration else LARGEST_B1):
        raise InputError(f"{path} has B1 = {b1}, from which prp cannot go on.")
    end = exponent_length(modulus, b1)
    if (foreign.iteration or 0) > end or not modulus.reduce(foreign.residue):
        raise InputError(f"{path} is damaged: it cannot hold a stage 1 with B1 = {b1}.")
    return Stage1.taken_over(modulus, foreign.iteration or end, _own_residue(foreign), _BLOCK)


def _adopt(state: State, b1: int, folder: TaskFolder) -> bool:
    """Save the state, unless the folder's own stage 1 with this bound has got as far."""
    history = folder.stage_history("stage1", b1)
    is_ahead = state.iteration > history.reached()
    if is_ahead:
        history.save(CHECKED, state, seconds=0)
    return is_ahead


def take_over_stage_1(folder: TaskFolder) -> None:
    """Import the newest sound savefile of Prime95 in the work folder, if it is ahead."""
    for path in prime95pm1.find_paths(folder.work_folder, folder.modulus):
        try:
            foreign = prime95pm1.read_savefile(path)
            if foreign.modulus.exponent != folder.modulus.exponent:
                raise InputError(f"{path} is damaged: its header is for {foreign.modulus}.")
            if foreign.modulus != folder.modulus:  # 2^n - 1 and 2^n + 1 have the same names
                continue
            state = _state_of(foreign)
        except PrpError as error:
            log.warning("%s", error)
            continue
        if _adopt(state, foreign.b1, folder):
            log.info("Took over stage 1 with B1 = %d from %s, which stays.", foreign.b1, path)
        return


def holds_stage_1(path: Path) -> bool:
    return prime95pm1.is_savefile(path) or ecm.is_resume_file(path)


def import_stage_1(path: Path, work_folder: Path, stop: Stop) -> Iterator[Stage1Transfer]:
    """A file of GMP-ECM may hold several."""
    is_prime95 = prime95pm1.is_savefile(path)
    for foreign in [prime95pm1.read_savefile(path)] if is_prime95 else ecm.read_resume_file(path):
        state = stop.watch(partial(_state_of, foreign), f"reading {path}")
        make_folder(work_folder)
        folder = TaskFolder(work_folder, _KIND, foreign.modulus)
        with folder.locked():
            folder.reuse_ended_stages()
            if not _adopt(state, foreign.b1, folder):
                log.info("prp's own stage 1 with B1 = %d has got as far, and is kept.", foreign.b1)
        yield _transfer(state, foreign.b1, path, foreign.known)


def export_stage_1(modulus: SpecialModulus, work_folder: Path, target: Path) -> Stage1Transfer:
    """Write the finished stage 1 with the largest B1 into the folder `target`."""
    folder = TaskFolder(work_folder, _KIND, modulus)
    paths = [*folder.path.glob("stage1-*"), *folder.ended_path.glob("stage1-*")]
    named = ((re.fullmatch(r"stage1-([0-9]+)", path.name), path) for path in paths)
    for b1, path in sorted(((int(match[1]), path) for match, path in named if match), reverse=True):
        if state := History(path, modulus).checked_at(STAGE_1, exponent_length(modulus, b1)):
            make_folder(target)
            file = target / f"{modulus.file_name}.save"
            ecm.write_resume_file(file, modulus, b1, state.residue)
            return _transfer(state, b1, file)
    raise InputError(
        f"{modulus} has no finished stage 1 of P-1 in {folder.path.parent}. "
        "Run `prp factor` first, or check --dir."
    )
