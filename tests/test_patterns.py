"""Numbers whose digits do not look random, which a transform alone cannot multiply."""

import math
import random
from itertools import pairwise

import gmpy2
import pytest

import prp
from prp.algorithms.blinding import Blinding
from prp.modulus import SpecialModulus
from prp.reference import BigintEngine
from prp.transform.plan import Plan, max_exponent
from prp.transform.rings import FP64, RINGS
from tests.support import each_ring_and_sign_on_the_cpu, in_the_sweep, result_lines

CPU = prp.Options(backend="cpu")


def patterned(rng, plan):
    """Give M // d, a run of ones, a repeated digit, or digits that are all as large as can be."""
    p, modulus = plan.exponent, plan.modulus.value
    starts = [plan.start_bit(j) for j in range(plan.length + 1)]
    kind = rng.randrange(4)
    if kind == 0:
        return modulus // rng.randrange(2, rng.choice([20, 1000]))
    if kind == 1:
        return (2 ** rng.randrange(p // 2, p) - 1 << rng.randrange(p)) % modulus
    if kind == 2:
        digit = rng.getrandbits(plan.small_bits - 1)
        return sum(digit << start for start in starts[:-1])
    signs = [1, *rng.choices((-1, 1), k=rng.choice([0, 1, 2, 3, 7, plan.length]))]
    largest = (2 ** (end - start - 1) - 1 << start for start, end in pairwise(starts))
    return sum(signs[j % len(signs)] * digit for j, digit in enumerate(largest)) % modulus


def assert_patterned_products(backend, ring, length, c, count, twos=0):
    """Take the top exponent that has so many factors of two, and no other in the length."""
    top = max_exponent(length, ring)
    p = next(p for p in range(top, 0, -1) if math.gcd(p, length) == 2**twos)
    plan, rng = Plan(SpecialModulus(p, c), length, ring), random.Random(p)
    m = prp.Modulus(f"2^{p}{c:+}", prp.Options(backend=backend, ring=ring.name, length=length))
    cases = []
    for _ in range(count):
        a, b = (gmpy2.mpz(patterned(rng, plan)) for _ in range(2))
        x, y = m(a), m(b)
        cases += [(x * x, a * a), (x * y, a * b), ((x - y).squared(2) * x**3, (a - b) ** 4 * a**3)]
    assert [int(residue) for residue, _ in cases] == [value % int(m) for _, value in cases]


@each_ring_and_sign_on_the_cpu
def test_patterned_products_on_the_cpu(ring, c):
    for twos in (0, 1, 8):
        assert_patterned_products("cpu", ring, 256, c, count=60, twos=twos)


@pytest.mark.parametrize("c", [-1, 1])
@pytest.mark.parametrize(("backend", "length"), [("oracle", 384), ("cpu", 9216)])
def test_patterned_products_in_doubles(backend, length, c):
    assert_patterned_products(backend, FP64, length, c, count=30)


@pytest.mark.parametrize(
    ("ring", "c"),
    [
        (FP64, -1),
        *(in_the_sweep(ring, -1) for ring in RINGS.values() if ring != FP64),
        *(in_the_sweep(ring, 1) for ring in RINGS.values()),
    ],
    ids=lambda it: getattr(it, "name", None),
)
def test_patterned_products_in_opencl(ring, c):
    assert_patterned_products("gpu", ring, 384, c, count=40)


@pytest.mark.parametrize(
    ("number", "ring", "divisors"),
    [
        ("2^16384-1", "auto", range(2, 400)),
        ("M11243", "auto", range(2, 400)),
        ("F14", "auto", range(2, 100)),
        ("2^1310720-1", "m31m61", (3, 5, 11, 17)),
    ],
)
def test_squares_of_m_over_d(number, ring, divisors):
    m = prp.Modulus(number, prp.Options(backend="cpu", ring=ring))
    modulus = gmpy2.mpz(int(m))
    for d in divisors:
        value = modulus // d
        assert int(m(value) * m(value)) == int(m(value).squared()) == value * value % modulus


def test_random_looking_operands_are_not_blinded(monkeypatch):
    def refuse(*_):
        pytest.fail("an operand was blinded")

    monkeypatch.setattr("prp.algorithms.blinding.Blinding.__init__", refuse)
    m, value = prp.Modulus(11243, CPU), random.Random(1).getrandbits(11243)
    assert m(value).squared(50) * 7 == pow(value, 2**50, int(m)) * 7


@pytest.mark.quick
def test_blinding_changes_no_product():
    engine, rng = BigintEngine(SpecialModulus(127, 1)), random.Random(1)
    a, b = rng.getrandbits(127), rng.getrandbits(127)
    x, blinding = engine.load(a), Blinding(engine)
    blinding.square(x, 3)
    assert engine.read(blinding.times(x, engine.load(b))) == a**8 * b % (2**127 + 1)


def test_the_last_residues_of_a_probable_prime_are_no_errors():
    """(2^120788 + 1) / 17 is a probable prime, and its last residues repeat every 8 bits."""
    result = prp.test("2^120788+1", CPU, factors=[17], proof=3)
    assert (result.status, result.errors) == ("P", 0) and result.proof
    assert result_lines()[0]["error-code"] == "00000000"
    modulus = 2**120788 + 1
    last = 3**16 + modulus // 17 * ((pow(3, 2**4, 17) - 3**16) * pow(modulus // 17, -1, 17) % 17)
    assert result.res64 == f"{last % 2**64:016x}"


@pytest.mark.parametrize("p", [5807, 10691, 11279, 14479])
def test_wagstaff_primes_and_their_proofs_meet_no_error(p):
    result = prp.test(f"W{p}", CPU, proof=2)
    assert (result.status, result.errors) == ("P", 0)
    assert prp.verify(result.proof, CPU).status == "P"
