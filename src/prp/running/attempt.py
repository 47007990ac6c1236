"""Run a computation on one engine until it ends, a check fails, or a signal comes."""

import logging
import time
from collections.abc import Callable, Iterator

from prp.algorithms.base import State
from prp.engine import Engine
from prp.errors import MismatchError
from prp.files.history import CHECKED, UNCHECKED
from prp.running.computation import Computation
from prp.running.crosscheck import CrossCheck
from prp.running.pace import Pace
from prp.running.progress import Progress
from prp.running.speed import Speedometer
from prp.system import workclock
from prp.system.stopping import Stopped

log = logging.getLogger(__name__)


class Attempt:
    """The work is done in slices of a fraction of a second, so that it can always stop promptly."""

    def __init__(
        self,
        computation: Computation,
        engine: Engine,
        pace: Pace,
        speedometer: Speedometer,
        *,
        cross_check: CrossCheck | None,
        open_other_engine: Callable[[], Engine],
    ) -> None:
        self._computation, self._engine, self._pace = computation, engine, pace
        self._speedometer = speedometer
        self._cross_check, self._open_other_engine = cross_check, open_other_engine
        self._algorithm = computation.open_algorithm(engine, computation.latest)

    @property
    def reached(self) -> int:
        """The current iteration, not counting those that a check runs beyond the end."""
        return min(self._algorithm.iteration, self._computation.end)

    def run(self) -> None:
        self._computation.save_before_pause = self._save_before_pause
        self._computation.report_progress = self._report_progress
        try:
            with workclock.ticking():
                self._run_to_end()
                self._check_end()
        except Stopped:
            self._save_unchecked_work()
            raise
        finally:
            self._computation.save_before_pause = self._computation.report_progress = None
            if self._cross_check and self._cross_check.helper:
                self._cross_check.helper.cancel()
            self._speedometer.save()

    def _run_to_end(self) -> None:
        computation, algorithm, pace = self._computation, self._algorithm, self._pace
        while algorithm.iteration < computation.end:
            if self._cross_check and self._cross_check.due():
                state = algorithm.snapshot()
                self._cross_check.begin(self._engine, state.residue, state.iteration, self._slices)
            self._between_slices()
            self._run_slice()
            if algorithm.iteration == computation.end:
                return
            if pace.check_due(algorithm.iteration):
                self._check(algorithm.snapshot())
            elif pace.save_due():
                computation.latest = algorithm.snapshot()
                computation.save(UNCHECKED, computation.latest)
                self._saved()

    def _run_slice(self) -> None:
        """Run one slice, or less if a block ends or a watcher wants an earlier iteration."""
        computation, algorithm, pace = self._computation, self._algorithm, self._pace
        now, block = algorithm.iteration, computation.stride
        next_block = now + block - now % block
        wanted = [watcher.next_wanted(now) for watcher in computation.watchers]
        target = min(now + pace.slice, next_block, computation.end, *wanted)
        algorithm.advance(target - now)
        self._ran(target - now)
        for watcher, iteration in zip(computation.watchers, wanted, strict=True):
            if iteration == target:
                watcher.reached(algorithm, pace.seconds_per_iteration)

    def _ran(self, count: int) -> None:
        self._pace.ran(count)
        self._speedometer.ran(count)

    def _saved(self) -> None:
        self._pace.saved()
        self._speedometer.save()

    def _save_before_pause(self) -> None:
        self._save_unchecked_work()
        self._saved()

    def _save_unchecked_work(self) -> None:
        computation = self._computation
        if computation.latest.iteration < self._algorithm.iteration <= computation.end:
            computation.latest = self._algorithm.snapshot()
        if computation.latest.iteration > computation.checked.iteration:
            computation.save(UNCHECKED, computation.latest)

    def _check(self, state: State) -> None:
        self._computation.latest = state
        self._pace.check_began(state.iteration)
        began = workclock.seconds()
        self._algorithm.check(state, self._slices)
        self._accept(state)
        self._pace.check_seconds = workclock.seconds() - began

    def _check_end(self) -> None:
        computation = self._computation
        if self._algorithm.iteration > computation.latest.iteration:
            computation.latest = self._algorithm.snapshot()
        last = computation.latest
        self._wait_for_cross_check()
        if computation.needs_second_opinion and computation.needs_second_opinion(last):
            self._replay_prime(last)
        self._check(last)

    def _replay_prime(self, last: State) -> None:
        """Run the end of a test again on another engine, before a prime is announced.

        A discovery deserves a second opinion that shares no table with the first.
        """
        start = self._computation.checked
        log.info("%s looks prime. Replaying from iteration %d.", last.modulus, start.iteration)
        replay = self._computation.open_algorithm(self._open_other_engine(), start)
        for count in self._slices(last.iteration - start.iteration):
            replay.advance(count)
        if replay.snapshot() != last:
            raise MismatchError("A replay on another length did not confirm the prime")

    def _accept(self, state: State) -> None:
        self._computation.save(CHECKED, state)
        self._computation.checked = state
        self._saved()
        for watcher in self._computation.watchers:
            watcher.checked(state, self._pace.seconds_per_iteration, self._engine)

    def _wait_for_cross_check(self) -> None:
        while self._cross_check and self._cross_check.helper:
            time.sleep(0.02)
            self._between_slices()

    def _slices(self, total: int) -> Iterator[int]:
        """Cut the squarings of a check into slices too."""
        while total > 0:
            self._between_slices()
            count = min(total, self._pace.slice)
            yield count
            self._ran(count)
            total -= count

    def _between_slices(self) -> None:
        self._computation.context.stop_or_pause(self._save_before_pause)
        if self._cross_check:
            self._cross_check.poll()
        self._report_progress()

    def _report_progress(self) -> None:
        computation = self._computation
        progress = Progress(
            exponent=self._engine.modulus.exponent,
            iteration=self.reached,
            total=computation.goal,
            ms_per_iter=self._speedometer.ms_per_iter,
            stage=computation.stage,
            number=str(self._engine.modulus),
        )
        computation.context.report(progress)
