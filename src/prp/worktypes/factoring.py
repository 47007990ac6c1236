"""Compute the outcome of P-1: choose the bounds, run both stages, and take the GCDs."""

import logging
import re
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial

import gmpy2

from prp.algorithms import bounds
from prp.algorithms.base import State
from prp.algorithms.factors import new_factors
from prp.algorithms.pairing import Pairing, choose_pairing
from prp.algorithms.stage1 import Stage1, exponent_bits
from prp.algorithms.stage2 import Stage2
from prp.diagnostics import startup
from prp.engine import Engine
from prp.errors import DeviceError
from prp.files.outcome import write_outcome
from prp.files.results import Fields
from prp.running.computation import Work, resume
from prp.running.driver import Driver
from prp.running.order import Order
from prp.running.pace import Progress
from prp.system.helper import Job
from prp.system.stopping import Stopped
from prp.units import format_duration, format_size
from prp.worktypes import memory

INLINE_GCD_BITS = 1_000_000  # a GCD this small takes less than starting a process
KEPT_RUNS = 20  # finished ones, from which a larger B2 can go on

log = logging.getLogger(__name__)


@dataclass
class FactorResult:
    """`status` is "F" (factor), "NF" (none) or "stopped". `b2` is None if stage 2 had no part."""

    exponent: int
    kind: str = "pm1"
    status: str = "stopped"
    factors: list[str] = field(default_factory=list)
    b1: int = 0
    b2: int | None = None
    chance: float = 0.0
    stage: int = 1
    iterations: int = 0  # steps of stage 1, or the bound that stage 2 has reached
    resumed_from: int = 0
    backend: str = ""
    device: str = ""
    ring: str = ""
    length: int = 0
    errors: int = 0
    known_factors: list[str] = field(default_factory=list)


class _Gcd:
    """A GCD that is under way, in another process if it is large."""

    def __init__(self, p: int, search: Callable[[], list[int]]) -> None:
        self._p = p
        self._job = Job(search) if p > INLINE_GCD_BITS else None
        self._found = [] if self._job else search()

    def done(self) -> bool:
        return self._job is None or self._job.done()

    def factors(self) -> list[str]:
        found = self._job.result() if self._job else self._found
        if not all(1 < f < 2**self._p - 1 and gmpy2.powmod(2, self._p, f) == 1 for f in found):
            raise DeviceError("A GCD gave a false factor. Test the processor and its memory.")
        return [gmpy2.digits(factor) for factor in found]

    def cancel(self) -> None:
        if self._job:
            self._job.cancel()


class _Factoring:
    def __init__(self, order: Order, driver: Driver) -> None:
        self._order, self._task, self._driver, self._setup = order, order.task, driver, driver.setup
        self._store = order.store
        self._store.revive()
        self.result = FactorResult(order.task.p, known_factors=list(order.task.factors))

    def _saved_b1(self) -> int:
        names = (re.fullmatch(r"stage1-([0-9]+)", f.name) for f in self._store.folder.iterdir())
        saved = (int(name[1]) for name in names if name)
        return max((b1 for b1 in saved if self._store.inner("stage1", b1).reached()), default=0)

    def choose_bounds(self) -> bool:
        """Give False for a prelude to a test that costs more than it is likely to save."""
        task, settings, driver = self._task, self._setup.settings, self._driver
        self._costs = costs = driver.retrying(
            lambda engine: self._setup.stop.watch(
                partial(startup.costs, engine), "timing the engine"
            )
        )
        self._buffers = memory.allowed_buffers(driver.backend, driver.engine(), settings.memory)

        def seconds(b1: int, b2: int) -> float:
            low = max(b1, task.b2_start)
            second = b2 > low and self._pairing(b2, low, self._buffers).seconds(low, b2, costs)
            return b1 * bounds.BITS_PER_B1 * costs.squaring + second

        b1, b2 = task.b1 or settings.b1 or self._saved_b1(), task.b2 or settings.b2 or 0
        bits = bounds.usual_bits(task.p) if task.bits is None else task.bits
        given = b1 or b2
        b1, b2, pays = bounds.best_bounds(
            task.p, bits, task.saved, lambda *pair: seconds(*pair) / costs.squaring, b1, b2
        )
        if not (pays or given) and self._order.line and self._order.line.then:
            log.info("P-1 would cost more than it is likely to save, so the test comes at once.")
            return False
        self.result.b1, self._b2 = b1, max(b1, b2)
        self.result.chance = bounds.chance(task.p, bits, b1, b2)
        log.info(
            "P-1 with B1 = %d and B2 = %d takes about %s. If there is no factor below 2^%g, "
            "it has a %.2f%% chance of one.",
            *(b1, self._b2, format_duration(seconds(b1, b2)), bits, 100 * self.result.chance),
        )
        return True

    def _pairing(self, b2: int, low: int, buffers: int) -> Pairing:
        return choose_pairing(low, b2, buffers, self._costs)

    def _finish(self, work: Work, stage: int) -> int:
        result = self.result
        result.stage, result.resumed_from = stage, work.resumed_from
        try:
            self._driver.finish(self._order.watched(work, self._driver))
        finally:
            result.iterations = work.latest.iteration
        if not work.done:
            raise Stopped
        work.store.keep_only(work.total)
        return work.checked.residue

    def _stage_1(self) -> int:
        p, b1 = self._task.p, self.result.b1
        bits = self._setup.stop.watch(partial(exponent_bits, p, b1), "computing stage 1's exponent")
        store = self._store.inner("stage1", b1)
        work = resume(
            partial(Stage1, bits),
            store,
            Stage1.start(self._task.modulus),
            len(bits),
            self._setup,
            "stage 1",
        )
        return self._finish(work, 1)

    def _stage_2(self, h: int, low: int, overtaken: Callable[[], bool]) -> int:
        b2, driver = self._b2, self._driver
        setup = replace(self._setup, stop=self._setup.stop.or_when(overtaken))

        def open_stage(engine: Engine, state: State) -> Stage2:
            choose, heed = partial(self._pairing, b2), setup.stop.raise_if_requested
            stage = Stage2(h, b2, choose, self._buffers, heed, engine, state)
            size = format_size(stage.pairing.buffers * engine.prepared_bytes)
            shape = stage.pairing.step, stage.pairing.buffers, size
            log.info("Stage 2 has D = %d, and %d buffers in %s.", *shape)
            return stage

        fresh = State("stage2", self._task.modulus, low, 1, max(1, min(100_000, (b2 - low) // 16)))
        work = resume(
            open_stage,
            self._store.inner("stage2", self.result.b1, low),
            fresh,
            b2,
            setup,
            "stage 2",
        )
        seconds = self._pairing(b2, low, self._buffers).seconds(low, b2, self._costs)
        work.squarings_per_iteration = seconds / (b2 - low) / self._costs.squaring
        with memory.taking_turns(driver.backend, setup.stop):
            try:
                return self._finish(work, 2)
            finally:
                driver.release()

    def _gcd(self, multiple: int, b2: int, jobs: ExitStack) -> _Gcd:
        task = self._task
        gcd = _Gcd(
            task.p, partial(new_factors, multiple, task.modulus, task.known, self.result.b1, b2)
        )
        jobs.callback(gcd.cancel)
        return gcd

    def _wait(self, done: Callable[[], bool]) -> None:
        setup = self._setup
        if not done():
            log.info("Taking the GCD of M%d in the background.", self._task.p)
            if setup.on_progress:
                setup.on_progress(Progress(self._task.p, 0, 1, 0.0, "GCD"))
            if setup.meanwhile:
                self._driver.release()
                setup.meanwhile(done)
        while not done():
            setup.stop.sleep(0.02)

    def search(self) -> None:
        """A factor from stage 1 ends the search, however far stage 2 has got by then."""
        result, low = self.result, max(self.result.b1, self._task.b2_start)
        with ExitStack() as jobs:
            h = self._stage_1()
            first, second = self._gcd(h - 1, result.b1, jobs), None

            def found_early() -> bool:
                return first.done() and bool(first.factors())

            if self._b2 > low and not found_early():
                try:
                    second = self._gcd(self._stage_2(h, low, found_early), self._b2, jobs)
                except Stopped:
                    if not found_early():
                        result.b2 = self._b2
                        raise
            self._wait(lambda: found_early() or all(gcd.done() for gcd in (first, second) if gcd))
            result.factors = first.factors()
            if second and not result.factors:
                result.factors, result.b2 = second.factors(), self._b2
        result.status, result.stage = "F" if result.factors else "NF", 2 if result.b2 else 1


def _fields(result: FactorResult) -> Fields:
    fields = {"status": result.status, "exponent": result.exponent, "worktype": "P-1"}
    optional = {"b1": result.b1, "b2": result.b2, "factors": result.factors}
    return fields | {key: value for key, value in optional.items() if value}


def compute_factors(order: Order, driver: Driver) -> Fields:
    factoring = _Factoring(order, driver)
    result = factoring.result
    with suppress(Stopped):
        if factoring.choose_bounds():
            factoring.search()
        else:
            result.status = "skipped"
    info = driver.info
    result.backend, result.device, result.ring = info.backend, info.device, info.ring
    result.length, result.errors = info.length, driver.errors.total()
    summary = asdict(result)
    if result.status != "stopped":
        log.info("%s: status %s %s", order.task, result.status, " ".join(result.factors))
        outcome = order.outcome(
            driver, summary, {} if result.status == "skipped" else _fields(result)
        )
        outcome.keep, outcome.test_follows = bool(outcome.fields), not result.factors
        order.store.forget_ended(KEPT_RUNS - 1)
        write_outcome(order.store.folder, outcome)
    return summary
