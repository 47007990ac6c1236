"""`prp bench`: milliseconds per iteration, by the wall clock."""

from dataclasses import asdict, dataclass

from prp.backends import Backend
from prp.diagnostics import startup
from prp.engine import Engine, Reg
from prp.errors import ComputeError, DeviceError
from prp.modulus import res64
from prp.system.stopping import Stop

_DEFAULT_SECONDS = 3.0
_SLICE_SECONDS = 0.5


@dataclass(frozen=True)
class KernelProfile:
    name: str
    ms: float
    bytes: int
    gigabytes_per_second: float
    share_of_copy: float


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
    profile: tuple[KernelProfile, ...] = ()


def _open_tested(backend: Backend) -> Engine:
    try:
        return startup.open_tested(backend, Stop())
    except ComputeError as error:
        failure = DeviceError(f"{error} on {backend}. `prp check` can locate the fault.")
        return _open_tested(backend.fall_back(failure))
    except DeviceError as error:
        return _open_tested(backend.fall_back(error))


def _profile(backend: Backend, engine: Engine, x: Reg) -> tuple[KernelProfile, ...]:
    costs, copy = backend.profile(engine, x)
    rates = [cost.bytes_moved / cost.seconds / 1e9 for cost in (*costs, copy)]
    return tuple(
        KernelProfile(cost.name, 1000 * cost.seconds, cost.bytes_moved, rate, rate / rates[-1])
        for cost, rate in zip((*costs, copy), rates, strict=True)
    )


def run_bench(backend: Backend, iterations: int | None, profile: bool = False) -> BenchResult:
    engine = _open_tested(backend)
    p, info, speed = engine.modulus.exponent, engine.info, startup.seconds_per_iteration(engine)
    sparse = p.bit_length() + 1  # until then 3^(2^k) is mostly zeros
    if iterations is None:
        iterations = sparse + max(10, int(_DEFAULT_SECONDS / speed))
    untimed = min(sparse, iterations - 1)
    x = engine.load(3)
    timed, step = iterations - untimed, max(1, int(_SLICE_SECONDS / speed))
    startup.time_squarings(engine, x, untimed, step)
    seconds = startup.time_squarings(engine, x, timed, step) / timed
    return BenchResult(
        exponent=p,
        ms_per_iter=1000 * seconds,
        days_per_test=seconds * p / 86400,
        iterations=iterations,
        res64=res64(engine.read(x)),
        max_roundoff=engine.max_roundoff,
        profile=_profile(backend, engine, x) if profile and info.length else (),
        **asdict(info),
    )
