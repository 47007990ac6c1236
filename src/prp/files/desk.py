"""The names of a queue's files, in the two layouts that AutoPrimeNet knows."""

import re
from dataclasses import dataclass
from pathlib import Path

from prp.errors import InputError

LAYOUTS = ("auto", "gpuowl", "prpll")


@dataclass(frozen=True)
class Desk:
    """One work file, and where its tasks keep their state and leave their results."""

    folder: Path
    layout: str
    work: Path
    log: Path
    results: Path
    proofs: Path


def mirror_folder(folder: Path, p: int) -> Path:
    """AutoPrimeNet looks in every folder whose name ends in p. PRPLL's own is left alone."""
    return folder / f"prp-{p}"


def _instances(folder: Path) -> list[int]:
    names = (re.fullmatch(r"worktodo-([0-9]+)\.\w+", f.name) for f in folder.glob("worktodo-*"))
    return sorted({int(name[1]) for name in names if name})


def find_desks(
    folder: Path, layout: str = "auto", pool: Path | None = None, results: Path | None = None
) -> list[Desk]:
    """List the work files in the order that they are worked through. A pool's come last."""
    if layout not in LAYOUTS:
        raise InputError(f"There is no layout {layout!r}. Choose from {', '.join(LAYOUTS)}.")
    if pool and not pool.is_dir():
        raise InputError(f"The pool {pool} is not a folder.")
    if layout == "auto":
        layout = "prpll" if _instances(folder) else "gpuowl"
    out = pool or folder

    def desk(home: Path, instance: int | None) -> Desk:
        work = "worktodo.txt" if instance is None else f"worktodo-{instance}.txt"
        tag = f"-{instance or 0}" if layout == "prpll" else ""
        finished = out / (results or f"results{tag}.txt")
        return Desk(home, layout, home / work, home / f"gpuowl{tag}.log", finished, out / "proof")

    desks = [desk(folder, n) for n in sorted({0, *_instances(folder)})] * (layout == "prpll")
    return [*desks, *(desk(home, None) for home in dict.fromkeys([folder, out]))]
