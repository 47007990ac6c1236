"""Wagstaff numbers, Fermat numbers and other 2^n + 1.

The Wagstaff exponents are OEIS A000978. The Fermat residues are from `quick_history.txt` in
primesearch/cofact. All else comes from GMP.
"""

import random
from pathlib import Path

import gmpy2
import pytest

import prp
from prp.algorithms.proof import middles
from prp.algorithms.verdict import fermat_verdict
from prp.files.gimps.proof import write_proof
from prp.modulus import SpecialModulus
from prp.names import parse_number
from prp.reference import BigintEngine
from tests.support import (
    BIGINT,
    at_iteration,
    checkpoints,
    copy_fixture,
    flip,
    hex64,
    plus_one_residue,
    result_lines,
    rewrite,
    run_cli,
    run_queue,
    write_work,
)

WAGSTAFF_EXPONENTS = (
    *(3, 5, 7, 11, 13, 17, 19, 23, 31, 43, 61, 79, 101, 127, 167, 191, 199, 313, 347, 701),
    *(1709, 2617),
)
P = 4441  # W4441 is composite
CPU, GPU = prp.Options(backend="cpu"), prp.Options(backend="gpu")


@pytest.mark.quick
@pytest.mark.parametrize("c", [-1, 1])
def test_host_arithmetic(c):
    rng = random.Random(c)
    for n in (2, 3, 7, 8, 64, 101):
        modulus, value = SpecialModulus(n, c), 2**n + c
        edges = [k * value + side for k in (-2, -1, 0, 1, 2, value) for side in (-1, 0, 1)]
        for number in (*edges, *(rng.randint(-(value**3), value**3) for _ in range(50))):
            assert modulus.reduce(number) == number % value
            bits = rng.randint(-3 * n, 3 * n)
            assert modulus.rotate(number, bits) == number * pow(2, bits, value) % value
        assert value % modulus.threes == 0 and value // modulus.threes % 3


@pytest.mark.quick
@pytest.mark.parametrize(
    ("texts", "name", "exponent", "c"),
    [
        (["9941", "m9941", " M9941 ", "2^9941-1", 9941], "M9941", 9941, -1),
        (["W986191", "w986191", "(2^986191+1)/3"], "W986191", 986191, 1),
        (["F20", "f20", "2^1048576+1"], "F20", 2**20, 1),
        (["2^9973+1", "2**9973 + 1"], "2^9973+1", 9973, 1),
    ],
)
def test_names(texts, name, exponent, c):
    for modulus in map(parse_number, texts):
        assert (str(modulus), modulus.exponent, modulus.c) == (name, exponent, c)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        ("test W4", "such as 3 or 5"),
        ("bench W2", "Give a prime from 3"),
        ("test F-1", "F0 to F30"),
        ("check F31", "F0 to F30"),
        ("factor 2^0+1", "give n from 1"),
        ("tune 2^1200000001+1", "give n from 1"),
        ("test 2^7+3", "W986191, F20 or 2^9973+1"),
        ("test 29973+1", '"2^9973+1"'),
        ("test W29 --factors 7", "leave it out"),
        ("test F5 --factors 641,6700417", "no cofactor is left"),
        ("test W7 --ll", "Omit --ll"),
        ("export F14", "only for Mersenne numbers"),
    ],
)
def test_bad_input_gets_one_line(arguments, cure):
    ran = run_cli(*arguments.split())
    assert (ran.status, ran.err.count("\n")) == (2, 1) and cure in ran.err
    assert not list(Path().iterdir())


def test_exactly_the_known_wagstaff_exponents_pass():
    """Whole tests are run for all that pass, and for a sample of the rest."""
    primes = [p for p in range(3, 3000) if gmpy2.is_prime(p)]
    passing = [
        p
        for p in primes
        if fermat_verdict(SpecialModulus(p, 1), plus_one_residue(p, p), 3, lambda: 0)[0]
    ]
    assert tuple(passing) == WAGSTAFF_EXPONENTS
    for p in (*passing, *primes[::40]):
        result = prp.test(f"W{p}", CPU, folder=None)
        assert (result.is_prime, result.res64) == (p in passing, hex64(plus_one_residue(p, p)))


@pytest.mark.parametrize("n", range(1, 25))
def test_small_numbers_and_cofactors(n):
    """3 divides many of these, some several times."""
    value = 2**n + 1
    for factor in [d for d in range(1, min(value, 30)) if value % d == 0][:3]:
        result = prp.test(f"2^{n}+1", factors=[factor] if factor > 1 else [], folder=None)
        assert result.is_prime == gmpy2.is_prime(value // factor)
        assert result.res64 == hex64(plus_one_residue(n, n))


@pytest.mark.quick
def test_a_wagstaff_result():
    outcome = run_cli("test", "W9973", "--backend", "cpu", "--json").outcome
    assert (outcome["number"], outcome["exponent"], outcome["status"]) == ("W9973", 9973, "C")
    assert (outcome["res64"], outcome["residue_type"]) == ("edc3ec642480abd6", 5)
    (line,) = result_lines()
    assert [line[key] for key in ("k", "b", "n", "c", "known-factors")] == [1, 2, 9973, 1, ["3"]]
    assert "exponent" not in line and "shift-count" not in line
    assert "PRP-3 of W9973  composite" in run_cli("status", "W9973").out
    assert not run_cli("status", "M9973").out


@pytest.mark.parametrize("options", [CPU, GPU], ids=["cpu", "gpu"])
def test_pepins_residue(options):
    result = prp.test("F14", options, proof=3)
    assert (result.status, result.res64) == ("C", "e110b2df4898dfd7")
    assert result.pepin.res64 == "cc52bc3c94f9774a"
    assert result.pepin.selfridge_hurwitz == (15173315214, 1986493987, 0xC94F9774A)
    assert result_lines()[0]["pepin"]["res64"] == "CC52BC3C94F9774A"
    header = b"PRP PROOF\nVERSION=2\nHASHSIZE=64\nPOWER=3\nNUMBER=F14\n"
    assert Path(result.proof).read_bytes().startswith(header)
    assert Path(result.proof).stat().st_size == len(header) + 4 * 2048


@pytest.mark.quick
def test_fermat_primes_and_cofactors():
    """At power 4, the proof of F4 holds the residue 2^16, which does not fit its bytes."""
    assert [prp.test(f"F{m}", proof=4).status for m in range(7)] == list("PPPPPCC")
    assert prp.verify("proof-plus-one/F4-4.proof").status == "P"
    assert "F4 is prime (P)" in run_cli("test", "F4").out
    assert "F4  PRIME (P)" in run_cli("status", "F4").out
    assert "F0  PROBABLE PRIME (P)" in run_cli("status", "F0").out
    assert prp.test("F8", factors=[1238926361552897]).is_prime
    assert not prp.test("F9", factors=[2424833]).is_prime
    assert prp.verify("proof-plus-one/F5-4.proof", factors=[641]).status == "P"


def test_a_wagstaff_proof_and_a_forgery_that_only_3_reveals():
    path = Path(prp.test("W2617", CPU, proof=2).proof)
    data = path.read_bytes()
    assert path.name == "W2617-2.proof" and b"\nNUMBER=(2^2617+1)/3\n" in data
    shown = prp.verify(path, CPU)
    assert (shown.valid, shown.status, shown.number) == (True, "P", "W2617")

    modulus = SpecialModulus(2617, 1)
    final = (plus_one_residue(2617, 2617) + modulus.value // 3) % modulus.value
    values = middles(BigintEngine(modulus), final, 2617, 2, lambda k: plus_one_residue(2617, k))
    write_proof(path, modulus, ["3"], 2, [final, *values])
    assert not prp.verify(path, CPU).valid


@pytest.mark.parametrize("options", [CPU, GPU], ids=["cpu", "gpu"])
@pytest.mark.parametrize(
    ("iteration", "fault"),
    [
        *((k, rewrite(flip, "_x")) for k in (1, 20, 2000, P)),
        (1000, rewrite(lambda _: 0, "_x", "_product")),
        (1000, rewrite(flip, "_product")),
        (P, rewrite(lambda x: x + (2**P + 1) // 3, "_x")),
    ],
)
def test_faults_are_caught(options, iteration, fault):
    with at_iteration(iteration, fault):
        result = prp.test(f"W{P}", options, folder=None)
    assert (result.res64, result.errors) == (hex64(plus_one_residue(P, P)), 1)


def test_a_length_that_is_too_tight_is_left(monkeypatch):
    monkeypatch.setattr("prp.transform.rings.Ring.max_bits", lambda *_: 24)
    result = prp.test("W6133", CPU)
    assert result.res64 == hex64(plus_one_residue(6133, 6133)) and result.length > 256


def test_the_cross_check_and_the_checker():
    result = prp.test(f"W{P}", GPU, cross_check=True, shift=777)
    assert (result.res64, result.cross_checks) == (hex64(plus_one_residue(P, P)), 1)
    checked = prp.check(f"W{P}", CPU, iters=30)
    assert (checked.match, checked.number) == (True, f"W{P}")
    assert (
        checked.res64
        == prp.bench(f"2^{P}+1", CPU, iters=30).res64
        == hex64(plus_one_residue(P, 30))
    )


@pytest.mark.quick
def test_a_test_resumes_beside_that_of_the_mersenne_number():
    prp.test(P, BIGINT, iters=100)
    assert prp.test(f"W{P}", CPU, iters=1000).is_prime is None
    assert {(one.number, one.iteration) for one in prp.status()} == {
        (f"M{P}", 100),
        (f"W{P}", 1000),
    }
    result = prp.test(f"2^{P}+1", BIGINT, factors=[3])
    assert (result.number, result.resumed_from) == (f"W{P}", 1000)
    assert result.res64 == hex64(plus_one_residue(P, P)) and checkpoints()


@pytest.mark.quick
def test_a_checkpoint_in_format_3_resumes():
    copy_fixture("checkpoint-3")
    result = prp.test("F10", BIGINT)
    assert (result.resumed_from, result.res64) == (700, hex64(plus_one_residue(1024, 1024)))


@pytest.mark.quick
def test_work_lines():
    bad = ["PRP=1,2,101,1,0,0,3,4", "Cert=1,2,101,1,5", "Fermat,Test=31", "PRP=1,2,101,3"]
    write_work(
        'PRP=1,2,101,1,"3"',
        "PRP=N/A,1,2,103,+1,99,0,3,1",
        "Fermat,Test=4",
        'fermat, test=6,"274177"',
        'Pminus1=1,2,4096,1,1000,1000,"114689"',
        *bad,
    )
    ran = run_queue("--json")
    assert ran.status == 2 and Path("worktodo.txt").read_text().splitlines() == bad
    assert [(one["number"], one["status"]) for one in ran.outcomes] == [
        ("W101", "P"),
        ("2^103+1", "C"),
        ("F4", "P"),
        ("F6", "P"),
        ("F12", "F"),
    ]
    assert result_lines()[-1]["factors"] == ["26017793", "63766529"]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("name", "b1", "b2", "factors"),
    [
        ("F5", 5, 5, [641]),  # 5 * 2^7 + 1 needs the step 2^7
        ("W37", 24, 24, [1777]),
        ("W53", 2, 2, [107]),
        ("2^61+1", 2, 2, [3]),
        ("W61", 100, 1000, []),
    ],
)
def test_factoring(name, b1, b2, factors):
    assert prp.factor(name, b1=b1, b2=b2, folder=None).factors == list(map(str, factors))
