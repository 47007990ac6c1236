"""Feed mangled files to prp's readers, through the commands that use them.

    python -m tools.fuzz --rounds 20000 --seed 1

It fails on a traceback, on an escape code in the output, and on a command that stalls.
"""

import argparse
import contextlib
import faulthandler
import hashlib
import json
import os
import random
import re
import shutil
import sys
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path
from unittest import mock

import prp
from prp.worktypes.table import BadLine, parse_line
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
from tests.support import AID, BIGINT, COMPOSITE, FIXTURES, copy_fixture, run_cli, write_work

WATCHDOG_SECONDS = 60  # for a round, which takes some hundredths of a second
P = 127
WORK_LINES = [
    f'PRP={AID},FFT2=1K,1,2,11,-1,77,0,3,5,"23" # note',
    "PRPDC=N/A,1,2,29,-1,70,1.3,3,4",
    "B1=5,B2=9;Pminus1=1,2,29,-1,100,900,70,500",
    "[Worker #1]\r\nTest=0,13,74,0 // note",
    "Cert=1,2,13,-1,6",
    "Pfactor=29,20,1",
]
CONFIG = """# mine
-user "Jo Ann" -cpu box -d 0 -maxAlloc 1.5G -proof 2 -log 10000 ; note
! 256:2:256 INPLACE=1
-fft 7M-8M -fft 1K:13:256 -block 400 -B1 100 -B2 2000 -use A=1 -v 2 --layout=gpuowl --threads 1
"""
PIECES = [
    *(bytes([byte]) for byte in b" \t\r\n\0\x1b\xff\xe9\"'#;,.-+=/!:x0179"),
    *(text.encode() for text in ("\u200b", "\u0663", "\u00b2", "\u2028", "\ufeff", "nan", "1e999")),
    *(b"9" * count for count in (10, 30, 5000)),
    *(piece * 9000 for piece in (b" ", b",", b'"', b"-v ")),
]
JSON_VALUES = [None, True, -1, 0, 1, 2**70, 1e300, "", "x", "\x1b\ud800", "x" * 300, [], [[]], {}]
NEW_RECORDS = {
    "recovery.json": FIXTURES / "format-1/checkpoints/M9973-prp/recovery.json",
    "crosschecks.json": FIXTURES / "crosschecks-1.json",
    "../workers.json": FIXTURES / "workers-1.json",
}


def mangled(rng, data, end=None):
    """Make a few edits, in the first `end` bytes."""
    data = bytearray(data)
    for _ in range(rng.choice((1, 1, 2, 4))):
        at = rng.randrange(min(len(data), end or len(data)) + 1)
        piece = rng.choice([b"", rng.randbytes(1), rng.choice(PIECES), rng.choice(PIECES)])
        data[at : at + rng.choice((0, 1, len(piece), len(piece), 5, len(data)))] = piece
    return bytes(data)


def command(*arguments):
    """A mangled number may ask for years of work, so a run is stopped early."""
    if arguments[0] != "status":
        arguments += ("--backend", "bigint")
    with mock.patch("prp.overview.forecast.LARGEST_SAMPLE", 2**10):
        ran = run_cli(*arguments, *["--stop-after", 200] * (arguments[0] == "run"))
    assert "\x1b" not in ran.out + ran.err and "Traceback" not in ran.err
    (ran.out + ran.err).encode()  # a real terminal could not show a lone surrogate
    return ran.status


def is_quick(text):
    """Even a few iterations, or the start of P-1, take long if the numbers are large."""
    line = parse_line(text)
    if line is None or isinstance(line, BadLine):
        return True
    return max(line.task.modulus.exponent, getattr(line.task, "b1", 0)) < 10**5


def work_line(rng):
    data = b"\n".join(mangled(rng, line.encode()) for line in WORK_LINES)
    put("worktodo.txt", data)
    put("M13.cert", b"\5\0")
    lines = re.split(r"[\r\n]", data.decode(errors="surrogateescape"))
    status = command("status")
    return command("run") if all(map(is_quick, lines)) else status


def config(rng):
    if rng.random() < 0.8:
        put("config.txt", mangled(rng, CONFIG.encode()))
    else:
        put("prime.txt", mangled(rng, b"V5UserID=me\nMemory=900 during 7:30-23:30 else 70\n[A]\n"))
    write_work("PRP=13")
    command("status")
    return command("run")


def savefile(rng):
    form = rng.choice([*OWL_FORMS, "PRP 95", "PRP 95", "LL 95"])
    if form.endswith("95"):
        data = prime95_ll(P, 60) if "LL" in form else prime95_prp(P, 70, power=2)
        put(f"p{P:07d}.residues", prime95_residues(P, 2, up_to=70))
        path = put(f"p{P:07d}", mangled(rng, data, rng.choice((124, None))))
    else:
        put_owl_residues(P, 2, up_to=100)
        path = put(owl_name(form, P, 100), mangled(rng, owl_savefile(form, P, 100, block=20)))
    write_work(f"{'Test' if 'LL' in form else 'PRP'}={P}")
    command("status")
    command("run")
    return command("import", path, "--dir", "other")


def checkpoint(rng):
    """The checksum is made anew, or else nothing but that would ever be read."""
    prp.test(P, BIGINT, iters=100, proof=2)
    path = rng.choice(sorted([*Path().rglob("*.checked"), *Path().rglob("*.residue")]))
    body = mangled(rng, path.read_bytes()[:-32])
    path.write_bytes(body + hashlib.sha256(body).digest())
    write_work(f"PRP={P}")
    return command("run")


@cache
def sound_proof():
    return Path(prp.test(29, BIGINT, factors=[233], proof=2, folder="made").proof).read_bytes()


def proof(rng):
    data = sound_proof()
    if rng.random() < 0.5:
        data = data.replace(b"POWER=2\n", b"POWER=2x2\nBASE=5\n") + data[-12:]
    return command("verify", put("a.proof", mangled(rng, data)))


def record(rng):
    copy_fixture(rng.choice(["release-0.1.0/undelivered-line", "release-0.1.0/prp"]))
    task = Path(f"checkpoints/M{COMPOSITE}-prp")
    for name, source in NEW_RECORDS.items():
        shutil.copy(source, task / name)
    paths = sorted(Path("checkpoints").rglob("*.json"))
    path = rng.choice(paths + [path for path in paths if path.name == "outcome.json"] * 5)
    if rng.random() < 0.2:
        path.write_bytes(mangled(rng, path.read_bytes()))
    else:
        inner = whole = json.loads(path.read_text())
        key = rng.choice(list(inner))
        while inner[key] and isinstance(inner[key], dict | list) and rng.random() < 0.7:
            inner = inner[key]
            key = rng.choice(list(inner) if isinstance(inner, dict) else range(len(inner)))
        inner[key] = rng.choice([*JSON_VALUES, "."])
        path.write_text(json.dumps(whole))
    command("status")
    return command("run")


READERS = (work_line, config, savefile, checkpoint, proof, record)


def run_fuzzer(rounds, seed):
    """Count the exit statuses that each reader's rounds end with."""
    tally = Counter()
    for nth in range(rounds):
        reader = READERS[nth % len(READERS)]
        faulthandler.dump_traceback_later(WATCHDOG_SECONDS, exit=True, file=sys.__stderr__)
        try:
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                tally[reader.__name__, reader(random.Random(f"{seed} {nth}"))] += 1
        except Exception as error:
            error.add_note(f"In round {nth} of seed {seed}.")
            raise
        finally:
            faulthandler.cancel_dump_traceback_later()
    return tally


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=1)
    with mock.patch.object(os, "fsync", lambda descriptor: None):
        counts = run_fuzzer(**vars(parser.parse_args()))
    for (name, status), count in sorted(counts.items()):
        print(f"{name:11} exit status {status}: {count:5}")
