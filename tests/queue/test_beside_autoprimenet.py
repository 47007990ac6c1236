"""What AutoPrimeNet needs of a queue: prompt Certs, a worker for each file, and plain lines."""

import hashlib
import signal
from pathlib import Path

import pytest

from prp import DeviceError
from prp.algorithms.pm1.stage1 import Stage1
from prp.files.taskfolder import TaskFolder
from prp.modulus import SpecialModulus
from prp.queue import solo
from prp.queue.worklist import Queue
from prp.worktypes.cert import Cert
from tests.support import (
    AID,
    at_iteration,
    final_res64,
    result_lines,
    run_cli,
    run_queue,
    write_work,
)

pytestmark = pytest.mark.quick

P, CERT = 1277, "Cert=1,2,13,-1,3"
CERT_HASH = hashlib.sha3_256(pow(3, 2**3, 2**13 - 1).to_bytes(2, "little")).digest()[::-1].hex()


@pytest.fixture(autouse=True)
def looking_all_the_time(monkeypatch):
    monkeypatch.setattr(solo, "POLL_SECONDS", 0)


def put_start_value(_=None):
    Path("M13.cert").write_bytes(b"\3\0")


def a_cert_arrives(_):
    put_start_value()
    write_work(CERT, name="worktodo.add")


def exponents(ran):
    return [outcome["exponent"] for outcome in ran.outcomes]


@pytest.mark.parametrize("lines_meanwhile", [[f"PRP={P}"], ["PRP=7", f"PRP={P}"], []])
def test_a_cert_interrupts_a_test_which_then_goes_on(lines_meanwhile):
    write_work(f"PRP={P}")
    edit = at_iteration(400, lambda _: write_work(*lines_meanwhile))
    with edit, at_iteration(500, a_cert_arrives):
        ran = run_queue("--json")
    cert, test, *_ = ran.outcomes
    assert (ran.status, cert["sha3_hash"], test["res64"]) == (0, CERT_HASH, final_res64(P))
    assert 500 <= test["resumed_from"] < P and ran.err.count("It goes on after the Cert") == 1


def test_a_cert_interrupts_p_minus_1():
    write_work("Pminus1=1,2,9239,-1,100,5000")
    with at_iteration(50, a_cert_arrives, kinds=[Stage1]):
        cert, factoring = run_queue("--json").outcomes
    assert (cert["sha3_hash"], factoring["factors"]) == (CERT_HASH, ["800633263"])


def test_a_cert_interrupts_only_once_its_start_value_has_come():
    write_work(CERT, f"PRP={P}")
    with at_iteration(500, put_start_value):
        ran = run_queue("--json")
    assert exponents(ran) == [13, P] and ran.err.count("It goes on after") == 1


def test_a_cert_that_cannot_run_does_not_keep_interrupting(monkeypatch):
    def fail(*_):
        raise DeviceError("The card has fallen off the bus.")

    write_work(f"PRP={P}")
    with TaskFolder(Path(), "cert", SpecialModulus(13)).locked(), at_iteration(500, a_cert_arrives):
        ran = run_queue("--json")
    assert exponents(ran) == [P] and ran.err.count("It goes on after") == 1
    write_work(f"PRP={P}")
    monkeypatch.setattr(Cert, "run", fail)
    with at_iteration(500, a_cert_arrives):
        ran = run_queue("--json")
    assert exponents(ran) == [P] and ran.err.count("It goes on after") == 1 and ran.status == 3


def test_a_test_does_not_wait_for_autoprimenets_lock():
    def lock_and_add_a_cert(_):
        Path("worktodo.txt.lck").touch()
        a_cert_arrives(None)

    write_work(f"PRP={P}")
    unlock = at_iteration(900, lambda _: Path("worktodo.txt.lck").unlink())
    with at_iteration(500, lock_and_add_a_cert), unlock:
        assert run_queue("--json").outcomes[1]["resumed_from"] >= 900


def test_a_signal_during_the_cert_ends_the_run_with_both_saved():
    def a_long_cert_arrives(_):
        Path("M1279.cert").write_bytes((3).to_bytes(160, "little"))
        write_work("Cert=1,2,1279,-1,1000", name="worktodo.add")

    write_work(f"PRP={P}")
    interrupt = at_iteration(800, lambda _: signal.raise_signal(signal.SIGINT))
    with at_iteration(100, a_long_cert_arrives), interrupt:
        assert run_queue().status == 130
    cert, test = run_queue("--json").outcomes
    assert cert["resumed_from"] >= 800 and 100 <= test["resumed_from"] < 800


def test_a_second_process_takes_the_file_that_has_no_worker():
    write_work("PRP=101", "PRP=103", name="worktodo-0.txt")
    write_work("PRP=107", "PRP=109", name="worktodo-1.txt")
    with TaskFolder(Path(), "prp", SpecialModulus(101)).locked():
        assert exponents(run_queue("--json")) == [107, 109, 103]


def test_with_wait_a_skipped_test_goes_on_when_nothing_else_is_left(monkeypatch):
    monkeypatch.setattr(Queue, "say_empty", lambda *_: signal.raise_signal(signal.SIGINT))
    write_work(f"PRP={P}", "PRP=7", "PRP=13")
    with at_iteration(500, lambda _: run_cli("skip")):
        ran = run_queue("--wait", "--json")
    assert exponents(ran) == [7, 13, P] and ran.outcomes[-1]["resumed_from"] >= 500
    assert ran.outcomes[-1]["res64"] == final_res64(P)


def after_one_reading():
    ran = run_queue("--stop-after", 1)
    assert ran.status == 0
    return Path("worktodo.txt").read_text("utf-8").splitlines(), ran.err


REWRITTEN_LINES = [
    (f"prp={AID.lower()},1,2,{P},-1 ", f"PRP={AID},1,2,{P},-1"),
    (f"PRP={AID},{P},70.5,0", f"PRP={AID},1,2,{P},-1,70,0"),
    (f"PRPDC={AID}, 1.0, 2, {P}, -1, 70", f"PRPDC={AID},1,2,{P},-1,70,0"),
    (f"PRP={AID},FFT2=1K,1,2,{P},-1,70,0,3", f"PRP={AID},1,2,{P},-1,70,0,3,0"),
    (f"PRP={AID},1,2,113,-1,\u201c3391, 23279\u201d", f'PRP={AID},1,2,113,-1,"3391,23279"'),
    (f"b1=100, b2=900; PRP={AID},{P}", f"B1=100,B2=900;PRP={AID},1,2,{P},-1"),
    (f"Test={AID},{P},70", f"Test={AID},{P},70,1"),
    (f"B1=100;doublecheck={AID},{P},70,0", f"B1=100;DoubleCheck={AID},{P},70,0"),
    (f"AdvancedTest={AID[:9]}\u200b{AID[9:]},{P}", f"Test={AID},{P}"),
    (f"B1=100;Pfactor={AID},{P},60,1", f"B1=100;Pfactor={AID},1,2,{P},-1,60,1.0"),
    (
        f"B1=60000,B2=70000;Pminus1={AID},1,2,{P},-1,5,6",
        f"Pminus1={AID},1,2,{P},-1,60000,70000",
    ),
    (f"factor={AID}, {P}, 20, 21", f"Factor={AID},{P},20,21"),
    (f"cert={AID},1,2,13,-1,+3", f"Cert={AID},1,2,13,-1,3"),
]


@pytest.mark.parametrize(("written", "plain"), REWRITTEN_LINES)
def test_an_assigned_line_is_rewritten_as_autoprimenet_reads_it(written, plain):
    put_start_value()
    write_work("prp=1279 # mine", written)
    lines, messages = after_one_reading()
    assert lines == ["prp=1279 # mine", plain] and messages.count("has rewritten it") == 1
    assert "AutoPrimeNet" not in after_one_reading()[1]


READABLE_LINES = [
    f"PRP = {AID},1,2,{P},-1,70,0",
    f"B2=900;PFactor={AID},1,2,{P},-1,60,1.30",
    f'PMinus1={AID},1,2,113,-1,50000,0,60,"23279,3391"',
]


def test_lines_that_autoprimenet_reads_or_prp_does_not_run_stay_as_they_are():
    lines = [*READABLE_LINES, f"ecm2={AID},1,2,{P},-1,50000,5000000,1"]
    write_work(*lines)
    assert after_one_reading()[0] == lines


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_with_an_assignment_becomes_plain_utf8_and_keeps_its_comments(encoding):
    Path("worktodo.txt").write_text(f"PRP={AID},1,2,{P},-1 # f\xfcr Anna\n", encoding)
    lines, messages = after_one_reading()
    assert lines == ["# f\xfcr Anna", f"PRP={AID},1,2,{P},-1"] and "only UTF-8" in messages


def test_a_line_that_is_pasted_during_a_test_is_rewritten_at_once():
    seen = []
    write_work(f"PRP={P}")
    paste = at_iteration(100, lambda _: write_work(f"PRP={P}", f"PRP={AID},7"))
    with paste, at_iteration(1000, lambda _: seen.append(Path("worktodo.txt").read_text())):
        run_queue()
    assert seen == [f"PRP={P}\nPRP={AID},1,2,7,-1\n"] and result_lines()[1]["aid"] == AID


def test_a_bound_that_autoprimenet_refuses_is_mentioned_once():
    Path("prime.ini").touch()
    write_work("PRP=7", f"Pminus1={AID},1,2,{P},-1,10,10")
    assert run_queue().err.count("refuses a B1 below 50000") == 1


def test_nothing_of_2_to_the_n_plus_1_is_offered():
    """AutoPrimeNet sends the lines that have "gpuowl" or "prpll", and all that is in proof/."""
    write_work('PRP=1,2,127,1,"3"', "Pminus1=1,2,128,1,10,10", "PRP=127")
    run_queue("--proof", 2, "--computer", "prpll")
    *plus_one, mersenne = Path("results.txt").read_text().splitlines()
    assert len(plus_one) == 2 and '"gpuowl"' in mersenne
    assert not [line for line in plus_one if '"gpuowl"' in line or '"prpll"' in line]
    assert [line["computer"] for line in result_lines()] == ["prpll"] * 3
    assert [path.name for path in Path("proof").iterdir()] == ["127-2.proof"]
    assert run_cli("verify", "proof-plus-one/W127-2.proof", "--backend", "bigint").status == 0
