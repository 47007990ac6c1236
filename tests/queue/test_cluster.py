"""`prp run` on Dask: real schedulers and workers, all on the loopback address."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from distributed import LocalCluster, Security, Worker

import prp
from prp.cli import work
from prp.errors import DeviceError
from prp.files.gimps.workpaths import find_work_paths
from prp.files.taskfolder import TaskFolder
from prp.modulus import SpecialModulus
from prp.overview import skipping
from prp.queue import worklist
from prp.queue.cluster import connect, coordinator, worker
from prp.queue.cluster.roster import Roster
from prp.queue.cluster.worker import Survey
from prp.queue.worklist import Queue
from prp.worktypes.primality import PrpTest
from tests.support import (
    COMPOSITE,
    FIXTURES,
    at_iteration,
    checkpoints,
    final_res64,
    result_lines,
    run_cli,
    run_queue,
    until,
    write_work,
)

LONG = 44501  # seconds of work on big integers, so that a kill lands in the middle


@pytest.fixture
def start():
    started = []

    def start(module, *arguments, **settings):
        command = [sys.executable, "-m", module, *map(str, arguments)]
        with Path(f"{module}-{len(started)}.out").open("w") as out:
            started.append(subprocess.Popen(command, stdout=out, stderr=out, **settings))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def start_cluster(start, workers, protocol="tcp", flags=()):
    local = ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", *flags)
    start(
        "dask",
        "scheduler",
        *local,
        "--protocol",
        protocol,
        "--port",
        0,
        "--scheduler-file",
        "s.json",
    )
    until(lambda: Path("s.json").exists() and Path("s.json").read_text().endswith("}"))
    address = json.loads(Path("s.json").read_text())["address"]
    own = ("--nthreads", 1, "--memory-limit", 0, "--no-nanny", "--local-directory", "scratch")
    return address, {
        f"w{n}": start("dask", "worker", address, *local, *own, "--name", f"w{n}")
        for n in range(workers)
    }


def workers_shown():
    return [entry for entry in run_cli("status", "--json").outcomes if "worker" in entry]


def mixed_queue(folder):
    Path(folder, "M9973.cert").write_bytes((3).to_bytes(1247, "little"))
    lines = [f"PRP={'A' * 32},1,2,{LONG},-1", "Test=11213", "B1=100,B2=5000;Pfactor=9239"]
    lines += ["Cert=1,2,9973,-1,1000", "B1=10,B2=20;PRP=1279"]
    write_work(*lines, name=Path(folder, "worktodo.txt"))


def comparable(folder):
    """LL's shift is random, and stage 2 chooses its D from measured times."""
    lines = (line | {"timestamp": "", "shift-count": 0, "d": 0} for line in result_lines(folder))
    proofs = {made.name: made.read_bytes() for made in Path(folder, "proof").iterdir()}
    return sorted(map(json.dumps, lines)), proofs


def test_a_mixed_queue_survives_the_kill_of_a_worker_and_then_of_the_coordinator(start):
    Path("alone").mkdir()
    mixed_queue("alone")
    mixed_queue(".")
    address, workers = start_cluster(start, 3)
    flags = ("run", "--backend", "bigint", "--proof", 3)
    first = start("prp", *flags, "--scheduler", address)
    history = TaskFolder(Path(), "prp", SpecialModulus(LONG)).history
    until(lambda: history.reached() > LONG // 10)
    (victim,) = until(lambda: [w for w in workers_shown() if str(LONG) in str(w["task"])])
    workers[victim["worker"]].kill()
    reached = history.reached()
    until(lambda: history.reached() > reached + LONG // 7)
    first.kill()
    first.wait()
    assert history.reached() < LONG and not workers_shown()
    ran = run_cli(*flags, "--scheduler", address, "--json")
    assert ran.status == 0 and not Path("worktodo.txt").read_text()
    assert next(o for o in ran.outcomes if o["exponent"] == LONG)["resumed_from"] >= reached
    assert run_cli(*flags, "--dir", "alone").status == 0
    assert comparable(".") == comparable("alone") and len(result_lines()) == 6


@pytest.mark.posix_only(reason="it sends a signal to a process group")
def test_a_local_cluster_keeps_to_loopback_and_saves_on_ctrl_c(start):
    write_work("PRP=216091", "Test=216091")
    run = start("prp", "run", "--backend", "bigint", "--workers", 2, start_new_session=True)
    until(lambda: len({path.parent for path in checkpoints()}) == 2)
    family = [psutil.Process(run.pid), *psutil.Process(run.pid).children(recursive=True)]
    sockets = [s for one in family for s in one.net_connections() if s.status == "LISTEN"]
    assert sockets and {s.laddr.ip for s in sockets} == {"127.0.0.1"}
    assert [entry["state"] for entry in workers_shown()] == ["busy", "busy"]
    os.killpg(run.pid, signal.SIGINT)
    assert run.wait(60) == 130 and len(checkpoints("*.unchecked")) == 2
    assert "Traceback" not in Path("prp-0.out").read_text()
    assert not psutil.wait_procs(family[1:], timeout=30)[1] or all(
        one.status() == "zombie" for one in family[1:] if one.is_running()
    )


def make_keys(name):
    """Make a key with a certificate that it signs itself, the kind that docs/cluster.md uses."""
    made = Security.temporary()
    Path(f"{name}.key").write_text(made.tls_client_key)
    Path(f"{name}.pem").write_text(made.tls_client_cert)
    return "--tls-ca-file", f"{name}.pem", "--tls-cert", f"{name}.pem", "--tls-key", f"{name}.key"


def test_tls_admits_only_those_with_the_key(start, monkeypatch):
    keys, other_keys = make_keys("ours"), make_keys("theirs")
    address, _ = start_cluster(start, 1, "tls", keys)
    write_work("PRP=127")
    with monkeypatch.context() as patch:
        patch.setattr(connect, "CONNECT_SECONDS", 1)
        assert run_queue("--scheduler", address, *other_keys).status == 3
        assert run_queue("--scheduler", address, *keys[:2], *other_keys[2:]).status == 3
        assert run_queue("--scheduler", address).status == 2
    assert run_queue("--scheduler", address, *keys).status == 0 and len(result_lines()) == 1


@contextlib.contextmanager
def threads_for_workers(count):
    """In this process, so that a test can patch what they run."""
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=count, threads_per_worker=1, processes=False, **local) as cluster,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(coordinator.Client, "forward_logging", lambda *_: None)
        yield cluster.scheduler_address


def failing(monkeypatch, fails):
    real = worker.compute

    def compute(assignment, context):
        if fails(worker.get_worker().name, assignment.task.modulus.exponent):
            raise DeviceError("The card has fallen off the bus.")
        time.sleep(0.1)
        return real(assignment, context)

    monkeypatch.setattr(worker, "compute", compute)


PRIMES = [101, 103, 107, 109, 113, 127, 131, 137]


def test_a_failing_device_is_retired_and_the_other_does_its_tasks(monkeypatch):
    failing(monkeypatch, lambda name, p: name == 0)
    write_work(*(f"PRP={p}" for p in PRIMES))
    with threads_for_workers(2) as address:
        ran = run_queue("--scheduler", address)
    assert ran.status == 0 and ran.err.count("fallen off") == 3 and "is retired" in ran.err
    assert sorted(line["exponent"] for line in result_lines()) == PRIMES


def test_dasks_profiler_never_samples_a_task(monkeypatch):
    samples = []
    failing(monkeypatch, lambda name, p: False)  # each task then lasts for ten of its samples
    monkeypatch.setattr(Worker, "trigger_profile", lambda own: samples.extend(own.active_threads))
    write_work("PRP=101", "PRP=103")
    with threads_for_workers(1) as address:
        assert run_queue("--scheduler", address).status == 0
    assert len(result_lines()) == 2 and not samples


def test_bad_tasks_are_set_aside_while_the_rest_go_on(monkeypatch):
    failing(monkeypatch, lambda name, p: p == 101)
    write_work("PRP=101", "Cert=1,2,13,-1,3", "ECM=1", f"PRP={COMPOSITE}")
    with threads_for_workers(2) as address:
        ran = run_queue("--scheduler", address)
    assert ran.status == 3 and "M13.cert" in ran.err and "M101 is set aside" in ran.err
    assert [line["res64"].lower() for line in result_lines()] == [final_res64(COMPOSITE)]


def test_with_wait_a_lone_device_tries_a_task_again_and_skip_reaches_it(monkeypatch):
    failures = iter([True] * 4)
    failing(monkeypatch, lambda name, p: p == 101 and next(failures, False))
    monkeypatch.setattr(worklist, "FIRST_PAUSE_SECONDS", 0)
    monkeypatch.setattr(coordinator, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(
        Queue,
        "say_empty",
        lambda *_: not Path("worktodo.txt").read_text() and signal.raise_signal(signal.SIGTERM),
    )
    write_work(f"PRP={COMPOSITE}", "PRP=101")
    skip = partial(skipping.skip, find_work_paths(Path()))
    with threads_for_workers(1) as address, at_iteration(2000, lambda _: skip(None)):
        ran = run_queue("--scheduler", address, "--wait")
    assert (
        ran.status == 143 and ran.err.count("fallen off") == 4 and "is saved and skipped" in ran.err
    )
    assert sorted(line["exponent"] for line in result_lines()) == [101, COMPOSITE]
    assert f"Resuming M{COMPOSITE} from iteration 2" in ran.err


def test_each_work_file_gets_a_worker():
    write_work("PRP=101", "PRP=103", name="worktodo-0.txt")
    write_work("PRP=107", "PRP=109", name="worktodo-1.txt")
    with threads_for_workers(2) as address:
        ran = run_queue("--scheduler", address)
    assert re.findall(r"M(\d+) goes to", ran.err)[:2] == ["101", "107"] and ran.status == 0


def test_a_busy_worker_makes_way_for_a_cert(monkeypatch):
    def a_cert_arrives(_):
        Path("M13.cert").write_bytes(b"\3\0")
        until(Path(f"checkpoints/M{COMPOSITE}-prp/skip").exists)

    monkeypatch.setattr(coordinator, "POLL_SECONDS", 0.05)
    write_work("Cert=1,2,13,-1,3", f"PRP={COMPOSITE}")
    with threads_for_workers(1) as address, at_iteration(2000, a_cert_arrives):
        ran = run_queue("--scheduler", address, "--json")
    cert, test = ran.outcomes
    assert (ran.status, cert["status"], test["res64"]) == (0, "done", final_res64(COMPOSITE))
    assert test["resumed_from"] >= 2000 and "skipped" not in ran.err


def test_when_every_device_fails_the_run_ends(monkeypatch):
    failing(monkeypatch, lambda name, p: True)
    write_work(*(f"PRP={p}" for p in PRIMES))
    with threads_for_workers(2) as address:
        ran = run_queue("--scheduler", address, "--wait")
    assert ran.status == 3 and "Every device" in ran.err


def test_storage_is_checked_at_the_start(monkeypatch):
    write_work("PRP=127")
    elsewhere = Path("unlocked/checkpoints/x.lock")
    assert "does not see the work folder" in worker._storage_problem([elsewhere])
    elsewhere.parent.mkdir(parents=True)
    elsewhere.touch()
    real = worker._storage_problem
    monkeypatch.setattr(worker, "_storage_problem", lambda _: real([elsewhere]))
    with threads_for_workers(1) as address:
        ran = run_queue("--scheduler", address)
    assert ran.status == 4 and "does not see the locks" in ran.err and not checkpoints()


@pytest.mark.parametrize(
    ("options", "wishes", "bound"),
    [
        ({}, [None] * 4, ["A", "B", 4, 4]),
        ({}, [None, None, "A", "cpu"], ["B", 4, "A", 4]),
        ({"backend": "gpu"}, [None] * 3, ["A", "B", "A"]),
        ({"backend": "cpu"}, [None] * 3, [3, 3, 3]),
        ({"backend": "cpu", "threads": 1}, [None] * 2, [1, 1]),
        ({"device": "B"}, [None] * 2, ["B", "B"]),
    ],
)
def test_each_worker_gets_a_card_or_a_share_of_the_cores(options, wishes, bound):
    roster, gpus = Roster(prp.Options(**options)), {"A": "Twin", "B": "Twin"}
    for host in ("one", "two"):
        names = [f"{host}{n}" for n in range(len(wishes))]
        roster.enrol(
            {n: Survey(n, host, 10, gpus, w, None) for n, w in zip(names, wishes, strict=True)}
        )
        given = [roster.options_for(roster.members[name]) for name in names]
        assert [one.device or one.threads for one in given] == bound


@pytest.mark.parametrize(
    "flags",
    [
        "--workers 0",
        "--workers many",
        "--workers 2 --scheduler x",
        "--workers 2 -iters 5",
        "--scheduler nonsense://127.0.0.1:1",
        "--scheduler 127.0.0.1:1 --tls-key missing",
    ],
)
def test_bad_cluster_options(flags):
    ran = run_queue(*flags.split())
    assert ran.status == 2 and ran.err.count("prp: ") == 1


@pytest.mark.parametrize(
    ("tasks", "wait", "threads", "expected"),
    [
        (8, False, None, 4),
        (3, False, None, 3),
        (1, True, None, 4),
        (0, True, None, 1),
        (8, False, 4, 2),
    ],
)
def test_auto_takes_the_best_split_that_the_queue_can_fill(
    monkeypatch, tasks, wait, threads, expected
):
    monkeypatch.setattr(work, "usable_cores", lambda: 8)
    monkeypatch.setattr(work, "best_worker_count", lambda m, _: {101: 4}[m.exponent])
    options = prp.Options(backend="cpu", threads=threads)
    queued = [PrpTest(SpecialModulus(p)) for p in PRIMES[:tasks]]
    assert work.worker_count("auto", options, queued, wait) == expected


def test_one_automatic_worker_needs_no_dask(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "prp.queue.cluster.connect")
    write_work("PRP=107")
    ran = run_queue("--workers", "auto")
    assert "chose 1 worker" in ran.err and result_lines()[0]["status"] == "P"


def test_without_dask_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "prp.queue.cluster.connect")
    ran = run_queue("--workers", 2)
    assert ran.status == 2 and "prp[cluster]" in ran.err


def test_a_worker_list_in_format_1_is_read(monkeypatch):
    Path("checkpoints").mkdir()
    shutil.copy(FIXTURES / "workers-1.json", "checkpoints/workers.json")
    assert not workers_shown()
    monkeypatch.setattr(time, "time", lambda: 1798214600)
    assert [(w["worker"], w["state"]) for w in workers_shown()] == [("0", "busy"), ("1", "retired")]


@pytest.mark.parametrize(("wish", "fit"), [("0", True), ("cpu", True), ("77", False)])
def test_a_worker_can_name_its_device(monkeypatch, device, wish, fit):
    monkeypatch.setenv("PRP_DEVICE", wish)
    found = worker.survey([], prp.__version__, prp.Options(), SimpleNamespace(name="w"))
    assert (found.problem is None, found.wish) == (fit, device.selector if wish == "0" else wish)
