"""Plans, digits, tables and big-integer helpers."""

import itertools
import math
import random

import gmpy2
import numpy as np
import pytest

from prp.diagnostics import startup
from prp.errors import InputError
from prp.modulus import MAX_EXPONENT, SpecialModulus
from prp.reference import BigintEngine
from prp.transform.digits import from_digits, to_digits
from prp.transform.fields import FP64
from prp.transform.plan import Plan, choose_plan, lengths, max_exponent, nearby_plans
from prp.units import format_length, parse_length
from tests.support import assert_arithmetic

pytestmark = pytest.mark.quick


def random_plans(count):
    rng = random.Random(1)
    for length in rng.choices(lengths()[:24], k=count):
        yield Plan(SpecialModulus(rng.randint(3 * length, max_exponent(length))), length), rng


def test_lengths_are_close_and_cover_every_exponent():
    for shorter, longer in itertools.pairwise(lengths()):
        assert shorter < longer <= 1.125 * shorter
        assert choose_plan(SpecialModulus(max_exponent(shorter))).length == shorter
        assert choose_plan(SpecialModulus(max_exponent(shorter) + 1)).length == longer
    assert choose_plan(SpecialModulus(MAX_EXPONENT)).longer().longer()


def test_the_cpu_has_twenty_lengths_an_octave_and_picks_among_those_that_fit():
    assert sum(2**22 <= n < 2**23 for n in lengths(fine=True)) == 20
    for p in random.Random(1).sample(range(300_000, 300_000_000), 20):
        plans = nearby_plans(choose_plan(SpecialModulus(p)))
        assert choose_plan(SpecialModulus(p)) in plans
        assert all(choose_plan(SpecialModulus(p), plan.length) == plan for plan in plans)


def test_lengths_are_written_and_read_alike():
    assert [parse_length(format_length(n)) for n in lengths(fine=True)] == list(lengths(fine=True))
    assert parse_length("7.5m") == 7864320
    for text in ("", "M", "1.3", "-4K", "1e6", "7,5M", "\uff14K"):
        with pytest.raises(InputError):
            parse_length(text)


def test_digits_are_balanced_and_add_up():
    for plan, rng in random_plans(40):
        modulus = 2**plan.exponent - 1
        starts = [-(-plan.exponent * j // plan.length) for j in range(plan.length + 1)]
        for value in (
            0,
            1,
            modulus - 1,
            modulus,
            2 ** (plan.exponent - 1),
            rng.getrandbits(plan.exponent),
        ):
            digits = to_digits(value, plan)
            total = sum(int(digit) << start for digit, start in zip(digits, starts, strict=False))
            assert total % modulus == value % modulus == from_digits(digits, plan)
            assert (np.abs(digits) <= 2 ** (np.diff(starts) - 1)).all()


def test_digits_of_any_size_add_up():
    for plan, rng in random_plans(10):
        sums = [rng.randint(-(2**52), 2**52) for _ in range(plan.length)]
        total = sum(digit << -(-plan.exponent * j // plan.length) for j, digit in enumerate(sums))
        assert from_digits(np.array(sums), plan) == total % (2**plan.exponent - 1)


@pytest.mark.parametrize("order", [1, 2, 4, 13, 1920, 15 << 18])
def test_roots_are_all_but_correctly_rounded(order):
    exponents = [0, order // 4, order // 2, *random.Random(order).choices(range(order), k=50)]
    with gmpy2.context(precision=100):
        for e, parts in zip(exponents, FP64.roots(order, exponents).tolist(), strict=True):
            root = gmpy2.root_of_unity(order, -e % order)
            for part, exact in zip(parts, (root.real, root.imag), strict=True):
                assert abs(part - exact) <= math.ulp(part) / 2 + 2**-59


def test_big_integer_helpers():
    rng = random.Random(2)
    for p in (3, 5, 61, 521, 1279):
        modulus = 2**p - 1
        for value in (0, modulus, -modulus, -1, *(rng.getrandbits(3 * p) - 4**p for _ in range(9))):
            residue, bits = value % modulus, rng.randint(-2 * p, 2 * p)
            assert SpecialModulus(p).reduce(value) == residue
            assert (
                SpecialModulus(p).rotate(residue, bits) == residue * pow(2, bits, modulus) % modulus
            )
            assert SpecialModulus(p).divide(residue, 9) == residue * pow(9, -1, modulus) % modulus


def test_the_known_answer_divisor_divides_no_mersenne_number_in_range():
    assert gmpy2.is_prime(startup._DIVISOR) and gmpy2.is_prime(startup._DIVISOR // 2)


def test_the_reference_engine():
    for p in (2, 3, 61, 1279):
        assert_arithmetic(BigintEngine(SpecialModulus(p)), seed=p)
