"""Find and open the savefiles of gpuOwl, PRPLL and Prime95."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from prp.errors import InputError, PrpError
from prp.files.foreign import owl, prime95
from prp.files.foreign.savefile import Savefile
from prp.files.taskfolder import TaskFolder
from prp.modulus import SpecialModulus


def open_savefile(path: Path) -> Savefile:
    """Read the header, or raise InputError with the file's name and what is wrong."""
    return prime95.open_savefile(path) if prime95.is_savefile(path) else owl.open_savefile(path)


def savefile_stems(modulus: SpecialModulus) -> list[str]:
    """A number has no savefile unless the work folder holds something with one of these stems."""
    return [*owl.subfolders(modulus), *prime95.stems(modulus)]


def find_savefiles(task: TaskFolder, refuse: Callable[[PrpError], None]) -> list[Savefile]:
    """List the savefiles of a test in its work folder, the furthest first."""
    folder, modulus = task.work_folder, task.modulus
    found: list[Savefile] = []
    owl_paths = owl.find_paths(folder, modulus) if modulus.is_mersenne else []
    for path in sorted([*owl_paths, *prime95.find_paths(folder, modulus)]):
        try:
            savefile = open_savefile(path)
            if savefile.modulus.exponent != modulus.exponent:
                raise InputError(f"{path} is damaged: its header is for {savefile.modulus}.")
        except PrpError as error:
            refuse(error)
            continue
        # Prime95 gives the same name to the savefiles of 2^n - 1 and 2^n + 1.
        if (savefile.kind, savefile.modulus) == (task.kind, modulus):
            found.append(replace(savefile, modulus=modulus))
    return sorted(found, key=lambda savefile: savefile.iteration, reverse=True)
