"""Inject faults into whole tests, and count what becomes of them.

    python tests/campaign.py --faults 1200 --seed 1

It fails if a PRP test ends wrong, or if any test loses more than one checkpoint interval.
"""

import argparse
import contextlib
import itertools
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter

from support import COMPOSITE, PRIME, Buffers, FullDisk, at_iteration, final_res64, result_lines

import prp

FAULTS = ("flip digits", "flip matrix", "zero digits", "zero matrix", "full disk", "kill")
# Checks of these exponents are p / 8 apart, rounded up to blocks of 20; one more block is slack.
INTERVAL = COMPOSITE // 8 + 40
CHILD = """
import sys, prp
p, ll, backend, folder = sys.argv[1:]
prp.test(int(p), prp.Options(backend=backend), ll=ll == "True", folder=folder,
         on_progress=lambda progress: print(progress.iteration, flush=True))
"""


class Trial:
    def __init__(self, rng, backend, ll, folder):
        self.rng, self.backend, self.ll, self.folder = rng, backend, ll, folder
        self.p = rng.choice((PRIME, COMPOSITE))
        self.reached = self.lost = 0

    def _saw(self, iteration):
        self.lost, self.reached = max(self.lost, self.reached - iteration), iteration

    def finish(self):
        return prp.test(
            self.p,
            prp.Options(backend=self.backend),
            ll=self.ll,
            shift=self.rng.randrange(self.p),
            folder=self.folder,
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
            result = self.finish()
        assert calls
        return "caught" if result.errors else "harmless"

    def fill_disk(self):
        with FullDisk(self.rng.randrange(65)) as disk, contextlib.suppress(prp.StorageError):
            self.finish()
            assert disk.failed, "the test ended before the disk was full"
            return "survived"
        self.finish()
        return "survived"

    def kill(self):
        arguments = [str(self.p), str(self.ll), self.backend, self.folder]
        command, when = [sys.executable, "-c", CHILD, *arguments], self.rng.randrange(self.p - 600)
        with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
            for line in child.stdout:
                self._saw(int(line))
                if self.reached >= when and child.poll() is None:
                    time.sleep(self.rng.uniform(0, 0.002))
                    child.kill()
        self.finish()
        return "survived"

    def run(self, fault):
        special = {"full disk": self.fill_disk, "kill": self.kill}
        outcome = special[fault]() if fault in special else self.corrupt(*fault.split())
        assert self.lost <= INTERVAL, f"{fault} cost {self.lost} iterations"
        lines = result_lines(self.folder)
        if all(line["res64"].lower() == final_res64(self.p, self.ll) for line in lines):
            return outcome
        assert self.ll and fault.startswith("flip"), f"{fault} led to a wrong result"
        assert lines[-1]["status"] == "C", f"{fault} led to a false prime"
        return "missed"


def run_campaign(faults, seed):
    rng, tally = random.Random(seed), Counter()
    cases = itertools.cycle(itertools.product(FAULTS, ("cpu", "gpu"), (False, True)))
    for fault, backend, ll in itertools.islice(cases, faults):
        with tempfile.TemporaryDirectory() as folder:
            tally["LL" if ll else "PRP", fault, Trial(rng, backend, ll, folder).run(fault)] += 1
    return tally


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=1200)
    parser.add_argument("--seed", type=int, default=1)
    for (kind, fault, outcome), count in sorted(run_campaign(**vars(parser.parse_args())).items()):
        print(f"{kind:4}{fault:13}{outcome:10}{count:5}")
