"""`prp status`: what is in a work folder, read without taking any lock."""

import logging
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from prp.errors import StorageError
from prp.files.gimps.results import read_last_results
from prp.files.gimps.sent import Outbox
from prp.files.gimps.workpaths import WorkPaths
from prp.files.gimps.worktodo import WorkFile
from prp.files.heartbeat import read_heartbeat
from prp.files.taskfolder import TaskFolder
from prp.modulus import SpecialModulus
from prp.overview.entries import Entry, read_entries
from prp.overview.forecast import (
    SquaringSpeed,
    Unfinished,
    in_running_order,
    sample_speed,
    sample_trial_speed,
    set_finish_dates,
)
from prp.running.settings import Settings
from prp.units import format_moment
from prp.worktypes.table import (
    head_of,
    looks_like_work,
)
from prp.worktypes.task import Task
from prp.worktypes.trial.task import TrialFactoring

HEAD_LINES = 1000  # of each work file, for an overview

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Overview:
    entries: list[Entry]  # running tasks first, and the queue in the order that it will run
    work_lines: int  # in all the work files
    is_whole: bool  # whether every one of them was read


def _unfinished(entry: Entry, task: Task, settings: Settings) -> Unfinished:
    exponent, folder = task.modulus.exponent, Path(entry.folder or "")
    beat = read_heartbeat(folder) if entry.device else None
    ms_per_squaring = beat.squaring_speed if beat else 0
    return Unfinished(
        entry,
        exponent,
        later_squarings=task.squarings_after(entry.stage, folder, settings),
        speed=SquaringSpeed(exponent, ms_per_squaring) if ms_per_squaring else None,
        goes_first=task.goes_first,
        holds_up_its_number=task.holds_up_its_number,
        trial=task if isinstance(task, TrialFactoring) else None,
    )


def _dated(
    texts: dict[WorkPaths, list[str]], settings: Settings | None
) -> tuple[list[Entry], list[Unfinished]]:
    entries, unfinished, run_settings = [], [], settings or Settings()
    for entry, task in read_entries(texts):
        entries.append(entry)
        if task and entry.state in ("running", "stopped", "waiting"):
            unfinished.append(_unfinished(entry, task, run_settings))
    if settings:
        samplers = partial(sample_speed, settings), partial(sample_trial_speed, settings)
        set_finish_dates(unfinished, *samplers)
    else:
        set_finish_dates(unfinished, lambda _: None)
    return entries, unfinished


def read_status(all_paths: list[WorkPaths], settings: Settings | None = None) -> list[Entry]:
    """List every task, in the order of the lines.

    With the `settings` that a run would have, time the machine if the dates need that.
    """
    entries, _ = _dated({paths: WorkFile(paths.work_file).lines for paths in all_paths}, settings)
    return entries


def read_overview(
    all_paths: list[WorkPaths], settings: Settings | None = None, *, whole: bool = False
) -> Overview:
    """Unless the `whole` queue is wanted, the far end of a long work file is only counted."""
    texts, work_lines, is_whole = {}, 0, True
    for paths in all_paths:
        lines = WorkFile(paths.work_file).lines
        begun = (folder.modulus for folder in TaskFolder.all_in(paths.folder))
        texts[paths] = lines if whole else head_of(lines, HEAD_LINES, begun)
        work_lines += sum(map(looks_like_work, lines))
        is_whole &= len(texts[paths]) == len(lines)
    entries, unfinished = _dated(texts, settings)
    turns = {id(task.entry): turn for turn, task in enumerate(in_running_order(unfinished))}
    entries.sort(key=lambda entry: (entry.state != "running", turns.get(id(entry), -1)))
    return Overview(entries, work_lines, is_whole)


@dataclass(frozen=True)
class RecentResult:
    """Its fields are the keys of the JSON output."""

    result: str  # the result line's status, or "done" for a Cert
    exponent: int
    worktype: str
    time: str
    res64: str | None
    factors: list[str]
    known_factors: list[str]
    errors: int
    file: str
    number: str
    from_bits: int | None  # of trial factoring
    to_bits: int | None
    b1: int | None
    b2: int | None  # None if there was no stage 2
    sent: bool | None  # None if AutoPrimeNet does not work here, or will not send this result
    credit: float | None  # in GHz-days
    refusal: str | None  # PrimeNet's reason


def recent_results(
    all_paths: list[WorkPaths], outbox: Outbox, count: int, only: SpecialModulus | None
) -> list[RecentResult]:
    """List the last `count` results in all the results files, the oldest first."""
    files = dict.fromkeys(paths.results_file for paths in all_paths)
    found = []
    for path in files:
        try:
            found += [(line, path) for line in read_last_results(path)]
        except StorageError as error:
            log.warning("%s", error)
    found = [(line, path) for line, path in found if only in (None, line.modulus)]
    found.sort(key=lambda pair: pair[0].moment)
    return [
        RecentResult(
            result=line.status,
            exponent=line.modulus.exponent,
            worktype=line.worktype,
            time=format_moment(line.moment),
            res64=line.res64.lower() or None,
            factors=line.factors,
            known_factors=line.known_factors,
            errors=sum(line.errors.values()),
            file=str(path),
            number=str(line.modulus),
            from_bits=line.bitlo if line.bithi else None,
            to_bits=line.bithi or None,
            b1=line.b1 or None,
            b2=line.b2 if line.b2 > line.b1 else None,
            sent=outbox.is_sent(line.text),
            credit=outbox.receipt(line.text).credit,
            refusal=outbox.receipt(line.text).refusal,
        )
        for line, path in found[max(0, len(found) - count) :]
    ]
