"""The price of proofs and of P-1, and the start of a long queue."""

import hashlib
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

import gmpy2
import numpy as np
from real_run import device_memory, peak_mib, real_run

import prp
from prp.algorithms import proof
from prp.algorithms.fermat import Fermat
from prp.algorithms.pairing import Costs, choose_pairing
from prp.algorithms.primes import prime_flags
from prp.algorithms.stage1 import Stage1, exponent_bits
from prp.algorithms.stage2 import Stage2
from prp.files.history import CHECKED
from prp.files.proof import open_proof
from prp.files.residues import Residues
from prp.files.taskfolder import TaskFolder
from prp.files.workpaths import find_work_paths
from prp.modulus import Modulus
from prp.queue.onetask import compute_and_deliver
from prp.running.settings import Settings
from prp.worktypes import proving
from prp.worktypes.factoring import Factoring
from prp.worktypes.task import Assignment

P, B1, B2 = 136279841, 10**6, 3 * 10**7
MODULUS = Modulus(P)
GPU = prp.Options(backend="gpu")


def test_gpu_saving_residues(gpu, measure):
    """Save far more often than any proof does, to see the cost of one residue."""
    interval = 5000

    def compare():
        plain = real_run(P, GPU, seconds=4, proof=0)
        with mock.patch.object(proof, "points", lambda *_: list(range(2500, 10**5, interval))):
            saving = real_run(P, GPU, seconds=5, proof=1)
        assert plain.errors == saving.errors == 0
        ms_each = (saving.ms_per_iter - plain.ms_per_iter) * interval
        shares = {f"share at power {n}": ms_each * 2**n / (P * plain.ms_per_iter) for n in (8, 10)}
        return {"ms a residue": ms_each, **shares}

    measure(compare)


def middles_of_powers_of_two(final, power):
    """Give a proof's middle values if each x_k is 2^k. That takes only sums of exponents mod P."""
    digest = hashlib.sha3_256(MODULUS.to_bytes(final)).digest()
    # The current claim's start is the product of x_k^weight, over these pairs (k, weight).
    terms, span = [(0, 1)], P
    for _ in range(power):
        span = (span + 1) // 2
        middle = 1 << (sum((k + span) * weight for k, weight in terms) % P)
        yield middle
        digest = hashlib.sha3_256(digest + MODULUS.to_bytes(middle)).digest()
        challenge = int.from_bytes(digest[:8], "little")
        terms = [(k, w * challenge) for k, w in terms] + [(k + span, w) for k, w in terms]


def test_gpu_building_a_proof(gpu, measure):
    """The residues are made up, so verification is left out. It takes p / 256 iterations more."""
    folder, final = TaskFolder(Path(), "prp", MODULUS), MODULUS.dense_residue(seed=1)
    with folder.locked():
        last = replace(Fermat.start(MODULUS, block=1000), iteration=P, residue=final)
        folder.history.save(CHECKED, last, seconds=0)
        for k in proof.points(P, 8):
            Residues(folder.path, MODULUS).write(k, 1 << k)

    def build():
        began = time.perf_counter()
        with mock.patch.object(proving, "holds", lambda *_: True):
            prp.test(P, GPU, proof=8)
        return {"seconds": time.perf_counter() - began, "peak MiB": peak_mib()}

    peak_mib()
    measure(build)
    built = open_proof(Path(f"proof/{P}-8.proof"))
    assert [built.residue(i) for i in range(9)] == [final, *middles_of_powers_of_two(final, 8)]


def factor_for(iterations, stage):
    """Run some more iterations of P-1, and check them. Give the summary and (iteration, time)s."""
    marks = []

    def mark(progress):
        if progress.stage == stage:
            marks.append((progress.iteration, time.perf_counter()))

    assignment = Assignment(Factoring(MODULUS, b1=B1, b2=B2), find_work_paths(Path())[0])
    settings = Settings(options=GPU, memory=8 * 2**30, stop_after=iterations, on_progress=mark)
    summary = compute_and_deliver(assignment, settings)
    return summary, [mark for mark in marks if mark[0] < summary.iterations]


def with_checks(marks, first_check, interval):
    """Give the ends of the stretch after the first check, and its time with a share of checks."""
    steady = [mark for mark in marks if mark[0] > first_check]
    (low, began), (high, ended) = steady[0], steady[-1]
    per_iteration = (ended - began) / (high - low)
    before_check, time_before_check = [mark for mark in marks if mark[0] < first_check][-1]
    check_seconds = began - time_before_check - (low - before_check) * per_iteration
    return low, high, (per_iteration + check_seconds / interval) * (high - low)


def jump_into_stage_2(stage_1_steps):
    """Save made-up states, so that stage 2 goes on from the middle of its range."""
    folder, value = TaskFolder(Path(), "pm1", MODULUS), MODULUS.dense_residue(seed=1)
    first = replace(Stage1.start(MODULUS), iteration=stage_1_steps, residue=value, block=1000)
    second = replace(Stage2.start(MODULUS, B1, B2), iteration=B2 // 2, residue=value)
    folder.stage_history("stage1", B1).save(CHECKED, first, seconds=0)
    folder.stage_history("stage2", B1, B1).save(CHECKED, second, seconds=0)


def test_gpu_factoring(gpu, measure):
    """The figures are in iterations of a PRP test."""

    def compare():
        test = real_run(P, GPU, seconds=3)
        iteration_seconds, steps = test.ms_per_iter / 1000, len(exponent_bits(Modulus(P), B1))

        first, marks = factor_for(30_000, "stage 1")
        low, high, seconds = with_checks(marks, 2000, steps / 8)
        per_step = seconds / (high - low) / iteration_seconds

        jump_into_stage_2(steps)
        with device_memory() as used:
            second, marks = factor_for(10**6, "stage 2")
        low, high, seconds = with_checks(marks, B2 // 2 + 2 * 10**5, B2 / 8)
        per_prime = seconds / prime_flags(low, high).sum() / iteration_seconds

        assert (first.iterations, second.iterations) == (30_000, B2 // 2 + 10**6)
        assert test.errors == first.errors == second.errors == 0
        return {"stage 1 step": per_step, "stage 2 prime": per_prime, "device MiB": used[0]}

    measure(compare)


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


def test_starting_a_long_queue(measure):
    exponents = [P]
    while len(exponents) < 10_000:
        exponents.append(gmpy2.next_prime(exponents[-1]))
    lines = (f"PRP={n:032X},1,2,{p},-1,77,0\n" for n, p in enumerate(exponents, 1))
    Path("worktodo.txt").write_text("".join(lines))
    prp.bench(P, iters=1)

    def start():
        began, figures = time.perf_counter(), {}
        command = [sys.executable, "-m", "prp", "run", "--log", "1", "--stop-after", "1"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as child:
            for line in child.stderr:
                if "Working on" in line:
                    figures["task s"] = time.perf_counter() - began
                elif f"M{P} at iteration 1:" in line:
                    figures["iteration s"] = time.perf_counter() - began
                    child.terminate()
                    assert f"res64 {3**2:016x}" in line
        assert len(figures) == 2
        return figures

    measure(start)
