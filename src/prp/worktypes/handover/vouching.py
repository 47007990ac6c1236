"""Test the iteration that another program's savefile claims to be at.

With a wrong iteration a test passes every check, and ends with a wrong residue. The other
program's files show only what that program believed. So they can refute a claim, but only prp's own
computation can vouch for it.
"""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

from prp.algorithms import proof
from prp.algorithms.lucas import Lucas
from prp.algorithms.squarings import PrpSquarings
from prp.errors import InputError
from prp.files.foreign.owllog import logged_iterations
from prp.files.foreign.savefile import Savefile
from prp.files.history import CHECKED, History
from prp.modulus import res64
from prp.running.driver import Driver
from prp.running.replay import replay, squared

# A replay may cost this share of the whole test, or else this many iterations times the exponent,
# which take a few seconds.
_REPLAY_SHARE, _CHEAP_REPLAY = 1 / 200, 2**32

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Witness:
    """Another residue of the same test, with its iteration."""

    name: str
    iteration: int
    read: Callable[[], int | None]  # gives None if it turns out to be damaged


def affordable_replay(p: int) -> int:
    """Give the most iterations that are computed only to test a savefile."""
    return max(int(p * _REPLAY_SHARE), _CHEAP_REPLAY // p)


def _own_witnesses(savefile: Savefile, history: History) -> list[Witness]:
    """List the residues that depend on nothing that is in doubt."""
    start = (PrpSquarings if savefile.kind == "prp" else Lucas).start(savefile.modulus)
    witnesses = [Witness("the start of the test", 0, lambda: start.residue)]
    checkpoint = history.newest(start.kind, CHECKED, 1, savefile.iteration)
    if checkpoint and not checkpoint.state.unvouched:
        state = checkpoint.state
        witnesses.append(Witness("prp's own checkpoint", state.iteration, lambda: state.residue))
    return witnesses


def _proof_witnesses(savefile: Savefile) -> list[Witness]:
    return [
        Witness(f"the proof residue in {path}", k, partial(savefile.read_proof_residue, k))
        for k, path in savefile.proof_residues().items()
    ]


def _lucas_after(residue: int, count: int, driver: Driver) -> int:
    """Take `count` steps of Lucas-Lehmer from a residue."""
    start = replace(Lucas.start(driver.modulus), residue=residue, origin=residue)
    return replay(Lucas, start, count, driver)


def _ask_nearest(
    witnesses: Iterable[Witness], savefile: Savefile, residue: int, driver: Driver
) -> str | None:
    """Replay the stretch between the savefile and the nearest witness. Give that one's name."""

    def distance(witness: Witness) -> int:
        return abs(witness.iteration - savefile.iteration)

    advance = squared if savefile.kind == "prp" else _lucas_after
    for witness in sorted(witnesses, key=distance):
        if distance(witness) > affordable_replay(savefile.modulus.exponent):
            break
        if other := witness.read():
            name = f"{witness.name} (iteration {witness.iteration})"
            log.debug("Comparing %s with %s.", savefile.path, name)
            is_before = witness.iteration <= savefile.iteration
            earlier, later = (other, residue) if is_before else (residue, other)
            if advance(earlier, distance(witness), driver) != later:
                raise InputError(
                    f"{savefile.path} is refused: it claims iteration {savefile.iteration}, "
                    f"which disagrees with {name}."
                )
            return name
    return None


def _require_residues_to_keep_up(savefile: Savefile) -> None:
    """Every proof needs the residue half way through the test.

    A claim that jumps over it would end the proof, which could then not expose the claim.
    """
    if savefile.proof_parts == 1 and (residues := savefile.proof_residues()):
        last = max(residues)
        if last < proof.spans(savefile.modulus.exponent, 1)[1] <= savefile.iteration:
            raise InputError(
                f"{savefile.path} is refused: it claims iteration {savefile.iteration}, but its "
                f"proof residues end at {last}. If the later ones were lost, move away the rest "
                f"of {residues[last].parent} too."
            )


def _require_the_log_to_agree(savefile: Savefile, residue: int) -> None:
    """gpuOwl and PRPLL log residues with their iterations, in the folder above the savefile's."""
    logged = logged_iterations(
        savefile.path.absolute().parent.parent, savefile.modulus, res64(residue)
    )
    if logged and savefile.iteration not in logged:
        iteration, path = logged.popitem()
        raise InputError(
            f"{savefile.path} is refused: it claims iteration {savefile.iteration}, "
            f"but {path} has its residue at iteration {iteration}."
        )


def find_voucher(
    savefile: Savefile,
    residue: int,
    other_savefiles: Iterable[Witness],
    history: History,
    driver: Driver,
) -> str | None:
    """Name a residue of prp's own that leads to this one at the claimed iteration, if one is near.

    Raise InputError if any evidence is against the claim.
    """
    ask = partial(_ask_nearest, savefile=savefile, residue=residue, driver=driver)
    if voucher := ask(_own_witnesses(savefile, history)):
        return voucher
    _require_the_log_to_agree(savefile, residue)
    if not ask(_proof_witnesses(savefile)):
        _require_residues_to_keep_up(savefile)
        # At the same iteration is the file itself or a copy, which would agree with any claim.
        ask(other for other in other_savefiles if other.iteration != savefile.iteration)
    return None
