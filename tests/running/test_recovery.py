"""Errors in the arithmetic: each is caught, counted and undone, or ends the run clearly."""

import json
import random
import shutil
import signal
from dataclasses import replace
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from unittest import mock

import pytest

import prp
from prp.algorithms.lucas import Lucas
from prp.algorithms.squarings import PrpSquarings
from prp.backends import Backend
from prp.cpu.engine import CpuEngine
from prp.errors import RoundoffError
from prp.gpu.engine import GpuEngine
from prp.modulus import SpecialModulus
from prp.running import crosscheck, pace
from prp.transform import plan
from tests.support import (
    BIGINT,
    COMPOSITE,
    FIXTURES,
    PRIME,
    at_iteration,
    checkpoints,
    copy_fixture,
    editing_kernels,
    final_res64,
    flip,
    in_the_sweep,
    result_lines,
    rewrite,
    run_cli,
)
from tools.campaign import CASES, run_campaign

P = COMPOSITE
CPU = prp.Options(backend="cpu")
both_engines = pytest.mark.parametrize(
    "options", [CPU, prp.Options(backend="gpu")], ids=["cpu", "gpu"]
)


def assert_recovered(result, ll=False, errors=1):
    assert (result.status, result.res64) == ("C", final_res64(P, ll))
    assert result.errors == sum(result_lines()[-1]["errors"].values()) == errors
    assert result_lines()[-1]["error-code"] != "00000000"


@both_engines
@pytest.mark.parametrize("iteration", [1, 19, 20, 21, 2000, P - 1, P, P + 1])
@pytest.mark.quick
def test_a_flipped_bit_is_caught_anywhere(options, iteration):
    with at_iteration(iteration, rewrite(flip, "_x")):
        assert_recovered(prp.test(P, options))
    assert result_lines()[-1]["error-code"] == "00100000"


def misreading(algorithm, iteration, **wrong):
    """Make one snapshot wrong, while the engine's own value stays right."""
    snapshot, pending = algorithm.snapshot, [True]

    def misread(test):
        state = snapshot(test)
        if state.iteration == iteration and pending and pending.pop():
            return replace(state, **{k: change(getattr(state, k)) for k, change in wrong.items()})
        return state

    return mock.patch.object(algorithm, "snapshot", misread)


@pytest.mark.parametrize("iteration", [40, P])
@pytest.mark.parametrize("field", ["residue", "product"])
def test_a_wrong_read_back_is_caught(iteration, field):
    with misreading(PrpSquarings, iteration, **{field: flip}):
        assert_recovered(prp.test(P, CPU))


@both_engines
@pytest.mark.parametrize("registers", [["_x"], ["_product"], ["_x", "_product"]], ids=str)
def test_zeroed_registers_roll_back(options, registers):
    with at_iteration(1000, rewrite(lambda value: 0, *registers)):
        assert_recovered(prp.test(P, options))


@both_engines
@pytest.mark.parametrize("value", [0, 2, -1, -2])
@pytest.mark.parametrize("iteration", [1000, P - 3, P - 2])
def test_ll_never_takes_a_stuck_value_for_a_result(options, value, iteration):
    def stick(test):
        test._s = test._engine.load(SpecialModulus(P).rotate(value, test._shift))

    with at_iteration(iteration, stick):
        assert_recovered(prp.test(P, options, ll=True), ll=True)


@pytest.mark.parametrize("value", [0, 2, -1, -2])
def test_ll_survives_a_stuck_last_read(value):
    with misreading(Lucas, P - 2, residue=lambda _: value % (2**P - 1)):
        assert_recovered(prp.test(P, CPU, ll=True), ll=True)


def test_an_ll_prime_is_replayed_on_another_length():
    with mock.patch.object(Backend, "open", autospec=True, side_effect=Backend.open) as opened:
        assert prp.test(PRIME, CPU, ll=True).status == "P"
    assert [call.args[1].length for call in opened.call_args_list] == [256, 288]


@pytest.mark.parametrize("iteration", [40, P - 2])
def test_ll_catches_a_residue_that_changes_on_its_way_to_a_checkpoint(iteration):
    with misreading(Lucas, iteration, residue=flip):
        assert_recovered(prp.test(P, CPU, ll=True), ll=True)


def test_a_late_error_in_a_short_test_costs_little():
    seen = []
    with at_iteration(P * 99 // 100, rewrite(flip, "_x")):
        assert_recovered(prp.test(P, CPU, on_progress=lambda now: seen.append(now.iteration)))
    assert 0 < max(a - b for a, b in pairwise(seen)) < P // 7


def test_errors_are_counted_across_restarts():
    with at_iteration(100, rewrite(flip, "_x")):
        prp.test(P, CPU, iters=200)
    with at_iteration(300, rewrite(flip, "_x")):
        assert_recovered(prp.test(P, CPU), errors=2)


@pytest.mark.parametrize("p", [5927, 6133], ids=["slightly", "far"])
def test_a_length_that_is_too_tight_is_left_for_good(monkeypatch, p):
    monkeypatch.setattr("prp.transform.rings.Ring.max_bits", lambda *_: 24)
    assert plan.choose_plan(SpecialModulus(p)).length == 256
    first = prp.test(p, CPU, iters=3000)
    assert first.length == 288
    with mock.patch.object(Backend, "open", autospec=True, side_effect=Backend.open) as opened:
        result = prp.test(p, CPU)
    assert [call.args[1].length for call in opened.call_args_list] == [288]
    assert (result.res64, result.errors) == (final_res64(p), first.errors)


@pytest.mark.quick
def test_a_repeated_failure_moves_to_the_safe_variant_and_stays():
    def only_when_fused(test):
        if test._engine.variant.fused:
            rewrite(flip, "_x")(test)

    with at_iteration(1000, only_when_fused, times=99):
        first = run_cli("test", P, "--backend", "cpu", "--iters", 2000)
    assert first.status == 0 and "Moving to the safe variant of 256" in first.err
    second = run_cli("test", P, "--backend", "cpu", "--json")
    assert "split carry" in second.err
    assert (second.outcome["res64"], second.outcome["errors"]) == (final_res64(P), 2)


@pytest.mark.parametrize("backend", ["cpu", "bigint"])
@pytest.mark.parametrize("repeatable", [True, False])
def test_retries_are_bounded_and_leave_the_checkpoints(backend, repeatable):
    prp.test(P, CPU, iters=1000)
    before = {path: path.read_bytes() for path in checkpoints()}
    rng = random.Random(4)
    spoil = rewrite(flip if repeatable else lambda value: rng.getrandbits(P), "_x")
    with at_iteration(1010, spoil, times=99) as calls:
        ran = run_cli("test", P, "--backend", backend)
    assert ran.status == 3 and "The checkpoints are kept" in ran.err and not ran.out
    assert 3 <= len(calls) <= 12
    assert {path: path.read_bytes() for path in checkpoints()} == before
    result = prp.test(P, CPU)
    assert (result.res64, result.resumed_from, result.length) == (final_res64(P), 1000, 256)


def test_frequent_round_off_errors_move_on_even_if_none_repeats():
    read, reads = CpuEngine.read, iter(range(10**6))

    def marginal(engine, y):
        if engine.plan.length == 256 and next(reads) % 25 == 24:
            raise RoundoffError("Round-off reached 0.469")
        return read(engine, y)

    with mock.patch.object(CpuEngine, "read", marginal):
        result = prp.test(P, CPU)
    assert (result.res64, result.length) == (final_res64(P), 288)


def test_wrong_unchecked_work_is_dropped_on_resuming():
    def spoil_and_stop(test):
        rewrite(flip, "_x")(test)
        signal.raise_signal(signal.SIGTERM)

    with at_iteration(1010, spoil_and_stop):
        assert run_cli("test", P, "--backend", "cpu").status == 128 + 15
    assert checkpoints("*.unchecked")
    assert_recovered(prp.test(P, CPU))


@pytest.mark.quick
def test_the_cross_check_runs_at_the_start_and_then_by_the_clock(monkeypatch):
    ran = run_cli("test", P, "--backend", "gpu", "--cross-check", "--iters", 100)
    assert ran.status == 0 and ran.err.count("the CPU agrees with 100 iterations") == 1
    assert "1 cross-check passed (last 2" in ran.out
    assert crosscheck.INTERVAL_SECONDS <= 3600
    monkeypatch.setattr(crosscheck, "INTERVAL_SECONDS", 0)
    begin = crosscheck.CrossCheck.begin

    def begin_and_wait(self, *arguments):
        begin(self, *arguments)
        self.helper._messenger.join()

    monkeypatch.setattr(crosscheck.CrossCheck, "begin", begin_and_wait)
    ran = run_cli("test", P, "--backend", "gpu", "--cross-check", "--iters", 140, "--json")
    assert "from iteration 100" in ran.err and "from iteration 120" in ran.err
    assert ran.outcome["cross_checks"] == 1 + ran.err.count("the CPU agrees")
    shown = run_cli("status", "--json").outcome
    assert all(shown[key] == ran.outcome[key] for key in ("cross_checks", "last_cross_check"))


def test_a_count_of_cross_checks_in_format_1_reaches_status_and_the_outcome():
    copy_fixture("release-0.1.0/prp")
    shutil.copy(FIXTURES / "crosschecks-1.json", f"checkpoints/M{P}-prp/crosschecks.json")
    last = f"{datetime.fromtimestamp(1798214596):%Y-%m-%d %H:%M}"
    assert f"3 cross-checks passed (last {last})" in run_cli("status").out
    result = prp.test(P, BIGINT)
    assert (result.cross_checks, result.last_cross_check) == (3, last)
    result = prp.test(P, BIGINT)
    assert (result.cross_checks, result.last_cross_check) == (0, None)


def test_a_cross_check_mismatch_counts_as_an_error_and_is_reported():
    square, pending = GpuEngine.square, [True]

    def skip_once(engine, x, count=1, **addend):
        square(engine, x, count - bool(count == 100 and pending and pending.pop()), **addend)

    with (
        mock.patch.object(GpuEngine, "square", skip_once),
        mock.patch.object(pace.Pace, "slice", 100),
    ):
        result = prp.test(P, prp.Options(backend="gpu"), cross_check=True)
    assert_recovered(result)
    assert result.cross_checks == 1  # only the one after the retry
    (report,) = Path().glob("prp-check-*.txt")
    assert "Kernel source:" in report.read_text()
    assert result_lines()[-1]["errors"]["mismatch"] == 1


def test_a_sabotaged_kernel_never_starts_a_test(monkeypatch):
    monkeypatch.setattr("prp.running.recovery._LONGER_LENGTHS", 0)
    with editing_kernels("product.cl", "eighths)), 2);", "eighths)), 1);"):
        ran = run_cli("test", P, "--backend", "gpu")
        assert ran.status == 3 and "driver" in ran.err and not checkpoints()
        assert run_cli("bench", P, "--backend", "gpu").status == 3


def test_a_damaged_recovery_file_is_ignored():
    prp.test(P, CPU, iters=100)
    for text in ("", "[]", json.dumps({"version": 1, "errors": 3})):
        (checkpoints()[0].parent / "recovery.json").write_text(text)
        ran = run_cli("test", P, "--backend", "cpu", "--iters", 200)
        assert ran.status == 0 and "recovery.json" in ran.err


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now


def simulate(monkeypatch, speed, block, errors=0):
    """Give the times of the checks and of all saves in a day on hardware of a given speed."""
    clock, checks, saves, iteration = Clock(), [], [], 0
    monkeypatch.setattr(pace, "time", clock)
    schedule = pace.Pace(
        total=10**9, block=block, iteration=0, seconds_per_iteration=speed, errors=errors
    )
    while clock.now < 86400:
        count = min(schedule.slice, block - iteration % block)
        iteration, clock.now = iteration + count, clock.now + count * speed
        if checking := schedule.check_due(iteration):
            schedule.check_began(iteration)
            clock.now += block * speed
            checks.append(clock.now)
        if checking or schedule.save_due():
            schedule.saved()
            saves.append(clock.now)
    return checks, saves


@pytest.mark.parametrize("speed", [1e-3, 0.01, 0.02, 0.05, 1.0])
def test_checks_and_saves_come_every_ten_minutes_where_that_is_cheap(monkeypatch, speed):
    block = pace.choose_block(10**8, speed)
    checks, saves = simulate(monkeypatch, speed, block)
    longest = [max(b - a for a, b in pairwise(t)) for t in (checks, saves)]
    assert (len(checks) - 1) * block * speed <= 0.02 * 86400
    assert max(longest) <= 600 if speed <= 0.05 else longest[1] <= 600 + block * speed
    assert len(simulate(monkeypatch, speed, block, errors=1)[0]) > 1.7 * len(checks)


@pytest.mark.parametrize("engines", [1, in_the_sweep(4)])
def test_a_small_fault_campaign(engines):
    """Every case comes once for each of the campaign's first engines."""
    tally = run_campaign(faults=engines * len(CASES), seed=1)
    assert tally["polynomial", "zero digits", "caught"] and tally["pairing", "flip GCD", "caught"]
    assert tally["PRP", "flip digits", "caught"] and tally["LL", "zero digits", "caught"]
    assert tally["PRP", "residue wrong", "mended"] and tally["LL", "import body", "refused"]
    assert {outcome for _, fault, outcome in tally if fault == "zero matrix"} == {"caught"}
