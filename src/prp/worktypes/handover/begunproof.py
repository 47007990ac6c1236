"""Take over what another program has kept for a test's proof, or say why that proof is lost."""

import logging

from prp.algorithms import proof
from prp.errors import InputError
from prp.files.foreign.savefile import Savefile
from prp.files.taskfolder import TaskFolder
from prp.running.driver import Driver
from prp.worktypes.proof.proving import fate_of_proof, wanted_power
from prp.worktypes.proof.residues import Residues
from prp.worktypes.proof.verifying import part_holds

log = logging.getLogger(__name__)


def _copy_finished_parts(savefile: Savefile, residues: Residues, driver: Driver) -> int:
    """Give how many there are. They are verified now, since nothing could mend them later."""
    begun = savefile.begun_proof()
    if begun is None:
        return 0
    for part in range(begun.finished_parts):
        if not part_holds(begun, part, driver):
            raise InputError(f"Part {part + 1} of {begun.path} does not pass verification")
        for index in range(begun.power + 1):
            residues.write_part(part, index, begun.residue(index, part))
    return begun.finished_parts


def _copy_residues(
    savefile: Savefile, layout: proof.Layout, residues: Residues, driver: Driver
) -> int:
    powers = range(proof.highest_power(layout.span) + 1)
    useful = set(layout.points(powers[-1]))
    listed = {k: path for k, path in savefile.proof_residues().items() if k in useful}
    needs_some = any(k <= savefile.iteration for k in layout.points(savefile.proof_power))
    if not listed and (needs_some or not savefile.proof_power):
        raise InputError(f"{savefile.path} came without residues for a proof")
    copied = 0
    for k in sorted(k for k in listed if k <= savefile.iteration):
        driver.stop.raise_if_requested()
        if value := savefile.read_proof_residue(k):
            residues.write(k, value)
            copied += 1
        else:
            log.warning("Leaving out residue %d in %s, which is damaged.", k, listed[k])
    # gpuOwl's files do not give their power, so take the lowest that needs them all.
    enough = (power for power in powers if listed.keys() <= set(layout.points(power)))
    residues.record_layout(layout)
    residues.record_power(savefile.proof_power or next(enough))
    return copied


def _make_do_without(savefile: Savefile, cause: str, residues: Residues, driver: Driver) -> None:
    """Settle for a power that needs none of the residues that are lacking."""
    layout, saved = residues.layout(), residues.iterations()
    begun_with = residues.recorded_power() or savefile.proof_power or None
    power = wanted = wanted_power(savefile.modulus, driver.settings, begun_with, layout)
    while any(k <= savefile.iteration and k not in saved for k in layout.points(power)):
        power -= 1
    if power < wanted:
        log.warning("%s, so %s.", cause, fate_of_proof(power))
    if wanted:
        residues.record_power(power)


def import_proof(savefile: Savefile, folder: TaskFolder, driver: Driver) -> int:
    """Copy the proof residues up to the savefile's iteration, and give how many there were."""
    residues = Residues(folder.path, savefile.modulus)
    try:
        finished = _copy_finished_parts(savefile, residues, driver)
        layout = proof.Layout(savefile.modulus.exponent, savefile.proof_parts, finished)
        return _copy_residues(savefile, layout, residues, driver)
    except InputError as error:
        _make_do_without(savefile, str(error), residues, driver)
        return 0
