"""P-1 that goes on from a finished run: a larger B1, a larger B2, or the same again."""

import math
import re
import shutil
import signal

import gmpy2
import pytest

import prp
from prp.algorithms.pm1.extension import Extension
from prp.algorithms.pm1.pairplan import Costs
from prp.algorithms.pm1.primes import prime_flags
from prp.algorithms.pm1.stage1 import Stage1, exponent_bits
from prp.modulus import SpecialModulus
from tests.support import (
    AID,
    BIGINT,
    at_iteration,
    checkpoints,
    copy_fixture,
    flip,
    hex64,
    result_lines,
    rewrite,
    run_cli,
    run_queue,
    write_work,
)

pytestmark = pytest.mark.quick

P = 4423  # prime, so no run ends early


def exponent(b1):
    return 2 * P * math.lcm(*range(1, b1 + 1))


def stage_1(b1, *flags):
    return run_cli("factor", P, "--b1", b1, "--b2", b1, "--backend", "cpu", "--json", *flags)


def assert_result(ran, b1):
    assert f"(100.00%): res64 {hex64(pow(3, exponent(b1), 2**P - 1))}" in ran.err


@pytest.mark.parametrize(("first", "second"), [(1000, 1500), (1023, 1024), (114, 120), (500, 1400)])
def test_a_larger_b1_costs_only_the_difference(first, second):
    stage_1(first)
    ran = stage_1(second)
    assert_result(ran, second)
    assert ran.outcome["iterations"] == (exponent(second) // exponent(first)).bit_length()
    assert [line["b1"] for line in result_lines()] == [first, second]
    assert_result(stage_1(second + 300), second + 300)


def test_a_small_kept_b1_is_not_worth_extending():
    stage_1(50)
    assert stage_1(1000).outcome["iterations"] == exponent(1000).bit_length()


def test_an_extension_resumes_and_leads_on_to_stage_2():
    assert not prp.factor(9239, BIGINT, b1=60, b2=60).factors
    with at_iteration(30, lambda _: signal.raise_signal(signal.SIGTERM), kinds=[Stage1]):
        assert run_cli("factor", 9239, "--b1", 100, "--b2", 100).status == 143
    with at_iteration(1, None, kinds=[Stage1]):
        assert prp.factor(9239, BIGINT, b2=101).factors == ["800633263"]


@pytest.mark.parametrize("step", [1, 20, 333, 700])
@pytest.mark.parametrize("fault", ["_x", "_product", "power"])
def test_an_extension_catches_a_fault_anywhere(step, fault):
    def spoil_a_power(stage):
        assert isinstance(stage, Extension)
        for prepared in stage._powers.values():
            prepared.value += 1

    stage_1(1000)
    action = spoil_a_power if fault == "power" else rewrite(flip, fault)
    with at_iteration(step, action, kinds=[Stage1]):
        ran = stage_1(1500, "--backend", "bigint")
    assert_result(ran, 1500)
    assert ran.outcome["errors"] == 1


def test_a_damaged_kept_stage_1_is_passed_over():
    stage_1(1000)
    (kept,) = checkpoints("*/*.checked")
    kept.write_bytes(kept.read_bytes()[:-1])
    assert_result(stage_1(1100), 1100)


def test_the_estimate_leaves_out_kept_work(monkeypatch):
    monkeypatch.setattr("prp.worktypes.pm1.method.time_costs", lambda _: Costs(0.01, 0.01, 0.05))
    monkeypatch.setattr(
        "prp.worktypes.pm1.search.format_duration", lambda seconds: f"{seconds:.3f} s"
    )

    def estimate(b1, b2):
        ran = run_cli("factor", P, "--b1", b1, "--b2", b2, "--backend", "bigint", "--memory", "1K")
        return float(re.search(r"takes about ([0-9.]+) s", ran.err)[1])

    assert estimate(1000, 1000) == pytest.approx(14.4, rel=0.02)
    assert estimate(1100, 1100) == pytest.approx(1.8, rel=0.02)
    whole_stage_2 = estimate(1100, 5000)
    assert estimate(1100, 5500) < whole_stage_2 / 5


@pytest.mark.parametrize(
    ("first", "again"),
    [
        ("--b1 100 --b2 3000", "--b1 100 --b2 3000"),
        ("--b1 100 --b2 3000", "--b1 100 --b2 2000 --bits 40"),
        ("--b1 100 --b2 100", "--b1 100 --b2 100"),
        ("", ""),
    ],
)
def test_a_repeat_adds_no_second_line(first, again):
    outcomes = [
        run_cli("factor", P, *flags.split(), "--backend", "bigint", "--json").outcome
        for flags in (first, again, again)
    ]
    assert outcomes == outcomes[:1] * 3 and len(result_lines()) == 1
    assert checkpoints("stage1-*/*.checked")


def test_other_known_factors_make_another_run():
    first = prp.factor(9973, BIGINT, b1=1000, b2=1000)
    second = prp.factor(9973, BIGINT, b1=1000, b2=1000, factors=first.factors[:1])
    assert second.factors == first.factors[1:] and len(result_lines()) == 2


def test_only_a_new_assignment_id_gets_a_line_of_its_own():
    prp.factor(P, BIGINT, b1=100, b2=1000)
    for aid in ("", f"{AID},", f"{AID},"):
        write_work(f"Pminus1={aid}1,2,{P},-1,100,1000")
        assert run_queue().status == 0
    assert [line.get("aid") for line in result_lines()] == [None, AID]


def test_another_results_file_gets_the_line_too():
    for name in ("other.txt", "results.txt"):
        run_cli("factor", P, "--b1", 100, "--b2", 1000, "--backend", "bigint", "--results", name)
    assert [line["b2"] for line in result_lines()] == [1000]


def test_a_stage_2_that_ended_before_its_gcd_reports_what_it_covered():
    copy_fixture("coverage-1")
    result = prp.factor(10223, BIGINT, b1=17, b2=500)
    assert (result.factors, result.b2, result.d) == (["1846703167"], 525, 30)


def test_a_guessed_depth_gives_no_odds():
    ran = run_cli("factor", 1277, "--backend", "bigint", "--json")
    assert ran.outcome["chance"] is None and "--bits" in ran.err and "% chance" not in ran.err


def test_free_bounds_after_a_deeper_run_repeat_nothing():
    deep = prp.factor(1277, BIGINT, b1=2000, b2=200_000, bits=70)
    ran = run_cli("factor", 1277, "--backend", "bigint", "--json")
    assert "has been done" in ran.err and "stage 2" not in ran.err
    assert ran.outcome["b2"] == deep.b2 and len(result_lines()) == 1


def test_the_odds_leave_out_what_a_kept_run_has_covered():
    first, second = (prp.factor(1277, BIGINT, b1=1000, b2=b2, bits=40) for b2 in (5000, 50_000))
    whole = prp.factor(1277, BIGINT, b1=1000, b2=50_000, bits=40, folder=None)
    assert first.chance + second.chance == pytest.approx(whole.chance, rel=0.02)
    assert prp.factor(1277, BIGINT, b1=500, b2=1000, bits=40).chance == 0


def test_a_large_b1_runs_in_legs_and_resumes_in_any(monkeypatch):
    monkeypatch.setattr("prp.algorithms.pm1.stage1.LONGEST_LEG", 300)
    runs = [stage_1(1400, "--stop-after", 300, "--backend", "bigint")]
    while runs[-1].outcome["status"] == "stopped":
        runs.append(stage_1(1400, "--stop-after", 300, "--backend", "bigint"))
    assert_result(runs[-1], 1400)
    assert 5 <= len(runs) <= 7 and max(run.outcome["iterations"] for run in runs) < 500
    assert_result(stage_1(2400, "--backend", "bigint"), 2400)
    assert not checkpoints("stage1-2000/*") and not checkpoints("stage1-*-*/*")


def test_the_highest_bounds_need_no_more_memory_than_others():
    low, b1 = 10**18 - 3000, 10**12
    flags = prime_flags(low, 10**18)
    assert all(flags[n - low] for n in range(low, 10**18) if gmpy2.is_prime(n))
    gained = exponent_bits(SpecialModulus(P), b1, from_b1=b1 - 100)
    primes = [n for n in range(b1 - 99, b1 + 1) if gmpy2.is_prime(n)]
    assert "".join(map(str, gained)) == f"{math.prod(primes):b}"
    for memory in ("1K", "30M"):
        write_work(f"Pminus1=1,2,1277,-1,20,{10**18},0,{low}")
        assert run_queue("--memory", memory).status == 0
        assert result_lines()[-1]["b2"] >= 10**18
        shutil.rmtree("checkpoints")


@pytest.mark.parametrize(
    ("line", "is_deep"),
    [("Pminus1=1,2,216091,-1,50000,0,60", True), ("B1=50000;Pfactor=1,2,216091,-1,60,1.3", False)],
)
def test_only_a_hunt_gets_a_deep_b2(monkeypatch, line, is_deep):
    """Prime95 takes a B2 of 355M here."""
    costs = Costs(1, 1.4, 5, link=1.2, level=0.1)
    monkeypatch.setattr("prp.worktypes.pm1.method.time_costs", lambda _: costs)
    monkeypatch.setattr("prp.worktypes.pm1.method._with_polynomial_costs", lambda *_: costs)
    write_work(line)
    ran = run_queue("--backend", "cpu", "--memory", "700M", "--stop-after", 1)
    b2 = int(re.search(r"B2 = ([0-9]+)", ran.err)[1])
    assert 150e6 < b2 < 700e6 if is_deep else b2 < 10e6
