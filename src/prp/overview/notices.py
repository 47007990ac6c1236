"""What prp passes over in a work folder. `prp run` and `prp status` each say it once."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from prp.errors import PrpError
from prp.files.foreign import prime95, prime95folder
from prp.files.foreign.settings import read_autoprimenet_settings
from prp.files.gimps.prime95ini import RESULTS_NAME, is_prime95s
from prp.files.gimps.workpaths import WorkPaths
from prp.files.gimps.worktodo import WorkFile
from prp.units import counted
from prp.worktypes.table import lines_of_number

_MOST_LISTED = 5

log = logging.getLogger(__name__)


def _listed(names: Iterable[object]) -> str:
    texts = list(map(str, names))
    more = f" and {len(texts) - _MOST_LISTED} more" if len(texts) > _MOST_LISTED else ""
    return ", ".join(texts[:_MOST_LISTED]) + more


def _unsent(folder: Path) -> Iterator[str]:
    if numbers := prime95folder.unsent_results(folder):
        yield (
            f"Prime95 has not sent {counted(len(numbers), 'result')} in "
            f"{folder / RESULTS_NAME} ({_listed(numbers)}). Submit that file at mersenne.org, "
            f"or have AutoPrimeNet send it, with --gpuowl --results-file {RESULTS_NAME}."
        )
    if proofs := prime95folder.unsent_proofs(folder):
        yield (
            f"Prime95 has not uploaded {counted(len(proofs), 'proof')} ({_listed(proofs)}). "
            f"AutoPrimeNet uploads those that you move into the folder {folder / 'proof'}."
        )


def _misdirected(paths: WorkPaths) -> Iterator[str]:
    settings, name = read_autoprimenet_settings(paths.folder), RESULTS_NAME
    watched = settings.get("resultsfile", "results.txt")
    if settings and paths.results_file == paths.folder / name and watched != name:
        yield (
            f"Results go to {name}, as in any folder of Prime95's or mfaktc's, but AutoPrimeNet "
            f"sends those in {watched[:60]}. Start it once with --results-file {name}."
        )


def _unused(folder: Path, all_paths: list[WorkPaths]) -> Iterator[str]:
    if names := prime95folder.unreadable_savefiles(folder):
        yield (
            f"prp cannot read these savefiles of Prime95: {_listed(names)}. "
            "To keep their work, finish it with Prime95."
        )
    texts = [text for paths in all_paths for text in WorkFile(paths.work_file).lines]
    unused = []
    for path in prime95.all_savefiles(folder):
        with suppress(PrpError):  # a task that meets a damaged file says so itself
            savefile = prime95.open_savefile(path)
            lines = lines_of_number(texts, savefile.modulus)
            if not any(task.kind == savefile.kind for _, line in lines for task in line.tasks):
                unused.append(f"{path.name}: {savefile.kind.upper()} of {savefile.modulus}")
    if unused:
        yield (
            f"No work line asks for the tests that Prime95 began in {_listed(unused)}. "
            "Add a line to finish such a test, or delete its files if it is done."
        )


def warn_of_what_is_passed_over(all_paths: list[WorkPaths]) -> None:
    folder = all_paths[0].folder
    if not is_prime95s(folder):
        return
    for notices in (_unsent(folder), _misdirected(all_paths[0]), _unused(folder, all_paths)):
        with suppress(PrpError):  # a file that cannot be read is reported where it is needed
            for notice in notices:
                log.warning("%s", notice)
