"""`bench`, `tune`, `check` and `status` for trial factoring, with a clock that is made up."""

import itertools
from datetime import datetime, timedelta

import pytest

import prp
from prp.algorithms.trial.search import Search, Stretch
from prp.cpu.trial import CpuTrialEngine
from prp.diagnostics import trialspeed
from prp.errors import MismatchError
from tests.support import run_cli, write_work

CPU = ("--backend", "cpu", "--threads", 1, "--json")
CREDIT = 112.3  # of 76 to 77 bits at 136279841, by GIMPS's formula


@pytest.fixture
def days_by_depth(monkeypatch, private_cache):
    """A level takes this long with each sieve depth, in turn. None is a failed check."""
    days, clock = {}, [0.0]

    def advance(search, level, position):
        needed = next(days.get(search._depth, itertools.repeat(2)))
        if needed is None:
            raise MismatchError("A planted fault")
        clock[0] += 86400 * needed / 4
        return Stretch(position + level.tiles // 4, ())

    monkeypatch.setattr(Search, "self_test", lambda _: None)
    monkeypatch.setattr(Search, "advance", advance)
    monkeypatch.setattr(trialspeed, "perf_counter", lambda: clock[0])
    return days


def test_bench_and_a_waiting_line_agree_on_the_speed(days_by_depth):
    result = run_cli("bench", "--trial", *CPU).outcome
    assert (result["bits"], result["days_per_level"]) == (77, pytest.approx(2))
    assert result["ghz_days_a_day"] == pytest.approx(CREDIT / 2, rel=1e-3)
    write_work("Factor=136279841,76,77", "Factor=136279841,77,78")
    tasks = run_cli("status", "--backend", "cpu", "--throttle", 50, "--json").outcomes
    first, second = (datetime.fromisoformat(task["finish"]) for task in tasks)
    # The timing is of the longer task, whose level then takes the 2 days.
    assert (second - first) / timedelta(days=1) == pytest.approx(4, abs=0.05)


def test_tune_keeps_the_fastest_sound_depth_until_the_kernels_change(monkeypatch, days_by_depth):
    days_by_depth |= {4.0: itertools.repeat(1), 8.0: itertools.repeat(None)}
    result = run_cli("tune", "--trial", *CPU).outcome
    assert (result["depth"], result["rejected"]) == (4, 1)
    assert result["ghz_days_a_day"] == pytest.approx(2 * result["default_ghz_days_a_day"])
    assert trialspeed.tuned_trial_backend(prp.Options(backend="cpu")).depth == 4
    monkeypatch.setattr(trialspeed, "source_digest", lambda *_: "another")
    ran = run_cli("bench", "--trial", *CPU)
    assert ran.outcome["depth"] == 1 and "stale tuning" in ran.err


def test_tune_drops_a_gain_that_does_not_repeat(days_by_depth):
    days_by_depth[4.0] = itertools.chain([1, 1], itertools.repeat(3))
    assert run_cli("tune", "--trial", *CPU).outcome["depth"] == 1


def test_check_names_the_kernels_that_differ(monkeypatch):
    start = CpuTrialEngine.start

    def losing_a_survivor_of_lattices(engine, batch):
        report = start(engine, batch)()
        report.tested[0] -= bool(batch.sieve.grid.form)
        return lambda: report

    monkeypatch.setattr(CpuTrialEngine, "start", losing_a_survivor_of_lattices)
    ran = run_cli("check", "--trial", *CPU)
    assert ran.status == 1 and not ran.outcome["match"]
    for name, agrees in ran.outcome["kernels"].items():
        assert agrees == (not name.startswith(("octic", "cubic")))
