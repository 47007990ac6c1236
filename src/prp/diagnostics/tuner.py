"""`prp tune`: time the variants that give the right residue, and remember the fastest."""

import logging
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from prp.backends import Backend
from prp.diagnostics import startup
from prp.engine import Engine
from prp.errors import ComputeError, DeviceError, MismatchError
from prp.files.tuning import Winner, with_transform, write_winner
from prp.system.guest import OtherLoad
from prp.system.stopping import Stop
from prp.transform.plan import Plan
from prp.units import format_length

BUDGET_SECONDS = 140.0  # no trial starts that would likely end after this
_SAMPLE_SECONDS = 0.15
_SAMPLES = 3
_FINALISTS = 3
_REMATCH_ROUNDS = 5  # noise alone wins them all about once in 250 times
_STEADY_SPREAD = 1.1  # a variant whose timings lie further apart was disturbed
_RIVAL_TIME = 1.6  # a ring that is likely this much slower than the best is not tried
_CHECKED_ITERATIONS = 8
_SHAPES = (4, 2, 1)  # how many to try of the likeliest length, and of the next two

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TuneResult:
    exponent: int
    backend: str
    device: str
    ring: str
    length: int
    variant: str
    ms_per_iter: float
    default_ms_per_iter: float | None
    tried: int
    rejected: int
    file: str
    number: str


@dataclass
class _Trial:
    plan: Plan
    variant: Any
    seconds: float = math.inf  # per iteration; it stays infinite for a rejected variant
    engine: Engine | None = None
    timings: list[float] = field(default_factory=list)  # `seconds` is the least of them


def _probe(engine: Engine) -> int:
    startup.check_known_answer(engine)
    x = engine.load(engine.modulus.dense_residue(seed=1))
    engine.square(x, _CHECKED_ITERATIONS, plus=-2, shift=engine.modulus.exponent // 3)
    return engine.read(x)


def _time(engine: Engine) -> float:
    count = max(2, int(_SAMPLE_SECONDS / startup.seconds_per_iteration(engine)))
    x = engine.load(engine.modulus.dense_residue(seed=2))
    engine.square(x)
    best = min(startup.time_squarings(engine, x, count) for _ in range(_SAMPLES))
    engine.read(x)  # a fault that starts late shows in the round-off
    return best / count


class _Search:
    def __init__(self, backends: list[Backend]) -> None:
        self._backend, self._rivals, self._began = backends[0], backends[1:], time.monotonic()
        self.trials: list[_Trial] = []
        self._slowest_trial = 0.0
        try:
            self._expected = _probe(self._backend.on_cpu().open())
        except ComputeError as error:
            raise DeviceError(f"{error} on the CPU engine. Undo any overclocking.") from error

    def ranked(self) -> list[_Trial]:
        return sorted((t for t in self.trials if t.seconds < math.inf), key=lambda t: t.seconds)

    def _candidates(self) -> Iterator[tuple[Plan, Any]]:
        """The likeliest shape of each ring and length, then others, then the best's settings."""
        family, plans = self._backend.family(), [self._backend.plan, *self._backend.other_plans]
        counts = [*zip(plans, _SHAPES, strict=False), *((rival.plan, 1) for rival in self._rivals)]
        for rank in range(max(_SHAPES)):
            for plan, count in counts:
                yield from ((plan, shape) for shape in family.shapes(plan)[:count][rank : rank + 1])
        for best in self.ranked()[:1]:
            yield from (
                (best.plan, variant) for variant in family.settings(best.plan, best.variant)
            )

    def _measure(self, trial: _Trial) -> None:
        name = f"{trial.plan.ring.name} {format_length(trial.plan.length)} ({trial.variant})"
        try:
            engine = trial.engine or self._backend.family().open_variant(trial.plan, trial.variant)
            if _probe(engine) != self._expected:
                raise MismatchError("Its residue differs from the CPU engine's")
            trial.timings.append(_time(engine))
            trial.seconds, trial.engine = min(trial.timings), engine
            level = logging.INFO if len(trial.timings) == 1 else logging.DEBUG
            log.log(level, "%s: %.4f ms/iter", name, 1000 * trial.timings[-1])
        except (ComputeError, DeviceError) as error:
            trial.seconds, trial.engine = math.inf, None
            log.warning("%s is rejected. %s", name, str(error).splitlines()[0])

    def _in_time(self) -> bool:
        return time.monotonic() - self._began + self._slowest_trial < BUDGET_SECONDS

    def run(self) -> None:
        for plan, variant in self._candidates():
            seen = any((trial.plan, trial.variant) == (plan, variant) for trial in self.trials)
            if seen or (self.ranked() and not self._in_time()):
                continue
            began = time.monotonic()
            self.trials.append(_Trial(plan, variant))
            Stop().watch(
                lambda: self._measure(self.trials[-1]), f"trying a variant on {self._backend}"
            )
            self._slowest_trial = max(self._slowest_trial, time.monotonic() - began)
            for beaten in self.ranked()[_FINALISTS:]:
                beaten.engine = None
        for finalist in self.ranked()[:_FINALISTS]:  # again, since timings are noisy
            if self._in_time():
                self._measure(finalist)
        Stop().watch(self._rematch, "timing the winner against the untuned variant")

    def _rematch(self) -> None:
        """Time the winner and the untuned variant in turns, since the load may have changed.

        A gain counts only if each of the winner's timings beats each of the other's.
        """
        default, ranked = self.trials[0], self.ranked()
        if default.seconds == math.inf or ranked[0] is default:
            return
        winner = ranked[0]
        for trial in (default, winner) * _REMATCH_ROUNDS:
            self._measure(trial)
            if trial.seconds == math.inf:  # it is rejected after all
                return self._rematch()
        if max(winner.timings[-_REMATCH_ROUNDS:]) >= min(default.timings[-_REMATCH_ROUNDS:]):
            for trial in ranked:  # in a tie, the first trial ranks first
                trial.seconds = max(trial.seconds, default.seconds)

    def is_unsteady(self) -> bool:
        return any(max(one.timings) > _STEADY_SPREAD * min(one.timings) for one in self.ranked())


def run_tune(choices: list[tuple[float, Backend]]) -> TuneResult:
    """`choices` come from backends.ring_choices."""
    backends = [backend for relative_time, backend in choices if relative_time <= _RIVAL_TIME]
    backend = backends[0]
    search, family, modulus = _Search(backends), backend.family(), backend.plan.modulus
    other_load = OtherLoad()
    search.run()
    if not (ranked := search.ranked()):
        raise DeviceError(
            f"No variant gave the right residue on {backend}. "
            f"`prp check {modulus.argument}` can locate the fault."
        )
    on_a_gpu = backend.device and backend.device.is_gpu
    if search.is_unsteady() or (other_load.is_heavy() and not on_a_gpu):
        log.warning(
            "The machine seems busy, so these timings are not reliable. "
            "Close other programs, a running prp included, and run `prp tune` again."
        )
    best, default = ranked[0], search.trials[0]
    paths = {}
    for ring, shortest in ((one.plan.ring, one.shortest_length) for one in backends):
        for won in [trial for trial in ranked if trial.plan.ring == ring][:1]:
            winner = Winner(won.plan.length, str(won.variant), family.kernels, won.seconds)
            paths[ring] = write_winner(with_transform(family.hardware, won.plan), shortest, winner)
    return TuneResult(
        exponent=modulus.exponent,
        number=str(modulus),
        backend=backend.name,
        device=family.hardware,
        ring=best.plan.ring.name,
        length=best.plan.length,
        variant=str(best.variant),
        ms_per_iter=1000 * best.seconds,
        default_ms_per_iter=1000 * default.seconds if default.seconds < math.inf else None,
        tried=len(search.trials),
        rejected=len(search.trials) - len(ranked),
        file=str(paths[best.plan.ring]),
    )
