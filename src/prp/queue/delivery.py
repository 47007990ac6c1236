"""Hand over a finished task: its proof, one result line, the work file's edit, and the clean-up.

Every step can be repeated safely. So whoever finds an outcome after a kill just delivers it again.
"""

import logging
import shutil
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from prp.errors import StorageError
from prp.files.gimps import results
from prp.files.gimps.proof import free_path, open_proof
from prp.files.gimps.sharedlock import shared_lock
from prp.files.gimps.workpaths import WorkPaths, mirror_folders
from prp.files.gimps.worktodo import WorkFile
from prp.files.outcome import PROOF_NAME, Outcome, write_outcome
from prp.files.taskfolder import BusyError, TaskFolder
from prp.modulus import SpecialModulus
from prp.system.disk import (
    append_line,
    delete,
    explaining,
    make_folder,
    make_subfolder,
    replace_file,
)
from prp.system.stopping import Stop
from prp.worktypes.result import Result
from prp.worktypes.table import find_lines, lines_of_number, parse_line, waiting_outcome
from prp.worktypes.task import WorkLine

_COPY_BYTES = 2**24  # at a time

log = logging.getLogger(__name__)


def _move_proof(built: Path, target: Path) -> None:
    if not built.exists():  # an earlier try has moved it
        return
    make_subfolder(target.parent)
    try:
        built.replace(target)
    except OSError:  # a pool may be on another disk
        with explaining("read", built), built.open("rb") as file:
            replace_file(target, iter(partial(file.read, _COPY_BYTES), b""))
        delete([built])


def _add_result(
    folder: TaskFolder, outcome: Outcome[Result], aid: str | None, lines: int, stop: Stop
) -> None:
    """Move the proof and add the result line. `lines` of the work file now hold this task."""
    results_file = folder.work_folder / outcome.results
    with shared_lock(results_file, stop):
        if outcome.result_line is None:  # this is the first try
            outcome.result_line = results.result_line(outcome.fields, aid)
            outcome.results_size = results.results_size(results_file)
            outcome.work_lines = lines
            write_outcome(folder.path, outcome)
        if outcome.proof:
            _move_proof(folder.path / PROOF_NAME, folder.work_folder / outcome.proof)
        line = outcome.result_line
        if outcome.fields and not results.has_result(results_file, line, outcome.results_size):
            append_line(results_file, line)


def _redirect(folder: TaskFolder, outcome: Outcome[Result], all_paths: list[WorkPaths]) -> bool:
    """Aim an outcome at the files that this command names. Give whether they are other ones."""
    at_home = [paths for paths in all_paths if paths.folder == folder.work_folder]
    paths = next((paths for paths in at_home if paths.work_file.name == outcome.work), at_home[0])
    if outcome.results == paths.relative(paths.results_file):
        return False
    log.warning("%s cannot take the result, so %s does.", outcome.results, paths.results_file)
    outcome.results, outcome.results_size = paths.relative(paths.results_file), 0
    if outcome.proof and (built := folder.path / PROOF_NAME).exists():
        proof_folder = paths.proof_folder_of(folder.modulus)
        outcome.proof = paths.relative(free_path(open_proof(built), proof_folder))
    write_outcome(folder.path, outcome)
    return True


def _end_settled_lines(modulus: SpecialModulus, factors: list[str], path: Path, stop: Stop) -> None:
    """Remove the lines that new factors have made needless. Any checkpoints of theirs stay."""
    if not path.exists():
        return
    with shared_lock(path, stop):
        work_file = WorkFile(path)
        for index, line in reversed(lines_of_number(work_file.lines, modulus)):
            if line.task.is_settled_by(factors):
                log.info(
                    "%s has a factor, which ends this line of %s: %s", modulus, path, line.text
                )
                work_file.remove(index)


def _clean_up(folder: TaskFolder, outcome: Outcome[Result], line: WorkLine | None) -> None:
    leftovers = [folder.work_folder / name for name in outcome.leftovers]
    if line and line.then and not outcome.test_follows:
        # P-1 found a factor, but the test may have begun already, while the GCD was running.
        test = line.then.task.folder_in(folder.work_folder)
        leftovers += mirror_folders(folder.work_folder, folder.modulus)
        with suppress(BusyError), test.locked():
            test.end(keep=False)
    for leftover in leftovers:
        if leftover.is_dir():
            shutil.rmtree(leftover, ignore_errors=True)
        else:
            delete([leftover])
    folder.end(outcome.keep)


def deliver_waiting(
    folder: TaskFolder, all_paths: list[WorkPaths], stop: Stop
) -> Outcome[Result] | None:
    """Deliver the outcome in a task's folder, if there is one. The caller holds its lock."""
    outcome = waiting_outcome(folder)
    if outcome is None:
        return None
    parsed = parse_line(outcome.work_line or "")
    line = parsed if isinstance(parsed, WorkLine) else None
    aid = line.aid if line else None
    found = []
    # AutoPrimeNet also locks the work file before the results file, so neither blocks the other.
    with ExitStack() as lock:
        if outcome.work and line:
            lock.enter_context(shared_lock(folder.work_folder / outcome.work, stop))
            work_file = WorkFile(folder.work_folder / outcome.work)
            found = find_lines(work_file.lines, line)
        if found:
            index, current = found[0]
            aid = current.aid or aid
        try:
            _add_result(folder, outcome, aid, len(found), stop)
        except StorageError:
            if not _redirect(folder, outcome, all_paths):
                raise
            _add_result(folder, outcome, aid, len(found), stop)
        # If there are fewer lines than at the first try, that try has already made the edit.
        if 0 < outcome.work_lines <= len(found):
            if current.then and outcome.test_follows:
                work_file.rewrite(index, current.then.text)
            else:
                work_file.remove(index)
    if line and (factors := outcome.result.new_factors):
        for paths in all_paths:
            _end_settled_lines(folder.modulus, factors, paths.work_file, stop)
    _clean_up(folder, outcome, line)
    return outcome


def prepare_for_results(all_paths: list[WorkPaths]) -> None:
    """Make the results files' folders, and warn now of a name that would fail only at the end."""
    for path in dict.fromkeys(paths.results_file for paths in all_paths):
        make_folder(path.parent)
        if path.is_dir():
            log.warning("%s is a folder, so no result can be added to it. Correct --results.", path)
