"""The stages of P-1 that a task's folder already holds, from this run or from finished ones."""

import re
from typing import NamedTuple

from prp.algorithms.pm1.bounds import BITS_PER_B1
from prp.algorithms.pm1.extension import SQUARINGS_PER_BIT
from prp.algorithms.pm1.stage1 import STAGE_1, exponent_length
from prp.files.history import CHECKED
from prp.files.taskfolder import TaskFolder


class Route(NamedTuple):
    """A way to the end of stage 1."""

    squarings: float  # that are still to be done, roughly
    from_b1: int  # the finished stage 1 that it extends, or 0


def _stages_in(folder: TaskFolder) -> dict[tuple[str | int, ...], int]:
    """Give the iteration that each stage has reached, by its name and its bounds."""
    stages: dict[tuple[str | int, ...], int] = {}
    for path in folder.path.glob("stage*"):
        if re.fullmatch(r"stage1(-[0-9]+){1,2}|stage2(-[0-9]+){2}", path.name) and path.is_dir():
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
        self._results: dict[int, int | None] = {}

    def stage_1_result(self, b1: int) -> int | None:
        """Give H, if a stage 1 with this bound has ended and its checkpoint is sound."""
        if self._folder is None:
            return None
        if b1 not in self._results:
            end = exponent_length(self._folder.modulus, b1)
            last = self._folder.stage_history("stage1", b1).newest(STAGE_1, CHECKED, end, end)
            self._results[b1] = last.state.residue if last else None
        return self._results[b1]

    def route_to(self, b1: int) -> Route:
        """Give the quickest way to finish stage 1."""
        routes = [Route(max(0, b1 * BITS_PER_B1 - self._reached.get(("stage1", b1), 0)), 0)]
        for kind, earlier, *extended in self._reached:
            assert isinstance(earlier, int)
            if kind == "stage1" and not extended and earlier < b1:
                bits = (b1 - earlier) * BITS_PER_B1 - self._reached.get((kind, b1, earlier), 0)
                routes.append(Route(max(0, bits) * SQUARINGS_PER_BIT, earlier))
        if ("stage1", b1) in self._reached and self.stage_1_result(b1) is not None:
            return Route(0, 0)
        return next(
            route
            for route in sorted(routes)
            if not route.from_b1 or self.stage_1_result(route.from_b1) is not None
        )

    def largest_b2(self, b1: int, low: int) -> int:
        """Give the bound that a stage 2 from `low` has reached, or `low` if none has begun."""
        return self._reached.get(("stage2", b1, low), low)

    def stage_2_reached(self, b1: int, low: int, b2: int) -> int:
        """Give the bound from which a stage 2 for (low, b2] would go on."""
        reached = self.largest_b2(b1, low)
        return reached if reached <= b2 else low
