"""Each finite field's arithmetic at the edges of its ranges: on the host, the CPU and OpenCL."""

import itertools
import random
from dataclasses import replace

import numba
import numpy as np
import pyopencl as cl
import pytest

from prp.cpu import codelets
from prp.cpu.points import PointArray
from prp.gpu import layout, program, source
from prp.gpu.variant import Lines, Variant
from prp.modulus import SpecialModulus
from prp.transform.fields import M31, M61
from prp.transform.plan import Plan
from prp.transform.rings import RINGS
from prp.transform.tables import row_order

finite = pytest.mark.parametrize("field", [M31, M61], ids=lambda field: field.name)
TIGHT, LOOSE = int(1.07 * 2**60), int(6.5 * 2**60)  # the bounds that m61.cl states


class Exact:
    """x + iy, in Python's integers."""

    def __init__(self, x, y=0):
        self.x, self.y = int(x), int(y)

    def __add__(self, other):
        return Exact(self.x + other.x, self.y + other.y)

    def __sub__(self, other):
        return Exact(self.x - other.x, self.y - other.y)

    def __mul__(self, other):
        return Exact(self.x * other.x - self.y * other.y, self.x * other.y + self.y * other.x)

    def modulo(self, q):
        return self.x % q, self.y % q


def reduced_edges(q):
    return [0, 1, q // 2, q // 2 + 1, q - 1, q, min(q, 2**31 - 1), min(q, 2**31), q & ~(2**30)]


def signed_edges(bound):
    """The largest sizes, with the limbs that m61.cl cuts them into at their own extremes."""
    high = (bound >> 32) - 1 << 32
    lows = (0, 2**29 - 1, 2**29, 2**30 - 1, 2**31 - 1, 2**31, 2**32 - 1)
    return [
        sign * n for n in (0, 1, bound, 2**60, *(high + low for low in lows)) for sign in (1, -1)
    ]


@codelets.codelet
def operate(call, field, *, operands, results, count):
    for i in call.loop(count):
        a, b = PointArray(field, operands).after(i * 2).load(2)
        PointArray(field, results).after(i * 3).store([a + b, a - b, a * b])


@numba.njit
def run_once(table):
    codelets.run(table, 0, 0, (0, 0, 0))


@finite
def test_on_the_cpu_and_the_host(field):
    rows = list(itertools.product(reduced_edges(field.q), repeat=4))[1:]
    points = np.array(rows, field.part_type).reshape(-1, 2, 2)
    in_lanes = np.ascontiguousarray(points.reshape(-1, 2, 2, 2).transpose(0, 2, 3, 1))
    out = np.zeros((len(in_lanes), 3, 2, 2), field.part_type)
    step = operate(2, field, operands=in_lanes, results=out, count=len(out))
    run_once(codelets.Program([step]).table)
    on_host = field.multiply(*points.astype(np.uint64).transpose(1, 0, 2))
    assert out.max() <= field.q
    on_cpu = out.transpose(0, 3, 1, 2).reshape(-1, 3, 2)
    for (a, b), found, product in zip(points, on_cpu, on_host, strict=True):
        a, b = Exact(*a), Exact(*b)
        expected = [one.modulo(field.q) for one in (a + b, a - b, a * b, a * b)]
        assert [Exact(*one).modulo(field.q) for one in (*found, product)] == expected


# The point `a` is loose, and b and c are tight. Each result must be tight.
OPERATIONS = {
    "reduced(a)": lambda a, b, c, field: a,
    "twiddled(a, w, false)": lambda a, b, c, field: a * b,
    "twiddled(a, w, true)": lambda a, b, c, field: a * Exact(b.x, -b.y),
    "scale_add(a, w.lo, c)": lambda a, b, c, field: a * Exact(b.x) + c,
    "mul_add(b, c, b)": lambda a, b, c, field: b * c + b,
    "square_add(b, c)": lambda a, b, c, field: b * b + c,
    "times_eighth_root(sub(b, c))": lambda a, b, c, field: (b - c) * Exact(*field.roots(8, 1)),
    "reduced(shifted_down(add(b, c), 2))": lambda a, b, c, field: (
        (b + c) * Exact(pow(4, -1, field.q))
    ),
}


def run_in_opencl(device, field, first_radix, radices, inputs):
    """For each row of 17 points, give the results of OPERATIONS and then of each butterfly."""
    variant = Variant(
        Lines((first_radix, 2)), Lines((4, 2), paired=True), dialect=device.limits.dialect
    )
    length = 2 * variant.height * variant.width
    carry, _ = source.carry_source(
        Plan(SpecialModulus(11 * length), length, RINGS[field.name]), variant
    )
    names = "Elem Twiddle as_factor reduced twiddled scale_add mul_add square_add add sub dft"
    names += " times_eighth_root shifted_down"
    text = carry.text + "".join(f"#define {name} {name}_{field.name}\n" for name in names.split())
    text += f"""
        kernel void operate(global const Elem *in, global Elem *out) {{
            in += 17 * get_global_id(0);
            out += {len(OPERATIONS) + sum(radices)} * get_global_id(0);
            const Elem a = in[16], b = in[0], c = in[1];
            const Twiddle w = (Twiddle)(as_factor(b.x), as_factor(b.y));
            {"".join(f"*out++ = {operation};" for operation in OPERATIONS)}
            Elem u[MAX_RADIX];"""
    for radix in radices:
        text += f"""
            for (uint i = 0; i < {radix}; i++) u[i] = in[i];
            dft(u, {radix}, 1, false);
            for (uint i = 0; i < {radix}; i++) *out++ = u[i];"""
    context = cl.Context([device.handle])
    queue = cl.CommandQueue(context)
    results = np.zeros((len(inputs), len(OPERATIONS) + sum(radices), 2), inputs.dtype)
    buffers = [cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=a) for a in (inputs, results)]
    build = program.build(context, device, replace(carry, text=text + "}"), variant.dialect)
    build.program.operate(queue, (len(inputs),), (1,), *buffers)
    cl.enqueue_copy(queue, results, buffers[1])
    return results


@pytest.mark.parametrize(
    ("field", "first_radix", "radices"),
    [(M31, 9, (3, 8, 9, 16)), (M61, 9, (3, 4, 6, 8, 9, 12, 16)), (M61, 10, (5, 10))],
    ids=["m31", "m61", "m61 with 5"],
)
def test_in_opencl(device, field, first_radix, radices):
    rng = random.Random(first_radix)
    tight, loose = (
        map(signed_edges, (TIGHT, LOOSE)) if field == M61 else [reduced_edges(field.q)] * 2
    )
    extremes = [min(tight), max(tight)]
    rows = [
        rng.choices(rng.choice([tight, extremes]), k=32) + rng.choices(loose, k=2)
        for _ in range(1500)
    ]
    inputs = np.array(rows, layout.part_type(field)).reshape(-1, 17, 2)
    results = run_in_opencl(device, field, first_radix, radices, inputs)
    sizes = np.abs(results.astype(np.float64))
    assert sizes[:, : len(OPERATIONS)].max() <= max(tight) and sizes.max() <= max(loose)
    roots = {n: [Exact(*root) for root in field.roots(n, np.arange(n))] for n in radices}
    for row, found in zip(inputs.tolist(), results.tolist(), strict=True):
        u = [Exact(*point) for point in row]
        expected = [operation(u[16], u[0], u[1], field) for operation in OPERATIONS.values()]
        for n in radices:
            terms = [[u[j] * roots[n][j * k % n] for j in range(n)] for k in range(n)]
            expected += [sum(products, Exact(0)) for products in terms]
        assert [Exact(*one).modulo(field.q) for one in found] == [
            one.modulo(field.q) for one in expected
        ]


@pytest.mark.quick
@finite
def test_a_rows_partner_has_the_conjugate_root(field):
    for odd, first, later in itertools.product(RINGS[field.name].odd_factors, (1, 2, 8), (2, 16)):
        height = odd * first * later
        order = row_order(field, height, odd * first)
        roots = field.roots(height, order.frequencies)
        rows = np.setdiff1d(np.arange(height // 2, height), order.own_partners)
        partners = roots[order.pair_of[rows]]
        assert len({root.tobytes() for root in roots}) == height
        assert (partners[:, 0] == roots[rows, 0]).all()
        assert not ((partners[:, 1] + roots[rows, 1]) % field.q).any()
