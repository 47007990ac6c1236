"""Compute a stretch of iterations on the side, with the usual checks, to compare with a claim."""

import shutil
from collections.abc import Callable
from dataclasses import replace

from prp.algorithms.base import Algorithm, State
from prp.algorithms.squarings import PrpSquarings
from prp.engine import Engine
from prp.errors import MismatchError
from prp.running.computation import resume
from prp.running.driver import Driver

_STAGE = "verification"


def replay(
    open_algorithm: Callable[[Engine, State], Algorithm], start: State, count: int, driver: Driver
) -> int:
    """Give the residue that comes `count` iterations after a state.

    The checkpoints go into a subfolder of the task, so that a stop loses nothing.
    """
    if not count:
        return start.residue
    # These flags are meant for the task's own iterations.
    settings = replace(driver.settings, iters=None, stop_after=None, shift=None)
    history = driver.stage_history(start.kind.name)
    computation = resume(
        open_algorithm,
        history,
        replace(driver.context, settings=settings),
        start=start,
        total=start.iteration + count,
        stage=_STAGE,
    )
    driver.finish(computation)
    if history:
        shutil.rmtree(history.folder, ignore_errors=True)
    return computation.checked.residue


def squared(residue: int, count: int, driver: Driver) -> int:
    """Square a residue, which must not be zero, `count` times."""
    return replay(PrpSquarings, PrpSquarings.start_from(driver.modulus, residue), count, driver)


def claim_holds(claim: Callable[[Engine], tuple[int, int]], count: int, driver: Driver) -> bool:
    """Tell whether `count` squarings lead from the first residue of a claim to its second."""
    while True:
        start, end = driver.retrying(claim)
        if start and squared(start, count, driver) == end:  # zeros would pass for any claim
            return True
        # The claim itself is computed with no check, so compute it again before saying no.
        if driver.retrying(claim) == (start, end):
            return False
        driver.failed(MismatchError("Two computations of the same claim differ"))


def prp_state_at(iteration: int, residue: int, block: int, driver: Driver) -> State:
    """Give a state from which a PRP test can go on, when all that is known is its residue.

    The Gerbicz product then starts anew, at the next multiple of the block.
    """
    start = PrpSquarings.start(driver.modulus, block)
    if not iteration:
        return start
    origin = squared(residue, -iteration % block, driver)
    return replace(start, iteration=iteration, residue=residue, origin=origin)
