"""Work folders that releases left half done.

Their expected.txt is the result line that the same release gave when it went on itself.
"""

import json
from pathlib import Path

import pytest

import prp
from tests.support import (
    BIGINT,
    COMPOSITE,
    copy_fixture,
    final_res64,
    hex64,
    plus_one_residue,
    proof_holds,
    prp_residue,
    result_lines,
    run_cli,
    run_queue,
    stage_2_by,
)

pytestmark = pytest.mark.quick

P = COMPOSITE


def finish(fixture, command="run", release="0.1.0"):
    """Give the outcome, having checked that there is one result line, and the release's own."""
    copy_fixture(f"release-{release}/{fixture}")
    ran = run_cli(*command.split(), "--backend", "bigint", "--json")
    assert ran.status == 0 and "WARNING" not in ran.err
    (line,) = result_lines()
    expected = json.loads(Path("expected.txt").read_text())
    may_differ = dict.fromkeys(["timestamp", "program", "fft-length", "d"])  # 0.1.0 gave no d
    if "n" in expected:  # AutoPrimeNet is no longer offered a result of 2^n + 1
        del expected["file-layout"]
    assert line | may_differ == expected | may_differ
    if command == "run":
        assert not Path("worktodo.txt").read_bytes()
    return ran.outcome


def test_a_prp_test_goes_on_with_its_proof():
    outcome = finish("prp")
    assert (outcome["resumed_from"], outcome["res64"]) == (2500, final_res64(P))
    assert proof_holds(f"proof/{P}-2.proof")


def test_an_ll_test_goes_on():
    outcome = finish("ll")
    assert (outcome["resumed_from"], outcome["res64"]) == (2500, final_res64(P, ll=True))


def test_stage_1_goes_on():
    with stage_2_by("pairing"):
        assert finish("stage1")["factors"] == ["800633263"]
    assert "Resuming M9239 stage 1 from iteration 70." in Path("prp.log").read_text()


def test_stage_2_goes_on():
    """The factor needs the prime 107, so only the saved product can reveal it."""
    with stage_2_by("pairing"):
        outcome = finish("stage2")
    assert (outcome["resumed_from"], outcome["factors"]) == (137, ["4585110287"])


def test_stage_2_goes_on_with_a_polynomial():
    copy_fixture("release-0.1.0/stage2")
    with stage_2_by("polynomial"):
        ran = run_cli("run", "--backend", "bigint", "--json")
    assert "a polynomial" in ran.err and ran.outcome["b2"] >= 5000
    assert (ran.outcome["resumed_from"], ran.outcome["factors"]) == (137, ["4585110287"])


@pytest.mark.parametrize(
    ("fixture", "command", "key", "value"),
    [
        ("line", "run", "res64", final_res64(P)),
        ("cert", "run", "res64", hex64(prp_residue(P, 100))),
        ("test", "test 1063 --factors 1485761479", "res64", final_res64(1063)),
        ("ll", f"test {P} --ll", "res64", final_res64(P, ll=True)),
        ("factor", "factor 9239 --b1 100 --b2 200 --bits 20", "factors", ["800633263"]),
    ],
    ids=["line", "cert", "test", "ll", "factor"],
)
def test_an_undelivered_result_is_delivered_and_not_computed_again(fixture, command, key, value):
    outcome = finish(f"undelivered-{fixture}", command)
    assert outcome[key] == value
    assert outcome["backend"] == "cpu"  # the release's run, since this one has big integers
    assert (outcome["cross_checks"], outcome["last_cross_check"]) == (0, None)
    if fixture == "line":
        assert proof_holds(f"proof/{P}-1.proof")


def pepin_res64(m):
    return hex64(plus_one_residue(2**m, 2**m - 1))


def test_a_wagstaff_test_goes_on_with_its_proof():
    outcome = finish("wagstaff", release="0.2.0")
    assert (outcome["resumed_from"], outcome["res64"]) == (2500, hex64(plus_one_residue(P, P)))
    assert prp.verify(f"proof-plus-one/W{P}-2.proof", BIGINT).res64 == outcome["res64"]


def test_a_fermat_test_goes_on():
    outcome = finish("fermat", release="0.2.0")
    assert (outcome["resumed_from"], outcome["pepin"]["res64"]) == (2500, pepin_res64(12))


def test_an_undelivered_fermat_result_is_delivered_and_not_computed_again():
    outcome = finish("undelivered-fermat", release="0.2.0")
    assert (outcome["backend"], outcome["pepin"]["res64"]) == ("cpu", pepin_res64(10))


def test_an_extension_of_stage_1_goes_on():
    outcome = finish("extension", release="0.2.0")
    assert (outcome["resumed_from"], outcome["factors"]) == (30, ["800633263"])


@pytest.mark.parametrize("method", ["pairing", "polynomial"])
def test_a_polynomial_stage_2_goes_on(method):
    """The factor needs the prime 947, which the saved product has already covered."""
    copy_fixture("release-0.2.0/polynomial")
    with stage_2_by(method):
        outcome = run_queue("--json").outcome
    assert (outcome["resumed_from"], outcome["factors"]) == (1921, ["70654512767"])
    assert outcome["b2"] >= 4000


@pytest.mark.parametrize("method", ["pairing", "polynomial"])
def test_a_stage_2_on_a_shortcut_goes_on(method):
    """The factor needs the prime 107, which was skipped. Its multiple 107 * 7^2 lies ahead."""
    copy_fixture("release-0.3.0/shortcut")
    with stage_2_by(method):
        outcome = run_queue("--json", "--memory", "1M").outcome
    assert outcome["resumed_from"] == 3000 and "4585110287" in outcome["factors"]
