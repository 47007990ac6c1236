"""`prp run` and `prp status`, with kills, edits, locks and other processes."""

import itertools
import json
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from prp import DeviceError
from prp.files.foreign import owllog
from prp.files.gimps import sharedlock
from prp.files.taskfolder import TaskFolder
from prp.modulus import SpecialModulus
from prp.queue import solo, worklist
from prp.system.stopping import Stop
from tests.support import (
    AID,
    COMPOSITE,
    PRIME,
    FullDisk,
    at_iteration,
    checkpoints,
    copy_fixture,
    final_res64,
    flip,
    in_the_sweep,
    killed_at_step,
    proof_holds,
    result_lines,
    rewrite,
    run_cli,
    run_queue,
    write_work,
)

P = COMPOSITE


def exponents(folder="."):
    return [line["exponent"] for line in result_lines(folder)]


@pytest.mark.quick
def test_a_mixed_queue():
    Path("M13.cert").write_bytes(b"\5\0")
    write_work(
        f"PRP={AID},1,2,{PRIME},-1,70,0", "ECM2=11,1,2", f"DoubleCheck={P}", "Cert=1,2,13,-1,3"
    )
    ran = run_queue("--json", "--user", 'J "Ü" \\')
    assert [outcome["status"] for outcome in ran.outcomes] == ["done", "P", "C"]
    assert ran.status == 2 and ran.err.count("kind ECM2") == 1
    assert Path("worktodo.txt").read_text() == "ECM2=11,1,2\n"
    assert not list(Path("checkpoints").glob("M*"))
    _, prime, composite = result_lines()
    assert (prime["aid"], prime["user"], prime["program"]["name"]) == (AID, 'J "Ü" \\', "prp")
    assert composite["res64"] == final_res64(P, ll=True).upper() and "aid" not in composite
    assert all('"gpuowl"' in line for line in Path("results.txt").read_text().splitlines())


def test_with_no_work_the_file_is_named():
    ran = run_queue()
    assert ran.status == 0 and str(Path("worktodo.txt").absolute()) in ran.err


@pytest.mark.parametrize("copies", [1, in_the_sweep(2)])
@pytest.mark.posix_only(reason="each kill is of a forked copy of the test's process")
def test_a_kill_at_each_step_gives_exactly_one_result(copies):
    Path("start").mkdir()
    write_work(*["PRP=N/A,1,2,29,-1"] * copies, "# kept", name="start/worktodo.txt")
    write_work("Cert=1,2,13,-1,3", name="start/worktodo.add")
    Path("start/M13.cert").write_bytes(b"\5\0")
    for nth in itertools.count():
        folder = shutil.copytree("start", Path(f"kill-{nth}"))
        if not killed_at_step(nth, "--dir", folder, "--proof", 1):
            break
        assert run_queue("--dir", folder, "--proof", 1).status == 0
        assert exponents(folder) == [13, *[29] * copies]
        assert (folder / "worktodo.txt").read_text() == "# kept\n"
        (made,) = (folder / "proof").iterdir()
        assert proof_holds(made) and not [*folder.glob("*.lck"), *folder.glob("*.cert")]
        assert not TaskFolder.all_in(folder)
    assert nth > 50


def test_a_full_disk_at_each_step_loses_nothing():
    for nth in itertools.count():
        folder = Path(f"full-{nth}")
        folder.mkdir()
        write_work("PRP=29", "# kept", name=folder / "worktodo.txt")
        with FullDisk(nth) as disk:
            ran = run_queue("--dir", folder, "--proof", 2)
        if not disk.failed:
            break
        assert re.search(rf"Cannot write {folder}\S+: No space", ran.err) and ran.status in (0, 4)
        assert run_queue("--dir", folder, "--proof", 2).status == 0 and exponents(folder) == [29]
        assert proof_holds(folder / "proof/29-2.proof")
        assert (folder / "worktodo.txt").read_text() == "# kept\n"


def test_an_outcome_in_format_1_is_delivered():
    copy_fixture("outcome-1")
    assert run_cli("status", "--json").outcome["state"] == "finished"
    assert run_queue().status == 0 and not Path("worktodo.txt").read_text()
    (line,) = result_lines()
    assert (line["res64"], line["aid"]) == ("36EA61AE9EBCDE07", AID)


@pytest.mark.parametrize(
    ("edited", "left", "aid"),
    [
        (["# new", "Factor=1", f"PRP={P}"], "# new\nFactor=1\n", None),
        ([f"PRP={AID},1,2,{P},-1,70,0", "# new"], "# new\n", AID),
        (["# gone"], "# gone\n", None),
        (None, None, None),
    ],
)
@pytest.mark.quick
def test_edits_during_a_run(edited, left, aid):
    work = Path("worktodo.txt")
    write_work(f"PRP={P}")
    with at_iteration(2000, lambda _: write_work(*edited) if edited else work.unlink()):
        run_queue()
    (line,) = result_lines()
    assert (line["res64"], line.get("aid")) == (final_res64(P).upper(), aid)
    assert (work.read_text() if work.exists() else None) == left


def test_a_failing_task_is_set_aside_and_the_next_one_starts():
    write_work(f"PRP={P}", "PRP=127")
    with at_iteration(2000, rewrite(flip, "_x"), times=100):
        ran = run_queue()
    assert ran.status == 3 and "set aside" in ran.err and exponents() == [127]
    assert Path("worktodo.txt").read_text() == f"PRP={P}\n" and checkpoints()
    assert run_queue("--json").outcome["resumed_from"] > 1000


def test_a_device_that_fails_every_task_ends_the_run():
    write_work(*(f"PRP={p}" for p in (101, 103, 107, 109)))
    with at_iteration(50, rewrite(lambda _: 0, "_x"), times=1000):
        ran = run_queue("--wait")
    assert ran.status == 3 and "M107" in ran.err and "M109" not in ran.err


@pytest.mark.quick
def test_with_wait_a_task_is_tried_again_after_a_growing_pause(monkeypatch):
    clock, starts, compute = SimpleNamespace(now=0.0), [], solo.compute

    def flaky(assignment, context):
        starts.append(clock.now)
        if len(starts) <= 4:
            raise DeviceError("The card has fallen off the bus.")
        return compute(assignment, context)

    def sleep(stop, seconds):
        clock.now += seconds
        if Path("results.txt").exists() or clock.now > 1000:
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(worklist, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(solo, "compute", flaky)
    monkeypatch.setattr(Stop, "sleep", sleep)
    write_work("PRP=127")
    assert run_queue("--wait").status == 143 and exponents() == [127]
    assert [later - earlier for earlier, later in itertools.pairwise(starts)] == [10, 20, 40, 80]


@pytest.mark.quick
def test_every_work_file_gets_its_turn_even_across_restarts():
    write_work("PRP=101", "PRP=103", "PRP=107", name="worktodo-0.txt")
    write_work("PRP=109", "PRP=113", name="worktodo-1.txt")
    for _ in range(6):  # each run stops in the middle of a task
        run_queue("--stop-after", 90, "--results", "results.txt")
    assert exponents() == [101, 109, 103, 113, 107]


@pytest.mark.quick
@pytest.mark.parametrize("command", ["run", "test 127"])
def test_a_result_goes_to_the_corrected_results_file(command):
    write_work("PRP=127")
    Path("out").mkdir()
    ran = run_cli(*command.split(), "--results", "out", "--proof", 2)
    assert ran.status == 4 and "out is a folder" in ran.err
    with at_iteration(50, lambda _: None) as computed_again:
        assert run_cli(*command.split(), "--results", "new/results.txt").status == 0
    assert exponents("new") == [127] and proof_holds("proof/127-2.proof") and not computed_again


@pytest.mark.quick
@pytest.mark.posix_only(reason="Windows does not rename a folder that has an open file in it")
@pytest.mark.parametrize("power", [0, 3, 8])
def test_a_work_folder_that_is_renamed_is_not_made_again(power):
    Path("old").mkdir()
    write_work(f"PRP={P}", name="old/worktodo-0.txt")
    flags = ("--proof", power, "--results", "results.txt")
    with at_iteration(2210, lambda _: Path("old").rename("new")):
        assert run_queue("--dir", "old", *flags).status == 4
    assert not Path("old").exists()
    assert run_queue("--dir", "new", *flags).status == 0
    assert [line["res64"].lower() for line in result_lines("new")] == [final_res64(P)]


@pytest.mark.posix_only(reason="Windows does not rename the folder of an open lock")
def test_a_wait_ends_if_the_folder_is_gone(monkeypatch):
    monkeypatch.setattr(Stop, "sleep", lambda *_: Path("old").rename("new"))
    ran = run_queue("--dir", "old", "--wait")
    assert ran.status == 4 and "old is gone" in ran.err


@pytest.mark.quick
def test_a_task_whose_line_is_deleted_goes_on_until_it_is_skipped():
    line, seen = f"PRP={AID},1,2,{P},-1", []
    write_work(line, "PRP=7")

    def look_and_skip(_):
        seen.extend(run_cli("status", "--json").outcomes)
        assert run_cli("skip").status == 0

    with at_iteration(1000, lambda _: write_work("PRP=7")), at_iteration(2000, look_and_skip):
        ran = run_queue()
    assert ran.status == 0 and ran.err.count("has left worktodo.txt") == 1 and exponents() == [7]
    assert seen[1]["state"] == "running" and "prp skip" in seen[1]["advice"]
    left = run_cli("status", "--json").outcome
    assert (left["state"], left["iteration"], left["finish"]) == ("abandoned", 2000, None)
    text = run_cli("status").out
    assert line in text and f"remove the folder {Path('checkpoints', f'M{P}-prp')}" in text
    write_work(line)
    outcome = run_queue("--json").outcome
    assert (outcome["resumed_from"], outcome["res64"]) == (2000, final_res64(P))


@pytest.mark.quick
def test_a_skipped_task_keeps_its_line_for_the_next_run():
    write_work(f"PRP={P}", "PRP=7")
    assert run_cli("skip").status == 2
    answers = []
    with at_iteration(2000, lambda _: answers.extend(run_cli("skip", p).status for p in (7, P))):
        assert run_queue().status == 0
    assert answers == [2, 0] and exponents() == [7]
    assert run_queue("--json").outcome["resumed_from"] == 2000


@pytest.mark.quick
@pytest.mark.parametrize("quiet_seconds", [0, 300])
def test_the_log_keeps_moving_while_a_proof_is_built_and_verified(monkeypatch, quiet_seconds):
    monkeypatch.setattr(owllog, "QUIET_SECONDS", quiet_seconds)
    write_work("PRP=1279")
    run_queue("--proof", 3)
    after_the_test = Path("gpuowl.log").read_text().split("OK 1279")[1]
    for stage in ("proof", "verification"):
        lines = after_the_test.count(f"1279 {stage} is under way")
        assert lines == 1 if quiet_seconds else lines > 3


def test_two_processes_share_a_queue():
    wanted = [1009, 1013, 1019, 1021, 1031, 1033, 1039, 1049, 1051, 1061, 1063, 1069]
    write_work(*(f"PRP={p}" for p in wanted))
    command = [sys.executable, "-m", "prp", "run", "--backend", "bigint"]
    both = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(2)]
    assert {process.wait() for process in both} <= {0, 4}
    assert sorted(exponents()) == wanted and not Path("worktodo.txt").read_text()


def test_a_task_in_other_hands_is_passed_over():
    write_work("PRP=7", "PRP=11")
    with TaskFolder(Path(), "prp", SpecialModulus(7)).locked():
        assert run_queue().status == 0 and exponents() == [11]
        assert run_queue().status == 4


@pytest.mark.parametrize("locked", ["worktodo.txt", "results.txt"])
def test_autoprimenets_lock_is_obeyed(monkeypatch, locked):
    write_work(f"PRP={P}")
    lock, seen = Path(f"{locked}.lck"), []

    def append_and_release(seconds):
        if lock.exists():
            seen.append((Path("results.txt").exists(), Path("worktodo.txt").read_text()))
            if len(seen) == 3:
                write_work("PRP=7", name="worktodo.add")
                lock.unlink()

    monkeypatch.setattr(sharedlock.time, "sleep", append_and_release)
    with at_iteration(2000, lambda _: lock.touch(exist_ok=False)):
        assert run_queue().status == 0
    assert seen == [(False, f"PRP={P}\n")] * 3 and exponents() == [P, 7]


def test_a_signal_ends_the_wait_for_a_lock(monkeypatch):
    write_work("PRP=7")
    Path("results.txt.lck").touch()
    with monkeypatch.context() as patch:
        patch.setattr(sharedlock.time, "sleep", lambda _: signal.raise_signal(signal.SIGINT))
        assert run_queue().status == 130
    Path("results.txt.lck").unlink()
    assert run_queue().status == 0 and exponents() == [7]


def test_wait_takes_new_work_and_stops_on_a_signal(monkeypatch):
    steps = iter([lambda: write_work("PRP=7"), lambda: signal.raise_signal(signal.SIGTERM)])
    monkeypatch.setattr(Stop, "sleep", lambda *_: next(steps)())
    assert run_queue("--wait").status == 143 and exponents() == [7]


def test_a_pool_feeds_an_instance():
    Path("pool").mkdir()
    write_work("PRP=7")
    write_work("PRP=11", name="pool/worktodo.txt")
    assert run_queue("-pool", "pool").status == 0 and exponents("pool") == [7, 11]
    assert not Path("pool/worktodo.txt").read_text()


@pytest.mark.quick
def test_prplls_layout_and_progress():
    write_work(f"PRP={P}", name="worktodo-0.txt")
    write_work("Test=7", name="worktodo-1.txt")
    run_queue("-block", 200, "-iters", 1000)
    (mirror,) = Path(f"prp-{P}").iterdir()
    header = rb"OWL PRP 13 N=1\*2\^4441-1 k=1000 block=200 res64=[0-9a-f]{16} err=0 time=\d+\.\d+\n"
    assert mirror.name == f"{P}-000001000.prp" and re.match(header, mirror.read_bytes())
    assert re.search(rf"{P} OK 1000 .* \d+ us/it\n$", Path("gpuowl-0.log").read_text())
    assert run_queue("--layout", "prpll").status == 0 and not mirror.parent.exists()
    for name, p in (("results-0.txt", P), ("results-1.txt", 7)):
        assert json.loads(Path(name).read_text())["exponent"] == p
        assert '"prpll"' in Path(name).read_text()


def test_errors_after_a_fall_back_reach_the_savefile_for_autoprimenet(device, monkeypatch):
    def refuse(*_):
        raise DeviceError("No driver.")

    monkeypatch.setattr("prp.gpu.device.list_devices", lambda: [replace(device, is_gpu=True)])
    monkeypatch.setattr("prp.gpu.family.GpuFamily.open_default", refuse)
    write_work(f"PRP={P}", name="worktodo-0.txt")
    with at_iteration(100, rewrite(flip, "_x")):
        ran = run_cli("run", "--ring", "fp64", "-block", 200, "-iters", 1000, "--json")
    (mirror,) = Path(f"prp-{P}").iterdir()
    assert ran.outcome["backend"] == "cpu" and b" err=1 " in mirror.read_bytes()


@pytest.mark.quick
def test_status_of_a_folder_running_or_not():
    write_work(f"PRP={AID},1,2,{P},-1", "Test=9973", "ECM=1")
    run_cli("test", 127, "--iters", 60)
    seen = []

    def look(_):
        command = [sys.executable, "-m", "prp", "status", "--json"]
        seen.extend(map(json.loads, subprocess.check_output(command).splitlines()))

    with at_iteration(100, rewrite(flip, "_x")), at_iteration(2000, look):
        run_queue("-iters", 3000)
    assert [entry["state"] for entry in seen] == ["running", "waiting", "unrunnable", "stopped"]
    first, second, third, fourth = run_cli("status", "--json").outcomes
    assert (first["state"], first["iteration"], first["errors"]) == ("stopped", 3000, 1)
    assert first["aid"] == AID and first["ms_per_iter"] > 0 and second["finish"] >= first["finish"]
    assert "kind ECM" in third["reason"] and (fourth["exponent"], fourth["iteration"]) == (127, 60)
    assert "iteration 3000  67.55%" in run_cli("status").out
