"""Run a computation on one engine until it ends, a check fails, or a signal comes."""

import logging
import time
from collections.abc import Callable, Iterator

from prp.algorithms.base import State
from prp.engine import Engine
from prp.errors import MismatchError
from prp.files.store import CHECKED, UNCHECKED
from prp.modulus import res64
from prp.running.computation import Work
from prp.running.crosscheck import CrossCheck
from prp.running.pace import Pace, Progress
from prp.system.helper import Job
from prp.system.stopping import Stopped

INLINE_CHECK_BITS = 1_000_000  # a Jacobi symbol this small takes less than starting a process

log = logging.getLogger(__name__)


class Attempt:
    def __init__(
        self,
        work: Work,
        engine: Engine,
        pace: Pace,
        cross_check: CrossCheck | None,
        open_other: Callable[[], Engine],
    ) -> None:
        self._work, self._engine, self._pace = work, engine, pace
        self._cross_check, self._open_other = cross_check, open_other
        self._test = work.open_test(engine, work.latest)
        self._checking: tuple[Job, State] | None = None

    @property
    def reached(self) -> int:
        return min(self._test.iteration, self._work.end)

    def run(self) -> None:
        try:
            self._run_to_end()
            self._check_end()
        except Stopped:
            work = self._work
            if work.latest.iteration < self._test.iteration <= work.end:
                work.latest = self._test.snapshot()
            if work.latest.iteration > work.checked.iteration:
                work.save(UNCHECKED, work.latest)
            raise
        finally:
            for job in self._jobs():
                job.cancel()

    def _run_to_end(self) -> None:
        work, test, pace, block = self._work, self._test, self._pace, self._work.checked.block
        while test.iteration < work.end:
            if self._cross_check and self._cross_check.due():
                state = test.snapshot()
                self._cross_check.begin(self._engine, state.residue, state.iteration, self._slices)
            self._look_up()
            wanted = [watcher.next_wanted(test.iteration) for watcher in work.watchers]
            next_block = test.iteration + block - test.iteration % block
            count = min(test.iteration + pace.slice, next_block, work.end, *wanted) - test.iteration
            test.advance(count)
            pace.ran(count)
            for watcher, iteration in zip(work.watchers, wanted, strict=True):
                if iteration == test.iteration:
                    watcher.reached(test, pace.seconds_per_iteration)
            if test.iteration == work.end:
                return
            if pace.check_due(test.iteration) and not self._checking:
                self._check(test.snapshot())
            elif pace.save_due():
                work.latest = test.snapshot()
                work.save(UNCHECKED, work.latest)
                pace.saved()

    def _check(self, state: State) -> None:
        self._work.latest = state
        self._pace.check_began(state.iteration)
        began = time.monotonic()
        rest = self._test.check(state, self._slices)
        if rest and state.modulus.exponent > INLINE_CHECK_BITS:
            self._checking = Job(rest), state
        else:
            if rest:
                rest()
            self._accept(state)
        self._pace.check_seconds = time.monotonic() - began

    def _check_end(self) -> None:
        work = self._work
        last = (
            self._test.snapshot() if self._test.iteration > work.latest.iteration else work.latest
        )
        work.latest = last
        self._wait_for_jobs()
        if last.kind == "ll" and last.iteration == last.modulus.exponent - 2 and last.residue == 0:
            self._replay_prime(last)
        self._check(last)
        self._wait_for_jobs()

    def _replay_prime(self, last: State) -> None:
        """A wiped buffer looks just like a prime, and the Jacobi check cannot tell them apart."""
        start = self._work.checked
        log.info(
            "M%d looks prime. Replaying from iteration %d.", last.modulus.exponent, start.iteration
        )
        replay = self._work.open_test(self._open_other(), start)
        for count in self._slices(last.iteration - start.iteration):
            replay.advance(count)
        if replay.snapshot() != last:
            raise MismatchError("A replay on another length did not confirm the prime")

    def _accept(self, state: State) -> None:
        work = self._work
        work.save(CHECKED, state)
        work.checked = state
        self._pace.saved()
        log.info(
            "%s checked at iteration %d (%.2f%%): res64 %s, %.3f ms/iter, round-off %.3f",
            *(work.name, state.iteration, 100 * state.iteration / work.total, res64(state.residue)),
            *(1000 * self._pace.seconds_per_iteration, self._engine.max_roundoff),
        )
        for watcher in work.watchers:
            watcher.checked(state, self._pace.seconds_per_iteration, self._engine.info)

    def _jobs(self) -> list[Job]:
        jobs = [self._checking[0]] if self._checking else []
        if self._cross_check and self._cross_check.job:
            jobs.append(self._cross_check.job)
        return jobs

    def _wait_for_jobs(self) -> None:
        while self._jobs():
            time.sleep(0.02)
            self._look_up()

    def _slices(self, total: int) -> Iterator[int]:
        while total > 0:
            self._look_up()
            count = min(total, self._pace.slice)
            yield count
            self._pace.ran(count)
            total -= count

    def _look_up(self) -> None:
        """Between slices: heed a signal, collect background checks, and report progress."""
        work = self._work
        work.stop.raise_if_requested()
        if self._cross_check:
            self._cross_check.poll()
        if self._checking and self._checking[0].done():
            (job, state), self._checking = self._checking, None
            job.result()
            self._accept(state)
            if self._engine.info.backend != "gpu":  # it competed with the engine for a core
                self._pace.check_seconds = job.seconds
        if work.on_progress:
            speed = 1000 * self._pace.seconds_per_iteration
            total = work.total if work.stage else work.end
            work.on_progress(
                Progress(self._engine.modulus.exponent, self.reached, total, speed, work.stage)
            )
