"""A stored outcome that was damaged is noticed, and the right result is given in its place."""

import json
import random
import shutil
from pathlib import Path
from unittest import mock

import pytest

import prp
from prp.files.outcome import read_outcome, write_outcome
from prp.worktypes import primality
from tests.support import (
    AID,
    BIGINT,
    copy_fixture,
    final_res64,
    result_lines,
    run_cli,
    run_queue,
    stage_2_by,
    write_work,
)

pytestmark = pytest.mark.quick

COMMANDS = {
    "0.1.0/undelivered-line": "run",
    "0.1.0/undelivered-cert": "run",
    "0.1.0/undelivered-test": "test 1063 --factors 1485761479",
    "0.1.0/undelivered-ll": "test 4441 --ll",
    "0.1.0/undelivered-factor": "factor 9239 --b1 100 --b2 200 --bits 20",
    "0.2.0/undelivered-fermat": "run",
}


def stored():
    (path,) = Path("checkpoints").glob("*/outcome.json")
    return path


def edit(old, new, count=-1):
    text = stored().read_text()
    assert old in text
    stored().write_text(text.replace(old, new, count))


def as_version_1():
    record = json.loads(stored().read_text())
    del record["sha256"], record["bounds_from_flags"], record["summary"]["composite_factors"]
    stored().write_text(json.dumps(record | {"version": 1}))


def keep_a_factor_of_m4133():
    write_work("Pminus1=1,2,4133,-1,23,2099")
    factors = run_queue("--json").outcome["factors"]
    assert factors and all(pow(2, 4133, int(factor)) == 1 for factor in factors)
    write_work(f"Pminus1={AID},1,2,4133,-1,23,2099")
    return factors, str(int(factors[-1]) + 2)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("places", [1, -1], ids=["once", "everywhere"])
def test_a_changed_digit_in_a_kept_factor(version, places):
    factors, false = keep_a_factor_of_m4133()
    if version == 1:
        as_version_1()
    edit(factors[-1], false, places)
    assert "outcome.json, which is damaged" in run_queue().err
    assert (result_lines()[-1]["aid"], result_lines()[-1]["factors"]) == (AID, factors)


def test_a_false_factor_under_a_good_checksum_is_not_delivered():
    factors, false = keep_a_factor_of_m4133()
    ended = stored().parent
    outcome = read_outcome(ended, prp.FactorResult, lambda *_: None)
    outcome.fields["factors"], outcome.result_line = [false], None
    write_outcome(ended.rename(ended.with_suffix("")), outcome)
    assert "a factor that does not divide M4133" in run_queue().err
    assert [line["factors"] for line in result_lines()] == [factors, factors]


def test_a_kept_factor_that_a_release_left_whole_is_split():
    factors = prp.factor(9973, BIGINT, b1=1000, b2=1000).factors
    as_version_1()
    record = json.loads(stored().read_text())
    record["summary"]["factors"] = [str(299191 * 7419913), *factors[2:]]
    stored().write_text(json.dumps(record | {"fields": {}, "result_line": "{}"}))
    assert prp.factor(9973, BIGINT, b1=1000, b2=1000).factors == factors
    assert "damaged" not in Path("prp.log").read_text()


@pytest.mark.parametrize(
    ("fixture", "old", "new", "places"),
    [
        (fixture, old, new, places)
        for fixture, old, new in [
            ("0.1.0/undelivered-line", '"C"', '"P"'),
            ("0.1.0/undelivered-line", "e276c52c", "e276c52d"),
            ("0.1.0/undelivered-line", "E276C52C", "E276C52D"),
            ("0.1.0/undelivered-line", "E3DA55DE", "E3DA55DF"),
            ("0.1.0/undelivered-line", '"residue-type": 1', '"residue-type": 3'),
            ("0.1.0/undelivered-line", '"exponent": 4441', '"exponent": 4447'),
            ("0.1.0/undelivered-cert", "a08a53d1", "a08a53d2"),
            ("0.1.0/undelivered-test", '"P"', '"C"'),
            ("0.1.0/undelivered-ll", '"C"', '"P"'),
            ("0.1.0/undelivered-factor", "800633263", "800633265"),
            ("0.1.0/undelivered-factor", '"F"', '"NF"'),
            ("0.2.0/undelivered-fermat", "28022031617", "28022031618"),
        ]
        for places in (1, -1)
    ],
)
def test_damage_to_an_outcome_of_a_release(fixture, old, new, places):
    copy_fixture(f"release-{fixture}")
    edit(old, new, places)
    with stage_2_by("pairing"):
        ran = run_cli(*COMMANDS[fixture].split(), "--backend", "bigint")
    assert ran.status == 0 and "outcome.json, which is damaged" in ran.err
    (line,), expected = result_lines(), json.loads(Path("expected.txt").read_text())
    may_differ = dict.fromkeys(["timestamp", "program", "fft-length", "d"])
    if "n" in expected:  # AutoPrimeNet is no longer offered a result of 2^n + 1
        del expected["file-layout"]
    assert line | may_differ == expected | may_differ


def test_damage_to_the_result_line_of_a_release():
    copy_fixture("release-0.2.0/extension")
    edit('\\"b1\\":60', '\\"b1\\":90')
    assert "its result line differs" in run_queue().err


def test_an_outcome_in_version_2_is_delivered():
    copy_fixture("outcome-2")
    ran = run_queue("--json")
    assert "WARNING" not in ran.err and ran.outcome["backend"] == "oracle"
    assert [(line["aid"], line["res64"].lower()) for line in result_lines()] == [
        (AID, final_res64(1277))
    ]


def test_no_flipped_bit_in_an_outcome_changes_the_result():
    copy_fixture("outcome-2")
    shutil.copytree(".", "sound")
    path, rng = stored(), random.Random(1)
    data = path.read_bytes()
    version = data.index(b'"version": 2') + len(b'"version": ')
    edits = [(version, 3), *((rng.randrange(len(data)), 1 << rng.randrange(7)) for _ in range(60))]
    for nth, (at, bits) in enumerate(edits):
        folder = shutil.copytree("sound", Path(f"edit-{nth}"))
        damaged = data[:at] + bytes([data[at] ^ bits]) + data[at + 1 :]
        (folder / path).write_bytes(damaged)
        ran = run_queue("--dir", folder)
        (line,) = result_lines(folder)
        assert (line["status"], line["res64"].lower(), line["aid"]) == ("C", final_res64(1277), AID)
        if "which is damaged" not in ran.err:
            assert json.loads(damaged) | {"version": 2} == json.loads(data)


def test_a_result_that_is_damaged_as_it_is_stored_is_not_announced():
    def write_badly(folder, outcome):
        write_outcome(folder, outcome)
        edit('"C"', '"P"')

    with mock.patch.object(primality, "write_outcome", write_badly):
        ran = run_cli("test", 1277, "--backend", "bigint")
    assert (ran.status, ran.out) == (4, "") and not Path("results.txt").exists()
    assert prp.test(1277, BIGINT).resumed_from == 1277 and result_lines()[0]["status"] == "C"
