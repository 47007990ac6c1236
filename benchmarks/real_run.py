"""Time a stretch of a real `prp test`, watch its memory, and check what was timed."""

import math
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest

import prp
from prp.files.taskfolder import TaskFolder
from prp.running.pace import SAVE_SECONDS, choose_block


@dataclass(kw_only=True)
class Stretch:
    ms_per_iter: float
    host_share: float  # of one core
    ring: str
    length: int
    errors: int  # found by the Gerbicz check, which covers the whole stretch
    cross_checks: int


class Mark(NamedTuple):
    iteration: int
    wall_seconds: float
    host_seconds: float


@cache
def _rough_seconds_per_iteration(p, options):
    return prp.bench(p, options, iters=p.bit_length() + 30).ms_per_iter / 1000


def real_run(p, options, seconds=6.0, **test_options):
    """The time includes the check's multiplications, and a share of one check and save."""
    speed = _rough_seconds_per_iteration(p, options)
    marks = []

    def mark(progress):
        marks.append(Mark(progress.iteration, time.perf_counter(), time.process_time()))

    block = choose_block(p, speed)
    end = 1000 * math.ceil((3 * block + seconds / speed) / 1000)
    with tempfile.TemporaryDirectory() as folder:
        result = prp.test(p, options, iters=end, folder=folder, on_progress=mark, **test_options)
        ended = time.perf_counter()
    assert result.iterations == end
    # Leave out the early check that follows every start, after two blocks.
    first, *_, last = (one for one in marks if 2 * block < one.iteration < end)
    wall_seconds = last.wall_seconds - first.wall_seconds
    per_iteration = wall_seconds / (last.iteration - first.iteration)
    # The run's last check stands for those of a whole test, spread over their real interval.
    check_seconds = ended - last.wall_seconds - (end - last.iteration) * per_iteration
    check_interval = min(SAVE_SECONDS / per_iteration, p / 8)
    return Stretch(
        ms_per_iter=1000 * (per_iteration + check_seconds / check_interval),
        host_share=(last.host_seconds - first.host_seconds) / wall_seconds,
        ring=result.ring,
        length=result.length,
        errors=result.errors,
        cross_checks=result.cross_checks,
    )


def checked_res64(p, options, iterations):
    """Give the res64 of 3^(2^iterations), from a run that passes the Gerbicz check.

    Its checkpoints stay in the current folder, so a later call goes on from them.
    """
    result = prp.test(p, options, iters=iterations, proof=0)
    assert (result.iterations, result.errors) == (iterations, 0)
    return result.res64


def errors_in_saved_tests(options, work_folder="."):
    """Check the work that each stopped test has saved, and give each one's count of errors."""
    counts = []
    for folder in TaskFolder.all_in(Path(work_folder)):
        if reached := folder.history.reached():
            p, ll = folder.modulus.exponent, folder.kind == "ll"
            result = prp.test(p, options, ll=ll, iters=reached, folder=work_folder)
            assert result.resumed_from == reached
            counts.append(result.errors)
    return counts


def peak_mib():
    """Give this process's peak memory since the last call. This needs Linux.

    ru_maxrss would not do: it cannot be reset, and starts from the parent's peak.
    """
    kib = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    Path("/proc/self/clear_refs").write_text("5")
    return int(kib) / 1024


@contextmanager
def device_memory():
    """Give a list, which afterwards holds the GPU's peak memory in MiB.

    The figure is the driver's, so it includes the driver's own. Nothing else may use the card.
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
