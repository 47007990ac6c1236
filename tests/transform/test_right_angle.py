"""The engines modulo 2^n + 1, against big integers."""

import random
from dataclasses import replace

import pytest

import prp
from prp.backends import choose_backend
from prp.cpu import variant as cpu
from prp.cpu.engine import CpuEngine
from prp.cpu.family import CpuFamily
from prp.cpu.shape import Shape
from prp.diagnostics.operations import operations
from prp.diagnostics.trace import first_bad_pass
from prp.gpu.engine import GpuEngine
from prp.gpu.variant import Lines, Variant
from prp.modulus import SpecialModulus
from prp.transform.plan import Plan, choose_plan, max_exponent
from prp.transform.rings import FP32M31M61, FP32M61, FP64, M31, M31M61
from tests.support import assert_arithmetic, edge_exponents, in_the_sweep


def plus_one(length, ring=FP64, n=None):
    return Plan(SpecialModulus(n or max_exponent(length, ring), 1), length, ring)


@pytest.mark.parametrize("length", [256, 9 << 6, 15 << 10])
def test_cpu_at_the_edges_of_a_length(length):
    for n in edge_exponents(length):
        for safe in (False, True):
            engine = CpuFamily(1 + n % 3).open_default(plus_one(length, n=n), safe)
            assert_arithmetic(engine, seed=n)


@pytest.mark.parametrize("n", [3 * 2**14 + 1, 2**18])
def test_spans_may_start_anywhere(n):
    variant = cpu.Variant(Shape(2, (4, 4), (4, 4, 4, 2)), threads=6, group=2)
    engine = CpuEngine(plus_one(2**14, n=n), variant)
    for seed in range(10):
        engine._alone_until = 0
        assert_arithmetic(engine, seed)


@pytest.mark.parametrize("ring", [FP64, FP32M31M61], ids=lambda ring: ring.name)
def test_every_pass_on_the_cpu(ring):
    """The checker's reading of a matrix is tested too, since it must find nothing wrong."""
    plan = plus_one(12 << 5, ring)
    engine, start = CpuFamily(1).open_default(plan, False), plan.modulus.dense_residue(seed=1)
    for operation in operations(plan).values():
        assert first_bad_pass(engine, operation, start) is None


@pytest.mark.parametrize(
    ("ring", "columns", "settings", "n"),
    [
        in_the_sweep(FP64, Lines((13, 4), piece_bytes=4), {"spans": 3, "carry": "relay"}, None),
        in_the_sweep(M31, Lines((9, 4, 4)), {"spans": 2}, 3 * 2304 + 2),
        in_the_sweep(FP32M31M61, Lines((16, 8), halved=True), {"spans": 2}, None),
        in_the_sweep(FP32M61, Lines((8, 2)), {"spans": 2}, None),
    ],
    ids=["relay", "long carries", "halved", "hybrid"],
)
def test_gpu_variants(device, ring, columns, settings, n):
    variant = Variant(
        columns, Lines((4, 2), paired=True), dialect=device.limits.dialect, **settings
    )
    if device.is_gpu and variant.dialect != "nvidia":
        variant = replace(variant, carry="stitch")
    assert_arithmetic(GpuEngine(plus_one(16 * variant.height, ring, n), device, variant))


@pytest.mark.parametrize("backend", ["oracle", "cpu", "gpu"])
def test_the_residue_with_an_extra_bit_and_addends_that_wrap(backend):
    n, rng = 4441, random.Random(5)
    engine, value = (
        choose_backend(SpecialModulus(n, 1), prp.Options(backend=backend)).open(),
        2**n + 1,
    )
    for start in (0, 1, 2**n, 2**n - 1, 2 ** (n - 1), value // 2):
        x = engine.load(start)
        assert engine.read(x) == start
        engine.square(x, 2, plus=-1)
        assert engine.read(x) == ((start**2 - 1) ** 2 - 1) % value
    for shift in (0, n // 2, n // 2 + 1, n - 1, n, *rng.sample(range(2 * n), 60)):
        start = rng.getrandbits(n)
        x = engine.load(start)
        engine.square(x, 2, plus=-2, shift=shift)
        assert engine.read(x) == ((start**2 - (2 << 2 * shift)) ** 2 - (2 << 4 * shift)) % value


@pytest.mark.parametrize("ring", [FP64, M31M61], ids=lambda ring: ring.name)
def test_an_exponent_that_the_length_divides(ring):
    """Every weight of a Fermat number is then 1."""
    plan = replace(choose_plan(SpecialModulus(2**13, 1), None, ring), length=512)
    assert_arithmetic(CpuFamily(1).open_default(plan, False))
