"""Time a stretch of a real `prp test`, and watch its memory."""

import re
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

import prp
from prp.running.pace import SAVE_SECONDS, choose_block


@dataclass
class Stretch:
    ms_per_iter: float
    host_share: float  # of one core
    length: int


def real_run(p, options, seconds=6.0, **task):
    """Include the check's multiplications, and a check and save at their real interval."""
    speed = prp.bench(p, options, iters=p.bit_length() + 30).ms_per_iter / 1000
    marks = []

    def mark(progress):
        marks.append((progress.iteration, time.perf_counter(), time.process_time()))

    block = choose_block(p, speed)
    end = 1000 * -(-(3 * block + int(seconds / speed)) // 1000)
    with tempfile.TemporaryDirectory() as folder:
        result = prp.test(p, options, iters=end, folder=folder, on_progress=mark, **task)
        ended = time.perf_counter()
    assert not result.errors
    # Every start is checked after two blocks. The run's last check stands for the later ones.
    steady = [one for one in marks if 2 * block < one[0] < end]
    iterations, wall, host = (b - a for a, b in zip(steady[0], steady[-1], strict=True))
    per_iteration = wall / iterations
    check = ended - steady[-1][1] - (end - steady[-1][0]) * per_iteration
    interval = min(SAVE_SECONDS / per_iteration, p / 8)
    return Stretch(1000 * (per_iteration + check / interval), host / wall, result.length)


def peak_mib():
    """Give this process's peak since the last call, on Linux. ru_maxrss counts a parent's too."""
    kib = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    Path("/proc/self/clear_refs").write_text("5")
    return int(kib) / 1024


@contextmanager
def device_memory():
    """Yield a list that then holds the peak MiB, by the driver's count and so with its overhead.

    Nothing else may be using the card.
    """
    if not shutil.which("nvidia-smi"):
        pytest.skip("only NVIDIA's tool is known here")
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits", "-lms", "20"]
    with subprocess.Popen(query, stdout=subprocess.PIPE) as watcher:
        peak = []
        try:
            yield peak
        finally:
            watcher.terminate()
        peak.append(max(map(int, watcher.stdout)))
