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
from prp.worktypes.pm1.handover import Stage1Transfer, export_stage_1, holds_stage_1, import_stage_1


def _how_to_go_on(stage: Stage1Transfer) -> str:
    number = stage.number if stage.number.isalnum() else f'"{stage.number}"'
    factors = "" if stage.known == "1" else f" --factors {stage.known}"
    return (
        f"{stage.number} has a stage 1 of P-1 with B1 = {stage.b1}. "
        f"To go on, run `prp factor {number} --b1 {stage.b1}{factors}`."
    )


@click.command("import", cls=Configured)
@click.argument("file", type=Path)
@shared(*GUEST, *ENGINE, "fft", *OUTPUT)
def import_(file: Path, **given: Any) -> int:
    """Take over a test or a P-1 from another program.

    FILE is a savefile of gpuOwl, PRPLL or Prime95, or a file of `ecm -pm1 -save`.
    """

    def command(context: Context) -> int:
        if holds_stage_1(file):
            for stage in import_stage_1(file, given["folder"], context.stop):
                emit(stage, given["as_json"], _how_to_go_on(stage))
            return 0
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
    type=click.Choice(["prpll", "gpuowl", "gmp-ecm"]),
    default="prpll",
    help="The program that will go on. gmp-ecm gets the finished stage 1 of a P-1. Default: prpll.",
)
@click.option(
    "--to", type=Path, metavar="FOLDER", help="That program's work folder. Default: prp's own."
)
@shared(*GUEST, *ENGINE, "fft", *OUTPUT)
def export(p: str, ll: bool, program: str, to: Path | None, **given: Any) -> int:
    """Hand a test to PRPLL or gpuOwl, or a P-1 to GMP-ECM."""

    def command(context: Context) -> int:
        if program == "gmp-ecm":
            stage = export_stage_1(parse_number(p), given["folder"], to or given["folder"])
            resume = f"ecm -pm1 -resume {stage.file} {stage.b1} B2"
            emit(stage, given["as_json"], f"Wrote {stage.file}. To go on, run `{resume}`.")
            return 0
        modulus, folder = for_testing(parse_number(p)), given["folder"]
        moved = run_export(modulus, folder, context, ll=ll, program=program, target=to or folder)
        text = f"Wrote {moved.file} at iteration {moved.iterations}"
        emit(moved, given["as_json"], f"{text}, and {moved.residues} proof residues.")
        return 0

    return run_stoppable(given, command)


COMMANDS = (import_, export)
