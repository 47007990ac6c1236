"""A fault in a GCD of P-1 is counted, and hides no factor."""

import itertools
import math
import random
from dataclasses import replace
from pathlib import Path

import pytest

import prp
from prp.algorithms.pm1 import gcd
from prp.algorithms.pm1.factors import Splitter
from prp.algorithms.pm1.gcd import MarkedPair, Multiple
from prp.errors import MismatchError
from prp.modulus import SpecialModulus
from prp.system.helper import Helper
from prp.worktypes.pm1 import stagegcd
from tests.support import BIGINT, result_lines, run_cli

pytestmark = pytest.mark.quick

P, FACTOR = 9239, 800633263  # GIMPS's vector: B1 = 100 and the prime 101
FAULTS = {
    "first operand": lambda a, b: math.gcd(a ^ 1 << 77, b),
    "second operand": lambda a, b: math.gcd(a, b ^ 1 << 77),
    "zeroed operand": lambda a, b: math.gcd(0, b),
    "answer": lambda a, b: math.gcd(a, b) ^ 4,
    "doubled": lambda a, b: 2 * math.gcd(a, b),
    "one": lambda a, b: 1,
    "zero": lambda a, b: 0,
}


def spoiling(nth, sound, faulty):
    calls = itertools.count()
    return lambda *arguments: (faulty if next(calls) == nth else sound)(*arguments)


def assert_found_after_one_error(b1=100):
    result = prp.factor(P, BIGINT, b1=b1, b2=200)
    assert (result.factors, result.errors) == ([str(FACTOR)], 1) and pow(2, P, FACTOR) == 1
    (line,) = result_lines()
    assert (line["errors"]["mismatch"], line["error-code"]) == (1, "00010000")


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(("b1", "nth"), [(101, 0), (100, 1)], ids=["stage 1", "stage 2"])
def test_a_spoilt_gcd_is_taken_again(monkeypatch, fault, b1, nth):
    monkeypatch.setattr(gcd, "take_gcd", spoiling(nth, math.gcd, FAULTS[fault]))
    assert_found_after_one_error(b1)


@pytest.mark.parametrize("parts", [[], [FACTOR + 2], [FACTOR, FACTOR]], ids=str)
def test_a_spoilt_split_is_done_again(monkeypatch, parts):
    monkeypatch.setattr(Splitter, "split", spoiling(1, Splitter.split, lambda *_: parts))
    assert_found_after_one_error()


def test_a_fault_on_the_way_to_a_helper(monkeypatch):
    def with_a_flipped_bit(work):
        pair, splitter = work.args
        return Helper(type(work)(work.func, replace(pair, multiple=pair.multiple ^ 8), splitter))

    monkeypatch.setattr(stagegcd, "INLINE_GCD_BITS", 0)
    monkeypatch.setattr(stagegcd, "Helper", spoiling(1, Helper, with_a_flipped_bit))
    assert_found_after_one_error()


def test_a_fault_on_the_way_back_from_a_helper(monkeypatch):
    monkeypatch.setattr(stagegcd, "INLINE_GCD_BITS", 0)
    monkeypatch.setattr(Helper, "result", spoiling(1, Helper.result, lambda _: (1, [])))
    assert_found_after_one_error()


def test_a_gcd_that_keeps_failing_gives_no_result_and_loses_no_work(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(gcd, "take_gcd", FAULTS["one"])
        ran = run_cli("factor", P, "--b1", 101, "--b2", 101, "--backend", "bigint")
    assert ran.status == 3 and "in each of 4 tries" in ran.err and not Path("results.txt").exists()
    result = prp.factor(P, BIGINT, b1=101, b2=101)
    assert (result.factors, result.errors) == ([str(FACTOR)], 4)
    assert result.resumed_from == result.iterations


def test_a_value_that_changes_while_it_waits_is_noticed():
    waiting = Multiple.of(FACTOR * 3**500)
    with pytest.raises(MismatchError):
        MarkedPair.of(replace(waiting, value=waiting.value ^ 1 << 300), SpecialModulus(P), 1)


def test_a_flipped_bit_at_any_step_of_euclids_algorithm_is_noticed():
    rng, number = random.Random(1), 2**1009 - 1
    for _ in range(300):
        value = rng.getrandbits(980) * 3454817
        pair = MarkedPair.of(Multiple.of(value), SpecialModulus(1009), 1)
        assert pair.unmarked(pair.gcd()) == math.gcd(value, number) > 1
        a, b = pair.multiple, pair.cofactor
        for _ in range(rng.randrange(450)):
            a, b = b, a % b
        with pytest.raises(MismatchError):
            pair.unmarked(math.gcd(a, b ^ 1 << rng.randrange(b.bit_length())))
