"""A folder in which Prime95 or AutoPrimeNet has left settings, results and proofs."""

import json
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import psutil
import pytest

from prp.cli import work
from tests.savefiles import prime95_ll, prime95_proof, prime95_prp, put
from tests.support import run_cli, run_queue, write_work

pytestmark = pytest.mark.quick

P = 127
PLAIN_TEXT = "[Tue Dec 29 21:48:08 2026]\nSelf-test 4K passed!\n"


def write_prime_txt(*lines, uses_primenet=0):
    write_work(f"UsePrimenet={uses_primenet}", *lines, name="prime.txt")


def write_prime_ini(*lines):
    write_work("[PrimeNet]", *lines, name="prime.ini")


def prime95_result(p):
    return json.dumps({"status": "C", "exponent": p, "program": {"name": "Prime95"}})


def settings_of_a_run(*flags):
    with mock.patch.object(work, "work_through") as work_through:
        ran = run_queue(*flags)
    assert ran.status == 0
    return work_through.call_args.args[1].settings, ran.err


def test_prime95s_limits_hold_unless_a_flag_overrules_them():
    limits = "Memory=900", "RunOnBattery=0", "Throttle=40", "WorkerDiskSpace=1.5"
    write_prime_txt(*limits, "[Worker #1]", "Memory=800 during 7:30-23:30 else 300")
    settings, _ = settings_of_a_run()
    assert (settings.memory, settings.proof_disk) == (300 * 2**20, 1536 * 2**20)
    assert (settings.on_battery, settings.throttle) == ("pause", 40)
    Path("config.txt").write_text("--throttle 100 --on-battery run")
    settings, _ = settings_of_a_run()
    assert (settings.on_battery, settings.throttle) == ("run", 100)


def test_prime95s_ways_to_say_no_limit():
    write_prime_txt("RunOnBattery=1", "Throttle=0")
    settings, messages = settings_of_a_run()
    assert (settings.on_battery, settings.throttle) == ("run", 100) and "ignored" not in messages


def test_each_limit_that_is_passed_over_is_mentioned_once():
    limits = "Memory=lots", "Throttle=half", "CoresPerWorker=2", "PauseWhileRunning=game"
    write_prime_txt(*limits)
    _, messages = settings_of_a_run()
    assert [messages.count(f"{limit} in prime.txt") for limit in limits] == [1, 1, 1, 1]
    assert "Throttle" not in settings_of_a_run("--throttle", 50)[1]


def test_autoprimenets_limits_hold_unless_config_txt_overrules_them():
    write_prime_ini("memory = 16000", "Memory = 256", "WorkerDiskSpace = 2.0")
    settings, _ = settings_of_a_run()
    assert (settings.memory, settings.proof_disk) == (256 * 2**20, 2 * 2**30)
    Path("config.txt").write_text("-maxAlloc 1G -proof 10")
    settings, _ = settings_of_a_run()
    assert (settings.memory, settings.proof_disk) == (2**30, None)


def test_a_disk_limit_that_lowers_a_begun_proof_says_so_once():
    write_work("PRP=521")
    run_queue("--proof", 4, "--stop-after", 100)
    write_prime_ini(f"WorkerDiskSpace = {300 / 2**30:.9f}")  # for four residues
    messages = run_queue("--stop-after", 100).err + run_queue().err
    assert messages.count("of disk, so the proof falls to power 2") == 1
    assert Path("proof/521-2.proof").exists()


@pytest.mark.parametrize(
    "lines", [("memory = 16000", "Memory = 14400", "WorkerDiskSpace = 0.0"), ("no setting",)]
)
def test_autoprimenets_defaults_and_a_damaged_file_set_no_limit(lines):
    write_prime_ini(*lines)
    settings, _ = settings_of_a_run()
    assert (settings.memory, settings.proof_disk) == (None, None)


@pytest.mark.parametrize("command", [["run"], ["test", P]])
def test_results_go_to_prime95s_json_file(command):
    write_prime_txt()
    Path("results.txt").write_text(PLAIN_TEXT)
    write_work(f"PRP={P}")
    assert run_cli(*command, "--backend", "bigint").status == 0
    assert json.loads(Path("results.json.txt").read_text())["exponent"] == P
    assert Path("results.txt").read_text() == PLAIN_TEXT
    assert f"PRP-3 of M{P}" in run_cli("status").out


def test_an_autoprimenet_that_looks_in_the_other_file_is_mentioned():
    write_prime_txt()
    write_prime_ini("resultsfile = results.txt")
    assert "--results-file results.json.txt" in run_queue().err
    assert "WARNING" not in run_queue("--results", "results.txt").err
    write_prime_ini("resultsfile = results.json.txt")
    assert "WARNING" not in run_queue().err


@pytest.mark.parametrize("command", ["run", "status"])
def test_an_unsent_result_and_proof_are_mentioned_until_they_are_sent(command):
    write_prime_txt()
    write_work(prime95_result(521), name="results.json.txt")
    proof = put("p0000521.proof", prime95_proof(521, 2, 1))
    write_work("PRP=7", "PRP=13")
    messages = run_cli(command, "--backend", "bigint").err
    assert messages.count("not sent 1 result in results.json.txt (M521)") == 1
    assert messages.count("not uploaded 1 proof (p0000521.proof)") == 1
    write_work(prime95_result(521), name="results_sent.txt")
    proof.unlink()
    assert "WARNING" not in run_cli(command, "--backend", "bigint").err


def test_autoprimenet_is_kept_from_sending_what_prime95_has_sent():
    sent, waiting = prime95_result(523), prime95_result(541)
    write_prime_txt(uses_primenet=1)
    write_work(sent, waiting, name="results.json.txt")
    put("prime.spl", b"\xac\x92\xd3\x73" + bytes(200) + waiting.encode() + bytes(900))
    write_work("PRP=7")
    for _ in range(2):
        assert "1 result in results.json.txt (M541)" in run_queue().err
    assert Path("results_sent.txt").read_text().splitlines() == [sent]


def test_savefiles_that_are_passed_over_are_mentioned():
    write_prime_txt()
    put("p0000521", prime95_ll(521, 100))
    put("p0000523", prime95_prp(523, 100))
    write_work("PRP=521", "PRP=523")
    put("e0000521", b"")
    messages = run_queue().err
    assert messages.count("Prime95 began in p0000521: LL of M521. Add a line") == 1
    assert messages.count("cannot read these savefiles of Prime95: e0000521: ECM.") == 1


@pytest.fixture
def start_a_process():
    """Give a function that starts an idle process in a folder."""
    started = []

    def start(folder):
        command = [sys.executable, "-I", "-S", "-c", "print(flush=True); input()"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        started.append(subprocess.Popen(command, cwd=folder, **pipes))
        started[-1].stdout.readline()
        return started[-1]

    yield start
    for process in started:
        process.communicate(b"\n")


def test_the_folder_of_a_live_mprime_is_refused(start_a_process):
    write_prime_txt("[Internals]", f"Pid={start_a_process('.').pid}")
    put(f"p{P:07d}", prime95_prp(P, 100))
    write_work(f"PRP={P}")
    for command in (["run"], ["-prp", P], ["import", f"p{P:07d}", "--dir", "other"]):
        ran = run_cli(*command, "--backend", "bigint")
        assert ran.status == 4 and "Prime95 is still running" in ran.err
    assert not list(Path().rglob("*checked")) and not Path("results.json.txt").exists()


def test_prime95_on_windows_is_known_by_its_name(start_a_process, monkeypatch):
    pid = start_a_process(".").pid
    monkeypatch.setattr(psutil.Process, "name", lambda one: "prime95.exe" * (one.pid == pid))
    write_prime_txt()
    assert f"as process {pid}" in run_queue().err


def test_a_copied_folder_and_a_process_id_from_before_a_crash_are_no_obstacle(start_a_process):
    write_prime_txt("[Internals]", f"Pid={start_a_process('..').pid}")
    assert run_queue().status == 0
    write_prime_txt("[Internals]", f"Pid={start_a_process('.').pid}")
    os.utime("prime.txt", (1e9, 1e9))
    assert run_queue().status == 0
