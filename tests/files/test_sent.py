"""What `prp status` says of results that AutoPrimeNet has or has not sent."""

from pathlib import Path

import pytest

from prp.files.gimps.sent import Receipt, keep_receipts
from tests.support import COMPOSITE, copy_fixture, run_cli, run_queue, write_work

pytestmark = pytest.mark.quick


def write_log(*messages):
    entries = (f"[MainThread 2026-12-31 05:50:24,001]  {message}\n" for message in messages)
    Path("autoprimenet.log").write_text("".join(entries), newline="\r\n")  # as on Windows


def test_status_gives_each_results_fate_and_the_totals():
    copy_fixture("joined-1")
    write_work(f"PRP={COMPOSITE}", name="worktodo-0.txt")
    Path("joined.json").unlink()
    run_queue("--proof", 2)
    rows = run_cli("status", "--json", "--recent", 5).outcomes
    assert {row["exponent"]: (row["sent"], row["credit"], row["refusal"]) for row in rows} == {
        9973: (True, 12.5, None),
        20011: (True, None, "No assignment: It was sent before"),
        COMPOSITE: (False, None, None),
    }
    out = run_cli("status").out
    assert all(cell in out for cell in ("yes, 12.5 GHz-days", "but refused", "not yet"))
    assert (
        "Sent to PrimeNet: 2 results. Credit: 12.50 GHz-days, for 1 result. Refused: 1 result. "
        "Not sent yet: 1 result and 1 proof."
    ) in out


def test_status_says_nothing_of_sending_in_a_folder_without_autoprimenet():
    write_work(f"PRP={COMPOSITE}")
    run_queue()
    assert run_cli("status", "--json", "--recent", 1).outcome["sent"] is None
    assert "Sent" not in run_cli("status").out


def test_each_answer_in_the_log_goes_to_its_own_result_and_is_kept():
    write_log(
        "DEBUG: Sending result: 'first'",
        "ERROR: PrimeNet error 3: Server busy",
        "INFO: processing: PRP result\nCPU credit is 250.125 GHz-days.",
        "DEBUG: Sending result: 'unanswered'",
        "INFO: Retry count exceeded.",
        "ERROR: PrimeNet error 40: No assignment",
        "DEBUG: Sending result: 'first'",
        "ERROR: PrimeNet error 40: No assignment",
        "DEBUG: Sending result: 'second'",
        "ERROR: PrimeNet error 47: Work no longer needed",
        "ERROR: A factor is known.",
        "DEBUG: Sending result: 'cut sho",
    )
    refusal = "Work no longer needed: A factor is known"
    assert keep_receipts(Path()) == [Receipt(credit=250.125), Receipt(refusal=refusal)]
    write_log("DEBUG: Sending result: 'second'", "INFO: CPU credit is 1 GHz-days.")
    assert keep_receipts(Path()) == []
