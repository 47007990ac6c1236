"""The JSON records: one of the wrong shape is ignored with a message, and costs no result."""

import json
from pathlib import Path

import pytest

from tests.support import COMPOSITE, copy_fixture, final_res64, result_lines, run_cli, run_queue

pytestmark = pytest.mark.quick

P = COMPOSITE
TASK = Path(f"checkpoints/M{P}-prp")
UNDELIVERED = "release-0.1.0/undelivered-line"


def change_record(path, **changes):
    record = json.loads(path.read_text()) if path.exists() else {"version": 1}
    path.write_text(json.dumps(record | changes))


def assert_ignored_and_finished(name):
    status, run = run_cli("status"), run_queue()
    assert (status.status, run.status) == (0, 0)
    assert f"{name}, which is damaged" in status.err + run.err
    assert [line["res64"].lower() for line in result_lines()] == [final_res64(P)]


@pytest.mark.parametrize(
    "changes",
    [
        {"summary": {}},
        {"fields": []},
        *({"results": name} for name in ("", ".", "a/..", "\ud800")),
        {"result_line": "\ud800"},
        {"leftovers": [None]},
        {"leftovers": ["."]},
        {"results_size": -1},
        {"version": "1"},
    ],
    ids=ascii,
)
def test_a_damaged_outcome_is_computed_again_from_the_last_checkpoint(changes):
    copy_fixture(UNDELIVERED)
    change_record(TASK / "outcome.json", **changes)
    assert_ignored_and_finished("outcome.json")


def test_an_outcome_with_nothing_in_it():
    copy_fixture(UNDELIVERED)
    record = '{"version":1,"task":"x","summary":{},"fields":{},"results":"results.txt"}'
    (TASK / "outcome.json").write_text(record)
    assert_ignored_and_finished("outcome.json")


@pytest.mark.parametrize("changes", [{"status": "X"}, {"errors": "1"}, {"known_factors": [7]}])
def test_the_summary_inside_an_outcome_is_checked_too(changes):
    copy_fixture(UNDELIVERED)
    summary = json.loads((TASK / "outcome.json").read_text())["summary"]
    change_record(TASK / "outcome.json", summary=summary | changes)
    assert_ignored_and_finished("outcome.json")


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("progress.json", {"time": None}),
        ("progress.json", {"ms_per_iter": float("nan")}),
        ("progress.json", {"iteration": 10**400}),
        ("recovery.json", {"errors": {"gerbicz": "2"}, "length": 0, "safe_on": None}),
        ("crosschecks.json", {"count": 1, "last": 1e300}),
        ("residues/power.json", {"power": [2]}),
        ("../workers.json", {"host": "box", "pid": 1, "time": 0, "workers": [{"worker": 0}]}),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_record_of_the_wrong_shape(name, changes):
    copy_fixture("release-0.1.0/prp")
    change_record(TASK / name, **changes)
    assert_ignored_and_finished(Path(name).name)


@pytest.mark.parametrize(
    "content", [b"", b"[]", b"\xff{", b"[" * 100_000], ids=["empty", "list", "binary", "deep"]
)
def test_a_file_that_is_no_record(content):
    copy_fixture(UNDELIVERED)
    (TASK / "outcome.json").write_bytes(content)
    assert_ignored_and_finished("outcome.json")
