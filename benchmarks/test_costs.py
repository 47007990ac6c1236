"""Memory, start-up, stopping, and the price of the cross-check and of a busy core."""

import os
import re
import signal
import statistics
import subprocess
import sys
import time

import psutil
import pytest
from real_run import checked_res64, device_memory, errors_in_saved_tests, real_run

import prp

P = 136279841
CHILD = """
import os, signal, sys, prp
def end(*_):
    print(open("/proc/self/status").read(), flush=True)
    os._exit(0)
signal.signal(signal.SIGTERM, end)
prp.test(int(sys.argv[1]), prp.Options(backend=sys.argv[2], ring=sys.argv[4]),
         ll=sys.argv[3] == "ll", on_progress=lambda progress: print(progress.iteration, flush=True))
"""


@pytest.fixture(params=["cpu", "gpu"])
def backend(request):
    if request.param == "gpu":
        request.getfixturevalue("gpu")
    return request.param


def start_and_stop(backend, kind, iteration, environment=None, p=P, ring="auto"):
    """Run a test in a new process, and stop it once it has reached an iteration."""
    command = [sys.executable, "-c", CHILD, str(p), backend, kind, ring]
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as child:
        child.stdout.readline()
        first = time.perf_counter() - began
        assert any(int(line) >= iteration for line in child.stdout)
        time.sleep(0.05)  # into the next slice
        child.send_signal(signal.SIGTERM)
        signalled = time.perf_counter()
        peak = re.search(rb"VmHWM:\s*(\d+)", child.communicate()[0])[1]
        stop = time.perf_counter() - signalled
    return {"first iteration s": first, "stop s": stop, "peak MiB": int(peak) / 1024}


@pytest.fixture
def cold(tmp_path):
    """An environment in which nothing has been compiled or timed yet."""
    caches = ("PRP_CACHE_DIR", "CUDA_CACHE_PATH", "XDG_CACHE_HOME")
    return os.environ | {name: str(tmp_path / name) for name in caches}


def test_cold_start(measure, backend, cold):
    measure(lambda: start_and_stop(backend, "prp", 1, cold))
    assert errors_in_saved_tests(prp.Options(backend=backend)) == [0]


def test_cold_start_of_a_race(gpu, measure, cold):
    """Without doubles, three rings are compiled and timed first."""
    measure(lambda: start_and_stop("gpu", "prp", 1, cold, p=150000001, ring="no-fp64"))
    assert errors_in_saved_tests(prp.Options(backend="gpu")) == [0]


@pytest.mark.parametrize("kind", ["prp", "ll"])
def test_warm_start_and_stop_after_a_check(measure, backend, kind):
    prp.bench(P, prp.Options(backend=backend), iters=1)
    measure(lambda: start_and_stop(backend, kind, 450 if backend == "cpu" else 4500))
    assert errors_in_saved_tests(prp.Options(backend=backend)) == [0]


def test_device_memory(gpu, measure):
    def run():
        with device_memory() as used:
            start_and_stop("gpu", "prp", 4500)
        return {"peak MiB": used[0]}

    measure(run)
    assert errors_in_saved_tests(prp.Options(backend="gpu")) == [0]


def test_cross_check(gpu, measure):
    """The stretch overlaps a replay, which in a real run takes seconds in each hour."""

    def compare():
        prp.bench(P, prp.Options(backend="cpu"), iters=1)
        plain = real_run(P, prp.Options(backend="gpu"), seconds=7)
        crossed = real_run(P, prp.Options(backend="gpu"), seconds=7, cross_check=True)
        assert (plain.errors, crossed.errors, crossed.cross_checks) == (0, 0, 1)
        return {"host share": plain.host_share, "slowdown": crossed.ms_per_iter / plain.ms_per_iter}

    measure(compare)


@pytest.mark.parametrize("p", [1257787, 6972593, 77936863])
def test_two_cores_with_one_busy(measure, p):
    results = []

    def compare():
        for threads in (1, None) * 3:
            results.append(prp.bench(p, prp.Options(backend="cpu", threads=threads)))
        times = [result.ms_per_iter for result in results]
        one, default = statistics.median(times[::2]), statistics.median(times[1::2])
        return {"default over one thread": default / one}

    own = psutil.Process()
    cpus = own.cpu_affinity()
    own.cpu_affinity(cpus[:2])
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as hog:
        try:
            psutil.Process(hog.pid).cpu_affinity(cpus[:1])
            measure(compare)
        finally:
            hog.kill()
            own.cpu_affinity(cpus)
    for result in sorted(results, key=lambda result: result.iterations):
        assert result.res64 == checked_res64(p, prp.Options(backend="cpu"), result.iterations)
