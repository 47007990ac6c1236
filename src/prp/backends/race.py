"""Time the rings that are too close to tell apart by an estimate, and remember their times."""

import logging
import math
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from prp.backends.backend import Backend
from prp.engine import Engine
from prp.errors import DeviceError, StorageError
from prp.files.tuning import Winner, read_winners, with_transform, write_winner
from prp.system.stopping import Stop
from prp.units import format_length

_SAMPLE_SECONDS, _SAMPLES, _FIRST_SAMPLE = 0.1, 3, 20
_STEADY_SPREAD = 1.05  # samples further apart than this suggest that something else uses the card

log = logging.getLogger(__name__)


def _sample_seconds(engine: Engine) -> list[float]:
    """Time one squaring a few times over. The first sample only warms the card up."""
    x, count, samples = engine.load(engine.modulus.dense_residue(seed=1)), _FIRST_SAMPLE, []
    for _ in range(1 + _SAMPLES):
        began = time.perf_counter()
        engine.square(x, count)
        engine.wait()
        samples.append((time.perf_counter() - began) / count)
        count = math.ceil(_SAMPLE_SECONDS / samples[-1])
    return samples[1:]


def _record_name(backend: Backend) -> str:
    return with_transform(f"{backend.family().hardware}, untuned", backend.plan)


def _known_seconds(backend: Backend) -> float | None:
    known = read_winners(_record_name(backend)).get(backend.plan.length)
    return known.seconds if known and known.kernels == backend.family().kernels else None


def _open(backend: Backend) -> Engine:
    # NVIDIA's driver compiles only one program at a time in each process, but keeps what it built.
    if backend.device and backend.device.limits.dialect == "nvidia":
        from prp.gpu.family import GpuFamily

        with suppress(DeviceError):  # opening the engine will meet it again
            GpuFamily(backend.device, None).compile_ahead(backend.plan)
    return backend.open()


def _time(backend: Backend, opening: Future[Engine]) -> float:
    """A ring that the device cannot run loses."""
    plan = backend.plan
    log.info("Timing %s at length %s.", plan.ring.name, format_length(plan.length))
    try:
        engine = opening.result()
        samples = _sample_seconds(engine)
    except DeviceError as error:
        log.debug("%s", error)
        return math.inf
    seconds = min(samples)
    if max(samples) < _STEADY_SPREAD * seconds:
        winner = Winner(plan.length, engine.info.variant, backend.family().kernels, seconds)
        with suppress(StorageError):
            write_winner(_record_name(backend), plan.length, winner)
    return seconds


def _race(backends: list[Backend]) -> Backend:
    seconds = [_known_seconds(backend) or math.inf for backend in backends]
    untimed = [i for i, known in enumerate(seconds) if known == math.inf]
    # Nearly all of a race is compiling, so the rings are built side by side and timed in turn.
    with ThreadPoolExecutor(len(backends)) as builders:
        openings = {i: builders.submit(_open, backends[i]) for i in untimed}
    for i in untimed:
        seconds[i] = _time(backends[i], openings.pop(i))
    return backends[seconds.index(min(seconds))]


def fastest(backends: list[Backend]) -> Backend:
    return Stop().watch(lambda: _race(backends), f"timing rings on {backends[0]}")
