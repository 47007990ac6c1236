"""`prp bench`: milliseconds per iteration, by the wall clock."""

import time
from dataclasses import dataclass

from prp import startup
from prp.backends import Backend
from prp.bigint import res64
from prp.engine import Engine, Reg
from prp.errors import ComputeError, DeviceError
from prp.stopping import Stop

_DEFAULT_SECONDS = 3.0
_SLICE_SECONDS = 0.5  # Ctrl-C is heard between slices


@dataclass(frozen=True)
class BenchResult:
    """`res64` is that of 3^(2^iterations)."""

    exponent: int
    ms_per_iter: float
    days_per_test: float
    iterations: int
    res64: str
    backend: str
    device: str
    ring: str
    length: int
    variant: str
    max_roundoff: float


def _open_tested(backend: Backend) -> Engine:
    def open_and_test() -> Engine:
        engine = backend.open()
        try:
            startup.check_known_answer(engine)
        except ComputeError as error:
            raise DeviceError(f"{error} on {backend}. `prp check` can locate the fault.") from error
        return engine

    try:
        return Stop().watch(open_and_test, f"compiling for {backend}")
    except DeviceError as error:
        return _open_tested(backend.fall_back(error))


def _time_squarings(engine: Engine, x: Reg, count: int, speed: float) -> float:
    step = max(1, int(_SLICE_SECONDS / speed))
    start = time.perf_counter()
    for done in range(0, count, step):
        engine.square(x, min(step, count - done))
    engine.wait()
    return time.perf_counter() - start


def run_bench(backend: Backend, iterations: int | None) -> BenchResult:
    engine = _open_tested(backend)
    p, info, speed = engine.p, engine.info, startup.seconds_per_iteration(engine)
    sparse = p.bit_length() + 1  # until then 3^(2^k) is mostly zeros
    if iterations is None:
        iterations = sparse + max(10, int(_DEFAULT_SECONDS / speed))
    untimed = min(sparse, iterations - 1)
    x = engine.load(3)
    _time_squarings(engine, x, untimed, speed)
    seconds = _time_squarings(engine, x, iterations - untimed, speed) / (iterations - untimed)
    return BenchResult(
        *(p, 1000 * seconds, seconds * p / 86400, iterations, res64(engine.read(x))),
        *(info.backend, info.device, info.ring, info.length, info.variant, engine.max_roundoff),
    )
