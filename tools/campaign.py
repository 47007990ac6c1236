"""Inject faults into whole runs, and count what becomes of them.

    python -m tools.campaign --faults 10000 --seed 1

It fails if any result is wrong or lost, or if a fault in the arithmetic, a full disk or a kill
costs a test more than one checkpoint interval.
"""

import argparse
import contextlib
import gc
import itertools
import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from unittest import mock

import prp
from prp.algorithms.calculator import Calculator
from prp.algorithms.pm1 import gcd
from prp.algorithms.pm1.pairplan import Costs, Pairing
from prp.algorithms.pm1.polyplan import PolynomialPlan
from prp.backends import Backend
from prp.modulus import SpecialModulus
from prp.worktypes.pm1.search import Search
from prp.worktypes.proof.residues import Residues
from tests.faults import LINES, PLACES, Fault, has_checksums, stitching_carries
from tests.savefiles import (
    OWL_FORMS,
    owl_name,
    owl_savefile,
    prime95_ll,
    prime95_prp,
    prime95_residues,
    put,
    put_owl_residues,
)
from tests.support import (
    BIGINT,
    COMPOSITE,
    PRIME,
    FullDisk,
    final_res64,
    proof_holds,
    replaying_at_most,
    result_lines,
    run_queue,
    stage_2_by,
    write_work,
)

IN_THE_ENGINE = (*(f"flip {place}" for place in PLACES), "zero digits", "zero matrix")
IN_THE_FILES = ("full disk", "kill", "import header", "import body")
OF_PRP_ALONE = ("import iteration", "import residue", "residue damaged", "residue wrong")
CASES = [
    *itertools.product(["PRP"], (*IN_THE_ENGINE, *IN_THE_FILES, *OF_PRP_ALONE)),
    *(("LL", fault) for fault in (*IN_THE_ENGINE, *IN_THE_FILES) if fault != "flip spectrum"),
    *itertools.product(["pairing", "polynomial"], (*IN_THE_ENGINE, "flip GCD")),
    ("polynomial", f"flip {LINES}"),
    *itertools.product(["Modulus"], IN_THE_ENGINE),
]
# A fault in an engine goes to each of these in turn: (backend, ring, the number is 2^n + 1).
ENGINES = [
    *((backend, "fp64", plus_one) for plus_one in (False, True) for backend in ("cpu", "gpu")),
    *(("cpu", ring, False) for ring in ("fp32", "m31", "m61", "m31m61", "fp32m61", "fp32m31m61")),
    *(("gpu", ring, False) for ring in ("m31m61", "fp32m31m61")),
]
# A number, and its factor for B1 = 17. That needs the prime 23, so it comes early in stage 2, and
# any later fault could hide it.
FACTORED = {False: (10223, "1846703167"), True: ("W5011", "230507")}
B1, B2 = 17, 1200
# Checks of these exponents are p / 8 apart, rounded up to blocks of 20; one more block is slack.
INTERVAL = COMPOSITE // 8 + 40
POWER = 4
# It never finishes, so that the kill cannot come too late.
CHILD = """
import sys, time, prp
p, ll = int(sys.argv[1]), sys.argv[2] == "True"
def report(progress):
    print(progress.iteration, flush=True)
    if progress.iteration > p - 50:
        time.sleep(60)
prp.test(p, prp.Options(backend="bigint"), ll=ll, on_progress=report)
"""


_chances = {}  # how many each kind of run last gave a fault


def with_fault(fault, kind, rng, run, **where):
    """Give what a run with one fault gives. A run that ends before its fault is repeated.

    Runs of one `kind` must be equally long, or the faults would gather at the start of some.
    """
    key = fault, kind
    while True:
        nth = rng.randrange(_chances[key]) if key in _chances else -1
        struck = Fault(*fault.split(), nth, rng, **where)
        folder = tempfile.mkdtemp(dir=".")
        with struck.armed(), contextlib.chdir(folder):
            result = run()
        if struck.has_struck:
            os.chdir(folder)
            return result
        _chances[key] = struck.chances


class PrimalityTrial:
    """One test with one fault, in the current folder. Each fault's method gives what came of it."""

    def __init__(self, rng, options, ll):
        self.rng, self.options, self.ll = rng, options, ll
        self.p = rng.choice((PRIME, COMPOSITE))
        self.reached = self.lost = 0

    def _saw(self, iteration):
        self.lost, self.reached = max(self.lost, self.reached - iteration), iteration

    def _finish(self):
        return prp.test(
            self.p,
            self.options,
            ll=self.ll,
            shift=self.rng.randrange(self.p),
            on_progress=lambda progress: self._saw(progress.iteration),
        )

    def corrupt(self, fault):
        def from_the_start():
            self.reached = 0
            return self._finish()

        work = "LL" if self.ll else "PRP"
        result = with_fault(fault, (work, self.options), self.rng, from_the_start)
        return "caught" if result.errors else "harmless"

    def full_disk(self):
        with FullDisk(self.rng.randrange(65)) as disk, contextlib.suppress(prp.StorageError):
            self._finish()
            assert disk.failed, "the test ended before the disk was full"
            return "survived"
        self._finish()
        return "survived"

    def kill(self):
        command = [sys.executable, "-c", CHILD, str(self.p), str(self.ll)]
        when = self.rng.randrange(self.p - 100)
        with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
            for line in child.stdout:
                self._saw(int(line))
                if self.reached >= when and child.poll() is None:
                    time.sleep(self.rng.uniform(0, 0.002))
                    child.kill()
        assert not Path("results.txt").exists()
        self._finish()
        return "survived"

    def _damaged(self, data, start=0, end=None):
        """Flip a bit in a range of bytes, wipe some, or cut the file there."""
        at = self.rng.randrange(start, end or len(data))
        flipped = data[:at] + bytes([data[at] ^ 1 << self.rng.randrange(8)]) + data[at + 1 :]
        wiped = data[:at] + bytes(len(data[at : at + 64])) + data[at + 64 :]
        return self.rng.choice([flipped, flipped, wiped, data[:at]])

    def _leave_savefile(self, falsely=False):
        """Leave the folder as another program would. Give the file, and the size of its header."""
        rng, p = self.rng, self.p
        k = claim = rng.randrange(500, p - 200, 100)
        while falsely and claim == k:
            claim = rng.randrange(100, p, 100)
        forms = [form for form in OWL_FORMS if form.startswith("LL") == self.ll]
        form = rng.choice(forms if falsely else [*forms, "Prime95"])
        if form == "Prime95":
            if self.ll:
                return put(f"p{p:07d}", prime95_ll(p, k)), 64
            put(f"p{p:07d}.residues", prime95_residues(p, POWER, up_to=k))
            return put(f"p{p:07d}", prime95_prp(p, k, rng.choice((22, 23)), power=POWER)), 660
        if not self.ll:
            put_owl_residues(p, POWER, up_to=k)
        data = owl_savefile(form, p, k, claim=claim)
        return put(owl_name(form, p, claim), data), data.index(b"\n") + 1

    def _take_over(self):
        """As at a real exponent, a replay can at best reach the nearest proof residue."""
        write_work(f"{'Test' if self.ll else 'PRP'}={self.p}")
        with replaying_at_most(self.rng.choice((0, self.p // 2**POWER + 1))):
            ran = run_queue("--json")
        assert ran.status == 0, ran.err
        if not ran.outcome["resumed_from"]:
            return "refused"
        return self._fate_of_the_proof(ran.err)

    def _fate_of_the_proof(self, messages):
        if "Going back" in messages:
            return "went back"
        if "was wrong" in messages:
            return "mended"
        return "lower power" if "so the proof" in messages else "harmless"

    def import_header(self):
        path, header_size = self._leave_savefile()
        path.write_bytes(self._damaged(path.read_bytes(), end=header_size))
        return self._take_over()

    def import_body(self):
        path, header_size = self._leave_savefile()
        path.write_bytes(self._damaged(path.read_bytes(), start=header_size))
        return self._take_over()

    def import_iteration(self):
        """The other program has miscounted, so the file's name agrees with its header."""
        self._leave_savefile(falsely=True)
        return self._take_over()

    def import_residue(self):
        self._leave_savefile()
        paths = sorted([*Path().glob("*.residues"), *Path().glob("*/proof/*")])
        path, other = self.rng.choice(paths), self.rng.choice(paths)
        mixed_up = other != path and self.rng.random() < 0.5
        path.write_bytes(other.read_bytes() if mixed_up else self._damaged(path.read_bytes()))
        return self._take_over()

    def _spoil_residue(self, spoil):
        prp.test(self.p, BIGINT, proof=POWER, iters=self.rng.randrange(300, self.p))
        spoil(self.rng.choice(sorted(Path().rglob("*.residue"))))
        prp.test(self.p, BIGINT)
        return self._fate_of_the_proof(Path("prp.log").read_text())

    def residue_damaged(self):
        return self._spoil_residue(lambda path: path.write_bytes(self._damaged(path.read_bytes())))

    def residue_wrong(self):
        """A bit flips in memory, before the checksum is taken."""

        def spoil(path):
            residues, k = Residues(path.parent.parent, SpecialModulus(self.p)), int(path.stem)
            residues.write(k, residues.read(k) ^ 1 << self.rng.randrange(self.p))

        return self._spoil_residue(spoil)

    def run(self, fault):
        if fault in IN_THE_ENGINE:
            outcome = self.corrupt(fault)
        else:
            outcome = getattr(self, fault.replace(" ", "_"))()
        assert self.lost <= INTERVAL, f"{fault} cost {self.lost} iterations"
        # A disk that fills during the clean-up may end the task, and the next call starts anew.
        lines = result_lines()
        assert len(lines) == 1 or (lines and fault == "full disk"), f"{fault} lost the result"
        assert all(map(proof_holds, Path().glob("proof/*"))), f"{fault} led to a wrong proof"
        expected = final_res64(self.p, self.ll)
        assert all(line["res64"].lower() == expected for line in lines), f"{fault} was missed"
        return outcome


def factor_by(method, number, options, plain=False):
    """Give the result, and stage 2's product. Its plan is fixed, so that products compare."""
    real, products = Search._stage_2, []
    choose = "prp.worktypes.pm1.method.choose_polynomial"
    with (
        mock.patch(choose, return_value=PolynomialPlan(30, 8, plain)),
        mock.patch("prp.worktypes.pm1.stage2.choose_pairing", return_value=Pairing(30, 8)),
        mock.patch("prp.worktypes.pm1.method.Stage2Chooser.time_polynomial", return_value=False),
        mock.patch("prp.algorithms.pm1.bounds.best_bounds", return_value=(B1, B2, True)),
        mock.patch("prp.worktypes.pm1.method.time_costs", return_value=Costs(1e-5, 1e-5, 4e-5)),
        stage_2_by(method),
        mock.patch.object(
            Search, "_stage_2", lambda *a, **k: products.append(real(*a, **k)) or products[0]
        ),
    ):
        return prp.factor(number, options, b1=B1, b2=B2), products[0]


@cache
def right_product(method, number):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return factor_by(method, number, BIGINT)[1]


def spoiling_a_gcd(rng):
    """Flip a bit in an operand of stage 2's GCD, or in its answer."""
    real, calls = gcd.take_gcd, itertools.count(1)

    def take_gcd(*operands):
        numbers, which = list(operands), rng.randrange(3) if next(calls) == 2 else None
        if which in (0, 1):
            numbers[which] ^= 1 << rng.randrange(numbers[which].bit_length())
        answer = real(*numbers)
        return answer ^ 1 << rng.randrange(answer.bit_length()) if which == 2 else answer

    return mock.patch.object(gcd, "take_gcd", take_gcd)


def stage_2_trial(rng, options, plus_one, method, fault):
    number, factor = FACTORED[plus_one]
    plain = rng.random() < 0.5 and LINES not in fault
    run = partial(factor_by, method, number, options, plain)
    if fault == "flip GCD":
        with spoiling_a_gcd(rng):
            result, product = run()
    else:
        kind = method, options, number
        result, product = with_fault(fault, kind, rng, run, strikes_in=has_checksums)
    assert factor in result.factors, f"{fault} hid a factor"
    # After an error the stage goes on from a checkpoint, with other pairs and another product.
    assert result.errors or product == right_product(method, number), f"{fault} was missed"
    return "caught" if result.errors else "harmless"


def modulus_trial(rng, options, plus_one, fault):
    """A value that is damaged at rest cannot be mended, and so is refused."""
    modulus = 2**COMPOSITE + (1 if plus_one else -1)
    starts = [rng.randrange(modulus) for _ in range(2)]

    def compute():
        x, y = map(prp.Modulus(f"2^{COMPOSITE}{'+' if plus_one else '-'}1", options), starts)
        with contextlib.suppress(prp.DeviceError):
            return int(((x * y - x).squared(5) + y) ** 11 * x)

    redo = Calculator._redo
    with mock.patch.object(Calculator, "_redo", autospec=True, side_effect=redo) as spy:
        value = with_fault(fault, ("Modulus", options, plus_one), rng, compute)
    if value is None:
        return "refused"
    x, y = starts
    assert value == pow(pow(x * y - x, 32, modulus) + y, 11, modulus) * x % modulus, fault
    return "caught" if spy.called or fault == "flip read" else "harmless"


_engines = {}


def reusing_engines():
    """Opening an engine takes longer than a trial, and no fault here touches its tables."""
    real = Backend._open_transform

    def open_once(backend, plan, safe, checksum):
        key = backend.name, plan, safe, checksum
        if key not in _engines:
            _engines[key] = real(backend, plan, safe, checksum)
        _engines[key].take_tallies(finish=True)
        return _engines[key]

    return mock.patch.object(Backend, "_open_transform", open_once)


def run_trial(seed, nth):
    turn, index = divmod(nth, len(CASES))
    (work, fault), rng = CASES[index], random.Random(f"{seed} {nth}")
    backend, ring, plus_one = ENGINES[turn % len(ENGINES)]
    in_an_engine = fault in IN_THE_ENGINE or LINES in fault
    options = prp.Options(backend=backend, ring=ring) if in_an_engine else BIGINT
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        mock.patch.object(os, "fsync", lambda descriptor: None),  # no fault here is a power cut
        mock.patch("prp.cpu.engine._SHORTEST_SAMPLED", 0),  # as for exponents of a real size
        stitching_carries(),
        reusing_engines(),
    ):
        if work in ("PRP", "LL"):
            return work, fault, PrimalityTrial(rng, options, ll=work == "LL").run(fault)
        if work == "Modulus":
            return work, fault, modulus_trial(rng, options, plus_one, fault)
        return work, fault, stage_2_trial(rng, options, plus_one, work, fault)


def run_campaign(faults, seed, run_all=map):
    return Counter(run_all(partial(run_trial, seed), range(faults)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1)
    wanted = parser.parse_args()
    with ProcessPoolExecutor(wanted.jobs, multiprocessing.get_context("spawn"), gc.freeze) as pool:
        counts = run_campaign(wanted.faults, wanted.seed, pool.map)
    for (kind, fault, outcome), count in sorted(counts.items()):
        print(f"{kind:12}{fault:18}{outcome:12}{count:5}")
