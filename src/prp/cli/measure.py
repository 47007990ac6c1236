"""The commands that measure and check the hardware."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from prp.backends import Options, list_devices, ring_choices
from prp.cli.bench import USUAL_EXPONENTS, bench, odd_exponents
from prp.cli.options import ENGINE, OUTPUT, emit, shared
from prp.cli.trialhardware import (
    bits_option,
    check_trial_kernels,
    refuse_misfits,
    trial_flag,
    tune_trial,
)
from prp.diagnostics.checker import CheckResult, run_check
from prp.diagnostics.selftest import run_selftest
from prp.diagnostics.torture import TortureResult, run_torture
from prp.diagnostics.tuner import TuneResult, run_tune
from prp.errors import InputError
from prp.names import for_timing
from prp.system.stopping import Stop, Stopped
from prp.units import counted, format_length

_MOST_MINUTES = 10**6


def _describe_check(result: CheckResult) -> str:
    subject = f"{result.number} on {result.backend} ({result.device}, {result.ring})"
    if not result.match:
        return (
            f"The check FAILED: the residues DIFFER for {subject}.\n"
            f"Wrong side: {result.wrong_side}. Operation: {result.operation}, at iteration "
            f"{result.first_bad_iteration} from the start value {result.start}. "
            f"Stage: {result.stage}.\nThe full report is in {result.report}"
        )
    judge = "big integers" if result.backend == "oracle" else "the oracle"
    engine = {"gpu": "Your OpenCL device", "cpu": "Your CPU"}.get(result.backend, "The oracle")
    return (
        f"{engine} passed: it agrees with {judge} in every operation.\n"
        f"For {subject}, {result.method}. The res64 is {result.res64}."
    )


@click.command()
@click.argument("p", default=USUAL_EXPONENTS[0])
@click.option("--iters", default=100, metavar="N", help="Compare N squarings. Default: 100.")
@click.option(
    "--against",
    metavar="oracle|RING",
    help="Compare those squarings with the oracle, or with the CPU engine in this ring. "
    "Default: the oracle, unless that would take over a minute.",
)
@trial_flag
@shared(*ENGINE, *OUTPUT)
def check(
    p: str,
    iters: int,
    against: str | None,
    trial: bool,
    folder: Path,
    as_json: bool,
    **options: Any,
) -> int:
    """Check that your GPU, or else your CPU, computes correctly.

    Each operation modulo 2^P - 1 is compared with the oracle, which is prp's slow and simple
    engine. P is 6972593 by default. Give one near the exponents that you will test.
    """
    refuse_misfits(trial)
    if trial:
        return check_trial_kernels(p, Options(**options), as_json)
    result = run_check(for_timing(p), iters, Options(**options), folder, against)
    emit(result, as_json, _describe_check(result))
    return 0 if result.match else 1


def _gain(result: TuneResult) -> str:
    if result.default_ms_per_iter is None:
        return "The untuned variant failed, so there is nothing to compare with."
    if result.default_ms_per_iter == result.ms_per_iter:
        return "No variant was clearly faster than the untuned one, so that one stays."
    saved = 1 - result.ms_per_iter / result.default_ms_per_iter
    return f"That takes {saved:.1%} less time than the untuned variant."


@click.command()
@click.argument("exponents", metavar="[P]...", nargs=-1)
@trial_flag
@bits_option
@shared(*ENGINE, *OUTPUT)
def tune(
    exponents: Sequence[str],
    trial: bool,
    bits: int | None,
    folder: Path,
    as_json: bool,
    **options: Any,
) -> int:
    """Find the fastest settings for this machine, and remember them.

    This takes up to three minutes for each P, which is 136279841 by default. Close other programs
    first.
    """
    refuse_misfits(trial, bits)
    if trial:
        return tune_trial(exponents, bits, Options(**options), as_json)
    choices = [
        ring_choices(p, Options(**options))
        for p in odd_exponents(exponents or USUAL_EXPONENTS[-1:])
    ]
    if any(not rings[0][1].has_variants for rings in choices):
        raise InputError(
            "Big integers and the oracle have nothing to tune. Give another backend or a larger P."
        )
    for result in map(run_tune, choices):
        text = (
            f"{result.number}: {result.ms_per_iter:.4f} ms/iter with {result.ring} at length "
            f"{format_length(result.length)} ({result.variant}), the best of {result.tried} "
            f"({result.rejected} rejected).\n{_gain(result)}\nThe choice is saved in {result.file}"
        )
        emit(result, as_json, text)
    return 0


@click.command()
@shared("backend", "device", "ring", "threads", "dump", *OUTPUT)
def selftest(folder: Path, as_json: bool, **options: Any) -> int:
    """Compare a few short runs with published results."""
    failures = 0
    for result in run_selftest(Options(**options)):
        failures += not result.passed
        verdict = "passed" if result.passed else f"FAILED: {result.res64} is not {result.expected}"
        what = f"{result.iterations} {result.kind.upper()} iterations on {result.backend}"
        emit(result, as_json, f"M{result.exponent}, {what}: {verdict}")
    return 1 if failures else 0


@click.command()
@shared(*OUTPUT)
def devices(folder: Path, as_json: bool) -> int:
    """List the GPUs and other OpenCL devices that prp can use."""
    found = list_devices()
    if not found:
        click.echo(
            "No OpenCL device was found, so prp will use the CPU. For a GPU, install its driver.",
            err=True,
        )
    for device in found:
        kind, rings = device.kind, device.rings
        names = ("index", "name", "platform", "driver", "uuid", "pci", "memory")
        fields = {name: getattr(device, name) for name in names} | {"type": kind, "rings": rings}
        text = (
            f"{device.index}: {device}\n   {kind.upper()}, {device.memory / 2**30:.1f} GiB, "
            f"UUID {device.uuid or 'unknown'}, PCI {device.pci or 'unknown'}, "
            f"rings: {', '.join(rings)}"
        )
        emit(fields, as_json, text)
    return 0


def _describe_turn(result: TortureResult) -> str:
    length = f" at length {format_length(result.length)}" if result.length else ""
    subject = f"M{result.exponent}{length}, {counted(result.workers, 'worker')}"
    if result.passed:
        return f"{subject}: {result.iterations} squarings with no error"
    return f"{subject}: {result.error}"


@click.command()
@click.option("--minutes", default=15.0, metavar="N", help="Run for N minutes. Default: 15.")
@shared("backend", "device", "ring", "threads", *OUTPUT)
def torture(minutes: float, folder: Path, as_json: bool, **options: Any) -> int:
    """Test whether this machine is stable under full load.

    The GPU, or else every core, does checked work. A single error is a failure.
    """
    if not 0 < minutes <= _MOST_MINUTES:
        raise InputError(f"--minutes {minutes:g} is out of range. Give more than 0, up to 1000000.")

    def conclude(verdict: str) -> None:
        click.echo(verdict, err=as_json)

    stop = Stop()
    with stop.on_signals(), suppress(Stopped):
        for result in run_torture(Options(**options), minutes, stop):
            emit(result, as_json, _describe_turn(result))
            if not result.passed:
                conclude(
                    f"FAILED: {result.device} made an error. Undo any overclocking, and check the "
                    "cooling. If it fails in the same place each time, run `prp check`."
                )
                return 1
    if stop.signal is not None:
        conclude("Stopped early, with no error so far.")
        return 128 + stop.signal
    conclude(f"PASSED: no error in {minutes:g} min.")
    return 0


COMMANDS = (check, bench, tune, selftest, devices)
