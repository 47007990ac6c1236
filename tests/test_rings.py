"""The other rings: their fields, their engines, and choosing between them."""

import itertools
import random
import re
from dataclasses import replace
from functools import partial

import numba
import numpy as np
import pyopencl as cl
import pytest
from support import (
    COMPOSITE,
    PRIME,
    assert_arithmetic,
    edge_exponents,
    editing_kernels,
    final_res64,
    pretending,
    proof_holds,
    run_cli,
)

import prp
from prp import backends
from prp.cpu.family import CpuFamily
from prp.cpu.points import new_points, traced
from prp.cpu.simd import LANES
from prp.diagnostics.operations import every_operation, square
from prp.diagnostics.trace import first_bad_pass
from prp.errors import RoundoffError
from prp.files.tuning import Winner, with_ring, write_winner
from prp.gpu import probe, program
from prp.gpu.family import GpuFamily
from prp.modulus import Modulus
from prp.running import recovery
from prp.transform.plan import Plan, choose_plan, largest_exponent, lengths, max_exponent
from prp.transform.rings import FP32, FP64, M31, M31M61, M61, RINGS
from prp.transform.tables import row_order

P = COMPOSITE
EXACT = [M31, M61, M31M61]
others = pytest.mark.parametrize("ring", [FP32, *EXACT], ids=lambda ring: ring.name)
exact = pytest.mark.parametrize("ring", EXACT, ids=lambda ring: ring.name)

# On a = x + iy and b = u + iv, modulo q.
OPERATIONS = {
    "add(a, b)": lambda x, y, u, v, q: (x + u, y + v),
    "sub(a, b)": lambda x, y, u, v, q: (x - u, y - v),
    "mul(a, b)": lambda x, y, u, v, q: (x * u - y * v, x * v + y * u),
    "scale(a, real(b))": lambda x, y, u, v, q: (x * u, y * u),
    "conjugate(a)": lambda x, y, u, v, q: (x, -y),
    "times_eighth_root(times_eighth_root(a))": lambda x, y, u, v, q: (y, -x),
    "add(loose_sub(a, b), loose_sub(a, b))": lambda x, y, u, v, q: (2 * (x - u), 2 * (y - v)),
    "sub(loose_sub(a, b), loose_add(b, b))": lambda x, y, u, v, q: (x - 3 * u, y - 3 * v),
    "sub(loose_add(b, b), loose_sub(a, b))": lambda x, y, u, v, q: (3 * u - x, 3 * v - y),
    "point(rotated(real(a), (Weight)0), rotated(imag(a), WEIGHT_ORDER - 1))": (
        lambda x, y, u, v, q: (x, y * (q + 1) // 2)
    ),
}


def highest(q, slack):
    """In OpenCL the larger field lets a number pass q by a little."""
    return q + slack * (q > 2**32)


def edge_points(ring, slack=0):
    """Give pairs of points, as [pair, a or b, part, field], with every mix of edge values."""

    def edges(q):
        halves = [min(q, 2**31 - 1), min(q, 2**31), q & ~(2**30)]
        beyond = [highest(q, 1), highest(q, slack)] if slack else []
        return [0, 1, q // 2, q // 2 + 1, q - 1, q, *halves, *beyond]

    fields = [list(itertools.product(edges(q), repeat=4)) for q in ring.moduli.tolist()]
    return np.array(fields, np.uint64).transpose(1, 2, 0)[:-1].reshape(-1, 2, 2, len(fields))


def assert_field_results(ring, operands, results, slack=0):
    """The results are those of the first few OPERATIONS."""
    operations = list(OPERATIONS.values())[: results.shape[1]]
    for field, q in enumerate(ring.moduli.tolist()):
        for ((x, y), (u, v)), found in zip(
            *(a[..., field].tolist() for a in (operands, results)), strict=True
        ):
            expected = [part for operation in operations for part in operation(x, y, u, v, q)]
            found = list(itertools.chain(*found))
            assert [n % q for n in found] == [n % q for n in expected]
            assert max(found) <= highest(q, slack)


@traced
def operate(a, b, out, i):
    out[i * 3], out[i * 3 + 1], out[i * 3 + 2] = a[i] + b[i], a[i] - b[i], a[i] * b[i]


@numba.njit
def operate_on_all(a, b, out):
    for i in range(len(a)):
        operate(a, b, out, i)


@exact
def test_field_operations_at_their_edges_on_the_cpu_and_the_host(ring):
    from prp.cpu.points import in_lanes

    operands = edge_points(ring)
    out = new_points(ring, 3 * len(operands) // LANES)
    operate_on_all(in_lanes(ring, operands[:, 0]), in_lanes(ring, operands[:, 1]), out)
    results = out.reshape(-1, 3, 2, len(ring.moduli), LANES).transpose(0, 4, 1, 2, 3)
    results = results.reshape(len(operands), 3, 2, -1).astype(np.uint64)
    assert_field_results(ring, operands, results)
    results[:, 2] = ring.multiply(operands[:, 0], operands[:, 1])
    assert_field_results(ring, operands, results)


@exact
def test_field_operations_at_their_edges_in_opencl(device, ring):
    operands, dialect, count = edge_points(ring, 7), device.limits.dialect, len(ring.moduli)
    probe, n = program.probe_source(ring, dialect), len(OPERATIONS)
    text = f"""{probe.text}
        #define LOAD(i) {"vload2(i, in)" if count == 2 else "in[i]"}
        #define STORE(i, x) {"vstore2(x, i, out)" if count == 2 else "out[i] = x"}
        kernel void operate(global const ulong *in, global ulong *out) {{
            const uint i = get_global_id(0);
            const Elem a = point(LOAD(4 * i), LOAD(4 * i + 1));
            const Elem b = point(LOAD(4 * i + 2), LOAD(4 * i + 3));
            const Elem results[] = {{{", ".join(OPERATIONS)}}};
            for (uint k = 0; k < {n}; k++) {{
                STORE(2 * ({n} * i + k), real(results[k]));
                STORE(2 * ({n} * i + k) + 1, imag(results[k]));
            }}
        }}"""
    context = cl.Context([device.handle])
    queue, results = cl.CommandQueue(context), np.zeros((len(operands), n, 2, count), np.uint64)
    copied = cl.mem_flags.COPY_HOST_PTR
    buffers = [cl.Buffer(context, copied, hostbuf=a.tobytes()) for a in (operands, results)]
    program.build(context, device, replace(probe, text=text), dialect).program.operate(
        queue, (len(operands),), None, *buffers
    )
    cl.enqueue_copy(queue, results, buffers[1])
    assert_field_results(ring, operands, results, slack=7)


@exact
def test_a_rows_partner_has_the_conjugate_root(ring):
    for radix, twos in itertools.product(ring.first_radices, (2, 16)):
        order = row_order(ring, radix * twos, radix)
        roots, later = (
            ring.roots(radix * twos, order.frequencies),
            np.arange(radix * twos // 2, radix * twos),
        )
        later = np.setdiff1d(later, order.own_partners)
        partners = roots[order.pair_of[later]]
        assert len({root.tobytes() for root in roots}) == radix * twos
        assert (partners[:, 0] == roots[later, 0]).all()
        assert not ((partners[:, 1] + roots[later, 1]) % ring.moduli).any()


@others
def test_cpu_at_the_edges_of_small_lengths(ring):
    for length in [n for n in lengths(ring) if n <= 2048 or 16384 < n <= 32768]:
        for p in edge_exponents(length, ring):
            family, plan = CpuFamily(1 + p % 3), Plan(Modulus(p), length, ring)
            assert_arithmetic(family.open_default(plan, safe=p % 5 == 0), seed=p)


@others
@pytest.mark.parametrize("highest", [False, True])
def test_opencl_at_the_edges_of_a_length(device, ring, highest):
    length = 384 if highest else 576
    plan = Plan(Modulus(max_exponent(length, ring) if highest else 3 * length + 1), length, ring)
    assert_arithmetic(GpuFamily(device, None).open_default(plan, False))


@exact
def test_extreme_digits_are_right_in_the_worst_case_and_else_right_or_refused(ring):
    outcomes = []
    for bits in (ring.worst_case_bits(3072), ring.max_bits(3072)):
        plan, rng = Plan(Modulus(int(3072 * bits)), 3072, ring), random.Random(1)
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


def test_limits_and_refusals():
    for ring in (FP32, M31):
        assert largest_exponent(ring) > 77936863
        ran = run_cli("test", 1000000007, "--ring", ring.name)
        assert ran.status == 2 and "--ring m31m61" in ran.err
    for ring in RINGS.values():
        assert all(b / a < 1.34 for a, b in itertools.pairwise(lengths(ring)))
        assert choose_plan(Modulus(largest_exponent(ring)), None, ring).bits > 2.5
    assert run_cli("bench", P, "--ring", "m61", "--length", 13 * 32).status == 2


@pytest.mark.parametrize("ll", [False, True])
def test_a_test_moves_through_every_ring(ll):
    for i, name in enumerate(RINGS):
        result = prp.test(
            P, prp.Options(backend="cpu", ring=name), ll=ll, iters=900 * (i + 1), proof=2
        )
        assert (result.ring, result.resumed_from, result.errors) == (name, 900 * i, 0)
    assert result.res64 == final_res64(P, ll) and (ll or proof_holds(result.proof))


@others
def test_the_other_commands_work_on_every_ring(private_cache, ring):
    flags = ("--backend", "cpu", "--ring", ring.name, "--json")
    assert run_cli("factor", 9239, "--b1", 100, "--b2", 5000, *flags).outcome["status"] == "F"
    made = run_cli("test", 1279, "--proof", 2, *flags).outcome["proof"]
    assert run_cli("verify", made, *flags).outcome["status"] == "P"
    bench = run_cli("bench", P, "--iters", 30, "--profile", *flags).outcome
    assert bench["ring"] == ring.name and (bench["max_roundoff"] == 0) == ring.exact


def test_a_device_without_double_precision(device):
    with pretending(replace(device, has_fp64=False, is_gpu=True)):
        assert run_cli("devices", "--json").outcome["rings"] == ["fp32", "m31", "m61", "m31m61"]
        refused = run_cli("test", PRIME, "--ring", "fp64")
        outcome = run_cli("test", PRIME, "--dump", "dump", "--json").outcome
    assert refused.status == 3 and "no double precision" in refused.err
    assert (outcome["status"], outcome["backend"]) == ("P", "gpu") and outcome["ring"][0] == "m"


@others
def test_no_other_ring_has_a_double_in_its_kernels(device, ring):
    plan = choose_plan(Modulus(6972593), None, ring)
    variant = GpuFamily(device, None).shapes(plan)[0]
    order = row_order(ring, variant.height, variant.columns.radices[0])
    sources = [
        program.carry_source(plan, variant, order),
        *program.product_sources(ring, variant, order),
        program.probe_source(ring, variant.dialect),
    ]
    code = re.sub(r"//.*|#line.*", "", "\n".join(source.text for source in sources))
    assert not re.search(r"double|fp64|M_SQRT1_2\b|\d\.\d*(?![\d.]*(e-?\d+)?f)|\de-\d+\b", code)


def test_auto_goes_by_a_measurement_and_then_by_tuning(device, private_cache, monkeypatch):
    assert 0 < probe.seconds_per_point(device, M31, device.limits.dialect) < 1
    costs = {FP64: 1, M61: 8, M31M61: 10}
    monkeypatch.setattr("prp.gpu.family.seconds_per_point", lambda _, ring, dialect: costs[ring])

    def chosen():
        with pretending(replace(device, is_gpu=True)):
            return backends.choose_backend(Modulus(136279841), prp.Options()).plan.ring

    def tuned(ring, seconds):
        family, plan = GpuFamily(device, None), choose_plan(Modulus(136279841), None, ring)
        winner = Winner(plan.length, str(family.shapes(plan)[0]), family.kernels, seconds)
        write_winner(with_ring(family.hardware, ring.name), plan.length, winner)

    assert chosen() == FP64
    costs[FP64] = 64
    assert chosen() == M31M61
    tuned(M61, 0.5)
    assert chosen() == M31M61
    tuned(M31M61, 0.6)
    assert chosen() == M61


@pytest.mark.parametrize(
    ("ring", "against", "bitwise"), [("m31", "m31m61", True), ("m31", "fp32", False)]
)
def test_check_sets_one_ring_against_another(ring, against, bitwise):
    outcome = run_cli(
        "check", P, "--iters", 5, "--ring", ring, "--against", against, "--json"
    ).outcome
    assert (outcome["match"], outcome["cpu_ring"], outcome["bitwise"]) == (True, against, bitwise)


@pytest.mark.parametrize("ring", [FP32, *EXACT], ids=lambda ring: ring.name)
def test_the_trace_reads_every_rings_matrix(ring):
    value, plan = random.Random(1).getrandbits(P - 1), choose_plan(Modulus(P), 1152, ring)
    engine = CpuFamily(1).open_default(plan, False)
    assert first_bad_pass(engine, partial(every_operation, plan), value) is None
    engine.load = lambda value, load=engine.load: load(value + 1)
    assert first_bad_pass(engine, partial(square, 3), value) == (1, "columns")


def test_check_locates_a_fault_in_an_exact_kernel():
    with editing_kernels("product.cl", "quarter_root, QUARTER", "quarter_root, 0"):
        result = prp.check(P, prp.Options(ring="m31"), iters=3)
    assert (result.match, result.stage, result.wrong_side) == (False, "product", "gpu")


def test_buffers_are_compared_even_where_the_residues_agree(monkeypatch):
    from prp.gpu.engine import GpuEngine

    real = GpuEngine.matrix
    monkeypatch.setattr(GpuEngine, "matrix", lambda engine: np.roll(real(engine), 1, axis=2))
    result = prp.check(P, prp.Options(ring="m31"), iters=3, against="m31")
    assert (result.match, result.stage, result.wrong_side) == (False, "columns", "gpu")


def test_the_ladder_ends_on_an_exact_ring_and_remembers_it(monkeypatch):
    monkeypatch.setattr("prp.cpu.rings.floating.Floating.strain", lambda *_: 0.5)
    options = prp.Options(backend="cpu")
    assert prp.test(P, options, iters=1000).ring == "m31m61"
    ran = run_cli("test", P, "--backend", "cpu", "--json")
    assert (ran.outcome["ring"], ran.outcome["res64"]) == ("m31m61", final_res64(P))
    assert "WARNING" not in ran.err
    assert run_cli("test", P, "--backend", "cpu", "--ring", "fp64").status == 3
    assert recovery._exact_rung(Modulus(136279841))[0].plan.length == 4 << 20


def test_neither_side_is_blamed_if_big_integers_fault_neither(monkeypatch):
    monkeypatch.setattr("prp.diagnostics.comparison.first_differing_pass", lambda *_: "product")
    result = prp.check(P, prp.Options(ring="m31"), iters=3, against="m31")
    assert (result.match, result.stage, result.wrong_side) == (False, "transient", "neither")
