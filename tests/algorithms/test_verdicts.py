"""Whole tests, from the first iteration to the result line."""

import gmpy2
import pytest

import prp
from tests.support import (
    COMPOSITE,
    PRIME,
    final_res64,
    hex64,
    in_the_sweep,
    ll_residue,
    prp_residue,
    result_lines,
)

MERSENNE_EXPONENTS = {2, 3, 5, 7, 13, 17, 19, 31, 61, 89, 107, 127, 521, 607, 1279, 2203, 2281}
MERSENNE_EXPONENTS |= {3217, 4253, 4423, 9689, 9941, 11213, 19937, 21701, 23209, 44497}
both_tests = pytest.mark.parametrize("ll", [False, True], ids=["prp", "ll"])


def assert_verdict(p, backend, ll):
    result = prp.test(p, prp.Options(backend=backend), ll=ll)
    line = result_lines()[-1]
    assert line["status"] == result.status == ("P" if p in MERSENNE_EXPONENTS else "C")
    assert (line["exponent"], line["worktype"]) == (p, "LL" if ll else "PRP-3")
    expected = hex64(not ll) if p in MERSENNE_EXPONENTS and p > 2 else final_res64(p, ll)
    assert line["res64"].lower() == result.res64 == expected
    assert (line["error-code"], result.errors) == ("00000000", 0)
    assert result.backend == (backend if p >= 1000 else "bigint")


@both_tests
@pytest.mark.quick
def test_every_small_exponent(ll):
    for p in filter(gmpy2.is_prime, range(2, 620)):
        assert_verdict(p, "bigint", ll)


@both_tests
def test_every_class_of_exponent_mod_64_on_the_cpu(ll):
    by_class = {(p % 64, p % 6): p for p in range(4000, 1000, -1) if gmpy2.is_prime(p)}
    assert len(by_class) == 64
    for p in by_class.values():
        assert_verdict(p, "cpu", ll)


@both_tests
def test_known_primes_on_the_cpu(ll):
    for p in sorted(MERSENNE_EXPONENTS):
        assert_verdict(p, "cpu", ll)


@both_tests
@pytest.mark.parametrize("p", [61, PRIME, COMPOSITE, in_the_sweep(9941)])
def test_on_opencl(p, ll):
    assert_verdict(p, "gpu", ll)


def test_a_published_result():
    """Prime95 reported this for M110527."""
    prp.test(110527, prp.Options(backend="cpu"))
    (line,) = result_lines()
    assert (line["status"], line["res64"], line["residue-type"]) == ("C", "E95075F756DD7BEB", 1)
    assert line["res2048"].startswith("E5E2DB84978E0355") and len(line["res2048"]) == 512


@both_tests
@pytest.mark.parametrize("backend", ["bigint", "cpu", "gpu"])
def test_the_shift_does_not_change_the_residue(backend, ll):
    p = COMPOSITE
    for shift in (0, 1, 1234, p - 1):
        result = prp.test(p, prp.Options(backend=backend), ll=ll, shift=shift)
        assert result.res64 == final_res64(p, ll)
        assert result_lines()[-1]["shift-count"] == shift * 2**result.iterations % p


def test_ll_takes_a_random_shift():
    for _ in range(4):
        prp.test(COMPOSITE, prp.Options(backend="bigint"), ll=True)
    assert len({line["shift-count"] for line in result_lines()}) > 1


@both_tests
@pytest.mark.quick
def test_any_engine_and_length_resumes_at_any_iteration(ll):
    p, done = COMPOSITE, 0
    for iterations, options in (
        (0, {"backend": "cpu"}),
        (1, {"backend": "gpu"}),
        (19, {"backend": "bigint"}),
        (20, {"backend": "cpu", "length": "1K"}),
        (21, {"backend": "gpu"}),
        (p - 3, {"backend": "cpu", "threads": 2}),
    ):
        result = prp.test(p, prp.Options(**options), ll=ll, iters=iterations)
        assert (result.status, result.iterations, result.errors) == ("stopped", iterations, 0)
        assert result.res64 == hex64((ll_residue if ll else prp_residue)(p, iterations))
        assert result.resumed_from == done
        done = iterations
    assert prp.test(p, ll=ll, iters=10 * p).res64 == final_res64(p, ll)
    assert len(result_lines()) == 1


def test_an_earlier_iteration_costs_no_later_checkpoint():
    prp.test(COMPOSITE, iters=4000)
    assert prp.test(COMPOSITE, iters=50).res64 == hex64(prp_residue(COMPOSITE, 50))
    assert prp.test(COMPOSITE).resumed_from == 4000
