"""The command line: arguments in, outcomes and an exit status out."""

import dataclasses
import json
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import click

from prp.backends import BACKENDS, RINGS, Backend, Options, choose_backend, list_devices
from prp.checker import run_check
from prp.display import format_duration, showing_messages, showing_progress
from prp.errors import DeviceError, InputError, PrpError, StorageError
from prp.exponent import parse_exponent, require_count, require_odd
from prp.plan import format_length
from prp.plot import plot, require_plottable
from prp.runner import Task, run_test
from prp.selftest import run_selftest
from prp.stopping import Stop
from prp.timing import run_bench
from prp.tuner import run_tune
from prp.version import __version__

_BENCH_EXPONENTS = ("6972593", "77936863", "136279841")
_OPTIONS = {
    "backend": {
        "default": "auto",
        "metavar": "|".join(BACKENDS),
        "help": "auto takes a GPU if one works, else the CPU.",
    },
    "device": {"metavar": "INDEX|UUID|PCI", "help": "An OpenCL device from `prp devices`."},
    "ring": {"default": "auto", "metavar": "|".join(RINGS), "help": "The transform's arithmetic."},
    "length": {"metavar": "WORDS", "help": "Transform length, like 7.5M. Default: the shortest."},
    "threads": {"type": int, "metavar": "N", "help": "CPU threads. Default: one per core."},
    "dump": {"metavar": "FOLDER", "help": "Write out the kernel source, build log and binary."},
    "dir": {"default": ".", "type": Path, "metavar": "FOLDER", "help": "The work folder."},
    "json": {"is_flag": True, "help": "Print each outcome as one line of JSON."},
}


def _options(*names: str) -> Callable[[Callable[..., int]], Callable[..., int]]:
    def decorate(command: Callable[..., int]) -> Callable[..., int]:
        for name in reversed(names or tuple(_OPTIONS)):
            parameter = {"dir": "folder", "json": "as_json"}.get(name, name)
            settings: dict[str, Any] = _OPTIONS[name]  # type: ignore[assignment]
            command = click.option(f"--{name}", parameter, **settings)(command)
        return command

    return decorate


def _emit(outcome: Any, as_json: bool, text: str) -> None:
    fields = outcome if isinstance(outcome, dict) else dataclasses.asdict(outcome)
    with suppress(OSError):  # the terminal may be gone, and the exit status still counts
        click.echo(json.dumps(fields) if as_json else text)


def _backends(exponents: Sequence[str], options: Options, tuned: bool) -> list[Backend]:
    """Refuse any bad exponent before working on the first."""
    wanted = [require_odd(parse_exponent(p)) for p in exponents]
    return [choose_backend(p, options, tuned) for p in wanted]


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="prp")
def prp() -> None:
    """Test Mersenne numbers 2^P - 1 for primality, on a CPU or a GPU."""


@prp.command()
@click.argument("p")
@click.option("--ll", is_flag=True, help="Use Lucas-Lehmer instead of PRP.")
@click.option("--shift", type=int, metavar="N", help="First shift. Default: random for LL, else 0.")
@click.option("--cross-check", is_flag=True, help="Have the CPU replay GPU work every hour.")
@click.option("--iters", type=int, metavar="N", help="Stop at iteration N.")
@_options()
def test(
    p: str,
    ll: bool,
    shift: int | None,
    cross_check: bool,
    iters: int | None,
    folder: Path,
    as_json: bool,
    **options: Any,
) -> int:
    """Test 2^P - 1, resuming from a checkpoint if there is one."""
    stop, task = Stop(), Task(parse_exponent(p), ll, iters, shift, cross_check)
    with stop.on_signals(), showing_progress() as on_progress:
        result = run_test(task, Options(**options), folder, stop, on_progress)
    verdict = {
        "P": "is prime (P)" if ll else "is a probable prime (P)",
        "C": "is composite (C)",
        "stopped": f"stopped at iteration {result.iterations}",
    }[result.status]
    text = f"M{result.exponent} {verdict}: res64 {result.res64}, backend {result.backend}"
    _emit(result, as_json, text + f", {result.errors} errors corrected" * bool(result.errors))
    return 128 + stop.signal if stop.signal and result.status == "stopped" else 0


@prp.command()
@click.argument("p")
@click.option("--iters", default=100, metavar="N", show_default=True, help="From each start.")
@_options()
def check(p: str, iters: int, folder: Path, as_json: bool, **options: Any) -> int:
    """Run the CPU oracle and OpenCL, and compare whole residues."""
    result = run_check(parse_exponent(p), iters, Options(**options), folder)
    text = f"M{result.exponent}: the CPU and {result.device} "
    if result.match:
        text += f"match for {iters} iterations, res64 {result.res64}"
    else:
        text += (
            f"DIFFER at iteration {result.first_bad_iteration} (start: {result.start}, "
            f"stage: {result.stage}, wrong side: {result.wrong_side}). See {result.report}"
        )
    _emit(result, as_json, text)
    return 0 if result.match else 1


@prp.command()
@click.argument("exponents", metavar="[P]...", nargs=-1)
@click.option("--iters", type=int, metavar="N", help="Square 3 exactly N times. Default: for 3 s.")
@click.option("--profile", is_flag=True, help="Show each kernel's time and memory traffic.")
@click.option("--plot", "picture", type=Path, metavar="FILE", help="Draw ms/iter against P.")
@_options()
def bench(
    exponents: Sequence[str],
    iters: int | None,
    profile: bool,
    picture: Path | None,
    folder: Path,
    as_json: bool,
    **options: Any,
) -> int:
    """Measure milliseconds per iteration, and the time for a test."""
    require_count(iters, "--iters", 1, 2**63)
    if picture:
        require_plottable(picture)
    results = []
    for backend in _backends(exponents or _BENCH_EXPONENTS, Options(**options), tuned=True):
        result = run_bench(backend, iters, profile)
        results.append(result)
        text = (
            f"M{result.exponent}: {result.ms_per_iter:.4f} ms/iter, "
            f"{format_duration(result.days_per_test * 86400)} per test, "
            f"length {format_length(result.length)}, round-off {result.max_roundoff:.3f}, "
            f"res64 {result.res64} at {result.iterations}, {result.backend} ({result.device})"
        )
        for part in result.profile:
            text += (
                f"\n  {part.name:8} {part.ms:9.4f} ms {part.bytes / 1e6:8.1f} MB "
                f"{part.gigabytes_per_second:7.1f} GB/s {part.share_of_copy:5.0%} of a copy's rate"
            )
        _emit(result, as_json, text)
    if picture:
        plot(results, picture)
    return 0


@prp.command()
@click.argument("exponents", metavar="[P]...", nargs=-1)
@_options()
def tune(exponents: Sequence[str], folder: Path, as_json: bool, **options: Any) -> int:
    """Find and remember the fastest correct variant for each exponent."""
    backends = _backends(exponents or _BENCH_EXPONENTS[-1:], Options(**options), tuned=False)
    if any(backend.name == "bigint" for backend in backends):
        raise InputError("Big integers have nothing to tune. Give another backend or a larger P.")
    for result in map(run_tune, backends):
        text = (
            f"M{result.exponent}: {result.ms_per_iter:.4f} ms/iter at length "
            f"{format_length(result.length)} ({result.variant}), the best of {result.tried} "
            f"({result.rejected} rejected). Saved in {result.file}"
        )
        _emit(result, as_json, text)
    return 0


@prp.command()
@_options("backend", "device", "ring", "threads", "dump", "dir", "json")
def selftest(folder: Path, as_json: bool, **options: Any) -> int:
    """Compare the chosen backend with published residues."""
    failures = 0
    for result in run_selftest(Options(**options)):
        failures += not result.passed
        verdict = "ok" if result.passed else f"FAILED: {result.res64} is not {result.expected}"
        what = f"{result.iterations} {result.kind.upper()} iterations on {result.backend}"
        _emit(result, as_json, f"M{result.exponent}, {what}: {verdict}")
    return 1 if failures else 0


@prp.command()
@_options("dir", "json")
def devices(folder: Path, as_json: bool) -> int:
    """List the OpenCL devices, and the rings that each can run."""
    found = list_devices()
    if not found:
        click.echo("No OpenCL device was found. The CPU backend needs none.", err=True)
    for device in found:
        kind, rings = "gpu" if device.is_gpu else "cpu", ["fp64"] * device.has_fp64
        names = ("index", "name", "platform", "driver", "uuid", "pci", "memory")
        fields = {name: getattr(device, name) for name in names} | {"type": kind, "rings": rings}
        text = (
            f"{device.index}: {device}\n   {kind.upper()}, {device.memory / 2**30:.1f} GiB, "
            f"UUID {device.uuid or 'unknown'}, PCI {device.pci or 'unknown'}, "
            f"rings: {', '.join(rings) or 'none (no double precision)'}"
        )
        _emit(fields, as_json, text)
    return 0


def _explain_usage(error: click.UsageError, arguments: Sequence[str]) -> str:
    negative = next((word for word in arguments if re.fullmatch(r"-[0-9]+", word)), None)
    if isinstance(error, click.NoSuchOption) and negative:
        return f"The exponent {negative} is negative. Give a positive one, such as 9941."
    command = error.ctx.command_path if error.ctx else "prp"
    return f"{' '.join(error.format_message().split())} See `{command} --help`."


def run(arguments: Sequence[str]) -> int:
    """Run one command and give its exit status."""
    failure: PrpError
    try:
        with showing_messages():
            return int(prp.main(list(arguments or ["--help"]), "prp", standalone_mode=False))
    except click.Abort:
        return 128 + signal.SIGINT
    except click.UsageError as error:
        failure = InputError(_explain_usage(error, arguments))
    except MemoryError:
        failure = DeviceError("Out of memory. Close other programs, or test a smaller exponent.")
    except PrpError as error:
        failure = error
    with suppress(OSError):
        click.echo(f"prp: {failure}", err=True)
    return failure.exit_status


def main() -> NoReturn:
    status = run(sys.argv[1:])
    if status in (0, 1, InputError.exit_status, StorageError.exit_status):
        sys.exit(status)
    # A compiler may still be running on an abandoned thread, and a tidy exit would wait or crash.
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(status)
