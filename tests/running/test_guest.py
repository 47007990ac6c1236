"""Sharing a machine with its owner: priority, the battery and the throttle."""

import itertools
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import psutil
import pytest

import prp
from prp.files.gimps.workpaths import find_work_paths
from prp.modulus import SpecialModulus
from prp.queue.cluster import worker
from prp.reference import BigintEngine
from prp.running.settings import Settings
from prp.running.throttle import BURST_SECONDS, ThrottledEngine
from prp.system.stopping import Stop
from prp.worktypes.table import parse_line
from prp.worktypes.task import Assignment
from tests.laptop import on_a_laptop
from tests.support import (
    COMPOSITE,
    assert_arithmetic,
    at_iteration,
    checkpoints,
    final_res64,
    hex64,
    proof_holds,
    prp_residue,
    run_cli,
    run_queue,
    write_work,
)

pytestmark = pytest.mark.quick

P = COMPOSITE
TEST = ("test", P, "--backend", "bigint", "--json")
LOWEST = psutil.IDLE_PRIORITY_CLASS if os.name == "nt" else 19

PRIORITIES = """
import json, psutil, subprocess, sys, threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
import prp
from prp import cli
from prp.system.helper import Helper

def own():
    return psutil.Process(threading.get_native_id() if sys.platform == "linux" else None).nice()

earlier_thread = ThreadPoolExecutor(1)
seen = {"at first": earlier_thread.submit(own).result()}
prp.test(127)
cli.run(["bench", "127", "--iters", "20"])
cli.run(["-prp", "129", "-iters", "20"])
cli.run(["test", "127", "--priority", "normal"])
seen["unasked"] = own()
cli.run(["test", "127"])
seen["lowered"] = [
    own(),
    earlier_thread.submit(own).result(),
    ThreadPoolExecutor(1).submit(own).result(),
]
nice = "int(__import__('psutil').Process().nice())"
seen["helper"] = Helper(partial(eval, nice)).result()
seen["any child"] = int(subprocess.check_output([sys.executable, "-c", f"print({nice})"]))
print(json.dumps(seen))
"""


def test_only_long_work_on_the_command_line_lowers_every_thread_and_helper(monkeypatch):
    monkeypatch.delenv("PRP_PRIORITY")
    ran = subprocess.run([sys.executable, "-c", PRIORITIES], capture_output=True, check=True)
    seen = json.loads(ran.stdout.splitlines()[-1])
    assert seen["unasked"] == seen["at first"] and seen["lowered"] == [LOWEST] * 3
    # Linux, macOS and Windows hand a low priority down to a child process, but Wine does not.
    assert seen["helper"] == seen["any child"]


@pytest.mark.parametrize("wish", ["lowest", "normal"])
def test_a_schedulers_worker_takes_the_priority_of_the_run(monkeypatch, wish):
    write_work("PRP=127")
    keeper = worker.Keeper(catches_signals=False)
    keeper.setup(SimpleNamespace(periodic_callbacks={}))
    monkeypatch.setattr(worker, "get_worker", lambda: SimpleNamespace(plugins={"prp": keeper}))
    assignment = Assignment.from_line(parse_line("PRP=127"), find_work_paths(Path())[0])
    with mock.patch.object(worker, "lower_priority") as lowered:
        assert worker.perform(assignment, Settings(priority=wish), run=None) is True
    assert lowered.called == (wish == "lowest")


def test_a_priority_that_cannot_be_lowered_is_no_failure(monkeypatch):
    monkeypatch.setattr(psutil.Process, "nice", mock.Mock(side_effect=psutil.AccessDenied))
    ran = run_cli("test", 127, "--priority", "lowest")
    assert ran.status == 0 and "Cannot lower the priority" in ran.err


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--throttle 0", "1 to 100"),
        ("--throttle 101%", "1 to 100"),
        ("--throttle 0.5", "not a percentage"),
        ("--priority high", "'lowest', 'normal'"),
        ("--on-battery stop", "'run', 'pause'"),
    ],
)
def test_a_bad_value_gets_one_line(flags, words):
    ran = run_cli("run", *flags.split())
    assert (ran.status, ran.err.count("\n")) == (2, 1) and words in ran.err
    assert not list(Path().iterdir())


def test_on_battery_the_work_is_saved_and_waits_for_the_mains():
    write_work(f"PRP={P}")
    Path("config.txt").write_text("--on-battery pause")
    seen = []

    def look_and_plug_in():
        seen.append((laptop.busy, run_cli("status", "--json").outcome, checkpoints("*.unchecked")))
        laptop.wait(600)
        laptop.plugged = len(seen) == 3

    with on_a_laptop() as laptop, at_iteration(2001, lambda _: setattr(laptop, "plugged", False)):
        laptop.while_waiting = look_and_plug_in
        ran = run_queue("--json")
    assert len(seen) == 3 and seen[0][0] == seen[-1][0]
    _, shown, (saved,) = seen[0]
    assert (shown["state"], shown["paused"]) == ("running", "battery")
    assert 2001 <= int(saved.stem) <= 2001 + 520  # the battery is looked at every five seconds
    assert ran.err.count("until the machine is plugged in") == 1
    assert (ran.outcome["res64"], ran.outcome["errors"]) == (final_res64(P), 0)


@pytest.mark.parametrize(
    ("flags", "battery"),
    [
        ((), SimpleNamespace(power_plugged=False)),
        (("--on-battery", "pause"), SimpleNamespace(power_plugged=None)),
        (("--on-battery", "pause"), None),
    ],
    ids=["not asked", "unknown", "no battery"],
)
def test_otherwise_the_battery_holds_nothing_up(flags, battery):
    with on_a_laptop() as laptop, mock.patch.object(psutil, "sensors_battery", lambda: battery):
        laptop.while_waiting = lambda: pytest.fail("It paused.")
        assert run_cli("test", 127, *flags).status == 0


def test_a_signal_ends_a_pause():
    with on_a_laptop() as laptop:
        laptop.plugged, laptop.while_waiting = False, lambda: signal.raise_signal(signal.SIGINT)
        assert run_cli(*TEST, "--on-battery", "pause").status == 130
    assert laptop.busy == 0


@pytest.mark.parametrize(
    ("command", "percent", "key", "value"),
    [
        ("test 1279 --proof 3", 25, "status", "P"),
        ("test 1277 --ll --shift 77", 80, "res64", final_res64(1277, ll=True)),
        ("factor 9239 --b1 100 --b2 5000", 10, "factors", ["800633263"]),
    ],
    ids=["PRP and proof", "LL", "P-1"],
)
def test_a_throttle_keeps_its_share_in_short_bursts(command, percent, key, value):
    rests = []
    with on_a_laptop() as laptop:
        laptop.seconds_per_product = 0.001
        laptop.while_waiting = lambda: rests.append((laptop.busy, laptop.now))
        ran = run_cli(*command.split(), "--backend", "bigint", "--json", "--throttle", percent)
    assert (ran.outcome[key], ran.outcome["errors"]) == (value, 0)
    bursts = [
        (after[0] - before[0], after[1] - before[1]) for before, after in itertools.pairwise(rests)
    ]
    # The few others hold a timing of the engine, which is not throttled.
    short = [(busy, total) for busy, total in bursts if busy <= 2 * BURST_SECONDS]
    assert len(short) >= 0.95 * len(bursts) > 20
    share = sum(busy for busy, _ in short) / sum(total for _, total in short)
    assert share == pytest.approx(percent / 100, rel=0.02)
    assert "--proof" not in command or proof_holds("proof/1279-3.proof")


def test_a_throttled_gpu_has_nothing_queued_while_it_rests():
    """Like a GPU, this engine returns at once, and takes its time only when it is waited for."""
    queued, bursts = [], []

    def wait():
        bursts.append(sum(queued))
        laptop.wait(0.001 * sum(queued))
        queued.clear()

    card = mock.Mock(
        modulus=SpecialModulus(P), wait=wait, square=lambda x, n, **_: queued.append(n)
    )
    with on_a_laptop() as laptop:
        laptop.while_waiting = lambda: queued and pytest.fail("The GPU works during a rest.")
        ThrottledEngine(card, 50, Stop()).square(None, 3000)
    assert sum(bursts) + sum(queued) == 3000 and 0.001 * max(bursts) <= BURST_SECONDS
    assert laptop.now == pytest.approx(2 * 0.001 * sum(bursts))


def test_cutting_every_operation_into_bursts_changes_no_result():
    with on_a_laptop():
        assert_arithmetic(ThrottledEngine(BigintEngine(SpecialModulus(P)), 50, Stop()))


def test_a_signal_during_a_rest_saves_a_sound_state():
    with on_a_laptop() as laptop:
        laptop.while_waiting = lambda: laptop.busy > 10 and signal.raise_signal(signal.SIGTERM)
        stopped = run_cli(*TEST, "--throttle", 50).outcome
    assert stopped["status"] == "stopped" and stopped["iterations"] > 0
    assert stopped["res64"] == hex64(prp_residue(P, stopped["iterations"]))
    result = prp.test(P, prp.Options(backend="bigint"))
    assert (result.res64, result.errors) == (final_res64(P), 0)
