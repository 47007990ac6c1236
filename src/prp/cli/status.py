"""The commands that look in on a work folder: `prp status` and `prp skip`."""

from typing import Any

import click

from prp.algorithms.verdict import pass_proves_prime
from prp.backends import Options
from prp.cli.configured import Configured, work_paths
from prp.cli.options import OUTPUT, emit, shared, take
from prp.errors import InputError
from prp.files.workers import Worker, read_workers
from prp.names import cofactor_name, is_named, parse_number
from prp.queue import skipping
from prp.queue.entry import Entry
from prp.queue.recent import Recent, recent_results
from prp.queue.status import read_status
from prp.running.settings import Settings
from prp.units import require_count
from prp.worktypes.summary import describe_checks

_USUAL_RECENT = 5
_PAUSES = {
    "request": "paused until `prp resume`",
    "battery": "paused until the machine is plugged in",
    "suspended": "suspended until `fg`",
}
_VERDICTS = {"P": "PRIME (P)", "C": "composite (C)", "NF": "no factor (NF)"}


def _describe_worker(worker: Worker) -> str:
    text = f"Worker {worker.worker} on {worker.host}, {worker.device}: {worker.state}"
    return f"{text} with the {worker.task}" if worker.task else text


def _describe_task(entry: Entry) -> str:
    if entry.reason:
        return f"{entry.task} in {entry.file} cannot run. {entry.reason}"
    parts = [f"{entry.task}: {entry.state}"]
    if entry.paused:
        parts = [f"{entry.task}: {_PAUSES.get(entry.paused, 'paused')}", f"on {entry.host}"]
    elif entry.state == "running":
        parts[0] += f" on {entry.host}, {entry.device}"
    if entry.iteration and entry.total:
        where = f"{entry.stage} at {entry.iteration} of {entry.total}".strip()
        parts.append(f"{where} ({entry.iteration / entry.total:.2%})")
    if entry.ms_per_iter:
        parts.append(f"{entry.ms_per_iter:.3f} ms/iter")
    parts += describe_checks(entry.errors, entry.cross_checks, entry.last_cross_check)
    if entry.finish:
        parts.append(f"ends about {entry.finish}")
    text = ", ".join(parts)
    return f"{text}. {entry.advice}" if entry.advice else text


def _describe_result(recent: Recent) -> str:
    verdict = _VERDICTS.get(recent.result, recent.result)
    if recent.factors:
        verdict = f"FACTOR FOUND: {', '.join(recent.factors)}"
    elif recent.result == "P" and not pass_proves_prime(
        parse_number(recent.number), ll=recent.worktype == "LL", known_factors=recent.known_factors
    ):
        verdict = f"PROBABLE {verdict}"
    parts = [verdict, f"res64 {recent.res64}"] if recent.res64 else [verdict]
    parts += describe_checks(recent.errors, cross_checks=0, last_cross_check=None)
    name = cofactor_name(recent.number, recent.known_factors)
    return f"Finished {recent.time}: {recent.worktype} of {name}, {', '.join(parts)}"


@click.command(cls=Configured)
@click.argument("p", required=False)
@click.option(
    "--recent",
    type=int,
    metavar="N",
    help=f"List the last N results. Default: {_USUAL_RECENT}, or none with --json.",
)
@shared("layout", "pool", "results", "backend", "device", "throttle", "b1", "b2", *OUTPUT)
def status(p: str | None, recent: int | None, **given: Any) -> int:
    """Show the queue, with progress, errors and finish dates, and the recent results.

    With P, show only that number. The flags of `prp run` that it has serve to date work that has
    not begun.
    """
    require_count(recent, "--recent", 0, 1000)
    if recent is None:  # a script may take every line of JSON for a task or a worker
        recent = 0 if given["as_json"] else _USUAL_RECENT
    if not given["folder"].is_dir():
        raise InputError(f"There is no folder {given['folder']}. Check --dir.")
    all_paths, only = work_paths(given), None if p is None else parse_number(p)
    entries = read_status(all_paths, take(Settings, given | {"options": take(Options, given)}))
    entries = [entry for entry in entries if not only or is_named(entry.number, only)]
    for result in recent_results(all_paths, recent, only) if recent else []:
        emit(result, given["as_json"], _describe_result(result))
    for worker in read_workers(given["folder"]):
        emit(worker, given["as_json"], _describe_worker(worker))
    for entry in entries:
        emit(entry, given["as_json"], _describe_task(entry))
    if not entries:
        work_file = all_paths[0].work_file.absolute()
        work = f"work on {only}" if only else "work"
        click.echo(f"There is no {work} in {work_file}, and no test in progress.", err=True)
    return 0


@click.command(cls=Configured)
@click.argument("p", required=False)
@shared("layout", "pool", *OUTPUT)
def skip(p: str | None, **given: Any) -> int:
    """Have `prp run` save its task and take the next one.

    If several tasks are running, P says which.
    """
    entry = skipping.skip(work_paths(given), None if p is None else parse_number(p))
    emit(entry, given["as_json"], f"`prp run` will save the {entry.task}, and take the next task.")
    return 0


COMMANDS = (status, skip)
