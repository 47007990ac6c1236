"""Stopping, wherever the work stands."""

import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from unittest import mock

import psutil
import pytest

import prp
from prp.backends import Backend
from prp.files import history
from prp.names import parse_factors
from prp.system import stopping
from prp.system.helper import Helper
from tests.support import (
    COMPOSITE,
    at_iteration,
    checkpoints,
    final_res64,
    hex64,
    prp_residue,
    run_cli,
)

pytestmark = pytest.mark.quick

P = COMPOSITE
SIGNALS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]
each_signal = pytest.mark.parametrize("number", SIGNALS)


@pytest.fixture(autouse=True)
def default_handlers():
    """The tests themselves may be running under nohup."""
    before = {number: signal.signal(number, signal.SIG_DFL) for number in SIGNALS}
    yield
    for number, handler in before.items():
        signal.signal(number, handler)


def assert_exact_resume(ran, number, ll=False):
    assert (ran.status, ran.outcome["status"]) == (128 + number, "stopped")
    result = prp.test(P, prp.Options(backend="cpu"), ll=ll)
    assert result.resumed_from == ran.outcome["iterations"]
    assert (result.res64, result.errors) == (final_res64(P, ll), 0)


@each_signal
@pytest.mark.parametrize("ll", [False, True])
@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_while_iterating(number, ll, backend):
    flags = ["--ll"] if ll else []
    with (
        mock.patch("prp.running.pace.Pace.slice", 7),
        at_iteration(1003, lambda test: signal.raise_signal(number)),
    ):
        ran = run_cli("test", P, "--backend", backend, "--json", *flags)
    assert ran.outcome["iterations"] == 1007
    assert checkpoints() and checkpoints("*.unchecked")
    assert_exact_resume(ran, number, ll)


@pytest.mark.parametrize("iteration", [40, P, P + 1])
def test_while_checking(iteration):
    with at_iteration(iteration, lambda test: signal.raise_signal(signal.SIGTERM)):
        ran = run_cli("test", P, "--backend", "cpu", "--json")
    assert ran.outcome["res64"] == hex64(prp_residue(P, min(iteration, P)))
    assert_exact_resume(ran, signal.SIGTERM)


@each_signal
def test_while_saving(number):
    write = history.write_checkpoint

    def interrupted(*arguments):
        signal.raise_signal(number)
        write(*arguments)

    with mock.patch.object(history, "write_checkpoint", interrupted):
        ran = run_cli("test", P, "--backend", "cpu", "--json")
    assert ran.outcome["iterations"] == 40
    assert_exact_resume(ran, number)


@pytest.mark.posix_only(reason="Windows has no SIGHUP")
def test_nohup_is_respected():
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with at_iteration(1000, lambda test: signal.raise_signal(signal.SIGHUP)):
        assert run_cli("test", P, "--backend", "bigint", "--json").outcome["status"] == "C"


@pytest.fixture
def endless_compiler():
    """Yields a list of things to do once the compiler is busy."""
    release, actions = threading.Event(), []

    def hang(*arguments):
        for action in actions:
            action()
        release.wait(60)

    with mock.patch.object(Backend, "open", hang):
        yield actions
    release.set()


@each_signal
def test_while_compiling(number, endless_compiler):
    endless_compiler.append(partial(signal.raise_signal, number))
    ran = run_cli("test", P, "--backend", "cpu", "--json")
    assert (ran.status, ran.outcome["iterations"]) == (128 + number, 0)


def test_a_compile_that_hangs_is_reported(endless_compiler, monkeypatch, device):
    monkeypatch.setattr(stopping, "NOTICE_SECONDS", 0)
    monkeypatch.setattr(stopping, "SLOW_SECONDS", 0)
    monkeypatch.setattr(stopping, "HUNG_SECONDS", 0.5)
    ran = run_cli("test", P, "--backend", "gpu")
    assert ran.status == 3 and "seems to hang" in ran.err and device.driver in ran.err
    assert ran.err.count("Please wait") == ran.err.count("Still compiling") == 1


def test_a_helper_process_does_not_outlive_a_killed_parent():
    script = (
        "import functools, time; from prp.system.helper import Helper\n"
        "print(Helper(functools.partial(time.sleep, 1000))._process.pid, flush=True)\n"
        "time.sleep(1000)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        helper = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    deadline = time.monotonic() + 60
    with pytest.raises(psutil.NoSuchProcess):
        while time.monotonic() < deadline:
            if helper.status() == psutil.STATUS_ZOMBIE:
                raise psutil.NoSuchProcess(helper.pid)
            time.sleep(0.05)


def test_a_helper_process_keeps_the_traceback_of_an_error():
    explained, unexpected = Helper(partial(parse_factors, "x")), Helper(partial(parse_factors, 7))
    with pytest.raises(prp.InputError, match="not a list of factors") as raised:
        explained.result()
    assert "in parse_factors" in raised.value.__notes__[0]
    with pytest.raises(prp.DeviceError, match=r"(?s)status 1.*in parse_factors.*AttributeError"):
        unexpected.result()


def test_python_callers_get_their_interrupt_after_the_save():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with (
            at_iteration(1000, lambda test: signal.raise_signal(signal.SIGINT)),
            pytest.raises(KeyboardInterrupt),
        ):
            prp.test(P, prp.Options(backend="bigint"))
    finally:
        signal.signal(signal.SIGINT, before)
    assert prp.test(P).resumed_from == 1000


@pytest.mark.posix_only(reason="on Windows, os.kill ends a process without a signal")
def test_a_real_process_stops_on_a_real_signal():
    command = [sys.executable, "-m", "prp", "test", "859433", "--backend", "cpu", "-v"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as run:
        assert any("checked at" in line for line in run.stderr)
        assert run_cli("test", 859433).status == 4
        os.kill(run.pid, signal.SIGTERM)
        out, _ = run.communicate()
    assert run.returncode == 128 + signal.SIGTERM
    stopped_at = int(out.split("iteration ")[1].split(":")[0])
    assert prp.test(859433, iters=stopped_at + 1).resumed_from == stopped_at
