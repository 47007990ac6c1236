"""How many buffers stage 2 may take, and whose turn it is to take them."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import filelock
import psutil

from prp.algorithms.stage2 import SPARE_BUFFERS
from prp.backends import Backend
from prp.engine import Engine
from prp.system.cache import cache_folder
from prp.system.stopping import Stop
from prp.units import format_size

_MOST_BUFFERS = 2000
_DRIVER_BYTES = 600 * 2**20  # what a GPU's driver takes for each process
# In buffers: the matrix, five for the two runs of steps, and nine registers of half the size.
_WORKING_SET = 1 + 5 + 5 + SPARE_BUFFERS
_DEVICE_SHARE, _HOST_SHARE = 0.8, 0.5  # by default; the user may have other plans for the rest
_MOST_OF_FREE = 0.9

log = logging.getLogger(__name__)


def allowed_buffers(backend: Backend, engine: Engine, allowance: int | None) -> int:
    device, limits = backend.device, [] if allowance is None else [allowance]
    if device:
        limits.append(int(device.memory * (1 if limits else _DEVICE_SHARE)))
    if not device or device.shares_memory:
        share = _HOST_SHARE if allowance is None else _MOST_OF_FREE
        limits.append(int(psutil.virtual_memory().available * share))
    fixed = _WORKING_SET * engine.prepared_bytes + _DRIVER_BYTES * bool(device and device.is_gpu)
    buffers = (min(limits) - fixed) // engine.prepared_bytes
    if buffers < 1:
        need, have = format_size(fixed + engine.prepared_bytes), format_size(min(limits))
        log.warning("Stage 2 needs %s at the least, and has %s. It will be slow.", need, have)
    return max(1, min(buffers, _MOST_BUFFERS))


@contextmanager
def taking_turns(backend: Backend, stop: Stop) -> Iterator[None]:
    """One process at a time fills a card's memory. The host's is shared by what is free."""
    if not backend.device:
        yield
        return
    name = hashlib.sha256(backend.device.identity.encode()).hexdigest()[:16]
    lock, waited = filelock.FileLock(cache_folder() / f"stage2-{name}.lock", timeout=0), False
    with suppress(OSError):  # with no cache folder, a failed allocation still makes do with less
        while not lock.is_locked:
            try:
                lock.acquire()
            except filelock.Timeout:
                if not waited:
                    log.info("Waiting for another process to end its stage 2 on %s.", backend)
                waited = True
                stop.sleep(0.2)
    try:
        yield
    finally:
        lock.release()
