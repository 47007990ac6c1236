"""Inject faults into whole tests, and count what becomes of them.

    python tests/campaign.py --faults 10000 --seed 1

It fails if a PRP test ends wrong, if a result is lost, or if a fault in the arithmetic, a full
disk or a kill costs more than one checkpoint interval.
"""

import argparse
import contextlib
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
from functools import partial
from pathlib import Path
from unittest import mock

from savefiles import (
    OWL_FORMS,
    owl_name,
    owl_savefile,
    prime95_ll,
    prime95_prp,
    prime95_residues,
    put,
    put_owl_residues,
)
from support import (
    BIGINT,
    COMPOSITE,
    PRIME,
    Buffers,
    FullDisk,
    at_iteration,
    final_res64,
    proof_holds,
    replaying_at_most,
    result_lines,
    run_queue,
    write_work,
)

import prp
from prp.files.residues import Residues
from prp.modulus import Modulus

IN_THE_ENGINE = ("flip digits", "flip matrix", "zero digits", "zero matrix")
IN_THE_FILES = ("full disk", "kill", "import header", "import body")
OF_PRP_ALONE = ("import iteration", "import residue", "residue damaged", "residue wrong")
CASES = [
    *itertools.product((*IN_THE_ENGINE, *IN_THE_FILES), (False, True)),
    *((fault, False) for fault in OF_PRP_ALONE),
]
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


class Trial:
    """One test with one fault, in the current folder. Each fault's method gives what came of it."""

    def __init__(self, rng, backend, ll):
        self.rng, self.backend, self.ll = rng, backend, ll
        self.p = rng.choice((PRIME, COMPOSITE))
        self.reached = self.lost = 0

    def _saw(self, iteration):
        self.lost, self.reached = max(self.lost, self.reached - iteration), iteration

    def _finish(self):
        return prp.test(
            self.p,
            prp.Options(backend=self.backend),
            ll=self.ll,
            shift=self.rng.randrange(self.p),
            on_progress=lambda progress: self._saw(progress.iteration),
        )

    def corrupt(self, how, where):
        def damage(test):
            names = ["_s"] if self.ll else ["_x", "_product"]
            with Buffers(test._engine, getattr(test, self.rng.choice(names))).editing(where) as raw:
                if how == "zero":
                    raw[:] = 0
                else:
                    raw[self.rng.randrange(len(raw))] ^= 1 << self.rng.randrange(8)

        with at_iteration(self.rng.randint(1, self.p - 2), damage) as calls:
            result = self._finish()
        assert calls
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
            residues, k = Residues(path.parent.parent, Modulus(self.p)), int(path.stem)
            residues.write(k, residues.read(k) ^ 1 << self.rng.randrange(self.p))

        return self._spoil_residue(spoil)

    def run(self, fault):
        if fault in IN_THE_ENGINE:
            outcome = self.corrupt(*fault.split())
        else:
            outcome = getattr(self, fault.replace(" ", "_"))()
        assert self.lost <= INTERVAL, f"{fault} cost {self.lost} iterations"
        # A disk that fills during the clean-up may end the task, and the next call starts anew.
        lines = result_lines()
        assert len(lines) == 1 or (lines and fault == "full disk"), f"{fault} lost the result"
        assert all(map(proof_holds, Path().glob("proof/*"))), f"{fault} led to a wrong proof"
        if all(line["res64"].lower() == final_res64(self.p, self.ll) for line in lines):
            return outcome
        assert self.ll and fault.startswith("flip"), f"{fault} led to a wrong result"
        assert lines[-1]["status"] == "C", f"{fault} led to a false prime"
        return "missed"


def run_trial(seed, nth):
    """Faults in an engine go to the CPU engine and to OpenCL in turns. The rest need neither."""
    turn, index = divmod(nth, len(CASES))
    fault, ll = CASES[index]
    backend = ("cpu", "gpu")[turn % 2] if fault in IN_THE_ENGINE else "bigint"
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        mock.patch.object(os, "fsync", lambda descriptor: None),  # no fault here is a power cut
    ):
        outcome = Trial(random.Random(f"{seed} {nth}"), backend, ll).run(fault)
    return "LL" if ll else "PRP", fault, outcome


def run_campaign(faults, seed, run_all=map):
    return Counter(run_all(partial(run_trial, seed), range(faults)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1)
    wanted = parser.parse_args()
    with ProcessPoolExecutor(wanted.jobs, multiprocessing.get_context("spawn")) as pool:
        counts = run_campaign(wanted.faults, wanted.seed, pool.map)
    for (kind, fault, outcome), count in sorted(counts.items()):
        print(f"{kind:4}{fault:18}{outcome:12}{count:5}")
