"""Counting cores and measuring caches, from the files and the records that systems give."""

import struct
from pathlib import Path

import pytest

from prp.cpu.variant import Processor, fitting_variants
from prp.modulus import SpecialModulus
from prp.system import processors
from prp.transform.plan import choose_plan

pytestmark = pytest.mark.quick


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{text}\n")


@pytest.fixture
def laptop(monkeypatch):
    """Two large cores with two hardware threads each, and four small ones that share a cache."""
    monkeypatch.setattr(processors, "_CPUS", Path())
    monkeypatch.setattr(processors, "_CGROUP", Path())
    monkeypatch.setattr(processors, "_allowed_cpus", lambda: set(range(8)))
    for cpu in range(8):
        large = cpu < 4
        siblings = 3 << (cpu & 2) if large else 1 << cpu
        write(
            {
                f"cpu{cpu}/topology/thread_siblings": f"00000000,{siblings:08x}",
                f"cpu{cpu}/cache/index2/shared_cpu_map": f"{siblings if large else 0xF0:02x}",
                f"cpu{cpu}/cache/index2/size": "1280K" if large else "2048K",
            }
        )


def test_cores_and_caches_of_a_mixed_processor(laptop, monkeypatch):
    assert (processors.usable_cpus(), processors.usable_cores()) == (8, 6)
    assert min(processors._linux_cache_shares()) == 512 * 1024
    monkeypatch.setattr(processors, "_allowed_cpus", lambda: {0, 1})
    assert (processors.usable_cpus(), processors.usable_cores()) == (2, 1)
    assert min(processors._linux_cache_shares()) == 1280 * 1024


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "max 100000"}, 6),
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu.max": "5000 100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 6),
        ({"cpu/cpu.cfs_quota_us": 200000, "cpu/cpu.cfs_period_us": 100000}, 2),
    ],
)
def test_a_containers_quota_limits_the_cores(laptop, files, cores):
    write(files)
    assert processors.usable_cores() == cores


def test_windows_records_give_each_cores_share():
    def record(mask, relation, level=0, size=0):
        """A SYSTEM_LOGICAL_PROCESSOR_INFORMATION, as Microsoft documents it."""
        return struct.pack("<QI4xBBHII4x", mask, relation, level, 8, 64, size, 0)

    cores = [record(mask, 0) for mask in (3, 4, 8)]
    caches = [record(3, 2, 1, 48 << 10), record(3, 2, 2, 1280 << 10), record(12, 2, 2, 2 << 20)]
    assert processors.windows_cache_shares(b"".join(cores + caches)) == [1280 << 10, 1 << 20]


@pytest.mark.parametrize("lanes", [2, 4, 8])
def test_a_smaller_cache_never_gets_longer_rows_or_larger_groups(lanes):
    plan = choose_plan(SpecialModulus(136279841))
    small, large = (
        fitting_variants(plan, Processor(lanes, kib << 10), 1)[0] for kib in (256, 4096)
    )
    assert small.shape.lanes == large.shape.lanes == lanes
    assert small.shape.width <= large.shape.width and small.group < large.group
