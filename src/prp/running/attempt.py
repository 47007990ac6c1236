"""Run a computation on one engine until it ends, a check fails, or a signal comes."""

import logging
import time
from collections.abc import Callable, Iterator
from typing import Any

from prp.algorithms.base import State
from prp.algorithms.lucas import claims_prime
from prp.engine import Engine
from prp.errors import MismatchError
from prp.files.history import CHECKED, UNCHECKED
from prp.running.average import AverageSpeed
from prp.running.computation import Computation
from prp.running.crosscheck import CrossCheck
from prp.running.pace import Pace
from prp.running.pausing import stop_or_pause
from prp.running.progress import Progress
from prp.system import workclock
from prp.system.helper import Helper
from prp.system.stopping import Stopped

INLINE_CHECK_BITS = 1_000_000  # a Jacobi symbol this small takes less than starting a helper

log = logging.getLogger(__name__)


class Attempt:
    """The work is done in slices of a fraction of a second, so that it can always stop promptly."""

    def __init__(
        self,
        computation: Computation,
        engine: Engine,
        pace: Pace,
        average: AverageSpeed,
        *,
        cross_check: CrossCheck | None,
        open_other_engine: Callable[[], Engine],
    ) -> None:
        self._computation, self._engine, self._pace = computation, engine, pace
        self._average = average
        self._cross_check, self._open_other_engine = cross_check, open_other_engine
        self._algorithm = computation.open_algorithm(engine, computation.latest)
        # A state whose check is being finished by a helper process.
        self._pending_check: tuple[Helper[None], State] | None = None
        self._check_began = 0.0

    @property
    def reached(self) -> int:
        """The current iteration, not counting those that a check runs beyond the end."""
        return min(self._algorithm.iteration, self._computation.end)

    def run(self) -> None:
        try:
            with workclock.ticking():
                self._run_to_end()
                self._check_end()
        except Stopped:
            self._save_unchecked_work()
            raise
        finally:
            for helper in self._helpers():
                helper.cancel()
            self._average.save()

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
            if pace.check_due(algorithm.iteration) and not self._pending_check:
                self._check(algorithm.snapshot())
            elif pace.save_due():
                computation.latest = algorithm.snapshot()
                computation.save(UNCHECKED, computation.latest)
                self._saved()

    def _run_slice(self) -> None:
        """Run one slice, or less if a block ends or a watcher wants an earlier iteration."""
        computation, algorithm, pace = self._computation, self._algorithm, self._pace
        now, block = algorithm.iteration, computation.checked.block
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
        self._average.ran(count)

    def _saved(self) -> None:
        self._pace.saved()
        self._average.save()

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
        """Check a state and accept it, or leave the rest of its check to a helper."""
        self._computation.latest = state
        self._pace.check_began(state.iteration)
        self._check_began = workclock.seconds()
        rest_of_check = self._algorithm.check(state, self._slices)
        if rest_of_check and state.modulus.exponent > INLINE_CHECK_BITS:
            self._pending_check = Helper(rest_of_check), state
        else:
            if rest_of_check:
                rest_of_check()
            self._accept(state)
        self._pace.check_seconds = workclock.seconds() - self._check_began

    def _check_end(self) -> None:
        computation = self._computation
        if self._algorithm.iteration > computation.latest.iteration:
            computation.latest = self._algorithm.snapshot()
        last = computation.latest
        self._wait_for_helpers()
        if claims_prime(last):
            self._replay_prime(last)
        self._check(last)
        self._wait_for_helpers()

    def _replay_prime(self, last: State) -> None:
        """Run the end of an LL test again on another engine, before a prime is announced.

        A wiped buffer also gives the residue 0, and the Jacobi check cannot tell the two apart.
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

    def _helpers(self) -> list[Helper[Any]]:
        helpers: list[Helper[Any]] = []
        if self._pending_check:
            helpers.append(self._pending_check[0])
        if self._cross_check and self._cross_check.helper:
            helpers.append(self._cross_check.helper)
        return helpers

    def _wait_for_helpers(self) -> None:
        while self._helpers():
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
        computation = self._computation
        stop_or_pause(computation.settings, self._save_before_pause)
        if self._cross_check:
            self._cross_check.poll()
        self._poll_pending_check()
        progress = Progress(
            exponent=self._engine.modulus.exponent,
            iteration=self.reached,
            total=computation.goal,
            ms_per_iter=self._average.ms_per_iter,
            stage=computation.stage,
            number=str(self._engine.modulus),
        )
        computation.settings.report(progress)

    def _poll_pending_check(self) -> None:
        if not self._pending_check:
            return
        helper, state = self._pending_check
        if helper.done():
            self._pending_check = None
            helper.result()  # raises if the check failed
            self._accept(state)
            if self._engine.info.backend != "gpu":  # the helper took a core from the engine
                self._pace.check_seconds = workclock.seconds() - self._check_began
