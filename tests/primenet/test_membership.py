"""A folder that has joined: how `prp run` keeps AutoPrimeNet at work, and `prp leave`."""

import io
import logging
import subprocess
import sys
from pathlib import Path

import pytest

from prp.errors import StorageError
from prp.primenet import client, supervisor
from prp.primenet.membership import Membership, read_membership, turn_lock
from prp.system.stopping import Stop, Stopped
from tests.primenet.server import CREDIT, Ambush, prp_offer
from tests.support import (
    AID,
    COMPOSITE,
    copy_fixture,
    final_res64,
    run_cli,
    run_queue,
    write_work,
)

LINE, WORK_FILE = f"PRP={AID},1,2,{COMPOSITE},-1", Path("worktodo-0.txt")


@pytest.fixture(autouse=True)
def joined(server):
    """A folder that has one assignment."""
    copy_fixture("joined-1")
    Path("autoprimenet.py").write_bytes(server.script)
    write_work(LINE, name=WORK_FILE)
    server.assigned[AID] = prp_offer(COMPOSITE)
    joined = read_membership(Path())
    assert joined == Membership("autoprimenet.py", "prpll", workers=1, leaving=False)
    return joined


def test_the_pause_grows_with_each_failure_and_an_error_is_shown_once(monkeypatch, server, caplog):
    monkeypatch.setattr(supervisor, "SHORTEST_PAUSE_SECONDS", 60)
    monkeypatch.setattr(supervisor, "CHECK_IN_SECONDS", 200)
    watching = supervisor._Supervisor(Path(), Stop())
    Path("autoprimenet.py").write_text("raise KeyError('broken')")
    with caplog.at_level(logging.WARNING):
        assert [watching._step() for _ in range(3)] == [60, 120, 200]
    assert caplog.text.count("AutoPrimeNet: KeyError: 'broken'") == 1
    Path("autoprimenet.py").write_bytes(server.script)
    assert watching._step() == 60 and len(server.seen("ap")) == 1
    assert watching._step() == supervisor.LOOK_SECONDS and len(server.seen("ap")) == 1


def test_of_two_runs_only_one_starts_autoprimenet(server):
    second = supervisor._Supervisor(Path(), Stop())
    with turn_lock(Path()):
        second._step()
        assert not server.requests
    second._step()
    assert server.requests


@pytest.mark.parametrize(("log", "is_refused"), [("autoprimenet.log", True), ("prp.log", False)])
def test_a_copy_that_the_user_started_is_noticed_by_its_log(joined, log, is_refused):
    code = f"log = open({log!r}, 'a'); print(flush=True); input()"
    words = [sys.executable, "-S", "-c", code, "autoprimenet.py"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        try:
            with joined.client(Path(), Stop()).idle():
                refusal = ""
        except StorageError as error:
            refusal = str(error)
        other.communicate(b"\n")
    assert ("already running" in refusal) == is_refused


@pytest.mark.posix_only(reason="on Windows, Ctrl-C does not interrupt a wait for the network")
def test_a_stop_lets_autoprimenet_clean_up(server, joined):
    Path("autoprimenet.py").write_bytes(
        b"import atexit; atexit.register(open, 'ended well', 'w')\n" + server.script
    )
    no_answer = Ambush(server, lambda kind: kind == "au")
    waiting = joined.client(Path(), Stop().or_when(lambda: bool(server.seen("au"))))
    with pytest.raises(Stopped):
        waiting.run("--unreserve-all", takes_work=False)
    with no_answer:
        assert Path("ended well").exists() and WORK_FILE.read_text() == f"{LINE}\n"


def test_leaving_by_finishing_takes_no_more_work(monkeypatch, server):
    server.offers = [prp_offer(9973)]
    monkeypatch.setattr("sys.stdin", io.StringIO("finish\n"))
    assert "Start `prp run`" in run_cli("leave").out
    assert "takes no more work" in run_cli("status", "--backend", "bigint").out
    ran = run_queue()
    assert ran.status == 0 and f"for {CREDIT} GHz-days" in ran.err and "has left GIMPS" in ran.err
    assert [result["res64"].lower() for result in server.results] == [final_res64(COMPOSITE)]
    assert not server.seen("ga") and not read_membership(Path())


def test_giving_back_returns_every_assignment_and_keeps_the_users_lines(server):
    cert_aid, own = "C" * 32, "PRP=N/A,1,2,9973,-1"
    server.assigned[cert_aid] = {"w": 200}
    write_work(f"Cert={cert_aid},1,2,9941,-1,100", name="certwork-0.txt")
    write_work(own, LINE, name=WORK_FILE)
    server.is_down = True
    ran = run_cli("leave", "--give-back", verbose=False)
    (line,) = ran.err.splitlines()
    assert ran.status == 5 and "2 assignments" in line and client.UNREACHABLE in line
    assert read_membership(Path())
    server.is_down = False
    assert run_cli("leave", "--give-back").status == 0
    assert not server.assigned and not read_membership(Path())
    assert WORK_FILE.read_text().split() == [own]


def test_leaving_needs_a_choice_and_a_folder_that_has_joined(monkeypatch, server, joined):
    monkeypatch.setattr("sys.stdin", io.StringIO())
    for flags, message in (
        ((), "Add --finish or --give-back"),
        (("--finish", "--give-back"), "Give one of them"),
        (("--dir", "elsewhere"), "has not joined"),
    ):
        ran = run_cli("leave", *flags)
        assert ran.status == 2 and message in ran.err
    assert read_membership(Path()) == joined and not server.requests


def test_a_run_whose_results_would_never_be_sent_is_refused(server):
    ran = run_queue("--layout", "gpuowl")
    assert ran.status == 2 and "AutoPrimeNet sends those in" in ran.err and not server.requests
