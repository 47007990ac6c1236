"""P-1 in the work queue: which lines a factor ends, and what runs during a GCD."""

import itertools
import time
from pathlib import Path

import pytest

from prp.algorithms.pm1.stage1 import Stage1
from prp.files.foreign import owllog
from prp.files.taskfolder import TaskFolder
from prp.modulus import SpecialModulus
from prp.worktypes.pm1 import stagegcd
from tests.support import (
    at_iteration,
    checkpoints,
    final_res64,
    killed_at_step,
    result_lines,
    run_queue,
    write_work,
)

P, FACTOR = 9239, "800633263"  # GIMPS's vector: B1 = 100 and the prime 101


def kinds():
    return [(line["worktype"], line["status"], line["exponent"]) for line in result_lines()]


@pytest.mark.quick
def test_a_factor_ends_an_assignment_and_else_the_test_follows():
    write_work(
        f"B1=100,B2=200;PRP=N/A,1,2,{P},-1,20,2",
        "B1=10,B2=20;Test=1279,20,0",
        "PRP=1,2,1277,-1,99,1.3",  # not worth it
        "Pminus1=1,2,1277,-1,100,900,20,500",
        "Pfactor=1,2,1063,-1,20,1",
    )
    assert run_queue().status == 0 and not Path("worktodo.txt").read_text()
    assert checkpoints("stage2-100-500/*900.checked")
    assert kinds()[:5] == [
        ("P-1", "F", P),
        ("P-1", "NF", 1279),
        ("LL", "P", 1279),
        ("PRP-3", "C", 1277),
        ("P-1", "NF", 1277),
    ]
    assert result_lines()[5]["exponent"] == 1063


def test_a_factor_ends_the_other_lines_of_its_number():
    factor, aid = "61636447", "A" * 32
    assert pow(2, 2309, int(factor)) == 1
    Path("M2309.cert").write_bytes(b"\5" + bytes(288))
    first = f"B1=100,B2=2000;PFactor={aid},1,2,2309,-1,20,2"
    write_work(first, f"PRP={aid},1,2,2309,-1,20,0", "PRP=7", name="worktodo-0.txt")
    others = ["Test=2309", "PRP=2309,20,2", f'PRP=1,2,2309,-1,"{factor}"']
    write_work(*others, name="worktodo-1.txt")
    with at_iteration(50, lambda _: write_work("Cert=1,2,2309,-1,5"), kinds=[Stage1]):
        ran = run_queue("--results", "results.txt")
    assert ran.status == 0 and ran.err.count("has a factor, which ends this line") == 3
    found, cert, cofactor, seven = result_lines()
    assert (found["factors"], cert["worktype"], seven["exponent"]) == ([factor], "Cert", 7)
    assert (cofactor["known-factors"], cofactor["res64"]) == ([factor], final_res64(2309).upper())


def test_a_line_waits_for_the_factoring_of_its_number():
    write_work("Pminus1=1,2,2309,-1,100,2000", "PRP=2309", "PRP=7")
    with TaskFolder(Path(), "pm1", SpecialModulus(2309)).locked():
        run_queue()
    assert kinds() == [("PRP-3", "P", 7)]


def test_a_b2_of_0_is_chosen():
    write_work(f"Pminus1=1,2,{P},-1,100,0")
    outcome = run_queue("--json").outcome
    assert outcome["factors"] == [FACTOR] and outcome["b2"] > 100


def test_the_log_keeps_moving_during_a_gcd(monkeypatch):
    def done(gcd):
        return Path("gpuowl.log").read_text().count(f"{P} GCD is under way") >= 3 or next(looks) < 0

    looks = itertools.count(200, -1)
    monkeypatch.setattr(owllog, "QUIET_SECONDS", 0)
    monkeypatch.setattr(stagegcd.StageGcd, "done", done)
    write_work(f"Pminus1=1,2,{P},-1,100,100")
    assert run_queue().status == 0 and next(looks) > 0


@pytest.mark.posix_only(reason="each kill is of a forked copy of the test's process")
def test_a_kill_at_each_step_never_repeats_the_factoring():
    for nth in itertools.count():
        folder = Path(f"kill-{nth}")
        folder.mkdir()
        write_work(f"B1=3,B2=5;PRP={'C' * 32},1,2,31,-1,5,1", name=folder / "worktodo.txt")
        if not killed_at_step(nth, "--dir", folder):
            break
        assert run_queue("--dir", folder).status == 0
        lines = [(line["status"], line["aid"]) for line in result_lines(folder)]
        assert lines == [("NF", "C" * 32), ("P", "C" * 32)]
    assert nth > 50


@pytest.mark.parametrize(("b2", "last"), [(100, "C"), (200, "F")])
def test_the_device_goes_on_during_a_gcd(monkeypatch, b2, last):
    """The GCD is in another process, and is held back until the next test has begun."""
    monkeypatch.setattr(stagegcd, "INLINE_GCD_BITS", 0)
    real, deadline = stagegcd.StageGcd.done, time.monotonic() + 60
    write_work(f"B1=100,B2={b2};PRP={P}")
    with at_iteration(500, lambda _: None) as begun:
        monkeypatch.setattr(
            stagegcd.StageGcd,
            "done",
            lambda gcd: (begun or time.monotonic() > deadline) and real(gcd),
        )
        assert run_queue().status == 0 and begun
    assert result_lines()[-1]["status"] == last and len(result_lines()) == 1 + (last == "C")
    assert last == "F" or result_lines()[1]["res64"] == final_res64(P).upper()
    assert not TaskFolder.all_in(Path())


def test_the_next_line_runs_during_a_gcd(monkeypatch):
    monkeypatch.setattr(stagegcd.StageGcd, "done", lambda _: Path("results.txt").exists())
    write_work(f"Pminus1=1,2,{P},-1,100,200", "PRP=127")
    assert run_queue().status == 0 and kinds() == [("PRP-3", "P", 127), ("P-1", "F", P)]
