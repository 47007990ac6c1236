"""Hand over a finished task: its proof, one result line, the work file's edit, and the clean-up.

Every step can be repeated, so whoever finds an outcome after a kill just delivers it again.
"""

import filecmp
import itertools
import shutil
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from prp.files.desk import mirror_folder
from prp.files.outcome import PROOF_NAME, Outcome, read_outcome, write_outcome
from prp.files.results import result_line
from prp.files.sharedlock import shared_lock
from prp.files.store import BusyError, Store
from prp.files.workline import Line, parse_line
from prp.files.worktodo import WorkFile
from prp.system.disk import append_line, delete, explaining, make_folder, replace_file
from prp.system.stopping import Stop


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


def _add_result(folder: Path, store: Store, outcome: Outcome, lines: list[Line]) -> None:
    """`lines` are the work lines with this task: as they are now, and then as it began."""
    results = folder / outcome.results
    if outcome.result_line is None:
        aid = next((line.aid for line in lines[:1] + lines[-1:] if line.aid), None)
        outcome.result_line = result_line(outcome.fields, aid)
        outcome.results_size, outcome.work_lines = _size(results), len(lines[1:])
        write_outcome(store.folder, outcome)
    if outcome.proof:
        _move_proof(store.folder / PROOF_NAME, folder / outcome.proof)
    if outcome.fields and not _holds(results, outcome.result_line, outcome.results_size):
        append_line(results, outcome.result_line)


def _clean_up(folder: Path, store: Store, outcome: Outcome, line: Line | None) -> None:
    leftovers = [folder / name for name in outcome.leftovers]
    if line and line.then and not outcome.test_follows:  # it may have begun during the GCD
        test = Store(folder, line.then.task.kind, store.p)
        leftovers.append(mirror_folder(folder, store.p))
        with suppress(BusyError), test.locked():
            test.clear(keep=False)
    for leftover in leftovers:
        if leftover.is_dir():
            shutil.rmtree(leftover, ignore_errors=True)
        else:
            delete([leftover])
    store.clear(outcome.keep)


def deliver_waiting(folder: Path, store: Store, stop: Stop) -> Outcome | None:
    """Deliver the store's outcome, if it has one. The caller holds the store's lock."""
    if not (outcome := read_outcome(store.folder)):
        return None
    parsed = parse_line(outcome.work_line or "")
    line, found = parsed if isinstance(parsed, Line) else None, []
    with ExitStack() as locks:  # in AutoPrimeNet's order
        if outcome.work and line:
            locks.enter_context(shared_lock(folder / outcome.work, stop))
            work = WorkFile(folder / outcome.work)
            found = work.find(line)
        locks.enter_context(shared_lock(folder / outcome.results, stop))
        _add_result(folder, store, outcome, [now for _, now in found] + ([line] if line else []))
        if 0 < outcome.work_lines <= len(found):
            index, now = found[0]
            work.change(index, now.then.text if now.then and outcome.test_follows else None)
    _clean_up(folder, store, outcome, line)
    return outcome
