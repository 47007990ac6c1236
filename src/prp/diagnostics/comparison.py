"""Run the same work on two engines, and find out where and on which side they first differ."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from prp.diagnostics.matrices import first_differing_pass
from prp.diagnostics.operations import Operation, operations, square
from prp.diagnostics.trace import Place, first_bad_pass
from prp.engine import Engine
from prp.errors import ComputeError
from prp.reference import BigintEngine
from prp.transform.plan import Plan

_STRIDE = 20  # squarings between comparisons


@dataclass(frozen=True)
class Trial:
    """One operation, whose result is compared."""

    name: str
    operation: Operation
    start_name: str
    start: int | None  # None to go on from the result of the trial before
    squarings_before: int = 0


def operation_trials(plan: Plan, start_name: str, start: int) -> list[Trial]:
    return [Trial(name, one, start_name, start) for name, one in operations(plan).items()]


def stretch_trials(start_name: str, start: int, iterations: int) -> Iterator[Trial]:
    """Cut a long stretch of squarings into trials."""
    for done in range(0, iterations, _STRIDE):
        squarings = partial(square, min(_STRIDE, iterations - done))
        yield Trial("square", squarings, start_name, None if done else start, done)


@dataclass(frozen=True)
class Fault:
    operation: str
    start: str
    iteration: int
    stage: str
    wrong_side: str


class Side:
    """An engine under comparison. It remembers its trials, so that they can be repeated."""

    def __init__(self, open_engine: Callable[[], Engine]) -> None:
        self._open_engine = open_engine
        self.engine = open_engine()
        self._trials: list[Trial] = []
        self.result: int | None = None  # of the last trial, or None if it failed a check

    def start_of(self, trial: Trial) -> int:
        return (self.result or 0) if trial.start is None else trial.start

    def run(self, trial: Trial) -> int | None:
        x = trial.operation(self.engine, self.engine.load(self.start_of(trial)))
        self._trials.append(trial)
        try:
            self.result = self.engine.read(x)
        except ComputeError:
            self.result = None
        return self.result

    def trace(self, trial: Trial, start: int) -> Place:
        """Repeat everything on a new engine, since a fault may depend on all that came before."""
        again = Side(self._open_engine)
        for earlier in self._trials[: self._trials.index(trial)]:
            again.run(earlier)
        return first_bad_pass(again.engine, trial.operation, start) or Place(1, "transient")


class RememberingSide(Side):
    """A slow engine that several others are compared with. It runs each trial only once."""

    def __init__(self, open_engine: Callable[[], Engine]) -> None:
        super().__init__(open_engine)
        self._results: dict[Trial, int | None] = {}

    def run(self, trial: Trial) -> int | None:
        if trial.start is None:
            return super().run(trial)
        if trial not in self._results:
            self._results[trial] = super().run(trial)
        self.result = self._results[trial]
        return self.result


def _blame(wrong: list[Side]) -> str:
    if len(wrong) == 1:
        return wrong[0].engine.info.backend
    return "both" if wrong else "neither"


def first_fault(tested: Side, reference: Side, trials: Iterable[Trial]) -> Fault | None:
    """Compare the results of each trial. If they differ, big integers say which side is wrong."""
    for trial in trials:
        start, result = tested.start_of(trial), tested.run(trial)
        if reference.run(trial) == result and result is not None:
            continue
        judge = BigintEngine(tested.engine.modulus)
        truth = judge.read(trial.operation(judge, judge.load(start)))
        wrong = [side for side in (tested, reference) if side.result != truth]
        product, stage = min(side.trace(trial, start) for side in wrong)
        iteration = trial.squarings_before + product
        return Fault(trial.name, trial.start_name, iteration, stage, _blame(wrong))
    return None


def first_differing_buffers(
    tested: Side, reference: Side, start_name: str, start: int, iterations: int
) -> Fault | None:
    """Square on two exact engines of the same height, and compare their matrices bit for bit."""
    engines: list[Any] = [tested.engine, reference.engine]
    value, once = start, partial(square, 1)
    for iteration in range(1, iterations + 1):
        if stage := first_differing_pass(engines, value):
            wrong = [s for s in (tested, reference) if first_bad_pass(s.engine, once, value)]
            return Fault(
                "square", start_name, iteration, stage if wrong else "transient", _blame(wrong)
            )
        value = tested.engine.modulus.square(value)
    return None
