"""The polynomial stage 2 of P-1, and what the engines do for it."""

import itertools
import json
import math
import random
import signal
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock, patch

import gmpy2
import pytest

import prp
from prp.algorithms.base import State
from prp.algorithms.pm1.coefficients import mirrored
from prp.algorithms.pm1.pairing import STAGE_2, PairingStage2
from prp.algorithms.pm1.pairplan import Costs, Pairing, choose_pairing
from prp.algorithms.pm1.polynomial import PolynomialStage2
from prp.algorithms.pm1.polyplan import PolynomialPlan, choose_polynomial
from prp.algorithms.pm1.shortcut import shortcut_for
from prp.backends import choose_backend
from prp.cpu.engine import CpuEngine
from prp.cpu.family import CpuFamily
from prp.errors import RoundoffError
from prp.gpu import bank, layout
from prp.gpu.engine import GpuEngine
from prp.gpu.variant import Lines, Variant
from prp.modulus import SpecialModulus
from prp.reference import BigintEngine
from prp.transform.plan import Plan, max_exponent
from prp.transform.rings import FP32M31M61, FP32M61, FP64, M31M61
from prp.worktypes.pm1 import memory
from prp.worktypes.pm1.method import highest_degree
from prp.worktypes.pm1.stage2 import Stage2Run
from tests.support import (
    BIGINT,
    SMALLEST_BOUNDS,
    assert_polynomial_arithmetic,
    at_iteration,
    in_the_sweep,
    result_lines,
    run_cli,
    stage_2_by,
)

P, FACTOR, B1, B2 = 10223, "1846703167", 17, 6000  # this needs the prime 23, and nothing else comes
CPU = prp.Options(backend="cpu")
ANY_DEGREE, COSTS = range(1, 2**24), Costs(1, 1, 5, link=1, level=0.05, summand=0.01)
# Degrees and outputs. Their lines have 3, 4, 32, 48 and 144 points, and so stages of every radix.
SIZES = [(1, 1), (1, 2), (5, 19), (17, 3), (4, 130)]


def name_of(parameter):
    return getattr(parameter, "name", str(parameter))


def number_with_a_factor_for_each(primes):
    """Give N and H, where for each prime q some factor of N divides H^q - 1 but not H - 1."""
    number, h, factors = 2**89 - 1, 3, {}
    for q in primes:
        candidates = (2 * k * q + 1 for k in itertools.count(2**20))
        factor = factors[q] = next(f for f in candidates if gmpy2.is_prime(f) and number % f)
        root = next(r for a in itertools.count(2) if (r := pow(a, (factor - 1) // q, factor)) != 1)
        h += number * ((root - h) * pow(number, -1, factor) % factor)
        number *= factor
    return number, h, factors


def assert_covered(primes, b1, b2, plans, rng, shortcut=None):
    """Stop at random bounds, and go on with `plans(bound)`. Give the degrees that were used."""
    number, h, factors = number_with_a_factor_for_each(primes)
    modulus = SimpleNamespace(
        reduce=lambda value: value % number,
        shift_after=lambda *_: 0,
        exponent=number.bit_length(),
        residue_bytes=0,
        is_power_of_three=False,
    )
    state, degrees = State(STAGE_2, modulus, shortcut.start if shortcut else b1, 1, 1), []
    while state.iteration < b2:
        plan = plans(state.iteration)
        given = {"h": h, "b2": b2, "raise_if_stopped": lambda: None}
        if isinstance(plan, Pairing):
            given |= {"buffers": 0, "choose_pairing": Mock(return_value=plan), "shortcut": shortcut}
            stage = PairingStage2(BigintEngine(modulus), state, **given)
        else:
            stage = PolynomialStage2(BigintEngine(modulus), state, plan=plan, **given)
            degrees.append(plan.degree)
        for _ in range(rng.randint(1, 2)):
            stage.advance(min(b2 - stage.iteration, rng.randint(b2 // 8, b2 // 2 + 1) + 1))
        state = stage.snapshot()
        stage.check(state, lambda count: [count])
        covered = state.iteration if isinstance(plan, Pairing) else stage.covered
        skipped = shortcut.start if shortcut and state.iteration < shortcut.end else 0
        assert state.iteration <= covered
        assert all(state.residue % factors[q] == 0 for q in primes if skipped < q <= covered)
    assert state.residue % (2**89 - 1)
    return degrees


@pytest.mark.parametrize("seed", range(20))
def test_every_prime_is_covered_for_any_step_memory_and_resume_points(seed):
    rng = random.Random(seed)
    b1 = rng.choice([3, 4, 6, 11, 100, rng.randrange(13, 3000)])
    b2 = b1 + rng.choice([1, 2, 50, rng.randrange(1, 1500), 1500])

    def plans(low):
        span, buffers = rng.choice([100, 10**4, 10**9]), rng.choice([12, 13, 30, 90, 400])
        plan = choose_polynomial(low, b2 + span, buffers, ANY_DEGREE, COSTS, rng.random() < 0.5)
        assert plan.buffers <= buffers
        return plan

    assert_covered([q for q in range(b1 + 1, b2 + 1000) if gmpy2.is_prime(q)], b1, b2, plans, rng)


@pytest.mark.parametrize("seed", range(12))
def test_a_shortcut_covers_the_skipped_primes_whatever_methods_follow_it(seed):
    rng = random.Random(seed)
    b1, b2 = rng.choice([31, 36, 100]), rng.randrange(2000, 9000)
    shortcut = shortcut_for([6, 30, 210, 2310][seed % 4], b1, b2)
    assert shortcut.start == b2 // [5, 7, 11, 13][seed % 4]

    def plans(low):
        buffers, far = rng.choice([13, 30, 90, 900]), 10**9
        if rng.random() < 0.5:
            return choose_pairing(low, far, buffers, COSTS, shortcut)
        return choose_polynomial(low, far, buffers, ANY_DEGREE, COSTS, shortcut=shortcut)

    primes = [q for q in range(b1 + 1, shortcut.start + 100) if gmpy2.is_prime(q)]
    assert_covered([*primes, int(gmpy2.prev_prime(b2))], b1, b2, plans, rng, shortcut)


@pytest.mark.parametrize("seed", [0, *map(in_the_sweep, range(1, 12))])
def test_a_sample_of_primes_is_covered_at_large_degrees(seed):
    rng, b1, b2 = random.Random(seed), 1000, 10**8
    shortcut = None if seed % 2 else shortcut_for(30030, b1, b2)
    places = [b1, b2 // 17 - 100, *(rng.randrange(b1, b2) for _ in range(10))]
    primes = [*(int(gmpy2.next_prime(place)) for place in places), int(gmpy2.prev_prime(b2))]
    memories = itertools.cycle([7000, 3000, 14000])

    def plans(low):
        return choose_polynomial(low, 10**13, next(memories), ANY_DEGREE, COSTS, shortcut=shortcut)

    degrees = assert_covered(primes, b1, b2, plans, rng, shortcut)
    assert min(degrees) > 512 and len(set(degrees)) > 1


@pytest.mark.parametrize(
    ("backend", "row"),
    [
        *(("cpu", row) for row in SMALLEST_BOUNDS[:2]),
        *(in_the_sweep("cpu", row) for row in SMALLEST_BOUNDS[2:]),
        ("gpu", SMALLEST_BOUNDS[0]),
    ],
    ids=str,
)
def test_factors_at_exactly_their_bounds(backend, row):
    p, factor, b1, b2 = row
    with stage_2_by("polynomial"):
        ran = run_cli("factor", p, "--b1", b1, "--b2", b2, "--backend", backend, "--json")
    (line,) = result_lines()
    assert "a polynomial of degree" in ran.err and str(factor) in line["factors"]
    assert b2 <= line["b2"] < b2 + line["d"]
    # It ends just below the lowest number that the next multiple of D would cover.
    assert (line["b2"] + 1 + PolynomialPlan(line["d"], 8).reach) % line["d"] == 0
    assert (ran.outcome["b2"], ran.outcome["d"], ran.outcome["errors"]) == (
        line["b2"],
        line["d"],
        0,
    )


def test_a_wagstaff_number_needs_no_inverse_of_3():
    """59301371 is 2 * 1163 * 5 * 5099 + 1."""
    with stage_2_by("polynomial"):
        ran = run_cli("factor", "W1163", "--b1", 5, "--b2", 5099, "--backend", "cpu", "--json")
    assert "a polynomial" in ran.err
    assert (ran.outcome["factors"], ran.outcome["errors"]) == (["59301371"], 0)


@pytest.mark.parametrize(
    ("ring", "c", "threads"), [(FP64, -1, 1), (FP64, 1, 2), (FP32M31M61, -1, 3)], ids=name_of
)
def test_the_cpu_engine(ring, c, threads):
    plan = Plan(SpecialModulus(max_exponent(384, ring) - 1000, c), 384, ring)
    engines = [CpuFamily(threads).open_default(plan, safe) for safe in (False, True)]
    for engine, (degree, outputs) in zip(itertools.cycle(engines), SIZES, strict=False):
        assert_polynomial_arithmetic(engine, degree, outputs)
    for line in (576, 768, 1024):  # only half of a polynomial that is its own mirror is transformed
        assert_polynomial_arithmetic(engines[0], 7, line - 20, plain=True)


@pytest.mark.parametrize(
    ("ring", "columns", "middle"),
    [(FP64, (15, 2), (2, 1)), (M31M61, (8, 2), (1, 0)), in_the_sweep(FP32M61, (10, 2), (1, 0))],
    ids=name_of,
)
def test_the_opencl_engine(monkeypatch, device, ring, columns, middle):
    rows = Lines((4, 2), paired=True)
    variant = Variant(Lines(columns), rows, *middle, spans=2, dialect=device.limits.dialect)
    length = 2 * variant.height * variant.width
    plan = Plan(SpecialModulus(max_exponent(length, ring) - 2 * length), length, ring)
    engine = GpuEngine(plan, device, variant)
    monkeypatch.setattr(bank, "_FIRST_PRODUCTS", 2**14)
    # The third's terms go right round local memory. The last takes several parts and launches.
    for degree, outputs in (1, 1), (17, 3), (37, 19), (5, 300):
        assert_polynomial_arithmetic(engine, degree, outputs, plain=True)
    engine = GpuEngine(plan, device, variant)  # with no room yet, so it takes several launches
    for degree, outputs in SIZES[:-1]:
        assert_polynomial_arithmetic(engine, degree, outputs)


def test_the_oracle():
    oracle = choose_backend(SpecialModulus(4423), prp.Options(backend="oracle", length=288)).open()
    assert_polynomial_arithmetic(oracle)


@pytest.mark.parametrize("degree", [4, 100, 1500, in_the_sweep(30000)])
def test_the_highest_degree_leaves_the_round_off_a_margin_but_wastes_little(degree):
    length = 2048
    plans = (Plan(SpecialModulus(p), length) for p in range(max_exponent(length), 0, -13))
    plan = next(plan for plan in plans if plan.holds_sums_of(2 * degree + 1))
    assert degree <= highest_degree(plan) < 1.1 * degree + 1
    engine = CpuFamily(1).open_default(plan, False)
    x, slots = engine.load(plan.modulus.dense_residue(seed=1)), engine.bank(3 * degree + 65)
    engine.mul_each(x, [engine.prepare(x)] * len(slots), slots)
    terms = slots[degree + 1 :]
    engine.convolve(terms[:64], mirrored(slots[: degree + 1]), terms, 2 * degree, lambda: None)
    engine.mul_each(x, terms[:64])
    engine.read(x)
    assert 0.1 < engine.max_roundoff < 0.33


@pytest.mark.parametrize("backend", ["oracle", "cpu", "gpu"])
def test_round_off_is_handed_through_slots(backend):
    plan = Plan(SpecialModulus(29 * 256), 256)
    engine = choose_backend(SpecialModulus(4423), prp.Options(backend=backend)).open(plan)
    bad, slots = engine.load(2**27), engine.bank(5)  # the square of this is too large
    engine.square(bad)
    zero = engine.prepare(engine.load(0))
    for plain, place in itertools.product((False, True), range(4)):
        for slot in slots:
            engine.prepare(engine.load(0), into=slot)
        if place < 3:
            engine.mul_each(engine.copy(bad), [zero], [slots[(0, 3, 4)[place]]])
        engine.convolve(slots[2:3], mirrored(slots[:2]), slots[2:], 2, lambda: None, plain)
        x = engine.load(0)
        engine.mul(x, slots[2])
        if place < 3:
            with pytest.raises(RoundoffError):
                engine.read(x)
    assert engine.read(x) == 0


def spoil_a_coefficient(stage):
    stage._coefficients[-1].value += 1


def spoil_the_ratio(stage):
    stage._terms._ratio.value += 1


def wipe_a_value(stage):
    stage._window[stage._values_used].value = 0


@pytest.mark.parametrize("fault", [spoil_a_coefficient, spoil_the_ratio, wipe_a_value])
def test_faults_in_its_state_are_caught(fault):
    with stage_2_by("polynomial"), at_iteration(20, fault, kinds=[PolynomialStage2]):
        result = prp.factor(P, BIGINT, b1=B1, b2=B2, memory="400K")
    assert FACTOR in result.factors and result.errors == 1


def spoil_some_points(engine, outputs, terms):
    """Take several, since the way back ignores one side of a row that is its own partner."""
    outputs[0].spectrum.array.view(float)[:16] *= 1.001


def swap_two_outputs(engine, outputs, terms):
    outputs[0].spectrum, outputs[1].spectrum = outputs[1].spectrum, outputs[0].spectrum


@pytest.mark.parametrize(
    ("fault", "in_set_up", "kind"),
    [
        (spoil_some_points, False, "roundoff"),
        (spoil_some_points, True, "roundoff"),
        (swap_two_outputs, False, "checksum"),
        (swap_two_outputs, True, "checksum"),
    ],
)
def test_a_fault_in_a_polynomial_product_is_caught(monkeypatch, fault, in_set_up, kind):
    """The first round holds the value that finds the factor."""
    sum_products, pending = CpuEngine._sum_products, [True]

    def faulty(engine, outputs, first, terms, *rest):
        sum_products(engine, outputs, first, terms, *rest)
        is_timing, is_round = len(outputs) == 1, outputs[0] is terms[0]
        if pending and not is_timing and is_round != in_set_up and pending.pop():
            fault(engine, outputs, terms)

    monkeypatch.setattr(CpuEngine, "_sum_products", faulty)
    with stage_2_by("polynomial"):
        assert FACTOR in prp.factor(P, CPU, b1=B1, b2=B2).factors
    assert result_lines()[0]["errors"] == {"gerbicz": 0, kind: 1}


def test_a_polynomial_that_keeps_failing_gives_way_to_pairing(monkeypatch):
    convolve = CpuEngine.convolve
    monkeypatch.setattr(
        CpuEngine, "convolve", lambda self, o, c, *rest: convolve(self, o, c[1:] + c[:1], *rest)
    )
    with stage_2_by("polynomial"):
        result = prp.factor(P, CPU, b1=B1, b2=B2)
    assert (result.factors, result.errors, result.b2) == ([FACTOR], 3, B2)


def test_it_resumes_with_other_memory_engines_and_methods():
    given = ("factor", 250013, "--b1", 241, "--b2", 31727, "--json", "--stop-after", 3500)
    sizes, methods = itertools.cycle(["4M", "30M"]), ["polynomial", "polynomial", "pairing"]
    for turn, method in enumerate(itertools.cycle(methods)):
        with stage_2_by(method):
            backend = "bigint" if turn == 3 else "cpu"
            ran = run_cli(*given, "--memory", next(sizes), "--backend", backend)
        assert ("a polynomial" in ran.err) == (method == "polynomial")
        if ran.outcome["status"] != "stopped":
            break
    assert ran.outcome["factors"] == ["30586418411057"] and turn >= 7


def with_a_shortcut(b2, *flags, method="polynomial", memory="1M"):
    """The factor of M23993 needs the prime 107. In this memory, D has no prime above 5."""
    given = ("--b1", 47, "--b2", b2, "--memory", memory, "--backend", "cpu", "--json")
    timings = {"time_costs": lambda _: COSTS, "_with_polynomial_costs": lambda *_: COSTS}
    with stage_2_by(method), patch.multiple("prp.worktypes.pm1.method", **timings):
        return run_cli("factor", 23993, *given, *flags)


@pytest.mark.parametrize("method", ["polynomial", "pairing"])
def test_a_run_that_stopped_on_a_shortcut_finds_a_skipped_factor(method):
    """The multiple that stands for 107 is 107 * 7^3 = 36701."""
    stopped = with_a_shortcut(40_000, "--stop-after", 30_000).outcome
    assert stopped["iterations"] == 40_000 // 7 + 30_000
    outcome = with_a_shortcut(40_000, method=method).outcome
    assert outcome["resumed_from"] == stopped["iterations"] and "4585110287" in outcome["factors"]


def test_a_b2_that_is_lowered_keeps_the_work_and_makes_up_for_the_skipped_primes():
    """The multiple that stands for 107 is 107 * 7^4 = 256907."""
    stopped = with_a_shortcut(280_000, "--stop-after", 210_000).outcome
    outcome = with_a_shortcut(255_000).outcome
    assert outcome["resumed_from"] == stopped["iterations"] and "4585110287" in outcome["factors"]
    assert 255_000 <= outcome["b2"] < 256_907


def test_with_far_more_memory_a_shortcut_that_has_just_begun_is_left():
    with_a_shortcut("10M", "--stop-after", 1000)
    outcome = with_a_shortcut("10M", memory="100M").outcome
    assert outcome["d"] % 7 == 0 and "4585110287" in outcome["factors"]


@pytest.mark.parametrize("nth", [1, 30, 100, 300])
def test_a_signal_in_mid_product_loses_nothing(monkeypatch, nth):
    mul, calls = BigintEngine.mul, itertools.count(1)

    def interrupted(*arguments, **keywords):
        mul(*arguments, **keywords)
        if next(calls) == nth:
            signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(BigintEngine, "mul", interrupted)
    command = ("factor", P, "--b1", B1, "--b2", "30K", "--backend", "bigint", "--memory", "600K")
    with stage_2_by("polynomial"):
        assert run_cli(*command).status == 143 and not Path("results.txt").exists()
        outcome = run_cli(*command, "--json").outcome
    assert FACTOR in outcome["factors"] and outcome["errors"] == 0


def test_it_makes_do_when_an_allocation_fails(monkeypatch):
    real_bank = BigintEngine.bank

    def small_bank(engine, count):
        if count > 30:
            raise MemoryError
        return real_bank(engine, count)

    monkeypatch.setattr(BigintEngine, "bank", small_bank)
    with stage_2_by("polynomial"):
        ran = run_cli("factor", P, "--b1", B1, "--b2", B2, "--backend", "bigint")
    assert "Memory ran out" in ran.err and "a polynomial" in ran.err and FACTOR in ran.out


@pytest.mark.parametrize(("memory", "expected"), [("200K", False), ("2G", True)])
def test_the_method_depends_on_the_memory(memory, expected):
    flags = ("--b1", 241, "--b2", "10M", "--stop-after", 400, "--backend", "cpu")
    ran = run_cli("factor", 21701, *flags, "--memory", memory)
    assert ("a polynomial" in ran.err) == expected


@pytest.mark.sweep
def test_the_working_set_is_within_what_is_set_aside_for_it(monkeypatch):
    """All of an OpenCL engine's memory but the bank comes from its pool, which keeps its peak."""
    release, peaks = Stage2Run.release, []

    def measuring(stage):
        engine = stage._driver.engine().inner
        peaks.append((stage._driver.backend, engine._pool.managed_bytes, engine.prepared_bytes))
        release(stage)

    monkeypatch.setattr(Stage2Run, "release", measuring)
    with stage_2_by("polynomial"):
        prp.factor(216091, prp.Options(backend="gpu"), b1=100, b2=3000)
    backend, peak, spectrum_bytes = peaks[0]
    peak -= 4 * math.prod(layout.LOG_SHAPE)  # the checksums' log is as large at any length
    assert peak > 5 * spectrum_bytes and memory.buffers_in(backend, peak, spectrum_bytes) < 0


def test_a_given_length_is_kept():
    with stage_2_by("polynomial"):
        result = prp.factor(P, prp.Options(backend="cpu", length=512), b1=B1, b2=B2)
    assert (result.length, result.factors) == (512, [FACTOR])


def test_the_result_line_gives_each_stage_its_own_length():
    """This exponent fills its transform, which leaves no room for a polynomial's sums."""
    flags = ("factor", P, "--b1", B1, "--b2", B2, "--backend", "cpu")
    with stage_2_by("polynomial"):
        ran = run_cli(*flags, "--json")
        run_cli(*flags, "--results", "again.txt")
    (line,) = result_lines()
    own_length = choose_backend(SpecialModulus(P), CPU).plan.length
    assert line["fft-length"] == own_length < line["stage2-fft-length"] == ran.outcome["length"]
    assert 2 * line["poly1-size"] == sum(math.gcd(n, line["d"]) == 1 for n in range(line["d"]))
    assert line["poly2-size"] > 2 * line["poly1-size"]
    assert json.loads(Path("again.txt").read_text()) | {"timestamp": 0} == line | {"timestamp": 0}


def test_the_offsets():
    for step in (6, 12, 18, 30, 210, 840, 4620, 6930, 25410):
        plan = PolynomialPlan(step, 8)
        members = (range(0, one.gap * one.length, one.gap) for one in plan.progressions)
        offsets = [plan.first_offset + sum(parts) for parts in itertools.product(*members)]
        both_sides = {side * u % step for u in offsets for side in (-1, 1)}
        assert both_sides == {n for n in range(step) if math.gcd(n, step) == 1}
        assert (len(offsets), max(offsets)) == (plan.degree, plan.reach)
