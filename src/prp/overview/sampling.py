"""Time this machine for a moment, so that a queue which has never run gets finish dates."""

import hashlib
import logging
import math
import time
from contextlib import suppress

from prp.backends import Backend, Options, choose_backend
from prp.diagnostics.startup import seconds_per_iteration, time_squarings
from prp.errors import DeviceError, PrpError, StorageError
from prp.files.speed import Speed, read_speed, write_speed
from prp.modulus import SpecialModulus
from prp.overview.forecast import Rate
from prp.running.settings import Settings
from prp.system.cache import cache_folder
from prp.system.disk import make_folder
from prp.system.stopping import Stop

LARGEST_SAMPLE = 2**27  # a larger exponent would take too long to time
_TINY = 2**16  # such a test takes seconds on any engine, so it is not worth compiling one
_SAMPLE_SECONDS = 2.0

log = logging.getLogger(__name__)


def _time(backend: Backend) -> tuple[float, int]:
    """Give the seconds that some squarings take, and their number.

    A date needs no right residue. The checks of `prp bench` would take far more time and memory.
    """
    try:
        engine = backend.open()
    except DeviceError as error:
        return _time(backend.fall_back(error))
    count = math.ceil(_SAMPLE_SECONDS / seconds_per_iteration(engine))
    x = engine.load(engine.modulus.dense_residue(seed=1))
    engine.square(x)
    return time_squarings(engine, x, count), count


def _ms_per_squaring(modulus: SpecialModulus, options: Options) -> float:
    if modulus.exponent <= _TINY + 1:
        engine = choose_backend(modulus, Options(backend="bigint")).open()
        return 1000 * seconds_per_iteration(engine)
    subject = f"{modulus} with {options}"
    path = cache_folder() / f"speed-{hashlib.sha256(subject.encode()).hexdigest()[:16]}.json"
    conditions = f"{subject} on {time.strftime('%Y-%m-%d')}"  # the hardware may change
    if known := read_speed(path, conditions):
        return known.ms_per_iter
    log.info("This work has not run yet, so prp times the machine to give finish dates.")
    backend = choose_backend(modulus, options)
    seconds, count = Stop().watch(lambda: _time(backend), f"compiling and timing for {backend}")
    ms_per_squaring = 1000 * seconds / count
    with suppress(StorageError):
        make_folder(path.parent)
        write_speed(path, Speed(conditions, ms_per_squaring, seconds))
    return ms_per_squaring


def sample_rate(settings: Settings, p: int) -> Rate | None:
    """Time an exponent next to a power of two, so that one timing serves all that are near it."""
    modulus = SpecialModulus(min(2 ** round(math.log2(p)), LARGEST_SAMPLE) + 1)
    try:
        ms_per_squaring = _ms_per_squaring(modulus, settings.options)
    except (PrpError, MemoryError) as error:
        log.warning("There are no finish dates, since prp could not time the machine. %s", error)
        return None
    return Rate(modulus.exponent, ms_per_squaring * 100 / settings.throttle)
