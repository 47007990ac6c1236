"""The stages of P-1 that a task's folder already holds, from this run or from finished ones."""

import math
import re
from typing import NamedTuple

from prp.algorithms.base import State
from prp.algorithms.pm1 import stage1
from prp.algorithms.pm1.bounds import BITS_PER_B1
from prp.algorithms.pm1.extension import SQUARINGS_PER_BIT
from prp.algorithms.pm1.shortcut import Shortcut
from prp.algorithms.pm1.stage1 import STAGE_1, exponent_length
from prp.files.history import CHECKED
from prp.files.taskfolder import TaskFolder

_STAGE_NAME = re.compile(r"stage1(-[0-9]+){1,2}|stage2(-[0-9]+-[0-9]+){1,2}")


class Route(NamedTuple):
    """A way to the end of stage 1."""

    squarings: float  # that are still to be done, roughly
    first_b1: int  # of a stage 1 that is kept or is run first, and is then extended if need be


def next_leg(from_b1: int, b1: int) -> int:
    """Give the bound at which the next leg on the way to `b1` ends."""
    return min(b1, from_b1 + stage1.LONGEST_LEG)


def extension_squarings(from_b1: int, b1: int) -> float:
    return (b1 - from_b1) * BITS_PER_B1 * SQUARINGS_PER_BIT


def _stages_in(folder: TaskFolder) -> dict[tuple[str | int, ...], int]:
    """Give the iteration that each stage has reached, by its name and its bounds."""
    stages: dict[tuple[str | int, ...], int] = {}
    for path in folder.path.glob("stage*"):
        if _STAGE_NAME.fullmatch(path.name) and path.is_dir():
            name, *words = path.name.split("-")
            bounds = list(map(int, words))
            if reached := folder.stage_history(name, *bounds).reached():
                stages[name, *bounds] = reached
    return stages


class KeptWork:
    """A task with no folder has none."""

    def __init__(self, folder: TaskFolder | None) -> None:
        self._folder = folder
        self._reached = _stages_in(folder) if folder else {}
        begun = [key[1] for key in self._reached if key[0] == "stage1"]
        self.largest_b1 = int(max(begun, default=0))
        self._results: dict[int, State | None] = {}

    def stage_1_result(self, b1: int) -> State | None:
        """Give the state with H, if a stage 1 with this bound has ended and its file is sound."""
        if self._folder is None or ("stage1", b1) not in self._reached:
            return None
        if b1 not in self._results:
            end = exponent_length(self._folder.modulus, b1)
            history = self._folder.stage_history("stage1", b1)
            last = history.newest(STAGE_1, CHECKED, end, end)
            self._results[b1] = last.state if last else None
            self._reached["stage1", b1] = history.reached()  # a damaged file has been set aside
        return self._results[b1]

    def _route_by(self, first_b1: int, b1: int) -> Route:
        if self.stage_1_result(first_b1):
            squarings = 0.0
        elif first_b1 <= stage1.LONGEST_LEG:
            squarings = max(0, first_b1 * BITS_PER_B1 - self._reached.get(("stage1", first_b1), 0))
        else:
            squarings = math.inf
        done = self._reached.get(("stage1", next_leg(first_b1, b1), first_b1), 0)
        squarings += max(0, extension_squarings(first_b1, b1) - done * SQUARINGS_PER_BIT)
        return Route(squarings, first_b1)

    def route_to(self, b1: int) -> Route:
        """Give the quickest way to finish stage 1."""
        begun = (int(key[1]) for key in self._reached if key[0] == "stage1" and len(key) == 2)
        firsts = {next_leg(0, b1), *(earlier for earlier in begun if earlier <= b1)}
        return min(self._route_by(first_b1, b1) for first_b1 in firsts)

    def stage_2s(self, b1: int, low: int) -> dict[Shortcut | None, int]:
        """Give the bound that each stage 2 from `low` has reached, by the shortcut that it took."""
        return {
            Shortcut(*map(int, key[3:])) if key[3:] else None: reached
            for key, reached in self._reached.items()
            if key[:3] == ("stage2", b1, low)
        }

    def largest_b2(self, b1: int, low: int) -> int:
        """Give the least B2 that makes full use of each stage 2 from `low`, or else `low`."""
        kept = self.stage_2s(b1, low)
        return max([low, *kept.values(), *(shortcut.end for shortcut in kept if shortcut)])
