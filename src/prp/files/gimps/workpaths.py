"""The names of the files in a work folder, in the layouts that AutoPrimeNet knows."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from prp.errors import InputError
from prp.files.gimps.prime95ini import RESULTS_NAME, is_prime95s
from prp.modulus import SpecialModulus

TRIAL_LAYOUTS = ("mfaktc", "mfakto")
LAYOUTS = ("auto", "gpuowl", "prpll", *TRIAL_LAYOUTS)


@dataclass(frozen=True)
class WorkPaths:
    """One work file, and where its tasks keep their state and leave their results."""

    folder: Path
    layout: str
    work_file: Path
    progress_log: Path  # for AutoPrimeNet
    results_file: Path
    proof_folder: Path

    def proof_folder_of(self, modulus: SpecialModulus) -> Path:
        """AutoPrimeNet would try for ever to upload a proof of 2^n + 1, so those are kept apart."""
        return self.proof_folder.with_name("proof" if modulus.is_mersenne else "proof-plus-one")

    def relative(self, path: Path) -> str:
        """Give a path as an outcome stores it."""
        try:
            return os.path.relpath(path.resolve(), self.folder.resolve())
        except ValueError:  # it is on another drive
            return str(path.resolve())


def mirror_folder(folder: Path, modulus: SpecialModulus) -> Path:
    """Give the folder for the savefile from which AutoPrimeNet reads a test's progress.

    It looks in every folder whose name ends in the exponent, so PRPLL's own need not be touched.
    """
    return folder / f"prp-{modulus.exponent}"


def mirror_folders(folder: Path, modulus: SpecialModulus) -> list[Path]:
    """List those that a test may leave. Only a Mersenne number has one."""
    return [mirror_folder(folder, modulus)] if modulus.is_mersenne else []


def _instances(folder: Path) -> set[int]:
    """Give each N for which there is a file like worktodo-N.txt."""
    names = (path.name for path in folder.glob("worktodo-*"))
    matches = (re.fullmatch(r"worktodo-([0-9]+)\.\w+", name) for name in names)
    return {int(match[1]) for match in matches if match}


def find_work_paths(
    folder: Path, layout: str = "auto", pool: Path | None = None, results: Path | None = None
) -> list[WorkPaths]:
    """List the work files in the order that they are worked through. A pool's comes last."""
    if layout not in LAYOUTS:
        raise InputError(f"There is no layout {layout!r}. Choose from {', '.join(LAYOUTS)}.")
    if pool and not pool.is_dir():
        raise InputError(f"The pool {pool} is not a folder.")
    if results and results.name in ("", ".."):
        raise InputError(f"--results {results} does not name a file.")
    if layout == "auto":
        by_settings = (name for name in TRIAL_LAYOUTS if (folder / f"{name}.ini").exists())
        layout = "prpll" if _instances(folder) else next(by_settings, "gpuowl")
    output_folder = pool or folder
    if not results and layout == "gpuowl" and is_prime95s(output_folder):
        results = Path(RESULTS_NAME)  # its results.txt is plain text, for people

    def paths(home: Path, work_name: str, instance: int = 0) -> WorkPaths:
        tag = f"-{instance}" if layout == "prpll" else ""
        log_name, results_name = f"gpuowl{tag}.log", f"results{tag}.txt"
        if layout in TRIAL_LAYOUTS:
            log_name, results_name = f"{layout}.log", "results.json.txt"
        return WorkPaths(
            folder=home,
            layout=layout,
            work_file=home / work_name,
            progress_log=home / log_name,
            results_file=output_folder / (results or results_name),
            proof_folder=output_folder / "proof",
        )

    found = []
    if layout == "prpll":
        found += [paths(folder, f"worktodo-{n}.txt", n) for n in sorted({0} | _instances(folder))]
    found.append(paths(folder, "worktodo.txt"))
    if output_folder != folder:
        found.append(paths(output_folder, "worktodo.txt"))
    return found
