"""The other rings: their engines, and choosing between them."""

import itertools
import random
import re
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import prp
from prp import backends
from prp.cpu.engine import CpuEngine
from prp.cpu.family import CpuFamily
from prp.diagnostics.operations import every_operation, square
from prp.diagnostics.trace import first_bad_pass
from prp.errors import DeviceError, RoundoffError
from prp.files.tuning import Winner, with_transform, write_winner
from prp.gpu import probe, source
from prp.gpu.family import GpuFamily
from prp.modulus import SpecialModulus
from prp.running import recovery
from prp.transform import fields
from prp.transform.plan import Plan, choose_plan, largest_exponent, lengths, max_exponent
from prp.transform.rings import FP32, FP32M31M61, FP32M61, FP64, M31, M31M61, M61, RINGS
from tests.support import (
    COMPOSITE,
    PRIME,
    assert_arithmetic,
    edge_exponents,
    editing_kernels,
    final_res64,
    in_the_sweep,
    pretending,
    proof_holds,
    run_cli,
)

P = COMPOSITE
# A device without doubles takes this ring for PRIME, so the checks can share that test's kernels.
IN_M61 = prp.Options(ring="m61")
EXACT = [M31, M61, M31M61]
HYBRID = [FP32M61, FP32M31M61]
others = pytest.mark.parametrize("ring", [FP32, *EXACT, *HYBRID], ids=lambda ring: ring.name)


@others
@pytest.mark.parametrize(
    "sizes", [range(385), in_the_sweep([*range(385, 769), 18432])], ids=["short", "longer"]
)
def test_cpu_at_the_edges_of_small_lengths(ring, sizes):
    for length in [n for n in lengths(ring) if n in sizes]:
        for p in edge_exponents(length, ring):
            family, plan = CpuFamily(1 + p % 3), Plan(SpecialModulus(p), length, ring)
            assert_arithmetic(family.open_default(plan, safe=p % 5 == 0), seed=p)


@pytest.mark.parametrize(
    ("ring", "highest"),
    [
        (FP32M31M61, True),  # it has the arithmetic of every field but fp64
        *(in_the_sweep(ring, True) for ring in (FP32, M31, M61, M31M61)),
        *(in_the_sweep(ring, False) for ring in (FP32, M31, M61, M31M61, FP32M61, FP32M31M61)),
    ],
    ids=lambda it: getattr(it, "name", None),
)
def test_opencl_at_the_edges_of_a_length(device, ring, highest):
    length = 384 if highest else 576
    plan = Plan(
        SpecialModulus(max_exponent(length, ring) if highest else 3 * length + 1), length, ring
    )
    engine = GpuFamily(device, None).open_default(plan, False)
    assert_arithmetic(engine)
    assert first_bad_pass(engine, partial(square, 2), plan.modulus.dense_residue(seed=1)) is None


@pytest.mark.parametrize("ring", [M31M61, *map(in_the_sweep, (M31, M61))], ids=lambda it: it.name)
def test_extreme_digits_are_right_in_the_worst_case_and_else_right_or_refused(ring):
    outcomes = []
    for bits in (ring.worst_case_bits(3072), ring.max_bits(3072)):
        plan, rng = Plan(SpecialModulus(int(3072 * bits)), 3072, ring), random.Random(1)
        engine, modulus = CpuFamily(1).open_default(plan, False), 2**plan.exponent - 1
        starts = [plan.start_bit(j) for j in range(3073)]
        for signs in ([1] * 3072, [1, -1] * 1536, rng.choices((-1, 1), k=3072)):
            places = zip(signs, starts, starts[1:], strict=False)
            value = sum(sign * (2 ** (end - at - 1) - 1) << at for sign, at, end in places)
            x, opposite = engine.load(value % modulus), engine.load(-value % modulus)
            engine.mul(x, engine.prepare(x), minus=engine.prepare(opposite))
            try:
                outcomes.append(engine.read(x) == 2 * value * value % modulus)
            except RoundoffError:
                outcomes.append(None)
    assert outcomes[:3] == [True] * 3 and None in outcomes and False not in outcomes


@pytest.mark.parametrize("ring", HYBRID, ids=lambda ring: ring.name)
def test_a_hybrid_ring_is_right_or_refuses_up_to_and_past_its_limit(ring):
    """Triple the sums, and make them ever larger, until the carry or the floats give out."""
    outcomes, rng = [], random.Random(2)
    for extra_bits in (0, 0.5, 1, 1.5, 2, 3):
        plan = Plan(SpecialModulus(int(3072 * (ring.max_bits(3072) + extra_bits))), 3072, ring)
        engine, value = CpuFamily(1).open_default(plan, False), rng.getrandbits(plan.exponent)
        x = engine.load(value)
        engine.square_and_triple(x, [1])
        try:
            outcomes.append(engine.read(x) == 3 * value * value % (2**plan.exponent - 1))
        except RoundoffError:
            outcomes.append(None)
    assert outcomes[0] is True and outcomes[-1] is None and False not in outcomes


def test_limits_and_refusals():
    for ring in (FP32, M31):
        assert largest_exponent(ring) > 77936863
        ran = run_cli("test", 1000000007, "--ring", ring.name)
        assert ran.status == 2 and "--ring m31m61" in ran.err
    assert choose_plan(SpecialModulus(140_000_000), None, FP32M61).length == 4 << 20
    for ring in RINGS.values():
        assert all(b / a < 1.34 for a, b in itertools.pairwise(lengths(ring)))
        assert choose_plan(SpecialModulus(largest_exponent(ring)), None, ring).bits > 2.5
    assert run_cli("bench", P, "--ring", "m61", "--length", 13 * 32).status == 2


@pytest.mark.parametrize("ll", [False, True])
def test_a_test_moves_through_every_ring(ll):
    for i, name in enumerate(RINGS):
        result = prp.test(
            P, prp.Options(backend="cpu", ring=name), ll=ll, iters=640 * (i + 1), proof=2
        )
        assert (result.ring, result.resumed_from, result.errors) == (name, 640 * i, 0)
    assert result.res64 == final_res64(P, ll) and (ll or proof_holds(result.proof))


@pytest.mark.parametrize(
    "ring",
    [M31M61, FP32M61, *map(in_the_sweep, (FP32, M31, M61, FP32M31M61))],
    ids=lambda ring: ring.name,
)
def test_the_other_commands_work_on_every_ring(private_cache, ring):
    flags = ("--backend", "cpu", "--ring", ring.name, "--json")
    assert run_cli("factor", 9239, "--b1", 100, "--b2", 5000, *flags).outcome["status"] == "F"
    made = run_cli("test", 1279, "--proof", 2, *flags).outcome["proof"]
    assert run_cli("verify", made, *flags).outcome["status"] == "P"
    bench = run_cli("bench", P, "--iters", 30, "--profile", *flags).outcome
    assert bench["ring"] == ring.name and (bench["max_roundoff"] == 0) == ring.exact


def test_a_device_without_double_precision(device):
    with pretending(replace(device, has_fp64=False, is_gpu=True)):
        assert run_cli("devices", "--json").outcome["rings"] == [
            name for name in RINGS if name != "fp64"
        ]
        refused = run_cli("test", PRIME, "--ring", "fp64")
        outcome = run_cli("test", PRIME, "--json").outcome
    assert refused.status == 3 and "no double precision" in refused.err
    assert (outcome["status"], outcome["backend"]) == ("P", "gpu") and "m61" in outcome["ring"]


@others
@pytest.mark.parametrize("dialect", ["portable", "nvidia", "amd"])
def test_no_other_ring_has_a_double_in_its_kernels(device, ring, dialect):
    plan = choose_plan(SpecialModulus(6972593), None, ring)
    variant = replace(GpuFamily(device, None).shapes(plan)[0], dialect=dialect)
    sources = [
        source.carry_source(plan, variant)[0],
        *source.product_sources(plan, variant)[:2],
        source.bank_source(plan, variant),
        *(source.probe_source(field, variant.dialect) for field in ring.fields),
    ]
    text = "\n".join(one.text for one in sources)
    assert ".f64" not in text  # as NVIDIA's assembly spells it
    code = re.sub(r'//.*|#line.*|".*?"|0x[0-9a-f.]+p-?\d+f', "", text)
    assert not re.search(
        r"double\d?\b|fp64|M_SQRT1_2\b|\d\.\d*(?![\d.]*(e-?\d+)?f)|\de-\d+\b", code
    )


@pytest.fixture
def card(device, private_cache, monkeypatch):
    """A GPU whose probes give `costs` for each field, and whose engines take `times` by ring."""
    costs = {"fp64": 1, "fp32": 1, "m31": 3, "m61": 7}
    card = SimpleNamespace(costs=costs, times={}, timed=[], slowdowns=[1, 1.01, 1])

    def opening(family, plan, safe, checksum):
        if plan.ring not in card.times:
            raise DeviceError("It did not build.")
        card.timed.append(plan.ring)
        return SimpleNamespace(ring=plan.ring, info=SimpleNamespace(variant="any"))

    monkeypatch.setattr(
        "prp.gpu.family.seconds_per_point", lambda _, field, __: card.costs[field.name]
    )
    monkeypatch.setattr(
        "prp.backends.race._sample_seconds",
        lambda engine: [card.times[engine.ring] * slowdown for slowdown in card.slowdowns],
    )
    monkeypatch.setattr(GpuFamily, "open_default", opening)
    monkeypatch.setattr(GpuFamily, "compile_ahead", lambda family, plan: None)
    with pretending(replace(device, is_gpu=True)):
        yield card


def chosen(p=136279841, **options):
    return backends.choose_backend(SpecialModulus(p), prp.Options(**options)).plan.ring


def test_the_probe_times_each_field(device):
    for field in (fields.FP64, fields.FP32, fields.M31, fields.M61):
        assert 0 < probe.seconds_per_point(device, field, device.limits.dialect) < 1


def test_a_clear_winner_or_a_short_test_needs_no_race(card):
    assert chosen() == FP64
    assert chosen(4_500_007, ring="no-fp64") == FP32M61
    assert not card.timed


def test_close_rings_race_once_and_one_that_fails_loses(card):
    card.costs["fp64"], card.times = 64, {FP32M61: 0.3, M31M61: 0.2}
    assert chosen() == chosen(ring="no-fp64") == chosen(136279879) == M31M61
    assert sorted(card.timed, key=lambda ring: ring.name) == [FP32M61, M31M61]


def test_helper_processes_compile_ahead_and_report_a_failure(device):
    broken = editing_kernels("settle.cl", "kernel void settle(", "kernel no_such_type settle(")
    with broken, pytest.raises(DeviceError, match="no_such_type"):
        GpuFamily(device, None).compile_ahead(choose_plan(SpecialModulus(4441)))


def test_times_from_a_busy_card_are_not_kept(card):
    card.costs["fp64"], card.times, card.slowdowns = 64, {FP32M61: 0.3, M31M61: 0.2}, [2, 3, 2.5]
    assert chosen() == M31M61
    card.times[FP32M61], card.slowdowns = 0.1, [1, 1, 1]
    assert chosen() == FP32M61


def test_tuning_overrules_the_race(card, device):
    def tuned(ring, seconds):
        family, plan = GpuFamily(device, None), choose_plan(SpecialModulus(136279841), None, ring)
        winner = Winner(plan.length, str(family.shapes(plan)[0]), family.kernels, seconds)
        write_winner(with_transform(family.hardware, plan), plan.length, winner)

    card.costs["fp64"], card.times = 64, {FP32M61: 0.3, M31M61: 0.2}
    tuned(M61, 0.5)
    assert chosen() == M31M61
    tuned(FP32M61, 0.6)
    assert chosen() == M61


def test_no_fp64_works_on_the_cpu_too():
    result = prp.test(P, prp.Options(backend="cpu", ring="no-fp64"))
    assert result.res64 == final_res64(P) and not RINGS[result.ring].needs_fp64


@pytest.mark.parametrize(
    ("ring", "against", "bitwise"),
    [
        ("m61", "m31m61", True),
        ("m61", "fp64", False),
        in_the_sweep("m31m61", "m61", True),
        in_the_sweep("m31m61", "fp64", False),
        in_the_sweep("m31", "m31m61", True),
    ],
)
def test_check_sets_one_ring_against_another(ring, against, bitwise):
    outcome = run_cli(
        "check", PRIME, "--iters", 5, "--ring", ring, "--against", against, "--json"
    ).outcome
    assert (outcome["match"], outcome["cpu_ring"], outcome["bitwise"]) == (True, against, bitwise)


@others
def test_the_trace_reads_every_rings_matrix(ring):
    value, plan = random.Random(1).getrandbits(P - 1), choose_plan(SpecialModulus(P), 1152, ring)
    engine = CpuFamily(1).open_default(plan, False)
    assert first_bad_pass(engine, partial(every_operation, plan), value) is None
    engine.load = lambda value, load=engine.load: load(value + 1)
    assert first_bad_pass(engine, partial(square, 3), value) == (1, "columns")


def test_check_locates_a_fault_in_an_exact_kernel():
    with editing_kernels("product.cl", "eighths)), 2)", "eighths)), 1)"):
        result = prp.check(PRIME, IN_M61, iters=3)
    assert (result.match, result.stage, result.wrong_side) == (False, "product", "gpu")


def test_buffers_are_compared_even_where_the_residues_agree(monkeypatch):
    from prp.gpu.engine import GpuEngine

    real = GpuEngine.matrix

    def rolled(engine, field):
        points, order = real(engine, field)
        return np.roll(points, 1, axis=2), order

    monkeypatch.setattr(GpuEngine, "matrix", rolled)
    result = prp.check(PRIME, IN_M61, iters=3, against="m61")
    assert (result.match, result.stage, result.wrong_side) == (False, "columns", "gpu")


def test_the_ladder_ends_on_an_exact_ring_and_remembers_it(monkeypatch):
    real = CpuEngine._strain_of
    monkeypatch.setattr(
        CpuEngine,
        "_strain_of",
        lambda engine, y: real(engine, y) if engine.plan.ring.exact else 0.5,
    )
    options = prp.Options(backend="cpu")
    assert prp.test(P, options, iters=1000).ring == "m31m61"
    ran = run_cli("test", P, "--backend", "cpu", "--json")
    assert (ran.outcome["ring"], ran.outcome["res64"]) == ("m31m61", final_res64(P))
    assert "WARNING" not in ran.err
    assert run_cli("test", P, "--backend", "cpu", "--ring", "fp64").status == 3
    assert recovery._exact_rung(SpecialModulus(136279841))[0].plan.length == 4 << 20


def test_neither_side_is_blamed_if_big_integers_fault_neither(monkeypatch):
    monkeypatch.setattr("prp.diagnostics.comparison.first_differing_pass", lambda *_: "product")
    result = prp.check(PRIME, IN_M61, iters=3, against="m61")
    assert (result.match, result.stage, result.wrong_side) == (False, "transient", "neither")
