"""P-1. The factors of small numbers were found by trial division, with GMP."""

import itertools
import math
import random
import signal
from pathlib import Path

import filelock
import gmpy2
import pytest

import prp
from prp.algorithms.base import State
from prp.algorithms.pm1 import bounds, pairplan
from prp.algorithms.pm1.factors import Splitter, discoveries
from prp.algorithms.pm1.pairing import STAGE_2, PairingStage2
from prp.algorithms.pm1.pairplan import Costs, Pairing, choose_pairing
from prp.algorithms.pm1.primes import primes_between
from prp.algorithms.pm1.stage1 import Stage1, exponent_bits
from prp.backends import choose_backend
from prp.modulus import SpecialModulus
from prp.reference import BigintEngine, Number
from prp.system.stopping import Stop, Stopped
from prp.worktypes.pm1 import memory, search, task
from tests.support import (
    BIGINT,
    SMALLEST_BOUNDS,
    at_iteration,
    checkpoints,
    copy_fixture,
    flip,
    result_lines,
    rewrite,
    run_cli,
    stage_2_by,
)

COSTS = Costs(1, 1.3, 5)
P, FACTOR = 9239, "800633263"  # GIMPS's vector: B1 = 100 and the prime 101


@pytest.fixture(autouse=True)
def pairing_primes():
    """test_polynomial.py has the other method. Left to itself, prp would choose by timings."""
    with stage_2_by("pairing"):
        yield


@pytest.mark.parametrize(
    ("backend", "row"),
    [*(("cpu", row) for row in SMALLEST_BOUNDS), ("gpu", SMALLEST_BOUNDS[0])],
    ids=str,
)
def test_factors_at_exactly_their_bounds(backend, row):
    p, factor, b1, b2 = row
    outcome = run_cli("factor", p, "--b1", b1, "--b2", b2, "--backend", backend, "--json").outcome
    assert (outcome["status"], outcome["backend"], outcome["b2"]) == ("F", backend, b2)
    assert str(factor) in outcome["factors"] and result_lines()[0]["factors"] == outcome["factors"]


@pytest.mark.quick
def test_the_published_stage_1():
    assert len(exponent_bits(SpecialModulus(9973), 1000)) == 1453
    ran = run_cli("factor", 9973, "--b1", "1K", "--backend", "cpu")
    assert "1453 (100.00%): res64 13a1c179fff3766c" in ran.err
    (line,) = result_lines()
    assert line["factors"] == ["299191", "7419913", "10591327", "19367567"]
    assert (line["worktype"], line["status"], line["b1"]) == ("P-1", "F", 1000) and "b2" not in line


@pytest.mark.quick
def test_the_published_stage_2_goes_on_from_a_saved_stage_1():
    ran = run_cli("factor", P, "--b1", 100, "--b2", 100, "--backend", "cpu")
    assert "(100.00%): res64 1888f3c46bfb4b18" in ran.err
    with at_iteration(1, None, kinds=[Stage1]):
        assert prp.factor(P, BIGINT, b2=5000).factors == [FACTOR]
    first, second = result_lines()
    assert (first["status"], second["b1"], second["b2"]) == ("NF", 100, 5000) and "b2" not in first


def test_the_exponent_is_2p_times_the_least_common_multiple():
    for b1 in (2, 3, 4, 8, 9, 127, 128, 1000):
        bits = "".join(map(str, exponent_bits(SpecialModulus(61), b1)))
        assert bits == f"{2 * 61 * math.lcm(*range(1, b1 + 1)):b}"


def test_the_published_chance():
    first, both = (100 * bounds.chance(130_000_000, 77, 10**6, b2) for b2 in (10**6, 3 * 10**7))
    assert first == pytest.approx(1.59, abs=0.1) and both == pytest.approx(4.03, abs=0.1)


@pytest.mark.parametrize("buffers", [4, 120])
def test_chosen_bounds_beat_a_grid(buffers):
    def cost(b1, b2):
        stage_2 = choose_pairing(b1, b2, buffers, COSTS).seconds(b1, b2, COSTS) if b2 > b1 else 0
        return 1.44 * b1 + stage_2

    def gain(b1, b2):
        return bounds.chance(130_000_001, 77, b1, b2) * 1.336 * 130e6 - cost(b1, b2)

    b1, b2, pays = bounds.best_bounds(130_000_001, 77, 1.3, cost, 0, 0)
    grid = itertools.product(range(100_000, 1_500_000, 100_000), range(1, 40, 3))
    assert pays and gain(b1, b2) >= 0.995 * max(gain(low, low * ratio) for low, ratio in grid)
    assert not bounds.best_bounds(130_000_001, 99, 0.1, cost, 0, 0)[2]


class Recorder(BigintEngine):
    """Notes the two powers in each difference."""

    def __init__(self):
        super().__init__(SpecialModulus(1009))
        self.pairs = []

    def mul(self, x, y, minus=None):
        super().mul(x, y, minus)
        if minus is not None:
            self.pairs.append((y.value, minus.value))


@pytest.mark.parametrize("seed", range(40))
def test_stage_2_covers_every_prime_for_any_step_memory_and_resume_points(monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(pairplan, "_SEGMENT", rng.choice([1, 500, 5000, 2**22]))
    b1 = rng.choice([2, 3, 4, 6, 11, 100, rng.randrange(13, 3000)])
    b2, modulus, served = b1 + rng.choice([1, 2, 50, rng.randrange(1, 9000)]), 2**1009 - 1, set()
    state = State(STAGE_2, SpecialModulus(1009), b1, 1, 1)
    while state.iteration < b2:
        costs = Costs(1, 1, rng.choice([0, 0.1, 5, 1000]))
        chosen = choose_pairing(state.iteration, 10**7, rng.choice([1, 2, 7, 60, 300]), costs)
        engine = Recorder()
        stage = PairingStage2(
            engine,
            state,
            h=5,
            b2=b2,
            buffers=0,
            choose_pairing=lambda *_, one=chosen: one,
            raise_if_stopped=lambda: None,
        )
        for _ in range(rng.randint(1, 3)):
            stage.advance(min(b2 - stage.iteration, rng.randrange(1, b2)))
        state = stage.snapshot()
        reach = range(0, b2 + chosen.step + chosen.offsets[-1], chosen.step)
        roots = {gmpy2.powmod(5, n * n, modulus): n for n in (*reach, *chosen.offsets)}
        for giant, baby in engine.pairs:
            served |= {roots[giant] - roots[baby], roots[giant] + roots[baby]}
    assert {q for q in range(b1 + 1, b2 + 1) if gmpy2.is_prime(q)} <= served


def test_the_estimate_of_the_pairs_is_close():
    for chosen in (Pairing(210, 24), Pairing(210, 120), Pairing(840, 96)):
        pairs = sum(len(used) for _, used in chosen.walk(10**5, 3 * 10**6))
        assert pairs == pytest.approx(chosen.seconds(10**5, 3 * 10**6, Costs(0, 1, 0)), rel=0.05)


def test_the_sieve():
    for low, high in ((0, 2), (1, 100), (24, 29), (2**22 - 99, 2**22 + 99), (10**12 - 99, 10**12)):
        expected = [n for n in range(low + 1, high + 1) if gmpy2.is_prime(n)]
        assert list(primes_between(low, high)) == expected


def test_a_stop_at_every_checkpoint_with_other_memory_and_engines_misses_nothing():
    bounds_given, stages = ("--b1", 241, "--b2", 31727, "--json"), []
    for size in itertools.cycle(["1M", "3M", "8M"]):
        step = 1700 if stages[-1:] == [2] else 50
        backend = "bigint" if len(stages) % 7 == 3 else "cpu"
        more = ("--memory", size, "--stop-after", step, "--backend", backend)
        outcome = run_cli("factor", 250013, *bounds_given, *more).outcome
        stages.append(outcome["stage"])
        if outcome["status"] != "stopped":
            break
    assert outcome["factors"] == ["30586418411057"] and len(result_lines()) == 1
    assert stages.count(1) > 5 and stages.count(2) > 15


@pytest.mark.parametrize("b2", [101, 5000])
def test_a_factor_from_the_first_prime_survives_a_signal(b2):
    with at_iteration(101, lambda _: signal.raise_signal(signal.SIGTERM), kinds=[PairingStage2]):
        ran = run_cli("factor", P, "--b1", 100, "--b2", b2, "--backend", "bigint", "--json")
    assert (ran.status, ran.outcome["status"]) == (143, "stopped")
    assert prp.factor(P, BIGINT, b1=100, b2=b2).factors == [FACTOR]


@pytest.mark.parametrize("step", [1, 19, 20, 21, 149, 150])
@pytest.mark.parametrize("registers", [["_x"], ["_product"], ["_x", "_product"]])
def test_stage_1_catches_a_fault_anywhere(step, registers):
    change = flip if len(registers) == 1 else lambda _: 0
    with at_iteration(step, rewrite(change, *registers), kinds=[Stage1]):
        result = prp.factor(P, BIGINT, b1=100, b2=200)
    assert (result.factors, result.errors) == ([FACTOR], 1)


def spoil_a_buffer(stage):
    stage._table[-1].value += 1


def spoil_the_steps(stage):
    stage._giant._ratio.value += 1


@pytest.mark.parametrize("fault", [spoil_a_buffer, spoil_the_steps, rewrite(lambda _: 0, "_x")])
def test_stage_2_catches_faults(fault):
    with at_iteration(14000, fault, kinds=[PairingStage2]):
        result = prp.factor(P, BIGINT, b1=100, b2=30000)
    assert FACTOR in result.factors and result.errors == 1


@pytest.mark.parametrize(
    ("p", "b1", "b2", "factors"),
    [
        (11, 100, 100, [23, 89]),
        (11, 2, 100, [23]),
        (29, 100, 2000, [233, 1103, 2089]),
        (67, 10_000, 10**4, [193707721, 761838257287]),
        *((p, 1000, 2000, []) for p in (2, 3, 13, 31)),
    ],
)
def test_only_proper_factors_are_reported(p, b1, b2, factors):
    assert prp.factor(p, b1=b1, b2=b2).factors == list(map(str, factors))


def test_a_gcd_of_zero_gives_only_true_factors():
    def new_factors(p):
        return discoveries(
            Splitter(SpecialModulus(p), 100, 0, 1000).split(2**p - 1), SpecialModulus(p), 1
        )

    found = new_factors(9973)
    assert 299191 in found and all(gmpy2.is_prime(f) and pow(2, 9973, f) == 1 for f in found)
    assert new_factors(4423) == []


def test_a_false_factor_is_never_reported(monkeypatch):
    monkeypatch.setattr(search, "discoveries", lambda *_: [800633265])
    assert run_cli("factor", P, "--b1", 100).status == 3 and not Path("results.txt").exists()


def test_known_factors_are_divided_out():
    known = [299191, 7419913, 10591327]
    assert prp.factor(9973, BIGINT, b1=1000, b2=1000, factors=known).factors == ["19367567"]
    assert result_lines()[0]["known-factors"] == list(map(str, known))


@pytest.mark.parametrize(
    "flags",
    [
        "--b1 1",
        "--b1 0",
        "--b1 -5",
        "--b1 x",
        "--b1 1.5",
        "--b1 100 --b2 50",
        "--b1 1.1T",
        "--b2 2e18",
        "--bits -1",
        "--bits nan",
        "--tests-saved -1",
        "--memory lots",
    ],
)
def test_senseless_bounds_are_refused(flags):
    ran = run_cli("factor", P, *flags.split())
    assert ran.status == 2 and ran.err.count("\n") == 1 and not list(Path().iterdir())


def test_stage_2_makes_do_when_an_allocation_fails(monkeypatch):
    class Buffer(Number):
        alive = 0

        def __del__(self):
            Buffer.alive -= 1

    def bank(engine, count):
        raise MemoryError

    def prepare(engine, y):
        if Buffer.alive >= 20:
            raise MemoryError
        Buffer.alive += 1
        return Buffer(y.value)

    monkeypatch.setattr(BigintEngine, "prepare", prepare)
    monkeypatch.setattr(BigintEngine, "bank", bank)
    ran = run_cli("factor", P, "--b1", 100, "--b2", "100K", "--backend", "bigint", "--json")
    assert "Memory ran out" in ran.err and FACTOR in ran.outcome["factors"]


def test_the_allowance_and_the_free_memory_limit_the_buffers(monkeypatch):
    backend = choose_backend(SpecialModulus(250013), prp.Options(backend="cpu"))
    engine = backend.open()

    def buffers(allowance):
        usable = memory.usable_bytes(backend, allowance)
        return memory.buffers_in(backend, usable, engine.prepared_bytes)

    assert buffers(50 * engine.prepared_bytes) == 35
    free = memory.psutil.virtual_memory()._replace(available=60 * engine.prepared_bytes)
    monkeypatch.setattr(memory.psutil, "virtual_memory", lambda: free)
    assert (buffers(None), buffers(2**40)) == (15, 39)


def test_processes_on_one_card_take_turns(private_cache, device):
    backend = choose_backend(SpecialModulus(P), prp.Options(backend="gpu"))
    with memory.taking_turns(backend, Stop()):
        (lock,) = private_cache.glob("stage2-*")
        with pytest.raises(Stopped), memory.taking_turns(backend, Stop().or_when(lambda: True)):
            pass
    with filelock.FileLock(lock, timeout=0) as free:
        assert free.is_locked


def test_finished_runs_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(task, "KEPT_RUNS", 2)
    for p in (101, 103, 107, 109):
        prp.factor(p, b1=300, b2=300)
    assert len(checkpoints("*/*.checked")) == 2


def test_both_stages_in_format_1_resume():
    copy_fixture("factoring-1")
    results = prp.factor(9973, BIGINT, b2=1000), prp.factor(P, BIGINT, b2=5000)
    assert [(r.b1, r.resumed_from) for r in results] == [(1000, 700), (100, 800)]
    assert len(results[0].factors) == 4 and results[1].factors == [FACTOR]
