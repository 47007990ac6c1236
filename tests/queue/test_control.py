"""`prp pause`, `prp resume` and `prp stop`, a second run, and the keys of a terminal."""

import os
import re
import select
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path

import pytest

from prp.cli.display import describe_progress
from prp.files.runs import STOP, live_runs
from prp.queue import control
from prp.running.context import Steps
from prp.running.progress import Progress
from prp.system.stopping import Stop
from tests.laptop import on_a_laptop
from tests.support import (
    COMPOSITE,
    at_iteration,
    checkpoints,
    final_res64,
    hex64,
    proof_holds,
    prp_residue,
    result_lines,
    run_cli,
    run_queue,
    screen_lines,
    until,
    write_work,
)

P = COMPOSITE
LONG = 859433  # an hour's work on big integers


def tasks_shown():
    return [entry for entry in run_cli("status", "--json").outcomes if "exponent" in entry]


@pytest.mark.quick
@pytest.mark.parametrize("command", ["run", f"test {P}"])
def test_pause_saves_and_waits_until_resume(command):
    write_work(f"PRP={P}")
    seen = []

    def look_and_resume():
        seen.append((laptop.busy, tasks_shown(), run_cli("status").out, checkpoints("*.unchecked")))
        if len(seen) == 2:
            assert run_cli("resume", "--json").outcome == {"pid": os.getpid(), "state": "resumed"}

    with on_a_laptop() as laptop, at_iteration(2000, lambda _: run_cli("pause")):
        laptop.while_waiting = look_and_resume
        ran = run_cli(*command.split(), "--backend", "bigint", "--json")
    (busy, (shown,), text, (saved,)), (still_busy, *_) = seen
    assert (shown["state"], shown["paused"], int(saved.stem)) == ("running", "request", 2000)
    assert busy == still_busy and "paused until `prp resume`" in text
    assert (ran.outcome["res64"], ran.outcome["errors"]) == (final_res64(P), 0)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("command", "key", "value"),
    [
        ("test 521 --proof 2", "status", "P"),
        ("test 523 --ll", "res64", final_res64(523, ll=True)),
        ("factor 9239 --b1 100 --b2 5000", "factors", ["800633263"]),
    ],
    ids=["PRP and proof", "LL", "P-1"],
)
def test_a_pause_at_every_chance_changes_no_result(monkeypatch, command, key, value):
    """Each pause saves the state, also in the middle of a check."""
    reasons = cycle(["request", None])
    monkeypatch.setattr("prp.running.context._reason_to_pause", lambda _: next(reasons))
    with on_a_laptop():
        ran = run_cli(*command.split(), "--backend", "bigint", "--json")
    assert (ran.outcome[key], ran.outcome["errors"]) == (value, 0)
    assert ran.err.count("Paused.") > 20 and "WARNING" not in ran.err


@pytest.mark.quick
def test_a_proof_pauses_too(monkeypatch):
    begin_next, stages = Steps.begin_next, []

    def pause_at_the_third(steps):
        if steps._done == 2:
            run_cli("pause")
        begin_next(steps)

    monkeypatch.setattr(Steps, "begin_next", pause_at_the_third)
    with on_a_laptop() as laptop:
        laptop.while_waiting = lambda: (stages.append(tasks_shown()[0]["stage"]), run_cli("resume"))
        run_cli("test", 521, "--proof", 3)
    assert stages == ["proof"] and proof_holds("proof/521-3.proof")


@pytest.mark.quick
@pytest.mark.parametrize("command", ["run --wait", f"test {P}"])
def test_stop_returns_once_the_work_is_saved(command):
    write_work(f"PRP={P}", "PRP=7")
    answers = []

    def stop_and_look():
        control.stop(Path())
        return checkpoints("*.unchecked")

    def ask(_):
        run_cli("pause")  # a stop overrules it
        answers.append(pool.submit(stop_and_look))
        until(lambda: live_runs(Path())[0].is_requested(STOP))

    with ThreadPoolExecutor(1) as pool, at_iteration(2000, ask):
        ran = run_cli(*command.split(), "--backend", "bigint", "--json")
    assert (ran.status, ran.outcome["res64"]) == (0, hex64(prp_residue(P, 2000)))
    assert [int(path.stem) for path in answers[0].result()] == [2000]
    assert not list(Path().glob("checkpoints/run-*"))
    assert run_queue("--json").outcomes[0]["resumed_from"] == 2000


@pytest.mark.quick
def test_stop_reaches_a_run_that_waits_for_work_and_says_if_it_lingers(monkeypatch):
    answers = []
    monkeypatch.setattr(control, "STOP_SECONDS", 0)
    monkeypatch.setattr(Stop, "sleep", lambda *_: answers.append(run_cli("stop")))
    assert run_queue("--wait").status == 0
    (answer,) = answers
    assert answer.status == 4 and "has not stopped yet" in answer.err


@pytest.mark.quick
@pytest.mark.parametrize("command", ["pause", "resume", "stop"])
def test_what_a_killed_run_left_reaches_no_other(command):
    Path("checkpoints").mkdir()
    for suffix in ("lock", "pause", "stop"):
        Path(f"checkpoints/run-{os.getpid()}-0123abcd.{suffix}").touch()
    ran = run_cli(command)
    assert (ran.status, ran.err.count("\n")) == (2, 1) and "not running" in ran.err
    assert not list(Path("checkpoints").iterdir())
    assert run_cli(command, "--dir", "nowhere").status == 2 and not Path("nowhere").exists()


@pytest.mark.quick
def test_a_second_run_in_the_folder_says_so():
    write_work(f"PRP={P}", "PRP=127")
    second = []
    with at_iteration(2000, lambda _: second.append(run_queue())):
        run_queue()
    assert f"WARNING: Process {os.getpid()} is already running" in second[0].err
    assert "half the speed" in second[0].err
    assert [line["exponent"] for line in result_lines()] == [127, P]
    assert "WARNING" not in run_queue().err


def test_workers_are_paused_resumed_and_stopped():
    write_work(f"PRP={LONG}", f"Test={LONG}")
    command = [sys.executable, "-m", "prp", "run", "--backend", "bigint", "--workers", "2"]

    def both(key, value):
        return [entry[key] for entry in tasks_shown()] == [value, value]

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        try:
            until(lambda: len(list(Path().glob("checkpoints/*/progress.json"))) == 2)
            until(lambda: all(entry["ms_per_iter"] for entry in tasks_shown()))
            assert run_cli("pause").status == 0
            until(lambda: both("paused", "request"))
            assert len({path.parent for path in checkpoints("*checked")}) == 2
            assert run_cli("resume").status == 0
            until(lambda: both("paused", None))
            assert run_cli("stop").status == 0
            assert both("state", "stopped") and run.wait(60) == 0
        finally:
            run.kill()


@pytest.mark.quick
def test_the_first_minutes_of_a_long_test_show_the_iteration():
    texts = describe_progress(Progress(136279841, 1234, 136279841, 25.0))
    assert all(" 1234 " in text and "(0.00%)" in text for text in texts)
    assert any(len(text) <= 75 and "25.000 ms/iter, 39.4 days left" in text for text in texts)


@pytest.mark.posix_only(reason="it needs a pseudo-terminal and Ctrl-Z")
def test_a_terminal_after_a_suspension_and_ctrl_c():
    import pty

    write_work("PRP=127", f"PRP={LONG}")
    keyboard, terminal = pty.openpty()
    script = (
        "import fcntl, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0)\n"
        "from prp.cli import main; main()"
    )
    run = subprocess.Popen(
        [sys.executable, "-c", script, "run", "--backend", "bigint"],
        **dict.fromkeys(("stdin", "stdout", "stderr"), terminal),
        start_new_session=True,
        env=os.environ | {"TERM": "xterm", "COLUMNS": "100", "PYTHONIOENCODING": "utf-8"},
    )
    output = bytearray()

    def shown():
        while select.select([keyboard], [], [], 0)[0]:
            output.extend(os.read(keyboard, 4096))
        return output.decode(errors="replace")

    try:
        until(lambda: re.search(rf"M{LONG} at iteration [1-9]", shown()))
        run.send_signal(signal.SIGSTOP)  # with no shell as its parent, it would ignore Ctrl-Z
        until(lambda: tasks_shown()[0]["paused"] == "suspended")
        assert "suspended" in run_cli("status").out and "running" not in run_cli("status").out
        assert "\x1b[?25l" not in shown()  # the code that hides the cursor
        run.send_signal(signal.SIGCONT)
        os.write(keyboard, b"\x03")
        until(lambda: shown() and run.poll() is not None)
        lines = screen_lines(shown(), width=100)
    finally:
        run.kill()
        run.wait()
        os.close(keyboard)
        os.close(terminal)
    assert run.returncode == 130 and not [line for line in lines if " left" in line]
    (stopped,) = [line for line in lines if "stopped" in line.lower()]
    assert stopped.startswith(f"M{LONG} stopped at iteration")
    assert any(line.startswith("M127 is a probable prime") for line in lines)
