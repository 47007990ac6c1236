"""Find out why a proof failed: does each saved residue follow from the one before, from 3 on?"""

import logging
from dataclasses import replace
from itertools import pairwise

from prp.algorithms import proof
from prp.algorithms.base import State
from prp.engine import Engine
from prp.files.checkpoint import DamagedError
from prp.running.context import Steps
from prp.running.driver import Driver
from prp.running.replay import claim_holds, squared
from prp.worktypes.proof.residues import Residues

# If more residues than this are wrong in a row, the test itself has most likely gone astray.
_MOST_MENDED_IN_A_ROW = 3

log = logging.getLogger(__name__)


class Chain:
    """3, the residues that a proof needs, and the test's last residue. They are numbered from 0.

    If the proof has finished parts, they were verified, and the chain starts at their end.
    """

    def __init__(self, residues: Residues, power: int, last: State, driver: Driver) -> None:
        self._residues, self._last, self._driver = residues, last, driver
        layout = residues.layout()
        start, self._first = 0, 3
        if layout.finished:
            try:
                self._first = residues.read_part(layout.finished - 1, 0)
                start = layout.start(layout.finished)
            except DamagedError:
                layout = replace(layout, finished=0)
        self._iterations = sorted({start, *layout.points(power), last.iteration})
        self._last_index = len(self._iterations) - 1
        self.mended = False  # whether any saved residue was wrong

    def _residue(self, index: int) -> int:
        """A residue that cannot be read is given as 0, which follows from no other."""
        if index == 0:
            return self._first
        if index == self._last_index:
            return self._last.residue
        try:
            return self._residues.read(self._iterations[index])
        except DamagedError:
            return 0

    def _gap(self, index: int) -> int:
        """Give the squarings from the residue before this one."""
        return self._iterations[index] - self._iterations[index - 1]

    def _holds(self, first: int, last: int) -> bool:
        """Check all links between two residues at once, with the squarings of only one."""
        indices = range(first, last + 1)
        shortest = min(map(self._gap, indices[1:]))

        def claim(engine: Engine) -> tuple[int, int]:
            steps = Steps(self._driver.context, engine.modulus, "audit", total=len(indices))

            def residue(index: int) -> int:
                steps.begin_next()
                return self._residue(index)

            surplus = (self._gap(index) - shortest for index in indices[1:])
            return proof.joined_claim(engine, pairwise(map(residue, indices)), surplus)

        return claim_holds(claim, shortest, self._driver)

    def _first_wrong(self, sound: int) -> int | None:
        """Find the first residue after a sound one that does not follow, by halving the range."""
        wrong = self._last_index
        if sound == wrong or self._holds(sound, wrong):
            return None
        while wrong - sound > 1:
            middle = (sound + wrong) // 2
            sound, wrong = (middle, wrong) if self._holds(sound, middle) else (sound, middle)
        return wrong

    def mend(self) -> tuple[int, int] | None:
        """Compute wrong residues again. Give None if the chain then leads to the test's last one.

        Otherwise the test went astray. Give the last iteration that is sound, and its residue.
        """
        index = 0
        while (first_wrong := self._first_wrong(index)) is not None:
            give_up_at = min(first_wrong + _MOST_MENDED_IN_A_ROW, self._last_index)
            residue = self._residue(first_wrong - 1)
            for index in range(first_wrong, give_up_at + 1):
                before, residue = residue, squared(residue, self._gap(index), self._driver)
                if residue == self._residue(index):
                    break
                if index == give_up_at:
                    return self._iterations[index - 1], before
                log.warning("The saved residue of iteration %d was wrong.", self._iterations[index])
                self._residues.write(self._iterations[index], residue)
                self.mended = True
        return None
