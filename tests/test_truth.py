"""A result's truth is its verdict, and a cofactor's verdict is that of big integers."""

import math
import random
from dataclasses import replace
from pathlib import Path

import gmpy2
import pytest

import prp
from prp.algorithms.verdict import fermat_verdict
from prp.modulus import SpecialModulus
from tests.support import BIGINT, hex64, plus_one_residue, result_lines, run_queue, write_work

pytestmark = pytest.mark.quick


@pytest.mark.parametrize("ll", [False, True])
@pytest.mark.parametrize("p", [11, 13, 1277, 1279, 9949])
def test_a_test_is_true_for_a_prime(p, ll):
    assert bool(prp.test(p, BIGINT, ll=ll, folder=None)) == gmpy2.is_prime(2**p - 1)


def test_an_unfinished_test_is_neither_true_nor_false():
    result = prp.test(1279, BIGINT, iters=100)
    with pytest.raises(prp.PrpError, match="stopped at iteration 100"):
        bool(result)
    assert result.is_prime is None


def test_a_factor_result_is_true_if_it_has_a_factor():
    assert prp.factor(11, b1=100, b2=100) and not prp.factor(13, b1=100, b2=100)


def test_a_verification_is_true_for_a_valid_proof_even_of_a_composite():
    path = Path(prp.test(1277, BIGINT, proof=2).proof)
    assert prp.verify(path, BIGINT)
    data = path.read_bytes()
    path.write_bytes(data[:-20] + bytes([data[-20] ^ 1]) + data[-19:])
    assert not prp.verify(path, BIGINT)


def test_a_check_is_true_for_a_match():
    result = prp.check(1279, prp.Options(backend="oracle"), iters=1)
    assert result and not replace(result, match=False)


def test_the_queue_takes_a_false_result_for_a_result():
    """If it took one for none, it would say that there is no work, and not read the file again."""
    write_work("B1=3,B2=3;PRP=1277")
    ran = run_queue("--json")
    assert [outcome["status"] for outcome in ran.outcomes] == ["NF", "C"]
    write_work("PRP=1279", "PRP=7")
    assert run_queue("--json", "--stop-after", 100).outcome["status"] == "stopped"


@pytest.mark.parametrize(
    ("n", "factors"),
    [
        (50, [5, 5, 2175126601]),  # 5 * 41 * 101 is left
        (50, [5, 5, 41, 101, 2175126601]),  # 5 is left
        (50, [5, 41, 101, 2175126601]),  # 25 is left
        (10, [5, 41]),
    ],
)
def test_a_cofactor_that_shares_a_prime_with_the_known_factors(n, factors):
    cofactor = (2**n + 1) // math.prod(factors)
    expected = ("P" if gmpy2.is_prime(cofactor) else "C", hex64(plus_one_residue(n, n)))
    result = prp.test(f"2^{n}+1", factors=factors)
    assert (result.status, result.res64) == expected and result_lines()[0]["status"] == expected[0]
    proof = prp.test(f"2^{n}+1", factors=factors[:1], proof=1).proof
    verified = prp.verify(proof, factors=factors)
    assert (verified.status, verified.res64) == expected
    assert sorted(map(int, verified.known_factors)) == factors


def small_prime_factors(number):
    for q in filter(gmpy2.is_prime, range(3, 3000)):
        while number % q == 0:
            number //= q
            yield q


def test_no_choice_of_known_factors_makes_a_repeated_prime_pass():
    rng, tried = random.Random(1), 0
    for n in range(3, 160):
        primes = list(small_prime_factors(2**n + 1))
        parts = [*primes, (2**n + 1) // math.prod(primes)]
        for _ in range(40):
            known = math.prod(part for part in parts if rng.random() < 0.7)
            cofactor = (2**n + 1) // known
            if math.gcd(cofactor, known) > 1:
                passed, _ = fermat_verdict(
                    SpecialModulus(n, 1), plus_one_residue(n, n), known, list
                )
                assert passed == gmpy2.is_prime(cofactor), (n, known)
                tried += 1
    assert tried > 300
