"""What more workers give, and how many tasks a coordinator can hand out."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import dask
import gmpy2
import pytest
from distributed import LocalCluster
from real_run import errors_in_saved_tests

import prp
from prp import cli
from prp.files.heartbeat import read_heartbeat
from prp.files.outcome import write_outcome
from prp.files.taskfolder import TaskFolder
from prp.queue.cluster import coordinator, worker
from prp.worktypes.primality import TestResult

RUN = [sys.executable, "-m", "prp", "run"]
# A hundred workers in one process would spend it all on watching themselves.
QUIET_WORKERS = {
    "distributed.worker.profile.enabled": False,
    "distributed.worker.memory.monitor-interval": "1h",
    "distributed.admin.tick.interval": "10s",
    "distributed.admin.tick.limit": "1h",
    "distributed.admin.system-monitor.interval": "1h",
    "distributed.admin.system-monitor.gil.enabled": False,
}


def write_queue(folder, first, count):
    exponents = [first]
    while len(exponents) < count:
        exponents.append(gmpy2.next_prime(exponents[-1]))
    Path(folder).mkdir()
    Path(folder, "worktodo.txt").write_text("".join(f"PRP={p}\n" for p in exponents))


def test_two_workers_against_one(measure):
    def seconds(workers):
        write_queue(workers, 400009, 4)
        flags = "--backend", "cpu", "--threads", "1", "--dir", workers, "--workers", workers
        began = time.perf_counter()
        subprocess.run([*RUN, *flags], check=True, capture_output=True)
        return time.perf_counter() - began

    def compare():
        prp.bench(400009, prp.Options(backend="cpu"), iters=1)
        one, two = seconds("1"), seconds("2")
        return {"one s": one, "two s": two, "speed-up": one / two}

    def results(folder):
        lines = map(json.loads, Path(folder, "results.txt").read_text().splitlines())
        return sorted((line["exponent"], line["res64"], line["error-code"]) for line in lines)

    measure(compare)
    assert results("1") == results("2")
    assert [error_code for _, _, error_code in results("2")] == ["00000000"] * 4


def test_the_coordinators_limit(measure, monkeypatch):
    """The tasks take no time. Dask's scheduler and workers share this process, and so its core."""
    moments = []

    def compute(assignment, context):
        p = assignment.task.modulus.exponent
        summary = TestResult(
            exponent=p,
            kind="prp",
            status="C",
            iterations=p,
            res64="",
            resumed_from=0,
            backend="",
            device="",
            ring="",
            length=0,
            errors=0,
            known_factors=[],
        )
        write_outcome(assignment.task_folder.path, assignment.outcome(summary, {"exponent": p}))
        moments.append(time.perf_counter())
        return summary

    monkeypatch.setattr(worker, "compute", compute)
    monkeypatch.setattr(coordinator.Client, "forward_logging", lambda *_: None)
    write_queue("queue", 136279841, 10_000)

    def run():
        local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
        local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
        with (
            dask.config.set(QUIET_WORKERS),
            LocalCluster(n_workers=100, threads_per_worker=1, processes=False, **local) as cluster,
        ):
            command = f"run --backend bigint --dir queue --scheduler {cluster.scheduler_address}"
            assert cli.run(command.split()) == 0
        lines = Path("queue/results.txt").read_text().splitlines()
        assert len(lines) == len(set(lines)) == 10_000
        first, last = (1000 / (moments[i + 999] - moments[i]) for i in (0, 9000))
        return {"seconds": moments[-1] - moments[0], "first per s": first, "last per s": last}

    measure(run)


def gpu_rates(folder, *flags):
    """Give each GPU task's iterations a second, over ten seconds after its first check."""
    write_queue(folder, 136279841, 2)
    with subprocess.Popen([*RUN, "--dir", folder, *flags], stderr=subprocess.DEVNULL) as run:
        marks = {}  # for each task, its iteration at each time
        deadline = time.monotonic() + 90
        wanted = 2 if "gpu" in flags else 1
        while sum(len(seen) >= 3 for seen in marks.values()) < wanted:
            assert time.monotonic() < deadline
            time.sleep(0.2)
            beats = [read_heartbeat(task.path) for task in TaskFolder.all_in(Path(folder))]
            if all(beat and beat.iteration for beat in beats):
                for beat in beats:
                    if beat.device != "the CPU" and beat.iteration > 3000:
                        marks.setdefault(beat.task, {})[beat.time] = beat.iteration
        run.send_signal(signal.SIGTERM)
    assert run.returncode == 128 + signal.SIGTERM
    return [
        (seen[max(seen)] - seen[min(seen)]) / (max(seen) - min(seen)) for seen in marks.values()
    ]


@pytest.mark.usefixtures("gpu")
def test_gpu_in_company(measure):
    def compare():
        prp.bench(136279841, prp.Options(backend="cpu"), iters=1)
        (alone,), (beside,) = gpu_rates("alone"), gpu_rates("beside", "--workers", "2")
        doubled = sum(gpu_rates("doubled", "--workers", "2", "--backend", "gpu"))
        for folder in ("alone", "beside", "doubled"):
            assert set(errors_in_saved_tests(prp.Options(backend="gpu"), folder)) == {0}
        return {"beside a CPU worker": beside / alone, "two on one card": doubled / alone}

    measure(compare)
