"""Files that another program has open. Off Windows, its refusals are imitated."""

import errno
import io
import logging
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pytest

from prp.files import logfile
from prp.files.gimps import sharedlock
from prp.system import inuse
from prp.system.stopping import Stop
from tests.support import (
    COMPOSITE,
    at_iteration,
    checkpoints,
    final_res64,
    proof_holds,
    result_lines,
    run_queue,
    write_work,
)

P = COMPOSITE
FACTORED, FACTOR = 9239, 800633263  # B1 = 100 and the prime 101 find it
CHANGES = [(os, "replace"), (os, "rename"), (os, "unlink"), (os, "rmdir")]
OPENING = [(io, "open")]


@contextmanager
def refusing(functions, is_refused):
    """Have these functions fail as on Windows, for the paths that is_refused(path) picks."""

    def guarded(function):
        def call(*arguments, **settings):
            for path in (one for one in arguments if isinstance(one, Path)):
                if is_refused(path):
                    raise PermissionError(errno.EACCES, "Access is denied", str(path))
            return function(*arguments, **settings)

        return call

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(inuse, "OPEN_FILES_BLOCK", True)
        for module, name in functions:
            patch.setattr(module, name, guarded(getattr(module, name)))
        yield


@contextmanager
def held_open(path):
    """Open a file to read it. On Windows, that keeps it from being replaced or deleted."""
    with path.open("rb"), refusing(CHANGES if os.name == "posix" else [], path.__eq__):
        yield


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(inuse, "QUIET_SECONDS", 0)
    monkeypatch.setattr(inuse, "PATIENCE_SECONDS", 0.2)


def write_mixed_queue():
    write_work(f"PRP={P}", f"Test={P}", f"Pminus1=1,2,{FACTORED},-1,100,200", "# kept")


def assert_mixed_queue_is_done():
    test, lucas, factoring = result_lines()
    assert test["res64"].lower() == final_res64(P) and proof_holds(f"proof/{P}-2.proof")
    assert lucas["res64"].lower() == final_res64(P, ll=True)
    assert factoring["factors"] == [str(FACTOR)] and pow(2, FACTORED, FACTOR) == 1
    assert Path("worktodo.txt").read_text() == "# kept\n" and not list(Path().glob("*.lck"))


def test_a_queue_goes_on_though_every_use_of_a_file_is_refused_at_first():
    write_mixed_queue()
    refused, names = set(), set()

    def every_other_time(path):
        # A temporary file is new when it is opened, and its target stands for it in a rename.
        if path.suffix == ".tmp" or not path.exists() or path.is_absolute():
            return False
        names.add(path.name)
        refused.symmetric_difference_update({path})
        return path in refused

    Path("results.txt").touch()
    with refusing(CHANGES + OPENING, every_other_time):
        ran = run_queue("--proof", 2)
    assert ran.status == 0, ran.err
    assert_mixed_queue_is_done()
    assert {"worktodo.txt", "results.txt", "worktodo.txt.lck", "outcome.json", f"M{P}-prp"} <= names


def test_a_work_file_that_stays_open_is_named_and_the_result_is_kept(impatient):
    write_work(f"PRP={P}")
    with held_open(Path("worktodo.txt")):
        ran = run_queue()
    assert ran.status == 4 and ran.err.count("Waiting for worktodo.txt") == 1
    last_line = ran.err.splitlines()[-1]
    assert "Cannot write worktodo.txt" in last_line and "Another program" in last_line
    assert "free space" not in ran.err
    with at_iteration(1000, lambda _: None) as computed_again:
        assert run_queue().status == 0 and not computed_again
    assert [line["res64"].lower() for line in result_lines()] == [final_res64(P)]
    assert not Path("worktodo.txt").read_text()


def test_an_old_checkpoint_that_is_open_is_left_for_a_later_save(impatient):
    write_work(f"PRP={P}")
    run_queue("-iters", 100)
    oldest = checkpoints()[0]
    with held_open(oldest):
        ran = run_queue("-iters", 3000)
    assert ran.status == 0 and "WARNING" not in ran.err and oldest in checkpoints()
    run_queue("-iters", 100)
    assert oldest not in checkpoints() and len(checkpoints()) == 3


def test_a_log_that_is_too_long_but_open_loses_no_message(monkeypatch):
    monkeypatch.setattr(logfile, "MAX_BYTES", 10)
    Path("prp.log").write_text("An earlier message\n")
    with logfile.logging_to(Path()), held_open(Path("prp.log").absolute()):
        logging.getLogger("prp").info("A later message")
    assert Path("prp.log").read_text().endswith("A later message\n")


def test_autoprimenets_lock_is_never_opened(monkeypatch):
    """On Windows, AutoPrimeNet could not delete it meanwhile, and would stop with an error."""
    lock = Path("worktodo.txt.lck")
    lock.touch()
    monkeypatch.setattr(sharedlock.time, "sleep", lambda _: lock.unlink())
    with (
        mock.patch.object(io, "open", wraps=io.open) as opened,
        sharedlock.shared_lock(Path("worktodo.txt"), Stop()),
    ):
        paths = [call.args[0] for call in opened.call_args_list]
        assert lock.read_bytes() == b"prp\n"
    assert paths and lock not in paths


# Holds all the files open for half of the time, until its input closes.
SCANNER = """
import contextlib, os, pathlib, sys, threading, time
threading.Thread(target=lambda: (sys.stdin.read(), os._exit(0))).start()
print("scanning", flush=True)
while True:
    with contextlib.suppress(OSError), contextlib.ExitStack() as files:
        for path in pathlib.Path().rglob("*.*"):
            with contextlib.suppress(OSError):
                files.enter_context(path.open("rb"))
        time.sleep(0.02)
    time.sleep(0.02)
"""
# Runs the queue, and is killed just before a file gets a name that matches its argument.
DOOMED_RUN = """
import os, pathlib, sys, prp.cli
def kill_at_the_rename(event, details):
    if event == "os.rename" and pathlib.Path(details[1]).match(sys.argv[1]):
        os.kill(os.getpid(), 9)
sys.addaudithook(kill_at_the_rename)
sys.exit(prp.cli.run("run --backend bigint --proof 2".split()))
"""


def test_a_queue_survives_kills_while_another_process_keeps_opening_its_files():
    write_mixed_queue()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", SCANNER], **pipes) as scanner:
        assert scanner.stdout.readline()
        for name in ("*2221.residue", "worktodo.txt", "*-ll/*2???.checked", "stage2*/*"):
            assert abs(subprocess.call([sys.executable, "-c", DOOMED_RUN, name])) == 9, name
        assert run_queue("--proof", 2).status == 0 and scanner.poll() is None
    assert_mixed_queue_is_done()
