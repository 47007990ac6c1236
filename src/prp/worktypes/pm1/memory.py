"""How many buffers stage 2 may take, and whose turn it is to take them."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import filelock
import numpy as np
import psutil

from prp.algorithms.pm1.pairing import SPARE_BUFFERS
from prp.backends import Backend
from prp.system.cache import cache_folder
from prp.system.stopping import Stop
from prp.transform.across import room_bytes
from prp.units import format_size

# What a slot of a bank takes besides its spectrum: the host's records of it and its checksums, and
# on a device also padding.
_SLOT_RECORD_BYTES, _SLOT_PADDING_BYTES = 1536, 5120
_PACKING_FACTOR = 12  # big integers and the oracle copy a polynomial many times to multiply it
_DRIVER_BYTES = 600 * 2**20  # what a GPU's driver takes for each process
_PROCESS_BYTES = 200 * 2**20  # what Python and the compiled code take
# What stage 2 needs besides its baby steps: the engine's matrix, five buffers for the giant and
# baby steps in progress, and some registers. A polynomial needs no more besides its bank.
_WORKING_BUFFERS, _WORKING_REGISTERS = 1 + 5 + SPARE_BUFFERS, 10
# The shares of memory that stage 2 takes by default. The user may have other plans for the rest.
DEVICE_SHARE, HOST_SHARE = 0.8, 0.5
_LARGEST_HOST_SHARE = 0.9  # of the free memory, whatever --memory allows

log = logging.getLogger(__name__)


def usable_bytes(backend: Backend, allowance: int | None) -> int:
    """`allowance` is --memory."""
    device = backend.device
    if allowance is None:
        limits, device_share, host_share = [], DEVICE_SHARE, HOST_SHARE
    else:
        limits, device_share, host_share = [allowance], 1.0, _LARGEST_HOST_SHARE
        # An allowance also covers the rest of the process, unless it is too small to be meant so.
        if not (device and device.is_gpu):
            limits[0] -= min(_PROCESS_BYTES, max(0, allowance - 2 * _PROCESS_BYTES))
    if device:
        limits.append(int(device.memory * device_share))
    if not device or device.shares_memory:
        limits.append(int(psutil.virtual_memory().available * host_share))
    return min(limits)


def _fixed_bytes(backend: Backend, spectrum_bytes: int) -> int:
    is_gpu = backend.device and backend.device.is_gpu
    ring = backend.plan.ring
    register_bytes = spectrum_bytes * 2 * np.dtype(ring.digit_type).itemsize // ring.point_bytes
    working_set = _WORKING_BUFFERS * spectrum_bytes + _WORKING_REGISTERS * register_bytes
    return working_set + (_DRIVER_BYTES if is_gpu else 0)


def buffers_in(backend: Backend, usable: int, spectrum_bytes: int) -> int:
    """Give how many baby steps fit. That may be less than one."""
    return (usable - _fixed_bytes(backend, spectrum_bytes)) // spectrum_bytes


def slots_in(backend: Backend, usable: int, spectrum_bytes: int) -> int:
    """Give how many coefficients and terms of a polynomial fit, with the room to multiply them."""
    if backend.has_variants:
        padding = _SLOT_PADDING_BYTES if backend.device else 0
        # A line may have a third more points than there are terms.
        each = spectrum_bytes + padding + room_bytes(spectrum_bytes) * 4 // 3
    else:
        each = spectrum_bytes * _PACKING_FACTOR
    return (usable - _fixed_bytes(backend, spectrum_bytes)) // (each + _SLOT_RECORD_BYTES)


def most_slots() -> int:
    """Even a GPU's slots have their records on the host."""
    return int(psutil.virtual_memory().available * HOST_SHARE) // (2 * _SLOT_RECORD_BYTES)


def warn_if_short(backend: Backend, usable: int, spectrum_bytes: int) -> None:
    if buffers_in(backend, usable, spectrum_bytes) < 1:
        need = format_size(_fixed_bytes(backend, spectrum_bytes) + spectrum_bytes)
        have = format_size(usable)
        log.warning("Stage 2 needs %s at the least, and has %s. It will be slow.", need, have)


@contextmanager
def taking_turns(backend: Backend, stop: Stop) -> Iterator[None]:
    """Let only one process at a time run stage 2 on a GPU, since each takes most of its memory.

    On the CPU there are no turns, because each process takes only a share of what is still free.
    """
    if not backend.device:
        yield
        return
    name = hashlib.sha256(backend.device.identity.encode()).hexdigest()[:16]
    lock = filelock.FileLock(cache_folder() / f"stage2-{name}.lock", timeout=0)
    waited = False
    # If the lock cannot be made, go on without it: stage 2 makes do with less if it must.
    with suppress(OSError):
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
