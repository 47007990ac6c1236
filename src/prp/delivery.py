"""Hand over a finished task: its proof, one result line, the work file's edit, and the clean-up.

Every step can be repeated, so whoever finds an outcome after a kill just delivers it again.
"""

import filecmp
import itertools
import shutil
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from prp.files.atomic import append_line, delete, explaining, make_folder, replace_file
from prp.files.outcome import PROOF_NAME, Outcome, write_outcome
from prp.files.results import result_line
from prp.files.sharedlock import shared_lock
from prp.files.store import Store
from prp.files.workline import Line, parse_line
from prp.files.worktodo import WorkFile
from prp.stopping import Stop


def free_proof_name(built: Path, wanted: Path) -> Path:
    """Another cofactor of the same number may have a proof that still waits to be uploaded."""
    numbered = (wanted.with_suffix(f".{n}.proof") for n in itertools.count(2))
    with explaining("read", wanted):
        names = itertools.chain([wanted], numbered)
        return next(f for f in names if not f.exists() or filecmp.cmp(built, f, shallow=False))


def _move_proof(built: Path, target: Path) -> None:
    if not built.exists():
        return
    make_folder(target.parent)
    try:
        built.replace(target)
    except OSError:  # a pool may be on another disk
        with explaining("read", built), built.open("rb") as file:
            replace_file(target, iter(partial(file.read, 2**24), b""))
        delete([built])


def _size(path: Path) -> int:
    with explaining("read", path):
        return path.stat().st_size if path.exists() else 0


def _holds(results: Path, line: str, start: int) -> bool:
    if not (size := _size(results)):
        return False
    with explaining("read", results), results.open("rb") as file:
        file.seek(start if start <= size else 0)
        return line.encode() in file.read()


def deliver(folder: Path, store: Store, outcome: Outcome, stop: Stop) -> None:
    """The caller holds the store's lock."""
    results = folder / outcome.results
    line = parse_line(outcome.work_line or "")
    found: list[tuple[int, Line]] = []
    with ExitStack() as locks:  # in AutoPrimeNet's order
        if outcome.work and isinstance(line, Line):
            locks.enter_context(shared_lock(folder / outcome.work, stop))
            work = WorkFile(folder / outcome.work)
            found = work.find(line)
        locks.enter_context(shared_lock(results, stop))
        if outcome.result_line is None:
            aids = [
                one.aid for one in [*(one for _, one in found[:1]), line] if isinstance(one, Line)
            ]
            outcome.result_line = result_line(outcome.fields, next(filter(None, aids), None))
            outcome.results_size, outcome.work_lines = _size(results), len(found)
            write_outcome(store.folder, outcome)
        if outcome.proof:
            _move_proof(store.folder / PROOF_NAME, folder / outcome.proof)
        if not _holds(results, outcome.result_line, outcome.results_size):
            append_line(results, outcome.result_line)
        if 0 < outcome.work_lines <= len(found):
            del work.lines[found[0][0]]
            work.save()
    for leftover in (folder / name for name in outcome.leftovers):
        if leftover.is_dir():
            shutil.rmtree(leftover, ignore_errors=True)
        else:
            delete([leftover])
    store.clear(keep=outcome.evidence)
