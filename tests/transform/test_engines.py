"""Both transform engines against big integers."""

import itertools
import os
import random
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import gmpy2
import numba
import numpy as np
import pytest

import prp
from prp.algorithms.squarings import PrpSquarings
from prp.backends import choose_backend
from prp.cpu import dispatch, team
from prp.cpu import variant as cpu
from prp.cpu.engine import CpuEngine
from prp.cpu.family import CpuFamily
from prp.cpu.shape import Shape
from prp.cpu.simd import widest_lanes
from prp.errors import GerbiczError, RoundoffError
from prp.gpu.engine import GpuEngine
from prp.gpu.family import GpuFamily
from prp.gpu.variant import Limits, Lines, Variant, fitting_variants, other_settings
from prp.modulus import SpecialModulus
from prp.transform.passes import Pass
from prp.transform.plan import Plan, choose_plan, lengths, max_exponent
from prp.transform.rings import FP32M31M61, FP32M61, FP64, M31, M31M61, M61, RINGS
from tests.faults import editing_matrix
from tests.support import (
    PRIME,
    assert_arithmetic,
    assert_cpu_arithmetic_at_the_edges,
    in_the_sweep,
)

SAMPLED_LENGTH = 32 * 1024  # the shortest at which covered squarings have a carry of their own


@pytest.mark.parametrize("length", [n for n in lengths() if n <= 32 * 1024])
def test_cpu_at_the_edges_of_each_length(length):
    assert_cpu_arithmetic_at_the_edges(length)


@pytest.mark.parametrize("length", [256, 11 << 7, in_the_sweep(15 << 10)])
def test_every_cpu_variant(length):
    """Vectors wider than the processor's are slow, but they work."""
    family, plan = CpuFamily(None), Plan(SpecialModulus(max_exponent(length)), length)
    for shape in cpu.fitting_variants(plan, cpu.Processor(8, 2**20), 1):
        for variant in (
            shape,
            *family.settings(plan, shape),
            replace(shape, threads=5, prefetch=False),
        ):
            assert_arithmetic(CpuEngine(plan, variant))


@pytest.mark.parametrize("length", sorted(set(lengths(fine=True)) - set(lengths()))[:14])
def test_cpu_at_the_top_of_its_own_lengths(length):
    assert_arithmetic(
        CpuFamily(1).open_default(Plan(SpecialModulus(max_exponent(length)), length), False)
    )


@pytest.mark.parametrize("p", [3 * 2**14 + 1, max_exponent(2**14)])
def test_spans_may_start_anywhere(p):
    """With more threads than cores, they take work from each other in ever new places."""
    plan = Plan(SpecialModulus(p), 2**14)
    engine = CpuEngine(plan, cpu.Variant(Shape(2, (4, 4), (4, 4, 4, 2)), threads=6))
    for seed in range(20):
        engine._alone_until = 0
        assert_arithmetic(engine, seed)


@pytest.mark.parametrize("present", [[0], [3], [1, 2]])
def test_the_threads_that_come_do_all_units_once(present):
    board = team.new_board(4)
    for duty, units in enumerate([10, 3, 100], 1):
        claimed = []
        for thread in itertools.cycle(present):
            if (unit := claim(board, thread, duty, units)) < 0:
                break
            claimed.append(unit)
        assert sorted(claimed) == list(range(units))
    assert claim(board, 0, 2, 3) < 0  # it is too late for that duty


@numba.njit
def claim(board, thread, duty, units):
    return team.claim(team.Turn(board, thread, duty, units))[0]


@pytest.mark.parametrize("length", [13 << 15, in_the_sweep(1 << 20)])
def test_cpu_at_large_lengths(length):
    assert_arithmetic(
        CpuFamily(None).open_default(Plan(SpecialModulus(max_exponent(length)), length), False)
    )


@pytest.mark.parametrize(
    ("runs", "helped"),
    [
        pytest.param([(1, 2.0)] * 50, 50, id="idle machine"),
        pytest.param([(1, 1.1)] * 50, 6, id="busy machine"),
        pytest.param([(9, 1.0)] + [(1, 2.0)] * 49, 50, id="compiling"),
        pytest.param([(1, 2.0), (3600, 0.0)] + [(1, 2.0)] * 48, 30, id="suspended"),
    ],
)
def test_helpers_rest_while_other_work_has_their_cores(monkeypatch, runs, helped):
    """Each run takes some seconds, and gets some cores."""
    engine = CpuFamily(2).open_default(choose_plan(SpecialModulus(PRIME)), False)
    work, coming, now = dispatch.work, iter(runs), SimpleNamespace(wall=0.0, used=0.0)

    def working(*arguments):
        seconds, cores = next(coming, (0, 0))
        now.wall, now.used = now.wall + seconds, now.used + seconds * cores
        work(*arguments)

    clock = SimpleNamespace(monotonic=lambda: now.wall, process_time=lambda: now.used)
    monkeypatch.setattr("prp.cpu.engine.time", clock)
    monkeypatch.setattr(dispatch, "work", working)
    with mock.patch.object(engine._helpers, "submit") as submit:
        x = engine.load(3)
        for _ in range(50):
            engine.square(x)
    assert submit.call_count == helped
    assert engine.read(x) == pow(3, 2**50, 2**PRIME - 1)


@pytest.mark.parametrize("sign", [-1, in_the_sweep(1)])
def test_covered_squarings_at_the_top_of_a_length(sign):
    """A factor or an addend that is still due must not get lost in the quicker carry."""
    plan = Plan(SpecialModulus(max_exponent(SAMPLED_LENGTH), sign), SAMPLED_LENGTH)
    engine, value = CpuFamily(2).open_default(plan, False), plan.modulus.dense_residue(1)
    assert engine.between_covered_products == [Pass.SAMPLED]
    x, modulus = engine.load(value), gmpy2.mpz(2) ** plan.exponent + sign
    engine.square_and_triple(x, [1])
    engine.square(x, 2, covered=True)
    engine.square(x, 2, plus=-2, covered=True)
    engine.square(x)
    engine.square(x, 3, covered=True)
    value = gmpy2.powmod(3 * gmpy2.mpz(value) ** 2, 8, modulus) - 2
    assert engine.read(x) == gmpy2.powmod(value**2 - 2, 16, modulus)


@pytest.mark.parametrize(
    ("shape", "sign"),
    [
        (Shape(2, (5, 3, 6), (4, 2)), -1),
        (Shape(4, (3, 4, 2, 4), (4, 2)), 1),
        in_the_sweep(Shape(8, (7, 4), (2, 2)), -1),
        in_the_sweep(Shape(8, (2, 8, 2), (4, 2)), 1),
    ],
    ids=str,
)
def test_covered_squarings_with_any_widths_and_spans(monkeypatch, shape, sign):
    """No words are big, or one is, or half, or all but one. Threads start spans in new places."""
    monkeypatch.setattr("prp.cpu.engine._SHORTEST_SAMPLED", 0)
    length = 2 * shape.height * shape.width
    exponents = [13 * length + big for big in (0, 1, length // 2, length - 1)]
    for p in (*exponents, max_exponent(length)):
        plan = Plan(SpecialModulus(p, sign), length)
        engine = CpuEngine(plan, cpu.Variant(shape, threads=3, group=cpu.carries_per_point(plan)))
        assert engine.between_covered_products == [Pass.SAMPLED]
        value = plan.modulus.dense_residue(1)
        x = engine.load(value)
        engine.square(x, 20, covered=True)
        assert engine.read(x) == gmpy2.powmod(value, 2**20, gmpy2.mpz(2) ** p + sign)


def add_noise_to_the_second_strip(engine):
    """Its sums then lie anywhere between whole numbers. Only the first strip is always measured."""
    with editing_matrix(engine) as raw:
        tiles = raw.view(np.float64).reshape(engine._pairs, engine.variant.shape.strips, -1)
        tiles[:, 1] += np.random.default_rng(1).normal(size=tiles[:, 1].shape) * engine.plan.length


def test_only_covered_squarings_leave_round_off_to_the_gerbicz_check():
    plan = Plan(SpecialModulus(max_exponent(SAMPLED_LENGTH)), SAMPLED_LENGTH)
    engine = CpuFamily(1).open_default(plan, False)
    x = engine.load(3)
    engine.square(x)
    add_noise_to_the_second_strip(engine)
    engine.square(x)
    with pytest.raises(RoundoffError):
        engine.read(x)

    test = PrpSquarings(engine, PrpSquarings.start(plan.modulus, block=4))
    test.advance(1)
    add_noise_to_the_second_strip(engine)
    test.advance(1)
    state = test.snapshot()
    with pytest.raises(GerbiczError):
        test.check(state, lambda count: [count])


def test_cpu_with_exponents_that_share_a_factor_with_the_length():
    for length in (9 << 5, 15 << 6, 13 << 7, 14 << 8):
        assert_arithmetic(
            CpuFamily(1).open_default(
                Plan(SpecialModulus(15 * length + length // 32), length), False
            )
        )


@pytest.mark.parametrize("features", ["+avx,+avx2,+fma", in_the_sweep("")])
def test_narrower_vectors(features):
    if features and widest_lanes() < 4:
        features = ""  # this processor has only the narrowest
    script = (
        "from tests.support import *; from prp.cpu.simd import widest_lanes\n"
        "print(widest_lanes())\n"
        "for n in 256, 9 << 10: assert_cpu_arithmetic_at_the_edges(n)"
    )
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    settings["PYTHONPATH"] = os.pathsep.join(sys.path)
    lanes = subprocess.check_output([sys.executable, "-c", script], env=os.environ | settings)
    assert int(lanes) == (4 if features else 2)


def shape(columns, rows, middle=(1, 0), pieces=(8, 8), teams=False, **settings):
    nines = {"spare_threads": True, "registers": 56} if rows[0] == 9 else {}
    variant = Variant(
        Lines(columns, pieces[0], halved=columns[0] == 16),
        Lines(rows, pieces[1], paired=True, **nines),
        *middle,
        **settings,
    )
    return variant.with_teams() if teams else variant


# Between them, these hold every part that a variant can be made of.
GPU_VARIANTS = [
    shape((8, 16, 16), (4, 2), pieces=(4, 8), spans=2, carry="relay"),
    shape((9, 2), (16, 8, 8, 4), pieces=(8, 4), spans=64),
    shape((10, 4), (16, 16, 8), teams=True, spans=100, carry="relay"),
    shape((11, 8), (16, 8, 8), spans=7),
    shape((12, 16), (8, 8, 8), spans=256, carry="relay"),
    shape((13, 4, 8), (8, 8, 4), spans=1, carry="relay"),
    shape((14, 8, 8), (16, 8), spans=5, carry="split"),
    shape((15, 8, 16), (8, 8), teams=True, spans=8),
    shape((12, 12, 8), (8, 4), middle=(2, 1), spans=3),
    shape((12, 12, 16), (4, 4), middle=(4, 1), spans=4),
    shape((4, 8, 8), (4, 2), middle=(16, 1), spans=16),
    shape((5, 8, 8), (4, 2), middle=(8, 2), spans=9),
    shape((6, 8, 8), (4, 2), middle=(2, 3), spans=2),
    shape((7, 8, 8), (4, 2), spans=4),
]


# These add the parts that only finite fields use, and every first radix with their row order.
EXACT_VARIANTS = [
    (M31, shape((4, 4, 4), (8, 8, 8, 4), teams=True, spans=9)),
    (M61, shape((5, 4, 4, 8), (4, 2), spans=2)),
    (M31, shape((6, 4, 8, 8), (4, 2), middle=(2, 2), spans=3)),
    (M31, shape((6, 4, 4), (8, 8, 4, 4), spans=64)),
    (M31, shape((8, 4, 4), (4, 2), pieces=(4, 4), spans=4)),
    (M31, shape((9, 4, 4), (8, 4, 4), middle=(16, 1), spans=5)),
    (M61, shape((16, 8, 8), (4, 2), pieces=(4, 8), spans=2)),
    (FP32M31M61, shape((16, 8, 8), (4, 4), teams=True, spans=3, carry="relay")),
    (M61, shape((8, 2), (5, 8, 4, 4), spans=7)),
    # Without `after_barrier`, PoCL miscompiles this one.
    (FP32M61, shape((8, 2), (5, 8, 8, 4), teams=True, spans=8)),
    (M31, shape((8, 2), (6, 8, 4, 4), middle=(2, 1), pieces=(8, 16), spans=3)),
    (M31M61, shape((8, 2), (6, 8, 8, 4), spans=5)),
    (M31, shape((8, 2), (9, 8, 4, 4), teams=True, spans=4)),
    (M61, shape((8, 2), (9, 8, 8, 4), spans=6)),
    (FP32M61, shape((10, 2), (4, 2), pieces=(8, 16), spans=1)),
    (M31, shape((9, 16), (4, 4), spans=8)),
    (M31M61, shape((12, 4, 4, 8), (4, 2), teams=True, spans=4)),
    # Without SCRATCH_POINTS, NVIDIA miscompiles this one.
    (M31M61, shape((12, 8, 8), (4, 2), middle=(2, 1), spans=2, carry="relay")),
    (M31M61, shape((4, 4, 4), (4, 2), middle=(2, 1), spans=2, carry="relay")),
    (FP32M61, shape((16, 8), (6, 4), spans=2)),
]
TESTED = [*((FP64, variant) for variant in GPU_VARIANTS), *EXACT_VARIANTS]
# Every run tries these: the relay, teams, middle stages, and what gaming cards use by default.
ALWAYS_TESTED = (
    GPU_VARIANTS[12],
    GPU_VARIANTS[2],
    *(variant for _, variant in EXACT_VARIANTS[-2:]),
)


def parts(variant):
    columns, rows = variant.columns, variant.rows
    return {
        ("first radix", columns.radices[0]),
        ("later radices", columns.radices[1:]),
        ("row radices", rows.radices),
        ("column pieces", columns.piece_bytes),
        ("halved", columns.halved),
        ("spare threads", rows.spare_threads),
        ("column teams", columns.in_teams),
        ("row teams", rows.in_teams),
        ("row pieces", rows.piece_bytes),
        ("middle radix", variant.middle_radix),
        ("middle stages", variant.middle_stages),
        ("carry", variant.carry),
    }


def test_the_tested_variants_hold_every_part_that_the_tuner_can_choose():
    """Each must also fit the 65536 registers of an NVIDIA unit."""
    tested = set().union(*(parts(variant) for _, variant in TESTED))
    for ring in RINGS.values():
        for length in lengths(ring):
            for first in fitting_variants(length, ring, Limits(1024, 2**20, 8, "nvidia")):
                for variant in (first, *other_settings(first)):
                    assert parts(variant) <= tested
                    for lines in (variant.columns, variant.rows):
                        assert lines.threads * lines.registers <= 65536


@pytest.mark.parametrize(
    ("ring", "variant"),
    [case if case[1] in ALWAYS_TESTED else in_the_sweep(*case) for case in TESTED],
    ids=lambda it: getattr(it, "name", str(it)),
)
def test_gpu_variant_at_its_highest_exponent(device, ring, variant):
    length = 2 * variant.height * variant.width
    variant = replace(variant, dialect=device.limits.dialect)
    if device.is_gpu and (variant.carry, variant.dialect) == ("relay", "portable"):
        variant = replace(variant, carry="stitch")  # only a CPU's plain fence is strong enough
    assert_arithmetic(
        GpuEngine(Plan(SpecialModulus(max_exponent(length, ring)), length, ring), device, variant)
    )


# The lowest exponent, both sides of the change to short carries, and a factor of 3 in common.
@pytest.mark.parametrize("p", [3 * 576 + 1, 11 * 576 - 1, 11 * 576 + 1, 3 * 3001])
def test_gpu_at_the_edges_of_a_length(device, p):
    assert_arithmetic(
        GpuFamily(device, None).open_default(Plan(SpecialModulus(p), 576), False), seed=p
    )


@pytest.fixture(params=["cpu", "gpu"])
def family(request):
    if request.param == "cpu":
        return CpuFamily(2)
    return GpuFamily(request.getfixturevalue("device"), None)


def test_adding_at_every_kind_of_place(family):
    p, rng = PRIME, random.Random(3)
    engine, modulus = family.open_default(choose_plan(SpecialModulus(p)), False), 2**p - 1
    for bit in (0, 1, p - 1, *rng.sample(range(p), 150)):
        value = rng.getrandbits(p)
        x = engine.load(value)
        engine.square(x, 2, plus=-2, shift=bit * (p + 1) // 2 % p)
        assert engine.read(x) == ((value**2 - (2 << bit)) ** 2 - (2 << 2 * bit)) % modulus


def test_carries_that_run_all_the_way_round(family):
    engine, modulus = family.open_default(choose_plan(SpecialModulus(PRIME)), False), 2**PRIME - 1
    for value in (0, 1, modulus - 1, modulus - 2, 2 ** (PRIME - 1), modulus // 3, modulus // 2):
        x = engine.load(value)
        engine.square(x, 3)
        assert engine.read(x) == pow(value, 8, modulus)


@pytest.mark.parametrize("length", [256, 15 << 8])
def test_extreme_digits_give_the_right_square_or_an_error(family, length):
    plan, rng = Plan(SpecialModulus(max_exponent(length)), length), random.Random(length)
    engine, modulus = family.open_default(plan, False), 2**plan.exponent - 1
    starts = [plan.start_bit(j) for j in range(length + 1)]
    mirrored = rng.choices((-1, 1), k=length // 2)
    outcomes = set()
    for signs in (
        [1] * length,
        [-1] * length,
        [1, -1] * (length // 2),
        mirrored + mirrored[::-1],
        *(rng.choices((-1, 1), k=length) for _ in range(5)),
        *([1] * run + [0] * (length - run) for run in (1, 4, 16, 64, 128)),
    ):
        value = sum(
            sign * (2 ** (end - start - 1) - 1) << start
            for sign, start, end in zip(signs, starts, starts[1:], strict=False)
        )
        x = engine.load(value % modulus)
        engine.square(x)
        try:
            assert engine.read(x) == value * value % modulus
            outcomes.add("right")
        except RoundoffError:
            outcomes.add("error")
    assert outcomes == {"right", "error"}


def test_sums_too_large_to_show_their_round_off_are_refused(family):
    engine = family.open_default(
        Plan(SpecialModulus(29 * 256), 256), False
    )  # every weight is exactly 1
    x = engine.load(2**27)
    engine.square(x)
    with pytest.raises(RoundoffError, match="out of range"):
        engine.read(x)


def test_a_nan_is_refused(family):
    engine = family.open_default(choose_plan(SpecialModulus(PRIME)), False)
    x = engine.load(3)
    engine.square(x, 20)
    with editing_matrix(engine) as raw:
        raw[:8] = 0xFF
    engine.square(x, 2)
    with pytest.raises(RoundoffError, match="out of range"):
        engine.read(x)


@pytest.mark.parametrize("backend", ["oracle", "cpu", "gpu"])
def test_a_register_owns_its_round_off(backend):
    plan = Plan(SpecialModulus(29 * 256), 256)
    engine = choose_backend(SpecialModulus(PRIME), prp.Options(backend=backend)).open(plan)
    bad, good = engine.load(2**27), engine.load(3)  # the square of the first is too large
    engine.square(bad)
    engine.square(good)
    assert engine.read(good) == 9
    times_bad, less_bad = engine.load(0), engine.load(0)  # these products are sound in themselves
    engine.mul(times_bad, engine.prepare(bad))
    engine.mul(less_bad, engine.prepare(good), minus=engine.prepare(bad))
    for spoiled in (bad, bad, engine.copy(bad), times_bad, less_bad):
        with pytest.raises(RoundoffError):
            engine.read(spoiled)
    engine.mul(good, engine.prepare(good))
    assert engine.read(good) == 81
