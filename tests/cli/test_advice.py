"""Messages that tell the user what happened, and what to do about it."""

import itertools
import os
import subprocess
import sys
import time
from types import SimpleNamespace
from unittest import mock

import click
import pyopencl as cl
import pytest

from prp import cli
from prp.cli import measure
from prp.diagnostics import tuner
from prp.errors import DeviceError, DeviceMemoryError, InputError
from prp.gpu.device import explaining_errors
from prp.modulus import SpecialModulus
from prp.system import guest
from tests.support import (
    AID,
    COMPOSITE,
    hex64,
    pretending,
    prp_residue,
    run_cli,
    run_queue,
    write_work,
)


def test_check_has_a_default_exponent_and_its_help_names_it():
    with mock.patch.object(measure, "run_check", side_effect=InputError("No.")) as run_check:
        run_cli("check")
    assert run_check.call_args.args[0] == SpecialModulus(6972593)
    assert "6972593" in run_cli("check", "--help").out


def test_check_says_that_it_passed():
    with pretending():
        ran = run_cli("check", COMPOSITE, "--iters", 30)
    assert ran.out.startswith("Your CPU passed: it agrees with the oracle in every operation.\n")
    assert hex64(prp_residue(COMPOSITE, 30)) in ran.out


@pytest.fixture
def tune(private_cache, monkeypatch):
    """Give a function that tunes with timing(is_untuned), while others use that many cores."""

    def run(timing, other_cores=0):
        seen = []

        def timed(engine):
            seen.append((engine.plan, engine.variant))
            return timing(seen[-1] == seen[0])

        def cpu_times():
            others = other_cores * time.monotonic()
            return SimpleNamespace(user=others + time.process_time(), system=0)

        monkeypatch.setattr(tuner, "_time", timed)
        monkeypatch.setattr(guest.psutil, "cpu_times", cpu_times)
        ran = run_cli("tune", 100_003, "--backend", "cpu", "--json")
        assert ran.outcome["tried"] > 1
        return ran.outcome["variant"] != str(seen[0][1]), ran

    return run


def test_a_steady_gain_is_kept_with_no_warning(tune):
    changed, ran = tune(lambda is_untuned: 1.00e-3 if is_untuned else 0.98e-3)
    assert changed and "WARNING" not in ran.err


def test_a_load_during_the_first_trial_is_no_gain(tune):
    timings = itertools.chain([2.7e-3], itertools.repeat(1e-3))
    changed, ran = tune(lambda _: next(timings))
    assert not changed and ran.outcome["default_ms_per_iter"] == ran.outcome["ms_per_iter"] == 1
    assert "WARNING: The machine seems busy" in ran.err


def test_one_lucky_timing_is_no_gain_and_is_not_stored(tune):
    timings = itertools.chain([2.7e-3, 1e-3], itertools.repeat(2.7e-3))
    changed, ran = tune(lambda _: next(timings))
    assert not changed and ran.outcome["default_ms_per_iter"] == ran.outcome["ms_per_iter"]
    later = run_cli("bench", 100_003, "--backend", "cpu", "--iters", 30, "--json").outcome
    assert later["variant"] == ran.outcome["variant"]


def test_a_steady_load_from_other_programs_gets_the_warning_too(tune):
    _, ran = tune(lambda _: 1e-3, other_cores=10**5)
    assert "WARNING: The machine seems busy" in ran.err


def test_an_oversized_buffer_is_not_blamed_on_overclocking(device):
    context = cl.Context([device.handle])
    with pytest.raises(DeviceMemoryError) as oversized, explaining_errors(device):
        # Every driver gives that error for size 0. NVIDIA's accepts a huge size until it is used.
        cl.Buffer(context, cl.mem_flags.READ_WRITE, 0)
    assert "larger buffer" in str(oversized.value) and "overclock" not in str(oversized.value)
    with pytest.raises(DeviceError, match="overclock"), explaining_errors(device):
        cl.Buffer(context, cl.mem_flags.READ_ONLY | cl.mem_flags.WRITE_ONLY, 8)


def test_the_compiler_writes_nothing_to_the_terminal(device):
    script = (
        "from unittest import mock; import pyopencl as cl\n"
        "from prp.backends import list_devices; from prp.gpu.program import build\n"
        f"device = list_devices()[{device.index}]\n"
        f"text = '#warning {os.urandom(8).hex()}\\nkernel void nothing() {{}}'\n"  # in no cache
        "build(cl.Context([device.handle]), device, mock.Mock(text=text), 'portable')"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert ran.stdout + ran.stderr == b""


@pytest.mark.quick
@pytest.mark.parametrize(
    ("line", "advice", "is_assigned"),
    [
        (f"ECM2={AID},1,2,9973,-1,50000,0,10", "Move the line to a program that does", True),
        ("ECM2=1,2,9973,-1,50000,5000000,10", "Move the line to a program that does", False),
        (f"PRP={AID},1,2,9973,-1,70,0,5,1", "base 5. Correct the line, or delete it", True),
    ],
)
def test_a_refusal_says_what_to_do_with_the_assignment(line, advice, is_assigned):
    write_work(line)
    for text in (run_queue(verbose=False).err, run_cli("status").out):
        assert advice in text and ("--unreserve" in text) == is_assigned


@pytest.mark.quick
def test_every_help_is_whole_sentences_that_any_console_can_show():
    listing = run_cli("--help").out
    assert "..." not in listing.split("Commands:")[1]
    for name, command in cli.prp.commands.items():
        options = [one for one in command.params if isinstance(one, click.Option)]
        assert all(one.hidden or one.help.endswith(".") for one in options)
        assert run_cli(name, "--help").out.isascii()
