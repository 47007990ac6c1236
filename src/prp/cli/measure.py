"""The commands that measure and check the hardware."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from prp.backends import Options, list_devices, ring_choices
from prp.cli.bench import USUAL_EXPONENTS, bench, odd_exponents
from prp.cli.options import ENGINE, OUTPUT, emit, shared
from prp.diagnostics.checker import run_check
from prp.diagnostics.selftest import run_selftest
from prp.diagnostics.tuner import TuneResult, run_tune
from prp.errors import InputError
from prp.names import for_timing
from prp.units import format_length


@click.command()
@click.argument("p")
@click.option("--iters", default=100, metavar="N", show_default=True, help="From each start.")
@click.option(
    "--against",
    metavar="oracle|RING",
    help="What runs those iterations beside it: the oracle, or the CPU engine in a ring. "
    "Default: the oracle, unless that would take over a minute.",
)
@shared(*ENGINE, *OUTPUT)
def check(
    p: str, iters: int, against: str | None, folder: Path, as_json: bool, **options: Any
) -> int:
    """Compare OpenCL, or else the CPU engine, with the oracle in every operation."""
    result = run_check(for_timing(p), iters, Options(**options), folder, against)
    text = f"{result.number} on {result.backend} ({result.device}, {result.ring}): "
    if result.match:
        text += f"match, res64 {result.res64}. To find that, {result.method}."
    else:
        text += (
            f"the residues DIFFER. Wrong side: {result.wrong_side}. Operation: {result.operation}, "
            f"at iteration {result.first_bad_iteration} from the start value {result.start}. "
            f"Stage: {result.stage}. See {result.report}"
        )
    emit(result, as_json, text)
    return 0 if result.match else 1


def _gain(result: TuneResult) -> str:
    if result.default_ms_per_iter is None:
        return "The untuned variant was rejected."
    if result.default_ms_per_iter == result.ms_per_iter:
        return "That is the untuned variant, so nothing is gained."
    saved = 1 - result.ms_per_iter / result.default_ms_per_iter
    return f"That takes {saved:.1%} less time than the untuned {result.default_ms_per_iter:.4f}."


@click.command()
@click.argument("exponents", metavar="[P]...", nargs=-1)
@shared(*ENGINE, *OUTPUT)
def tune(exponents: Sequence[str], folder: Path, as_json: bool, **options: Any) -> int:
    """Find and remember the fastest correct variant for each exponent."""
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
            f"({result.rejected} rejected). {_gain(result)} Saved in {result.file}"
        )
        emit(result, as_json, text)
    return 0


@click.command()
@shared("backend", "device", "ring", "threads", "dump", *OUTPUT)
def selftest(folder: Path, as_json: bool, **options: Any) -> int:
    """Compare the chosen backend with published residues."""
    failures = 0
    for result in run_selftest(Options(**options)):
        failures += not result.passed
        verdict = "ok" if result.passed else f"FAILED: {result.res64} is not {result.expected}"
        what = f"{result.iterations} {result.kind.upper()} iterations on {result.backend}"
        emit(result, as_json, f"M{result.exponent}, {what}: {verdict}")
    return 1 if failures else 0


@click.command()
@shared(*OUTPUT)
def devices(folder: Path, as_json: bool) -> int:
    """List the OpenCL devices, and the rings that each can run."""
    found = list_devices()
    if not found:
        click.echo("No OpenCL device was found. The CPU backend needs none.", err=True)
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


COMMANDS = (check, bench, tune, selftest, devices)
