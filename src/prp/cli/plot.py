"""`prp bench --plot`: milliseconds per iteration against the exponent."""

from collections.abc import Sequence
from pathlib import Path

from prp.diagnostics.bench import BenchResult
from prp.errors import InputError
from prp.system.disk import explaining


def require_plottable(path: Path) -> None:
    """Fail before the measurements rather than after them."""
    try:
        from matplotlib.backend_bases import FigureCanvasBase
    except ImportError:
        raise InputError("--plot needs matplotlib. Install it, or prp's extra `plot`.") from None
    if path.suffix.lower()[1:] not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"Cannot draw {path}. End its name in .png, .svg or .pdf.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot draw {path}: make the folder {path.parent} first.")


def plot(results: Sequence[BenchResult], path: Path) -> None:
    from matplotlib.figure import Figure

    results = sorted(results, key=lambda result: result.exponent)
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    axes.plot([r.exponent / 1e6 for r in results], [r.ms_per_iter for r in results], marker="o")
    axes.set(
        xlabel="Exponent (millions)", ylabel="ms per iteration", xlim=(0, None), ylim=(0, None)
    )
    axes.set_title(f"prp on {results[-1].device}")
    axes.grid(alpha=0.3)
    with explaining("write", path):
        figure.savefig(path)
