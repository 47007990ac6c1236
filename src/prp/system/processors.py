"""How much of the machine this process may use, and what its cores are like."""

import ctypes
import math
import os
import struct
import sys
from contextlib import suppress
from pathlib import Path

import psutil

_CPUS, _CGROUP = Path("/sys/devices/system/cpu"), Path("/sys/fs/cgroup")
_USUAL_CACHE_BYTES = 2**20


def _allowed_cpus() -> set[int]:
    process = psutil.Process()
    if hasattr(process, "cpu_affinity"):
        return set(process.cpu_affinity())
    return set(range(os.cpu_count() or 1))


def _quota() -> float:
    """Give how many CPUs' worth of time a container may use."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            allowed, period = map(int, " ".join((_CGROUP / n).read_text() for n in names).split())
            return allowed / period if allowed > 0 else math.inf
    return math.inf


def usable_cpus() -> int:
    """Count hardware threads."""
    return math.ceil(min(len(_allowed_cpus()), _quota()))


def usable_cores() -> int:
    """Two hardware threads of one core share its arithmetic units, and so count as one."""
    try:
        siblings = (_CPUS / f"cpu{n}/topology/thread_siblings" for n in _allowed_cpus())
        cores = len({path.read_text() for path in siblings})
    except OSError:
        cores = psutil.cpu_count(logical=False) or usable_cpus()
    return min(cores, usable_cpus())


def _linux_cache_shares() -> list[int]:
    shares = []
    for cpu in (_CPUS / f"cpu{n}" for n in _allowed_cpus()):
        with suppress(OSError, ValueError):
            size = int((cpu / "cache/index2/size").read_text().strip().removesuffix("K")) * 1024
            sharers, siblings = (
                int((cpu / name).read_text().replace(",", ""), 16).bit_count()
                for name in ("cache/index2/shared_cpu_map", "topology/thread_siblings")
            )
            shares.append(size * siblings // sharers)
    return shares


def windows_cache_shares(information: bytes) -> list[int]:
    """Read what GetLogicalProcessorInformation gives on a 64-bit Windows."""
    records = list(struct.iter_unpack("<Qi4xB3xI8x", information))  # mask, relation, level, size
    cores = [mask for mask, relation, _, _ in records if relation == 0]
    return [
        size // max(1, sum(bool(core & mask) for core in cores))
        for mask, relation, level, size in records
        if (relation, level) == (2, 2)
    ]


def cache_bytes() -> int:
    """Give one core's share of the second-level cache. Where cores differ, give the least."""
    if sys.platform == "win32":
        answer, size = ctypes.create_string_buffer(2**16), ctypes.c_ulong(2**16)
        known = ctypes.windll.kernel32.GetLogicalProcessorInformation(answer, ctypes.byref(size))
        shares = windows_cache_shares(answer.raw[: size.value] if known else b"")
    else:
        shares = _linux_cache_shares()
    return min(filter(None, shares), default=_USUAL_CACHE_BYTES)


def processor_name() -> str:
    """Give the name that it is sold under. This takes a second."""
    import cpuinfo

    return str(cpuinfo.get_cpu_info().get("brand_raw", "an unknown processor"))
