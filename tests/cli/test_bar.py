"""Progress as the user reads it: on the bar, in dated lines and in prp.log."""

import re
import signal
import sys
from pathlib import Path

import pytest

from prp import cli
from prp.cli import display
from prp.system.stopping import Stop
from tests.support import COMPOSITE, run_cli, screen_lines, stage_2_by, write_work

pytestmark = pytest.mark.quick


@pytest.fixture
def a_line_for_every_slice(monkeypatch):
    monkeypatch.setattr(display, "_FIRST_LINE_SECONDS", 0)
    monkeypatch.setattr(display, "_LINE_SECONDS", 0)


def test_no_bar_stays_under_waiting_for_more(monkeypatch, capsys):
    written = []

    def look_and_stop(*_):
        written.append(capsys.readouterr().err)
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(display, "_REDRAW_SECONDS", 0)
    monkeypatch.setattr(Stop, "sleep", look_and_stop)
    write_work("PRP=1279")
    assert cli.run(["run", "--wait", "--backend", "bigint"]) == 128 + signal.SIGTERM
    screen = "\n".join(screen_lines(written[0], width=200))
    assert "(100.00%)" in written[0] and screen.strip().endswith("Waiting for more.")


def test_stage_2_counts_a_bound(a_line_for_every_slice):
    command = ("factor", 4423, "--b1", 20, "--b2", 5000, "--backend", "bigint")
    with stage_2_by("pairing"):
        run_cli(*command, "--stop-after", 1000)
        lines = [line for line in run_cli(*command).err.splitlines() if "M4423 stage 2" in line]
    for words in ("from bound", "checked at bound", r"stage 2 at bound \d+ of 5\d\d\d"):
        assert any(re.search(words, line) for line in lines)
    assert not any("iteration" in line for line in lines)


def test_with_iters_every_line_measures_against_that_stop(a_line_for_every_slice):
    run_cli("test", COMPOSITE, "--iters", 1200, "--backend", "bigint")
    log = Path("prp.log").read_text()
    shares = re.findall(r"at iteration (\d+)(?: of 1200)? \(([\d.]+)%\)", log)
    assert "checked at" in log and " of 1200 " in log and len(shares) == log.count("%")
    assert all(abs(int(done) / 12 - float(share)) < 0.01 for done, share in shares)


def test_a_stop_at_iteration_0_divides_by_nothing(a_line_for_every_slice):
    ran = run_cli("test", COMPOSITE, "--iters", 0, "--backend", "bigint")
    assert ran.status == 0 and "stopped at iteration 0" in ran.out
