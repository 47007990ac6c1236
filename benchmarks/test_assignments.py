"""The price of proofs, and the start and the status of a long queue."""

import hashlib
import io
import subprocess
import sys
import time
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from unittest import mock

import gmpy2
from real_run import peak_mib, real_run

import prp
from prp import cli
from prp.algorithms import proof
from prp.algorithms.squarings import PrpSquarings
from prp.files.gimps.proof import open_proof
from prp.files.history import CHECKED
from prp.files.taskfolder import TaskFolder
from prp.modulus import SpecialModulus
from prp.worktypes.proof import proving
from prp.worktypes.proof.residues import Residues

P = 136279841
MODULUS = SpecialModulus(P)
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
        last = replace(PrpSquarings.start(MODULUS, block=1000), iteration=P, residue=final)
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


def test_the_status_of_a_very_long_queue(measure):
    exponents = [P]
    while len(exponents) < 100_000:
        exponents.append(gmpy2.next_prime(exponents[-1]))
    lines = (f"PRP={n:032X},1,2,{p},-1,77,0\n" for n, p in enumerate(exponents, 1))
    Path("worktodo.txt").write_text("".join(lines))

    def status(*flags):
        began = time.process_time()
        with redirect_stdout(io.StringIO()) as out:
            assert cli.run(["status", *flags]) == 0
        return out.getvalue(), time.process_time() - began, peak_mib()

    def show():
        text, head_seconds, head_mib = status()
        assert f"M{P}" in text and "100,000 work lines" in text
        text, json_seconds, json_mib = status("--json")
        assert text.count("\n") == len(exponents)
        return {
            "head CPU s": head_seconds,
            "head MiB": head_mib,
            "json CPU s": json_seconds,
            "json MiB": json_mib,
        }

    status()  # this may time the machine, which is done once a day
    measure(show)
