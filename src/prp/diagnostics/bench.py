"""`prp bench`: milliseconds per iteration, by the wall clock."""

import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass

from prp.algorithms.squarings import PrpSquarings
from prp.backends import Backend
from prp.diagnostics import startup
from prp.engine import Engine
from prp.errors import ComputeError, DeviceError
from prp.modulus import res64
from prp.system.stopping import Stop

_DEFAULT_SECONDS = 3.0
_SLICE_SECONDS = 0.5  # Ctrl-C is heard between slices
_MOST_BLOCKS = 16


@dataclass(frozen=True)
class KernelProfile:
    name: str
    ms: float
    bytes: int
    gigabytes_per_second: float
    share_of_copy: float


@dataclass(frozen=True, kw_only=True)
class BenchResult:
    """`res64` is that of 3^(2^iterations)."""

    exponent: int
    number: str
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
    profile: tuple[KernelProfile, ...] = ()
    threads: int | None = None  # of the CPU engine


def _device_error(error: ComputeError, backend: Backend) -> DeviceError:
    return DeviceError(
        f"{error} on {backend}. Undo any overclocking; `prp check` can locate a kernel's fault."
    )


def _open_tested(backend: Backend) -> tuple[Backend, Engine]:
    """Give a tested engine with its backend, which is the CPU if a GPU had to be given up."""
    try:
        return backend, startup.open_tested(backend, Stop())
    except ComputeError as error:
        return _open_tested(backend.fall_back(_device_error(error, backend)))
    except DeviceError as error:
        return _open_tested(backend.fall_back(error))


def _profile(backend: Backend, engine: Engine) -> tuple[KernelProfile, ...]:
    costs, copy = backend.family().profile(engine, engine.load(engine.modulus.dense_residue(1)))
    rates = [cost.bytes_moved / cost.seconds / 1e9 for cost in (*costs, copy)]
    return tuple(
        KernelProfile(cost.name, 1000 * cost.seconds, cost.bytes_moved, rate, rate / rates[-1])
        for cost, rate in zip((*costs, copy), rates, strict=True)
    )


def _time_and_check(engine: Engine, iterations: int, speed: float) -> tuple[float, int]:
    """Give the seconds that a squaring of 3 takes, and the residue, which has passed a check.

    The check is Gerbicz's, with a few long blocks. It multiplies before each block's first
    squaring, so that squaring is not timed. Nor are the first few, whose data is mostly zeros.
    """

    def slices(count: int) -> Iterator[int]:
        step = max(1, int(_SLICE_SECONDS / speed))
        return (min(step, count - done) for done in range(0, count, step))

    sparse = min(engine.modulus.exponent.bit_length() + 1, iterations - 1)
    blocks = min(max(2, int(iterations * speed)), _MOST_BLOCKS)  # of a second or more, if possible
    block = max(-(-iterations // blocks), sparse + 1)
    test = PrpSquarings(engine, PrpSquarings.start(engine.modulus, block, 0))
    seconds, timed = 0.0, 0
    while test.iteration < iterations:
        end = min(test.iteration + block, iterations)
        test.advance(1 if test.iteration else sparse)
        timed += end - test.iteration
        engine.wait()
        began = time.perf_counter()
        for count in slices(end - test.iteration):
            test.advance(count)
        engine.wait()
        seconds += time.perf_counter() - began
    state = test.snapshot()
    test.check(state, slices)
    return seconds / timed, state.residue


def run_bench(backend: Backend, iterations: int | None, profile: bool = False) -> BenchResult:
    backend, engine = _open_tested(backend)
    p, speed = engine.modulus.exponent, startup.seconds_per_iteration(engine)
    if iterations is None:
        iterations = p.bit_length() + 1 + max(10, int(_DEFAULT_SECONDS / speed))
    try:
        seconds, residue = _time_and_check(engine, iterations, speed)
    except ComputeError as error:
        raise _device_error(error, backend) from error
    return BenchResult(
        exponent=p,
        number=str(engine.modulus),
        ms_per_iter=1000 * seconds,
        days_per_test=seconds * p / 86400,
        iterations=iterations,
        res64=res64(residue),
        max_roundoff=engine.max_roundoff,
        profile=_profile(backend, engine) if profile and backend.has_variants else (),
        threads=getattr(engine, "threads", None),
        **asdict(engine.info),
    )
