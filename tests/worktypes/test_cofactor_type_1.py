"""Residue type 1 of a cofactor C: 3^(C - 1) mod C."""

import math

import pytest

from prp.algorithms.pm1.stage1 import Stage1
from tests.support import (
    at_iteration,
    flip,
    hex64,
    result_lines,
    rewrite,
    run_cli,
    run_queue,
    write_work,
)

pytestmark = pytest.mark.quick


def line(p, *factors):
    return f'PRP=N/A,1,2,{p},-1,99,0,3,1,"{",".join(map(str, factors))}"'


def expected(p, *factors):
    cofactor = (2**p - 1) // math.prod(factors)
    return hex64(pow(3, cofactor - 1, cofactor))


@pytest.mark.parametrize(
    ("number", "status"),
    [((4133, 11173615097), "C"), ((1063, 1485761479), "P"), ((11, 23), "P"), ((11, 89), "P")],
)
def test_the_result_line(number, status):
    write_work(line(*number))
    assert run_queue("--proof", 2).status == 0
    (result,) = result_lines()
    assert (result["status"], result["res64"].lower()) == (status, expected(*number))
    assert (result["worktype"], result["residue-type"]) == ("PRP-3", 1) and "proof" not in result
    assert result["known-factors"] == [str(number[1])]


def test_it_survives_a_stop_a_fault_and_a_line_with_other_factors():
    write_work(line(397, 2383))
    run_queue("--stop-after", 100)
    assert run_cli("status", "--json", "--backend", "bigint").outcome["iteration"] == 100
    write_work(line(397, 2383, 6353))
    run_queue("--stop-after", 200)
    write_work(line(397, 2383))
    with at_iteration(250, rewrite(flip, "_x"), kinds=[Stage1]):
        outcome = run_queue("--json").outcome
    assert (outcome["resumed_from"], outcome["errors"]) == (100, 1)
    assert outcome["res64"] == expected(397, 2383)
