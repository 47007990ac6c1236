"""P-1 must neither lose a factor nor leave one whole. Each is confirmed with big integers."""

import math
import random
from pathlib import Path

import gmpy2
import pytest

import prp
from prp.algorithms.pm1 import factors as splitting
from prp.algorithms.pm1.factors import Splitter, is_algebraic
from prp.algorithms.pm1.pairplan import Costs
from prp.modulus import SpecialModulus
from tests.support import (
    AID,
    BIGINT,
    checkpoints,
    result_lines,
    run_cli,
    run_queue,
    stage_2_by,
    write_work,
)

pytestmark = pytest.mark.quick

OF_M1009 = [3454817, 198582684439, 20649907789079, 21624641697047, 30850253615723594284324529]


@pytest.fixture(autouse=True)
def steady_choices(monkeypatch):
    """Left to itself, prp would choose its bounds and its method by timings."""
    monkeypatch.setattr(
        "prp.worktypes.pm1.method.time_costs", lambda _: Costs(0.001, 0.0014, 0.005)
    )
    with stage_2_by("pairing"):
        yield


def factor(number, *flags):
    return run_cli("factor", number, *flags, "--backend", "bigint", "--json").outcome


def primes_of(number, listed):
    found = [int(text) for text in listed]
    assert all(map(gmpy2.is_prime, found)) and number % math.prod(found) == 0
    return found


def test_a_kept_b1_is_a_floor_for_an_assignment():
    assert factor(250013, "--b1", 10, "--b2", 10)["status"] == "NF"
    write_work(f"Pfactor={AID},1,2,250013,-1,40,2")
    assert run_cli("run", "--backend", "cpu").status == 0
    line = result_lines()[-1]
    assert line["aid"] == AID and 30586418411057 in primes_of(2**250013 - 1, line["factors"])


@pytest.mark.parametrize("bits", [15, 99], ids=["pays", "does not pay"])
@pytest.mark.parametrize(
    "earlier",
    [
        "factor 9689 --b1 10 --b2 10",
        "factor 9689 --b1 10 --b2 500",
        "factor 9689 --b1 10 --b2 10 --stop-after 5",
        "run --b1 10 --b2 10",
    ],
)
def test_small_kept_work_does_not_lower_the_chosen_bounds(earlier, bits):
    line = f"Pfactor={AID},1,2,9689,-1,{bits},2"
    write_work(line)
    run_cli(*earlier.split(), "--backend", "bigint")
    Path("new").mkdir()
    for folder in (".", "new"):
        write_work(line, name=f"{folder}/worktodo.txt")
    after, afresh = (run_queue("--json", "--dir", folder).outcome for folder in (".", "new"))
    assert (after["b1"], after["b2"]) == (afresh["b1"], afresh["b2"]) and after["b1"] >= 1000


def test_large_kept_bounds_are_not_lowered_or_run_again():
    factor(4423, "--b1", 3000, "--b2", 200_000)
    write_work(f"Pfactor={AID},1,2,4423,-1,40,1")
    assert "stage 2" not in run_queue().err
    line = result_lines()[-1]
    assert (line["b1"], line["b2"], line["aid"]) == (3000, 200_000, AID)


def test_a_stopped_run_keeps_its_b1_when_the_timings_change(monkeypatch):
    flags = (86243, "--bits", 40, "--tests-saved", 2, "--stop-after", 20)
    first = factor(*flags)
    monkeypatch.setattr(
        "prp.worktypes.pm1.method.time_costs", lambda _: Costs(0.001, 0.0006, 0.002)
    )
    assert factor(*flags, "--dir", "new")["b1"] > first["b1"]
    second = factor(*flags)
    assert (second["b1"], second["resumed_from"]) == (first["b1"], 20)


def test_a_search_that_is_skipped_leaves_the_kept_work_and_answers_no_other():
    factor(1277, "--b1", 10, "--b2", 10)
    write_work("PRP=1,2,1277,-1,99,1.3")
    assert [one["status"] for one in run_queue("--json").outcomes] == ["skipped", "C"]
    assert checkpoints("stage1-10/*.checked")
    write_work("Pfactor=1,2,1277,-1,99,1.3")
    assert run_queue("--json").outcome["status"] == "NF"


def test_factors_that_are_found_together_are_split():
    outcome = factor("2^3234+1", "--b1", 100, "--b2", 100)
    number = 2**3234 + 1
    found = primes_of(number, outcome["factors"])
    h = pow(3, 2 * 3234 * math.lcm(*range(1, 101)), number)
    assert {5, 13, 197} <= set(found) and math.prod(found) == math.gcd(h - 1, number)
    assert not outcome["composite_factors"] and "composite-factors" not in result_lines()[0]


@pytest.mark.parametrize("seed", range(12))
def test_all_that_stage_1_finds_of_a_number_with_many_factors_is_split(seed):
    rng = random.Random(seed)
    n, b1 = rng.choice([6, 10, 15, 21]) * rng.randrange(2, 150), rng.choice([10, 300, 5000])
    number = 2**n + 1
    common = math.gcd(pow(3, 2 * n * math.lcm(*range(1, b1 + 1)), number) - 1, number)
    parts = Splitter(SpecialModulus(n, 1), b1, 0, b1).split(common)
    assert math.prod(primes_of(number, parts)) == common


@pytest.mark.parametrize(("b1", "b2"), [(1009, 1009), (1000, 2000)])
def test_two_factors_that_need_the_same_last_prime_are_split(b1, b2):
    step = 2 * 4423 * 1009
    pair = [q for k in range(2, 100) if gmpy2.is_prime(q := k * step + 1)][:2]
    assert Splitter(SpecialModulus(4423), b1, 0, b2).split(math.prod(pair)) == pair


def test_a_factor_that_stays_composite_is_marked(monkeypatch):
    monkeypatch.setattr(splitting, "_MOST_PRIMES", 0)
    whole = str(198582684439 * 21624641697047)
    ran = run_cli("factor", 1009, "--b1", 100_000, "--b2", 100_000, "--backend", "bigint")
    (line,) = result_lines()
    assert (line["factors"], line["composite-factors"]) == (["3454817", whole], [whole])
    assert f"3454817, {whole} (composite)" in ran.out


def test_an_algebraic_factor_ends_neither_the_search_nor_the_next_one():
    write_work("Pminus1=1,2,10151,1,10,10", "Pminus1=1,2,10151,1,10,11657")
    assert run_queue().status == 0
    first, second = result_lines()
    assert (first["factors"], second["b2"]) == (["3"], 11657)
    assert primes_of(2**10151 + 1, second["factors"]) == [3, 29965753, 1893283313]


def test_a_factor_is_algebraic_if_it_divides_a_smaller_number():
    for n in range(1, 100):
        for q in (q for q in range(3, 2000) if (2**n + 1) % q == 0 and gmpy2.is_prime(q)):
            assert is_algebraic(q, SpecialModulus(n, 1)) == any(
                (2**d + 1) % q == 0 for d in range(1, n)
            )
    assert is_algebraic(27, SpecialModulus(9, 1)) and not is_algebraic(3 * 19, SpecialModulus(9, 1))
    assert not is_algebraic(23, SpecialModulus(11))


def test_a_given_b2_is_run_on_the_cofactor():
    outcome = factor(1009, "--b1", 100_000, "--b2", 4_000_000)
    assert primes_of(2**1009 - 1, outcome["factors"]) == OF_M1009
    assert (result_lines()[0]["b2"], result_lines()[0]["factors"]) == (
        4_000_000,
        outcome["factors"],
    )


def test_a_work_line_ends_at_a_factor_but_that_answers_no_later_b2():
    write_work("Pminus1=1,2,9973,-1,1000,3000")
    assert "Stage 2 is dropped" in run_queue().err
    for _ in range(2):
        assert factor(9973, "--b1", 1000, "--b2", 3000)["b2"] == 3000
    assert [line.get("b2") for line in result_lines()] == [None, 3000]


def test_a_run_that_stops_in_stage_2_shows_the_factors_of_stage_1():
    result = factor(9973, "--b1", 1000, "--b2", 30_000, "--stop-after", 2000)
    assert (result["status"], result["stage"]) == ("stopped", 2)
    assert primes_of(2**9973 - 1, result["factors"]) == [299191, 7419913, 10591327, 19367567]


def test_the_last_prime_of_a_number_may_come_from_stage_2():
    assert prp.factor(23, BIGINT, b1=16, b2=100).factors == ["47", "178481"]


def test_the_result_says_where_stage_2_began():
    write_work("Pminus1=1,2,4423,-1,100,5000,20,3000")
    assert "B2 5000, stage 2 began at 3000" in run_queue().out
    write_work(f"Pminus1={AID},1,2,4423,-1,100,5000,20,3000", "Pminus1=1,2,4423,-1,100,5000,20,50")
    late, whole = run_queue("--json").outcomes
    assert (late["b2_start"], whole["b2_start"]) == (3000, None) and late["chance"] < whole[
        "chance"
    ]
    lines = [(line["status"], line.get("b2-start")) for line in result_lines()]
    assert lines == [("NF", 3000), ("NF", 3000), ("NF", None)]
