"""`prp torture`."""

import signal
import threading
from concurrent.futures import wait
from pathlib import Path
from types import SimpleNamespace

import pytest

from prp import DeviceError, Options
from prp.algorithms.squarings import PrpSquarings
from prp.diagnostics import torture
from prp.errors import RoundoffError
from prp.modulus import SpecialModulus
from prp.transform.plan import max_exponent
from tests.support import COMPOSITE, at_iteration, flip, rewrite, run_cli

pytestmark = pytest.mark.quick

SMALL = (1279, COMPOSITE)
TORTURE = ("torture", "--backend", "bigint")


@pytest.fixture
def clock(monkeypatch):
    """Small exponents, and a clock that gains five seconds whenever the load is looked at."""
    clock = SimpleNamespace(now=0)
    clock.seconds = lambda: clock.now

    def waiting(chains, timeout):
        clock.now += 5
        return wait(chains, timeout=0.001)

    monkeypatch.setattr(torture, "CPU_EXPONENTS", SMALL)
    monkeypatch.setattr(torture, "GPU_EXPONENTS", SMALL)
    monkeypatch.setattr(torture, "_LONGEST_BLOCK", 50)
    monkeypatch.setattr(torture, "workclock", clock)
    monkeypatch.setattr(torture, "wait", waiting)
    return clock


def test_the_lengths_take_turns_for_the_minutes_given(clock):
    ran = run_cli(*TORTURE, "--minutes", 3, "--json")
    assert ran.status == 0 and clock.now == 180 and "PASSED" in ran.err
    assert [turn["exponent"] for turn in ran.outcomes] == [*SMALL, *SMALL]
    assert all(turn["passed"] and turn["iterations"] > 0 for turn in ran.outcomes)
    assert not list(Path().iterdir())


def test_every_core_works_at_the_same_time(clock, monkeypatch):
    monkeypatch.setattr(torture, "CPU_EXPONENTS", [COMPOSITE])
    monkeypatch.setattr(torture, "usable_cpus", lambda: 3)
    all_there = threading.Barrier(3, timeout=60)
    with at_iteration(1, lambda _: all_there.wait(), times=3) as chains:
        ran = run_cli("torture", "--backend", "cpu", "--minutes", 1, "--json")
    assert (ran.status, ran.outcome["workers"], len({c._engine for c in chains})) == (0, 3, 3)


def failing_with(error):
    def fail(_):
        raise error

    return fail


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (rewrite(flip, "_x"), "Gerbicz"),
        (rewrite(lambda _: 0, "_x", "_product"), "Gerbicz"),
        (failing_with(RoundoffError("Round-off 0.5")), "Round-off"),
        (failing_with(DeviceError("The card has fallen off the bus.")), "bus"),
    ],
    ids=["flip", "wipe", "round-off", "device"],
)
def test_one_error_that_a_retry_would_cure_is_a_failure(clock, fault, words):
    with at_iteration(1, fault):
        ran = run_cli(*TORTURE)
    turn, verdict = ran.out.splitlines()
    assert ran.status == 1 and words in turn and verdict.startswith("FAILED")


def test_ctrl_c_still_checks_the_work_so_far(clock, monkeypatch):
    check, checks = PrpSquarings.check, []
    monkeypatch.setattr(PrpSquarings, "check", lambda *arguments: checks.append(check(*arguments)))
    with at_iteration(1, lambda _: signal.raise_signal(signal.SIGINT)):
        ran = run_cli(*TORTURE)
    assert ran.status == 130 and checks and "Stopped early" in ran.out and "PASSED" not in ran.out


def test_an_exponent_at_the_limit_of_a_length_gets_a_longer_one():
    modulus = SpecialModulus(max_exponent(2**16) - 1 | 1)
    assert torture._with_margin(modulus, Options(backend="cpu")).plan.spare_bits >= 0.5


@pytest.mark.parametrize("minutes", ["0", "-1", "nan", "inf", "soon"])
def test_bad_minutes_get_one_line(minutes):
    ran = run_cli("torture", f"--minutes={minutes}")
    assert (ran.status, ran.out, ran.err.count("\n")) == (2, "", 1) and "--minutes" in ran.err
