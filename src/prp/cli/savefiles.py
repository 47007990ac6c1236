"""The commands that exchange savefiles with other programs."""

from pathlib import Path
from typing import Any

import click

from prp.cli.configured import Configured, run_stoppable
from prp.cli.options import ENGINE, GUEST, OUTPUT, emit, shared
from prp.names import for_testing, parse_number
from prp.running.context import Context
from prp.worktypes.handover.exporting import run_export
from prp.worktypes.handover.importing import run_import


@click.command("import", cls=Configured)
@click.argument("file", type=Path)
@shared(*GUEST, *ENGINE, "fft", *OUTPUT)
def import_(file: Path, **given: Any) -> int:
    """Take over a test from a savefile of gpuOwl, PRPLL or Prime95."""

    def command(context: Context) -> int:
        moved = run_import(file, given["folder"], context)
        flags = " --ll" if moved.kind == "ll" else ""
        text = (
            f"{moved.number} is at iteration {moved.iterations}, with {moved.residues} proof "
            f"residues. To go on, run `prp test {parse_number(moved.number).argument}{flags}`."
        )
        emit(moved, given["as_json"], text)
        return 0

    return run_stoppable(given, command)


@click.command(cls=Configured)
@click.argument("p")
@click.option("--ll", is_flag=True, help="Export the Lucas-Lehmer test, if P has a PRP test too.")
@click.option(
    "--format",
    "program",
    type=click.Choice(["prpll", "gpuowl"]),
    default="prpll",
    help="The program that will go on with the test. Default: prpll.",
)
@click.option(
    "--to", type=Path, metavar="FOLDER", help="That program's work folder. Default: prp's own."
)
@shared(*GUEST, *ENGINE, "fft", *OUTPUT)
def export(p: str, ll: bool, program: str, to: Path | None, **given: Any) -> int:
    """Write a test's state as a savefile of PRPLL or gpuOwl."""

    def command(context: Context) -> int:
        modulus, folder = for_testing(parse_number(p)), given["folder"]
        moved = run_export(modulus, folder, context, ll=ll, program=program, target=to or folder)
        text = f"Wrote {moved.file} at iteration {moved.iterations}"
        emit(moved, given["as_json"], f"{text}, and {moved.residues} proof residues.")
        return 0

    return run_stoppable(given, command)


COMMANDS = (import_, export)
