"""`prp torture`."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from prp.backends import Options
from prp.cli.options import OUTPUT, emit, shared
from prp.diagnostics.torture import TortureResult, run_torture
from prp.errors import InputError
from prp.system.stopping import Stop, Stopped
from prp.units import counted, format_length

_MOST_MINUTES = 10**6


def _describe(result: TortureResult) -> str:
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
            emit(result, as_json, _describe(result))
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
