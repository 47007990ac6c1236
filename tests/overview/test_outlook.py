"""Finish dates, the speeds behind them, and the recent results in `prp status`."""

import json
import math
import shutil
import time
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

import pytest

import prp
from prp.algorithms.squarings import PrpSquarings
from prp.files.heartbeat import HeartbeatWriter
from prp.overview import forecast
from prp.overview.entries import Entry
from prp.overview.forecast import SquaringSpeed, Unfinished, set_finish_dates
from prp.running.speed import Speedometer
from prp.system import workclock
from tests.laptop import on_a_laptop
from tests.support import (
    BIGINT,
    COMPOSITE,
    FIXTURES,
    at_iteration,
    final_res64,
    flip,
    rewrite,
    run_cli,
    run_queue,
    write_work,
)

pytestmark = pytest.mark.quick

P = COMPOSITE
NOW = 10**9


@pytest.fixture
def still_calendar(monkeypatch):
    monkeypatch.setattr(forecast, "time", mock.Mock(time=lambda: NOW, strftime=time.strftime))


def hours_until(finish):
    return (time.mktime(time.strptime(finish, "%Y-%m-%d %H:%M")) + 30 - NOW) / 3600


def hours_shown(*flags):
    return [hours_until(entry["finish"]) for entry in run_cli("status", "--json", *flags).outcomes]


def speeds_reported(**arguments):
    speeds = []
    prp.test(P, BIGINT, on_progress=lambda now: speeds.append(now.ms_per_iter), **arguments)
    return speeds


def test_a_slow_minute_hardly_moves_the_speed_even_after_a_restart():
    with on_a_laptop() as laptop:
        laptop.seconds_per_product = 1.0
        speeds_reported(iters=4000)
        laptop.seconds_per_product = 2.4
        speeds = speeds_reported(iters=4025)
    assert len(speeds) > 20 and all(1000 <= speed <= 1100 for speed in speeds)


def test_the_average_follows_a_lasting_change():
    with on_a_laptop() as laptop:
        average = Speedometer(Path(), "any", 0.01)
        for ms_per_iter in [10] * 24 * 30 + [20] * 24 * 5:
            laptop.work(3600)
            average.ran(3_600_000 // ms_per_iter)
    assert average.ms_per_iter == pytest.approx(20, rel=0.01)


@pytest.mark.parametrize(("throttle", "expected"), [(100, 40), (50, 20)])
def test_a_speed_in_format_1_counts_only_under_the_same_conditions(throttle, expected):
    Path(f"checkpoints/M{P}-prp").mkdir(parents=True)
    shutil.copy(FIXTURES / "speed-1.json", f"checkpoints/M{P}-prp/speed.json")
    with on_a_laptop():
        run_cli("test", P, "--backend", "bigint", "--iters", 500, "--throttle", throttle)
    assert run_cli("status", "--json").outcome["ms_per_iter"] == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("absence", ["sleep", "pause"])
def test_a_night_away_spoils_no_speed(absence):
    def night():
        laptop.wait(8 * 3600)
        run_cli("resume")

    def leave(_):
        laptop.hibernate(8 * 3600) if absence == "sleep" else run_cli("pause")

    with on_a_laptop() as laptop, at_iteration(2000, leave):
        laptop.while_waiting = night
        speeds = speeds_reported()
    assert laptop.now > 8 * 3600 and all(10 <= round(speed, 6) <= 11 for speed in speeds)
    logged = [line.split()[-4] for line in Path("prp.log").read_text().splitlines() if "/" in line]
    assert len(logged) > 5 and all(10 <= float(speed) <= 11 for speed in logged)


def test_a_sleep_during_a_check_does_not_put_off_the_next(monkeypatch):
    check = PrpSquarings.check

    def sleepy_check(*arguments):
        laptop.hibernate(8 * 3600)
        check(*arguments)

    monkeypatch.setattr(PrpSquarings, "check", sleepy_check)
    with on_a_laptop() as laptop, mock.patch("prp.running.pace.time", laptop):
        laptop.seconds_per_product = 0.4
        monkeypatch.setattr("prp.running.pace._LEAST_CHECKS_PER_TEST", 1)
        prp.test(P, BIGINT)
    assert Path("prp.log").read_text().count("checked at") >= P * 0.4 // 600 + 1


def test_a_long_wait_for_a_device_is_not_taken_for_sleep(monkeypatch):
    with on_a_laptop() as laptop, mock.patch.object(workclock, "_TICK_SECONDS", 0.001):
        began = workclock.seconds()
        with workclock.ticking():
            for _ in range(5):
                laptop.now += 4
                deadline = time.monotonic() + 60
                while workclock._latest.monotonic < laptop.now:
                    assert time.monotonic() < deadline
                    time.sleep(0.001)
        assert workclock.seconds() - began == pytest.approx(20)


def test_finish_dates_follow_the_queue(still_calendar):
    def task(state, total, ms=None, later=0, p=P, **fields):
        entry = Entry(state, "", file="worktodo.txt", total=total, **fields)
        return Unfinished(
            entry, p, later, ms and SquaringSpeed(P, ms), holds_up_its_number=entry.kind == "pm1"
        )

    tasks = [
        task("running", 4000, ms=1000, iteration=400),
        task("running", 7200, ms=2000),
        task("running", 180_000, ms=500, stage="stage 2", ms_per_iter=100),
        task("waiting", 0, later=1800, kind="pm1"),
        *(task("waiting", 7200) for _ in range(4)),
    ]
    set_finish_dates(tasks, sample=lambda p: pytest.fail("A run is disturbed."))
    hours = [hours_until(one.entry.finish) for one in tasks]
    assert hours == pytest.approx([1, 4, 5, 1.5, 3.5, 5.5, 8, 6], abs=0.01)


def test_a_fresh_queue_is_dated_by_one_timing(still_calendar, private_cache, monkeypatch):
    monkeypatch.setattr(forecast, "_TINY", 0)
    write_work("PRP=4093", "Test=8191")
    with on_a_laptop() as laptop:
        laptop.seconds_per_product = 4.0
        hours = hours_shown("--backend", "bigint")
        busy = laptop.busy
        halved = hours_shown("--backend", "bigint", "--throttle", 50)
    first = 4093 * 4 * (4093 * math.log(4093)) / (8193 * math.log(8193)) / 3600
    assert hours == pytest.approx([first, first + 8189 * 4 / 3600], abs=0.02)
    assert halved == pytest.approx([2 * hour for hour in hours], abs=0.03) and laptop.busy == busy
    assert sorted(path.name for path in Path().iterdir()) == ["cache", "worktodo.txt"]


def test_a_timing_that_fails_leaves_the_rest_of_the_status(private_cache):
    write_work("PRP=136279841")
    ran = run_cli("status", "--json", "--device", 99)
    assert (ran.status, ran.outcome["finish"]) == (0, None) and "no finish dates" in ran.err


def test_both_stages_of_a_p_minus_1_count_before_and_after_it_begins(still_calendar):
    write_work("B1=400,B2=10000;PRP=1,2,4423,-1,30,1")
    with on_a_laptop() as laptop:
        laptop.seconds_per_product = 3.6
        waiting = hours_shown()
        run_queue("--stop-after", 60)
        begun = hours_shown()
        busy = laptop.busy
        run_cli("factor", 4423, "--b1", 400, "--b2", 10_000, "--backend", "bigint")
        really = (laptop.busy - busy) / 3600
    # The guess has a transform's costs, and the real run has checks and a timing too.
    assert really / 2 < waiting[0] < 2 * really and begun[0] == pytest.approx(really, rel=0.25)
    assert waiting[1] - waiting[0] == pytest.approx(4.423, rel=0.1)
    assert begun[1] - begun[0] == pytest.approx(4.423, rel=0.1)


def test_a_running_p_minus_1_dates_later_tasks_in_either_stage(still_calendar):
    write_work(f"Pfactor={P}", f"PRP={P}")
    folder = Path(f"checkpoints/M{P}-pm1")
    folder.mkdir(parents=True)
    shutil.copy(FIXTURES / "stage2-1.json", folder / "stage2.json")
    heartbeat = HeartbeatWriter(folder, "P-1", "the CPU", line=None)
    with heartbeat.running():
        heartbeat.update("stage 1", 400, 4000, 1000.0)
        assert hours_shown() == pytest.approx([11, 11 + P / 3600], abs=0.01)
        heartbeat.update("stage 2", 28_000, 100_000, 100.0)
        assert hours_shown() == pytest.approx([2, 2 + P / 3600], abs=0.01)


def test_status_says_what_happened_overnight():
    Path("M13.cert").write_bytes(b"\5\0")
    write_work("Cert=1,2,13,-1,3", "B1=100,B2=5000;Pfactor=9239", f"PRP={P}", "Test=127")
    with at_iteration(2000, rewrite(flip, "_x")):
        run_queue()
    _, cert, factoring, composite, prime = run_cli("status").out.splitlines()
    assert "Cert of M13     done" in cert and "P-1 of M9239    FACTOR FOUND: 800633263" in factoring
    assert f"composite (C), res64 {final_res64(P)}, 1 error corrected" in composite
    assert "LL of M127      PRIME (P)" in prime
    assert run_cli("status", "--json").out == ""  # a script gets new rows only if it asks
    rows = run_cli("status", "--json", "--recent", 3).outcomes
    assert [(row["result"], row["factors"], row["errors"]) for row in rows] == [
        ("F", ["800633263"], 0),
        ("C", [], 1),
        ("P", [], 0),
    ]
    assert run_cli("status", "--recent", -1).status == 2


def test_recent_results_come_from_every_file_and_pass_over_damage():
    def line(p, day, **more):
        fields = {"exponent": p, "worktype": "LL", "status": "C"}
        return json.dumps(fields | {"timestamp": f"2026-01-{day:02} 12:00:00"} | more)

    damaged = [line(3, 99), line(3, 1, errors=[]), line(None, 1), "[" * 10**5, "M7 is prime", "7"]
    damaged.append(line(3, 1, timestamp="0001-01-01 00:00:00"))
    write_work(name="worktodo-1.txt")
    write_work(line(11, 1), *damaged, line("29", 3, errors={"gerbicz": "2"}), name="results-0.txt")
    Path("results-1.txt").write_bytes(b"\xff\0\n" + line(23, 2, res64="\x1b[2J").encode())
    rows = run_cli("status", "--json", "--recent", 9).outcomes
    assert [(row["exponent"], row["errors"]) for row in rows] == [(11, 0), (23, 0), (29, 2)]
    noon = datetime(2026, 1, 1, 12, tzinfo=UTC).astimezone()
    assert rows[0]["time"] == f"{noon:%Y-%m-%d %H:%M}" and "\x1b" not in run_cli("status").out
