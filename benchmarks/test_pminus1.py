"""The price of P-1."""

import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

import gmpy2
import numpy as np
import pytest
from real_run import device_memory, peak_mib, real_run

import prp
from prp.algorithms.pm1.pairplan import Costs, choose_pairing
from prp.algorithms.pm1.primes import prime_flags
from prp.algorithms.pm1.stage1 import Stage1, exponent_length
from prp.files.gimps.workpaths import find_work_paths
from prp.files.history import CHECKED
from prp.files.taskfolder import TaskFolder
from prp.modulus import SpecialModulus
from prp.queue.onetask import compute_and_deliver
from prp.running.context import Context
from prp.running.progress import Listener
from prp.running.settings import Settings
from prp.system.stopping import Stopped
from prp.worktypes.pm1.search import Search
from prp.worktypes.pm1.task import Factoring
from prp.worktypes.task import Assignment

P, B1, B2 = 136279841, 10**6, 3 * 10**7
MODULUS = SpecialModulus(P)
GPU = prp.Options(backend="gpu")


def factor_for(iterations, stage):
    """Run some more iterations of P-1, and check them. Give the summary and (iteration, time)s."""
    marks = []

    class Marker(Listener):
        def on_progress(self, progress):
            if progress.stage == stage:
                marks.append((progress.iteration, time.perf_counter()))

    assignment = Assignment(Factoring(MODULUS, b1=B1, b2=B2), find_work_paths(Path())[0])
    settings = Settings(options=GPU, memory=8 * 2**30, stop_after=iterations)
    summary = compute_and_deliver(assignment, Context(settings, listeners=(Marker(),)))
    return summary, [mark for mark in marks if mark[0] < summary.iterations]


def with_checks(marks, first_check, interval):
    """Give the ends of the stretch after the first check, and its time with a share of checks."""
    steady = [mark for mark in marks if mark[0] > first_check]
    (low, began), (high, ended) = steady[0], steady[-1]
    per_iteration = (ended - began) / (high - low)
    before_check, time_before_check = [mark for mark in marks if mark[0] < first_check][-1]
    check_seconds = began - time_before_check - (low - before_check) * per_iteration
    return low, high, (per_iteration + check_seconds / interval) * (high - low)


def test_gpu_stage_1(gpu, measure):
    """The figure is in iterations of a PRP test."""

    def compare():
        test, steps = real_run(P, GPU, seconds=3), exponent_length(MODULUS, B1)
        first, marks = factor_for(30_000, "stage 1")
        low, high, seconds = with_checks(marks, 2000, steps / 8)
        assert (first.iterations, first.errors, test.errors) == (30_000, 0, 0)
        return {"step": 1000 * seconds / (high - low) / test.ms_per_iter}

    measure(compare)


def run_search(memory, method, replacement, **bounds):
    """Run P-1 with one method of `Search` replaced by a function that ends it."""

    def ending(*arguments, **keywords):
        replacement(*arguments, **keywords)
        raise Stopped

    with mock.patch.object(Search, method, ending):
        return prp.factor(P, GPU, bits=77, memory=memory, **bounds)


@pytest.mark.parametrize("memory", ["8G", "24G", "70G"])
def test_gpu_stage_2(gpu, measure, memory):
    """Time a whole stage 2 at the bounds that prp chooses, after a made-up stage 1."""
    figures, stage_2 = {}, Search._stage_2

    def note_bounds(search):
        figures.update({"B1": search.b1, "B2": search.b2, "chance": search.chance})

    def timed(search, *arguments, **keywords):
        began = time.perf_counter()
        stage_2(search, *arguments, **keywords)
        figures["seconds"] = time.perf_counter() - began

    def compare():
        run_search(memory, "run", note_bounds)
        b1, b2 = figures["B1"], figures["B2"]
        iteration_seconds = prp.bench(P, GPU, iters=5000).ms_per_iter / 1000
        h, end = MODULUS.dense_residue(seed=1), exponent_length(MODULUS, b1)
        state = replace(Stage1.start(MODULUS), iteration=end, residue=h, block=1000)
        folder = TaskFolder(Path(), "pm1", MODULUS)
        folder.stage_history("stage1", b1).save(CHECKED, state, seconds=0)
        with device_memory() as used:
            result = run_search(memory, "_stage_2", timed, b1=b1, b2=b2)
        assert (result.iterations, result.errors) == (b2, 0)
        per_prime = figures["seconds"] / prime_flags(b1, b2).sum() / iteration_seconds
        method = {"d": result.d, "length": result.length, "device MiB": used[0]}
        return figures | {"iterations a prime": per_prime} | method

    measure(compare)


def test_cpu_stage_2_of_a_small_number(measure):
    def run():
        began, options = time.perf_counter(), prp.Options(backend="cpu", threads=1)
        result = prp.factor(250013, options, b1=241, b2=20_000_000, memory="2G", folder=None)
        assert result.factors == ["30586418411057"]
        return {"seconds": time.perf_counter() - began, "d": result.d}

    measure(run)


def test_planning_a_long_stage_2(measure):
    low, high = 8_310_000, 249_300_000
    chosen = choose_pairing(low, high, 200, Costs(1, 1.3, 5))

    def plan():
        began = time.perf_counter()
        pairs = sum(len(used) for _, used in chosen.walk(low, high))
        return {"seconds": time.perf_counter() - began, "pairs": pairs, "peak MiB": peak_mib()}

    peak_mib()
    measure(plan)
    offsets = np.array(chosen.offsets)
    served = np.zeros(high + chosen.step + offsets[-1], np.bool_)
    for m, used in chosen.walk(low, high):
        served[m * chosen.step - offsets[used]] = served[m * chosen.step + offsets[used]] = True
    # GMP finds the primes in a million numbers at each end of the range, and in its middle.
    for start in (low, high // 2, high - 10**6):
        assert all(served[n] for n in range(start + 1, start + 10**6 + 1) if gmpy2.is_prime(n))
