"""`prp status` as a table, of a short queue or of the head of a long one."""

import json
import re
from pathlib import Path
from unittest import mock

import gmpy2
import pytest
from rich.cells import cell_len

import prp
from prp.files.foreign.finding import find_savefiles
from prp.files.heartbeat import HeartbeatWriter
from prp.overview import report
from prp.queue.cluster.workers import Worker, write_workers
from tests.support import COMPOSITE, run_cli, run_queue, write_work

pytestmark = pytest.mark.quick

PRIMES = [p for p in range(101, 500) if gmpy2.is_prime(p)]


def cells(table):
    """Cut each row where the headings begin. A heading on the right of its column has none."""
    heading, *rows = table.splitlines()
    starts = [match.start() for match in re.finditer(r"(?<=  )\S|^\S", heading)]
    return [
        [row[a:b].strip() for a, b in zip(starts, [*starts[1:], None], strict=True)] for row in rows
    ]


def exponents_shown(*flags):
    return [int(p) for p in re.findall(r"^[\w -]+ of M(\d+) ", run_cli("status", *flags).out, re.M)]


def test_results_and_tasks_line_up_under_their_headings():
    write_work("B1=100,B2=2000;Pfactor=4423", "Pminus1=1,2,1279,-1,50,50", "Test=7")
    run_queue()
    write_work("PRP=13", f"Test={COMPOSITE}")
    results, tasks = run_cli("status").out.split("\n\n")
    (b2,) = [row["b2"] for row in run_cli("status", "--json", "--recent", 3).outcomes[:1]]
    assert b2 >= 2000 and [row[1:] for row in cells(results)] == [
        ["P-1 of M4423", f"no factor (NF) with B1 = 100 and B2 = {b2}"],
        ["P-1 of M1279", "no factor (NF) with B1 = 50"],
        ["LL of M7", "PRIME (P), res64 0000000000000000"],
    ]
    assert [row[:2] for row in cells(tasks)] == [
        ["PRP test of M13", "waiting"],
        [f"LL test of M{COMPOSITE}", "waiting"],
    ]


def test_the_bounds_in_a_result_of_gpuowl_show_too():
    fields = {"status": "NF", "exponent": "4423", "worktype": "PM1", "B1": "500", "B2": "9000"}
    write_work(json.dumps(fields | {"timestamp": "2026-01-01 12:00:00"}), name="results.txt")
    assert "no factor (NF) with B1 = 500 and B2 = 9000" in run_cli("status").out


def test_names_stay_text_and_wide_letters_keep_the_columns():
    Path("checkpoints").mkdir()
    names = ["李李", "[bold]x[/]", "a\x1b[2J\nb", "x" * 500]
    write_workers(Path(), [Worker(name, "host", "the CPU", "idle", None) for name in names])
    text = run_cli("status").out
    rows = text.splitlines()[1:]
    assert "[bold]x[/]" in text and "\x1b" not in text and len(rows) == len(names)
    assert len({cell_len(row) for row in rows}) == 1 and len(rows[0]) < 80


def test_stage_2_shows_a_bound_and_no_speed():
    write_work(f"Pfactor={COMPOSITE}")
    folder = Path(f"checkpoints/M{COMPOSITE}-pm1")
    folder.mkdir(parents=True)
    heartbeat = HeartbeatWriter(folder, "P-1", "the CPU", line=None)
    with heartbeat.running():
        heartbeat.update("stage 2", 28_000, 100_000, 100.0)
        text = run_cli("status").out
    assert "running  stage 2  bound 28000  28.00%" in text and "iter" not in text


def test_refused_lines_do_not_crowd_out_the_rest():
    write_work(*(f"ECM2=1,2,{p},-1,50000,0,10" for p in PRIMES[:40]), "PRP=13")
    text = run_cli("status").out
    assert len(text.splitlines()) < 15 and "PRP test of M13" in text
    assert "40 lines cannot run" in text and "37 more" in text
    assert run_cli("status", "--all").out.count("'ECM2=") == 40


def test_a_long_queue_shows_its_head_and_the_rest_on_request():
    write_work(*(f"PRP={p}" for p in PRIMES))
    assert exponents_shown() == PRIMES[:15] and exponents_shown("--all") == PRIMES
    last = run_cli("status", "--json").outcomes[-1]
    assert last["exponent"] == PRIMES[-1]
    assert f"{len(PRIMES) - 15} more, of which the last ends about 2" in run_cli("status").out


def test_the_far_end_of_a_very_long_queue_is_only_counted(monkeypatch):
    monkeypatch.setattr(report, "HEAD_LINES", 4)
    begun = PRIMES[-2]
    run_cli("test", begun, "--iters", 60)
    run_cli("test", "F10", "--iters", 60, "--backend", "bigint")
    Path("M13.cert").write_bytes(b"\5\0")
    lines = [*(f"PRP={p}" for p in PRIMES), "Fermat,Test=10", "CERT=1,2,13,-1,3"]
    write_work(*["# a comment"] * 5, *lines)
    text = run_cli("status").out
    assert exponents_shown() == [13, *PRIMES[:4], begun] and "F10" in text.splitlines()[-2]
    assert f"from {len(lines)} work lines in all" in text
    assert exponents_shown(PRIMES[-1]) == [PRIMES[-1]]
    assert len(run_cli("status", "--json").outcomes) == len(prp.status()) == len(lines)


def test_only_a_task_that_may_have_files_costs_a_look_at_the_disk():
    run_cli("test", PRIMES[9], "--iters", 60)
    write_work(*(f"PRP={p}" for p in PRIMES))
    with mock.patch("prp.overview.entries.find_savefiles", wraps=find_savefiles) as search:
        entries = prp.status()
    assert search.call_count == 1 and entries[9].iteration == 60
    assert entries[0].folder == str(Path("checkpoints", f"M{PRIMES[0]}-prp"))


def test_the_table_and_its_dates_follow_the_order_of_the_run():
    Path("M13.cert").write_bytes(b"\5\0")
    run_cli("test", 503, "--iters", 60)  # so it is the turn of the second file
    write_work("PRP=401", "PRP=409", "PRP=419", name="worktodo-0.txt")
    write_work("PRP=503", "PRP=509", "Cert=1,2,13,-1,3", name="worktodo-1.txt")
    order = [13, 503, 401, 509, 409, 419]
    heartbeat = HeartbeatWriter(Path("checkpoints/M503-prp"), "PRP", "the CPU", line=None)
    with heartbeat.running():
        heartbeat.update("", 60, 503, 10**5)
        heartbeat.update_pause("request")  # this writes the speed out
    assert exponents_shown() == order
    assert [one.exponent for one in sorted(prp.status(), key=lambda one: one.finish)] == order
    assert [outcome["exponent"] for outcome in run_queue("--json").outcomes] == order
