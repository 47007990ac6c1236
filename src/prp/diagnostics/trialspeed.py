"""`prp bench --trial` and `prp tune --trial`: time trial factoring, and choose a sieve depth."""

import logging
from contextlib import closing
from dataclasses import dataclass, replace
from time import perf_counter

from prp.algorithms.trial.level import Level
from prp.algorithms.trial.search import Search
from prp.backends import Options
from prp.backends.trial import DEPTHS, TrialBackend, choose_trial_backend
from prp.errors import ComputeError, DeviceError
from prp.files.tuning import Winner, read_winners, write_winner
from prp.modulus import SpecialModulus
from prp.system.cache import source_digest
from prp.system.stopping import Stop

TIMED_SECONDS = 3.0
_TUNING_ROUNDS = 3
_ANY_EXPONENT = 0  # the key in a tuning file: the best depth hardly depends on the number

log = logging.getLogger(__name__)


def open_tested(
    backend: TrialBackend, modulus: SpecialModulus, stop: Stop, safe: bool = False
) -> Search:
    """Open a search and run its self-test. Both may compile, so they run under watch."""

    def open_and_test() -> Search:
        search = backend.open(modulus, safe)
        try:
            search.self_test()
        except ComputeError:
            search.close()
            raise
        return search

    return stop.watch(open_and_test, f"compiling and testing for {backend}")


def _time_level(backend: TrialBackend, modulus: SpecialModulus, bits: int) -> tuple[Level, float]:
    """Give the level, and the seconds that all of it would take, with its checks."""
    try:
        with closing(open_tested(backend, modulus, Stop())) as search:
            level = search.level(bits)
            position = search.advance(level, 0).end  # the first stretch may compile
            began, share = perf_counter(), 0.0
            while not share or perf_counter() - began < TIMED_SECONDS:
                start = position if position < level.tiles else 0
                position = search.advance(level, start).end
                share += level.share(position) - level.share(start)
            return level, (perf_counter() - began) / share
    except ComputeError as error:
        raise DeviceError(f"{error} on {backend}. Run `prp check --trial`.") from error


@dataclass(frozen=True, kw_only=True)
class TrialBenchResult:
    """The speed of the level from 2^(bits - 1) to 2^bits."""

    exponent: int
    number: str
    bits: int
    ghz_days_a_day: float
    days_per_level: float
    method: str
    depth: float
    backend: str
    device: str


def run_trial_bench(backend: TrialBackend, modulus: SpecialModulus, bits: int) -> TrialBenchResult:
    level, seconds = _time_level(backend, modulus, bits)
    return TrialBenchResult(
        exponent=modulus.exponent,
        number=str(modulus),
        bits=bits,
        ghz_days_a_day=level.ghz_days * 86400 / seconds,
        days_per_level=seconds / 86400,
        method=level.method,
        depth=backend.depth,
        backend=backend.name,
        device=str(backend),
    )


def _hardware(backend: TrialBackend) -> str:
    return f"{backend.identity}, trial factoring"


def _kernels() -> str:
    return source_digest("algorithms/trial/*.py", "?pu/trial*.py", "gpu/kernels/trial/*.cl")


def tuned_trial_backend(options: Options) -> TrialBackend:
    """Take the depth that `prp tune --trial` chose, if it has run and still applies."""
    backend = choose_trial_backend(options)
    winner = read_winners(_hardware(backend)).get(_ANY_EXPONENT)
    if winner is None:
        return backend
    if winner.kernels != _kernels() or winner.variant not in map(str, DEPTHS):
        log.warning("Ignoring stale tuning for trial factoring. Run `prp tune --trial` again.")
        return backend
    log.debug("Using the sieve depth %s, which `prp tune` chose.", winner.variant)
    return replace(backend, depth=float(winner.variant))


@dataclass(frozen=True, kw_only=True)
class TrialTuneResult(TrialBenchResult):
    default_ghz_days_a_day: float
    tried: int
    rejected: int
    file: str


def run_trial_tune(untuned: TrialBackend, modulus: SpecialModulus, bits: int) -> TrialTuneResult:
    """Time each depth once. Then the fastest and the untuned one take turns."""

    def measure(depth: float) -> TrialBenchResult:
        result = run_trial_bench(replace(untuned, depth=depth), modulus, bits)
        log.info("Sieve depth %g: %.4g GHz-days a day.", depth, result.ghz_days_a_day)
        return result

    def speed(result: TrialBenchResult) -> float:
        return result.ghz_days_a_day

    usual = [measure(untuned.depth)]
    sound = list(usual)
    for depth in (depth for depth in DEPTHS if depth != untuned.depth):
        try:
            sound.append(measure(depth))
        except DeviceError as error:
            log.warning("Rejecting the sieve depth %g. %s", depth, error)
    winner = max(sound, key=speed)
    if winner.depth != untuned.depth:
        challenger = [winner]
        for _ in range(_TUNING_ROUNDS - 1):
            usual.append(measure(untuned.depth))
            challenger.append(measure(winner.depth))
        # A gain counts only if it shows every time.
        is_clear = min(map(speed, challenger)) > max(map(speed, usual))
        winner = max(challenger if is_clear else usual, key=speed)
    stored = Winner(length=0, variant=str(winner.depth), kernels=_kernels())
    return TrialTuneResult(
        **vars(winner),
        default_ghz_days_a_day=max(map(speed, usual)),
        tried=len(DEPTHS),
        rejected=len(DEPTHS) - len(sound),
        file=str(write_winner(_hardware(untuned), _ANY_EXPONENT, stored)),
    )
