"""Time the rings that are too close to tell apart by an estimate, and remember their times."""

import logging
import math
import time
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


def _seconds(backend: Backend) -> float:
    """A ring that the device cannot run loses."""
    family, plan = backend.family(), backend.plan
    hardware = with_transform(f"{family.hardware}, untuned", plan)
    known = read_winners(hardware).get(plan.length)
    if known and known.seconds and known.kernels == family.kernels:
        return known.seconds
    log.info("Timing %s at length %s.", plan.ring.name, format_length(plan.length))
    try:
        engine = backend.open()
        samples = _sample_seconds(engine)
    except DeviceError as error:
        log.debug("%s", error)
        return math.inf
    seconds = min(samples)
    if max(samples) < _STEADY_SPREAD * seconds:
        winner = Winner(plan.length, engine.info.variant, family.kernels, seconds)
        with suppress(StorageError):
            write_winner(hardware, plan.length, winner)
    return seconds


def fastest(backends: list[Backend]) -> Backend:
    return Stop().watch(lambda: min(backends, key=_seconds), f"timing rings on {backends[0]}")
