"""Hand over a finished task: its proof, one result line, the work file's edit, and the clean-up.

Every step can be repeated safely. So whoever finds an outcome after a kill just delivers it again.
"""

import shutil
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from prp.files import results
from prp.files.outcome import PROOF_NAME, Outcome, write_outcome
from prp.files.sharedlock import shared_lock
from prp.files.taskfolder import BusyError, TaskFolder
from prp.files.workpaths import mirror_folder
from prp.files.worktodo import WorkFile
from prp.system.disk import append_line, delete, explaining, make_subfolder, replace_file
from prp.system.stopping import Stop
from prp.worktypes.summary import Summary
from prp.worktypes.table import find_lines, parse_line, waiting_outcome
from prp.worktypes.task import WorkLine

_COPY_BYTES = 2**24  # at a time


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


def _add_result(folder: TaskFolder, outcome: Outcome[Summary], aid: str | None, lines: int) -> None:
    """Move the proof and add the result line. `lines` of the work file now hold this task."""
    results_file = folder.work_folder / outcome.results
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


def _clean_up(folder: TaskFolder, outcome: Outcome[Summary], line: WorkLine | None) -> None:
    leftovers = [folder.work_folder / name for name in outcome.leftovers]
    if line and line.then and not outcome.test_follows:
        # P-1 found a factor, but the test may have begun already, while the GCD was running.
        test = line.then.task.folder_in(folder.work_folder)
        leftovers.append(mirror_folder(folder.work_folder, folder.modulus))
        with suppress(BusyError), test.locked():
            test.end(keep=False)
    for leftover in leftovers:
        if leftover.is_dir():
            shutil.rmtree(leftover, ignore_errors=True)
        else:
            delete([leftover])
    folder.end(outcome.keep)


def deliver_waiting(folder: TaskFolder, stop: Stop) -> Outcome[Summary] | None:
    """Deliver the outcome in a task's folder, if there is one. The caller holds its lock."""
    outcome = waiting_outcome(folder)
    if outcome is None:
        return None
    parsed = parse_line(outcome.work_line or "")
    line = parsed if isinstance(parsed, WorkLine) else None
    aid = line.aid if line else None
    found = []
    # AutoPrimeNet also locks the work file before the results file, so neither blocks the other.
    with ExitStack() as locks:
        if outcome.work and line:
            locks.enter_context(shared_lock(folder.work_folder / outcome.work, stop))
            work_file = WorkFile(folder.work_folder / outcome.work)
            found = find_lines(work_file.lines, line)
        if found:
            index, current = found[0]
            aid = current.aid or aid
        locks.enter_context(shared_lock(folder.work_folder / outcome.results, stop))
        _add_result(folder, outcome, aid, lines=len(found))
        # If there are fewer lines than at the first try, that try has already made the edit.
        if 0 < outcome.work_lines <= len(found):
            if current.then and outcome.test_follows:
                work_file.rewrite(index, current.then.text)
            else:
                work_file.remove(index)
    _clean_up(folder, outcome, line)
    return outcome
