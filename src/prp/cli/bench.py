"""`prp bench`: one measurement, or a table that compares several."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from rich import box
from rich.console import Console
from rich.table import Table

from prp.backends import RING_NAMES, Backend, Options, choose_backend
from prp.cli.options import OUTPUT, emit, shared
from prp.cli.trialhardware import bench_trial, bits_option, refuse_misfits, trial_flag
from prp.diagnostics.bench import BenchResult, run_bench
from prp.diagnostics.throughput import run_throughput
from prp.errors import InputError
from prp.modulus import SpecialModulus
from prp.names import for_timing
from prp.system.disk import explaining
from prp.system.processors import processor_name
from prp.transform.plan import largest_exponent
from prp.transform.rings import FP64, RINGS
from prp.units import format_duration, format_length, parse_length, require_count
from prp.version import __version__

USUAL_EXPONENTS = ("6972593", "77936863", "136279841")

log = logging.getLogger(__name__)


def odd_exponents(exponents: Sequence[str]) -> list[SpecialModulus]:
    """Refuse any bad exponent before working on the first."""
    return [for_timing(p) for p in exponents]


def _settings(options: Options, lists: dict[str, str | None]) -> dict[str, Options]:
    """Give the options for each combination of the lists' values, under a label that tells it."""
    values: dict[str, list[Any]] = {
        name: [part.strip() for part in text.split(",")]
        for name, text in lists.items()
        if text is not None
    }
    if "threads" in values:
        values["threads"] = [click.INT.convert(part, None, None) for part in values["threads"]]
    for length in values.get("length", ()):
        parse_length(length)
    settings = {}
    for combination in itertools.product(*values.values()):
        chosen = dict(zip(values, combination, strict=True))
        label = ", ".join(
            f"{name} {value}" for name, value in chosen.items() if len(values[name]) > 1
        )
        settings[label] = replace(options, **chosen)
    return settings


def _backends(
    exponents: Sequence[str], settings: dict[str, Options]
) -> Iterator[tuple[str, Backend]]:
    """In a comparison, what one setting cannot do is left out."""
    errors, moduli = [], odd_exponents(exponents or USUAL_EXPONENTS)
    for modulus, (label, options) in itertools.product(moduli, settings.items()):
        if not exponents and modulus.exponent > largest_exponent(RINGS.get(options.ring, FP64)):
            continue
        try:
            yield label, choose_backend(modulus, options)
        except InputError as error:
            errors.append(error)
            if len(settings) == 1 or len(errors) == len(moduli) * len(settings):
                raise
            log.warning("Leaving out %s with %s. %s", modulus, label, error)


def _describe(result: BenchResult) -> str:
    text = (
        f"{result.number}: {result.ms_per_iter:.4f} ms/iter, "
        f"{format_duration(result.days_per_test * 86400)} per test, "
        f"{result.ring} at length {format_length(result.length)}, "
        f"round-off {result.max_roundoff:.3f}, "
        f"res64 {result.res64} at {result.iterations}, {result.backend} ({result.device})"
    )
    for part in result.profile:
        text += (
            f"\n  {part.name:10} {part.ms:9.4f} ms {part.bytes / 1e6:8.1f} MB "
            f"{part.gigabytes_per_second:7.1f} GB/s {part.share_of_copy:5.0%} of a copy's rate"
        )
    return text


def _title(results: Sequence[BenchResult] = ()) -> str:
    on_card = results and results[-1].backend == "gpu"
    return f"prp {__version__} on {results[-1].device if on_card else processor_name()}"


def _print_table(title: str, rows: list[dict[str, str]]) -> None:
    """Markdown's tables read well as plain text too."""
    table = Table(box=box.MARKDOWN)
    for heading in rows[0]:
        table.add_column(heading, justify="right")
    for row in rows:
        table.add_row(*row.values())
    with (console := Console(width=200, color_system=None)).capture() as drawn:
        console.print(table)
    click.echo(f"{title}\n\n{drawn.get().strip()}")


def _row(result: BenchResult) -> dict[str, str]:
    return {
        "Exponent": result.number.removeprefix("M"),
        "Ring": result.ring,
        "Length": format_length(result.length),
        **({"Threads": str(result.threads)} if result.threads else {}),
        "ms/iter": f"{result.ms_per_iter:.4f}",
        "Test": format_duration(result.days_per_test * 86400),
        "Round-off": f"{result.max_roundoff:.3f}",
    }


def _require_plottable(path: Path) -> None:
    """Fail before the measurements rather than after them."""
    try:
        from matplotlib.backend_bases import FigureCanvasBase
    except ImportError:
        raise InputError("--plot needs matplotlib. Run: pip install matplotlib") from None
    if path.suffix.lower()[1:] not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"Cannot draw {path}. End its name in .png, .svg or .pdf.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot draw {path}: make the folder {path.parent} first.")


def _plot(measured: Sequence[tuple[str, BenchResult]], title: str, path: Path) -> None:
    """Draw the speed against the exponent. Results with the same label make a curve."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    labels = dict.fromkeys(label for label, _ in measured)
    for label in labels:
        points = sorted((r.exponent / 1e6, r.ms_per_iter) for own, r in measured if own == label)
        axes.plot(*zip(*points, strict=True), marker="o", label=label)
    if any(labels):
        axes.legend()
    axes.set(
        xlabel="Exponent (millions)", ylabel="ms per iteration", xlim=(0, None), ylim=(0, None)
    )
    axes.set_title(title)
    axes.grid(alpha=0.3)
    with explaining("write", path):
        figure.savefig(path)


def _throughput(exponents: Sequence[str], options: Options, as_json: bool) -> None:
    rows = []
    for modulus in odd_exponents(exponents or USUAL_EXPONENTS[-1:]):
        for split in run_throughput(modulus, options):
            if as_json:
                emit(split, as_json, "")
            rows.append(
                {
                    "Exponent": split.number.removeprefix("M"),
                    "Length": format_length(split.length),
                    "Workers": str(split.workers),
                    "Threads each": str(split.threads),
                    "ms/iter": f"{split.ms_per_iter:.4f}",
                    "Iterations a second": f"{split.iterations_per_second:.1f}",
                    "": "best" if split.best else "",
                }
            )
    if not as_json:
        _print_table(_title(), rows)


@click.command()
@click.argument("exponents", metavar="[P]...", nargs=-1)
@click.option(
    "--iters", type=int, metavar="N", help="Run exactly N iterations. Default: as many as take 3 s."
)
@click.option("--profile", is_flag=True, help="Show each kernel's time and memory traffic.")
@click.option(
    "--plot",
    "picture",
    type=Path,
    metavar="FILE",
    help="Draw the speeds as a .png, .svg or .pdf picture.",
)
@click.option("--throughput", is_flag=True, help="Find how many tests to run at once on this CPU.")
@click.option("--ring", metavar="NAME,...", help=f"Compare these rings: {', '.join(RING_NAMES)}.")
@click.option("--length", metavar="WORDS,...", help="Compare these lengths, like 4M,4.5M.")
@click.option("--threads", metavar="N,...", help="Compare these numbers of CPU threads.")
@trial_flag
@bits_option
@shared("backend", "device", "dump", *OUTPUT)
def bench(
    exponents: Sequence[str],
    iters: int | None,
    profile: bool,
    picture: Path | None,
    throughput: bool,
    trial: bool,
    bits: int | None,
    folder: Path,
    as_json: bool,
    **given: Any,
) -> int:
    """Measure milliseconds per iteration, and the time for a test.

    By default, P is 6972593, 77936863 and 136279841 in turn. --trial measures GHz-days a day,
    by default for 136279841.
    """
    refuse_misfits(trial, bits)
    require_count(iters, "--iters", 1, 2**63)
    lists = {name: given.pop(name) for name in ("ring", "length", "threads")}
    if "," in (lists["threads"] or "") and given["backend"] == "auto" and given["device"] is None:
        given["backend"] = "cpu"  # threads mean nothing to a GPU
    settings = _settings(Options(**given), lists)
    if trial:
        return bench_trial(exponents, bits, settings, as_json)
    if throughput:
        if "" not in settings or iters or profile or picture:
            raise InputError("With --throughput, omit any list, --iters, --profile and --plot.")
        _throughput(exponents, settings[""], as_json)
        return 0
    if picture:
        _require_plottable(picture)
    measured = []
    for label, backend in list(_backends(exponents, settings)):
        result = run_bench(backend, iters, profile)
        measured.append((label, result))
        emit(result, as_json, _describe(result))
    results = [result for _, result in measured]
    if len(settings) > 1 and results and not as_json:
        _print_table(f"\n{_title(results)}", list(map(_row, results)))
    if picture:
        _plot(measured, _title(results), picture)
    return 0
