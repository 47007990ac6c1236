"""The commands that look in on a work folder, or reach the prp that is running there."""

import json
from dataclasses import replace
from functools import cache, partial
from typing import Any

import click

from prp.backends import Options
from prp.cli.configured import Configured, work_paths
from prp.cli.options import OUTPUT, emit, say, shared, take
from prp.cli.statustext import describe_outbox, describe_status
from prp.errors import InputError
from prp.files.gimps.sent import Outbox
from prp.files.runs import Run
from prp.modulus import MAX_TRIAL_EXPONENT, SpecialModulus
from prp.names import is_named, parse_number
from prp.overview import skipping
from prp.overview.entries import Entry
from prp.overview.notices import warn_of_what_is_passed_over
from prp.overview.report import read_overview, read_status, recent_results
from prp.primenet.membership import read_membership
from prp.queue import control
from prp.queue.cluster.workers import read_workers
from prp.running.settings import Settings
from prp.units import require_count

_USUAL_RECENT = 5


def _number(p: str | None) -> SpecialModulus | None:
    return None if p is None else parse_number(p, MAX_TRIAL_EXPONENT)


def _of_number(entries: list[Entry], only: SpecialModulus | None) -> list[Entry]:
    return [entry for entry in entries if not only or is_named(entry.number, only)]


@click.command(cls=Configured)
@click.argument("p", required=False)
@click.option(
    "--recent",
    type=int,
    metavar="N",
    help=f"List the last N results. Default: {_USUAL_RECENT}, or none with --json.",
)
@click.option("--all", "everything", is_flag=True, help="List every task, however long the queue.")
@shared("layout", "pool", "results", "backend", "device", "throttle", "b1", "b2", *OUTPUT)
def status(p: str | None, recent: int | None, everything: bool, as_json: bool, **given: Any) -> int:
    """Show recent results, progress and finish dates.

    With P, show only that number. To date work that has not begun, give the same --backend,
    --device, --throttle and bounds as you give to `prp run`.
    """
    require_count(recent, "--recent", 0, 1000)
    if recent is None:  # a script may take every line of JSON for a task or a worker
        recent = 0 if as_json else _USUAL_RECENT
    if not given["folder"].is_dir():
        raise InputError(f"There is no folder {given['folder']}. Check --dir.")
    all_paths, only = work_paths(given), _number(p)
    settings = take(Settings, given | {"options": take(Options, given)})
    read_outbox = cache(partial(Outbox, all_paths))  # plain --json has no need of it
    results = recent_results(all_paths, read_outbox(), recent, only) if recent else []
    workers = read_workers(given["folder"])
    if as_json:
        entries = _of_number(read_status(all_paths, settings), only)
        for row in (*results, *workers, *entries):
            say(json.dumps(vars(row)))
    else:
        overview = read_overview(all_paths, settings, whole=everything or bool(only))
        entries = _of_number(overview.entries, only)
        overview = replace(overview, entries=entries)
        joined = read_membership(given["folder"])
        totals = describe_outbox(read_outbox(), is_leaving=bool(joined and joined.leaving))
        if text := describe_status(results, totals, workers, overview, everything):
            say(text)
    warn_of_what_is_passed_over(all_paths)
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
    entry = skipping.skip(work_paths(given), _number(p))
    emit(entry, given["as_json"], f"`prp run` will save the {entry.task}, and take the next task.")
    return 0


def _report_runs(runs: list[Run], state: str, news: str, as_json: bool) -> int:
    for run in runs:
        emit({"pid": run.pid, "state": state}, as_json, f"Process {run.pid} {news}")
    return 0


@click.command(cls=Configured)
@shared(*OUTPUT)
def pause(**given: Any) -> int:
    """Have the prp that runs in a folder save its work and wait."""
    news = "will save its work, and wait for `prp resume`."
    return _report_runs(control.pause(given["folder"]), "paused", news, given["as_json"])


@click.command(cls=Configured)
@shared(*OUTPUT)
def resume(**given: Any) -> int:
    """Have a paused prp go on."""
    news = "no longer waits for `prp resume`."
    return _report_runs(control.resume(given["folder"]), "resumed", news, given["as_json"])


@click.command(cls=Configured)
@shared(*OUTPUT)
def stop(**given: Any) -> int:
    """Have the prp that runs in a folder save its work and end."""
    return _report_runs(control.stop(given["folder"]), "stopped", "has stopped.", given["as_json"])


COMMANDS = (status, skip, pause, resume, stop)
