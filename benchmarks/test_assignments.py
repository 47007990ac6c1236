"""The price of proofs and of P-1, and the start of a long queue."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from unittest import mock

import gmpy2
from real_run import device_memory, peak_mib, real_run

import prp
from prp.algorithms import proof
from prp.algorithms.base import State
from prp.algorithms.pairing import Costs, choose_pairing
from prp.algorithms.primes import prime_flags
from prp.algorithms.stage1 import exponent_bits
from prp.files.residues import Residues
from prp.files.store import CHECKED, Store
from prp.modulus import Modulus
from prp.worktypes import proving

P, B1, B2 = 136279841, 10**6, 3 * 10**7
GPU = prp.Options(backend="gpu")


def test_gpu_saving_residues(gpu, measure):
    """Save far more often than any proof does, to see the cost of one residue."""

    def compare():
        plain = real_run(P, GPU, seconds=4, proof=0).ms_per_iter
        with mock.patch.object(proof, "points", lambda *_: list(range(2500, 10**5, 5000))):
            each = (real_run(P, GPU, seconds=5, proof=1).ms_per_iter - plain) * 5000
        shares = {f"share at power {n}": each * 2**n / (P * plain) for n in (8, 10)}
        return {"ms a residue": each, **shares}

    measure(compare)


def test_gpu_building_a_proof(gpu, measure):
    """The residues are made up, so verification is left out. It takes p / 256 iterations more."""
    store, value = Store(Path(), "prp", P), Modulus(P).dense_residue(seed=1)
    with store.locked():
        store.save(CHECKED, State("prp", Modulus(P), P, value, 1000, product=1), 0)
        for k in proof.points(P, 8):
            Residues(store.folder, P).write(k, value ^ k)

    def build():
        began = time.perf_counter()
        with mock.patch.object(proving, "holds", lambda *_: True):
            assert prp.test(P, GPU, proof=8).proof.endswith("-8.proof")
        return {"seconds": time.perf_counter() - began, "peak MiB": peak_mib()}

    peak_mib()
    measure(build)


class Enough(Exception):
    pass


def factoring_marks(stage, last):
    marks = []

    def mark(progress):
        if progress.stage == stage:
            marks.append((progress.iteration, time.perf_counter()))
            if progress.iteration > last:
                raise Enough

    with suppress(Enough):
        prp.factor(P, GPU, b1=B1, b2=B2, memory="8G", on_progress=mark)
    return marks


def with_checks(marks, first_check, interval):
    """Give the seconds that a stretch after the first check takes, with its share of checks."""
    steady = [mark for mark in marks if mark[0] > first_check]
    (low, began), (high, ended) = steady[0], steady[-1]
    before = [mark for mark in marks if mark[0] < first_check][-1]
    rate = (ended - began) / (high - low)
    cost = began - before[1] - (low - before[0]) * rate
    return low, high, (rate + cost / interval) * (high - low)


def test_gpu_factoring(gpu, measure):
    def compare():
        iteration, steps = real_run(P, GPU, seconds=3).ms_per_iter / 1000, len(exponent_bits(P, B1))
        low, high, seconds = with_checks(factoring_marks("stage 1", 30_000), 2000, steps / 8)
        figures = {"stage 1 step": seconds / (high - low) / iteration}
        # Made-up states put stage 2 in the middle of its range.
        store, value = Store(Path(), "pm1", P), Modulus(P).dense_residue(seed=1)
        store.inner("stage1", B1).save(
            CHECKED, State("stage1", Modulus(P), steps, value, 1000, 0, 1), 0
        )
        store.inner("stage2", B1, B1).save(
            CHECKED, State("stage2", Modulus(P), B2 // 2, value, 10**5), 0
        )
        with device_memory() as used:
            marks = factoring_marks("stage 2", B2 // 2 + 10**6)
        low, high, seconds = with_checks(marks, B2 // 2 + 2 * 10**5, B2 / 8)
        per_prime = seconds / prime_flags(low, high).sum() / iteration
        return figures | {"stage 2 prime": per_prime, "device MiB": used[0]}

    measure(compare)


def test_planning_a_long_stage_2(measure):
    def plan():
        began, low, high = time.perf_counter(), 8_310_000, 249_300_000
        chosen = choose_pairing(low, high, 200, Costs(1, 1.3, 5))
        pairs = sum(len(used) for _, used in chosen.walk(low, high))
        return {"seconds": time.perf_counter() - began, "pairs": pairs, "peak MiB": peak_mib()}

    peak_mib()
    measure(plan)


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
                for sign, name in (("Working on", "task s"), ("at iteration 1:", "iteration s")):
                    if sign in line:
                        figures.setdefault(name, time.perf_counter() - began)
                if len(figures) == 2:
                    child.terminate()
        return figures

    measure(start)
