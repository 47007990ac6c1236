"""What a terminal shows without -v: the news, warnings, and the verdict in words."""

import re
from pathlib import Path
from unittest import mock

import gmpy2
import pytest

from prp.cli import display, verdict
from prp.modulus import SpecialModulus
from tests.support import (
    COMPOSITE,
    at_iteration,
    flip,
    hex64,
    ll_residue,
    prp_residue,
    rewrite,
    run_cli,
    run_queue,
    write_work,
)

pytestmark = pytest.mark.quick


def quietly(*arguments):
    return run_cli(*arguments, "--backend", "bigint", verbose=False)


def test_a_first_test_takes_six_lines_at_most_and_the_log_has_the_rest():
    run_cli("test", 9941, "--iters", 1, "--dir", "warm-up")
    ran = run_cli("test", 9941, verbose=False)
    shown = ran.err + ran.out
    assert len(shown.splitlines()) <= 6 and shown.count("res64") == 1
    assert "It has 2,993 digits, and is a known Mersenne prime." in ran.out
    for detail in ("runs on", "checked at iteration"):
        assert detail in Path("prp.log").read_text() and detail not in shown


@pytest.mark.parametrize(
    ("command", "config"),
    [
        ("test 1277 -v", ""),
        ("test -v 1277", ""),
        ("-v test 1277", ""),
        ("--verbose test 1277", ""),
        ("test 1277 --verbose", ""),
        ("-v -prp 1277", ""),
        ("-prp 1277 -verbose 2", ""),
        ("test 1277", "-v"),
        ("-prp 1277", "-verbose 1 -user me"),
    ],
)
def test_each_way_to_ask_for_the_detail(command, config):
    Path("config.txt").write_text(config)
    ran = quietly(*command.split())
    assert ran.status == 0 and "M1277 is composite" in ran.out
    assert "checked at iteration" in ran.err and "ignored" not in ran.err


def test_news_and_warnings_show_without_it():
    stopped = quietly("test", COMPOSITE, "--iters", 1000, "--log", 700, "-yield")
    assert f"at iteration 700: res64 {hex64(prp_residue(COMPOSITE, 700))}" in stopped.err
    assert "The work is saved" in stopped.err and "-yield" in stopped.err
    assert "digits" not in stopped.out
    with at_iteration(2000, rewrite(flip, "_x")):
        resumed = quietly("test", COMPOSITE)
    assert "from iteration 1000" in resumed.err and "WARNING" in resumed.err


def test_a_redirected_run_keeps_its_dated_progress(monkeypatch):
    monkeypatch.setattr(display, "_FIRST_LINE_SECONDS", 0)
    assert re.search(r"^\d{4}-.* left, ends ", quietly("test", COMPOSITE).err, re.MULTILINE)


def test_a_queue_with_both_stages_and_a_proof_shows_no_detail():
    write_work(f"B1=100,B2=2000;PRP=1,2,{COMPOSITE - 18},-1,20,1")
    ran = run_queue("--proof", 2, verbose=False)
    assert "no factor" in ran.out and "known Mersenne prime" in ran.out
    assert not re.search(r"res64|buffers|status|runs on", ran.err)


@pytest.mark.parametrize(
    ("arguments", "value"),
    [
        ([1277], 2**1277 - 1),
        ([11, "--factors", 23], 89),
        (["W43"], (2**43 + 1) // 3),
        (["F10"], 2**1024 + 1),
        ([COMPOSITE, "--ll"], 2**COMPOSITE - 1),
    ],
    ids=["composite", "cofactor", "wagstaff", "fermat", "ll"],
)
def test_any_other_number_gets_only_its_size(arguments, value):
    assert quietly("test", *arguments).out.endswith(f"\nIt has {len(str(value)):,} digits.\n")


def test_digits_are_counted_exactly():
    for n in range(2, 700):
        for c in (-1, 1):
            assert verdict.decimal_digits(SpecialModulus(n, c), []) == len(str(2**n + c))
        if n % 2:
            assert verdict.decimal_digits(SpecialModulus(n, 1), ["3"]) == len(str((2**n + 1) // 3))
    assert verdict.decimal_digits(SpecialModulus(136279841), []) == 41_024_320  # as GIMPS announced


def test_the_list_of_known_primes_begins_as_lucas_lehmer_says():
    found = [p for p in range(3, 2300) if gmpy2.is_prime(p) and ll_residue(p, p - 2) == 0]
    assert [p for p in verdict.KNOWN_PRIME_EXPONENTS if p < 2300] == [2, *found]
    assert all(map(gmpy2.is_prime, verdict.KNOWN_PRIME_EXPONENTS))


def test_a_verdict_that_contradicts_the_list_says_so():
    with mock.patch.object(verdict, "KNOWN_PRIME_EXPONENTS", (1277,)):
        assert "is NOT among" in quietly("test", 1279).out
        assert "this result is WRONG" in quietly("test", 1277).out
