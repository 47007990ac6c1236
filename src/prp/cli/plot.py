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
        raise InputError("--plot needs matplotlib. Run: pip install matplotlib") from None
    if path.suffix.lower()[1:] not in FigureCanvasBase.get_supported_filetypes():
        raise InputError(f"Cannot draw {path}. End its name in .png, .svg or .pdf.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot draw {path}: make the folder {path.parent} first.")


def plot(measured: Sequence[tuple[str, BenchResult]], title: str, path: Path) -> None:
    """Results with the same label make a curve."""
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
