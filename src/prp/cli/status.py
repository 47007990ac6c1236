"""The commands that look in on a work folder: `prp status` and `prp skip`."""

from typing import Any

import click

from prp.cli.configured import Configured, work_paths
from prp.cli.options import OUTPUT, emit, shared
from prp.errors import InputError
from prp.files.workers import Worker, read_workers
from prp.modulus import parse_exponent
from prp.queue import skipping
from prp.queue.status import Entry, read_status
from prp.worktypes.summary import describe_checks


def _describe_worker(worker: Worker) -> str:
    text = f"Worker {worker.worker} on {worker.host}, {worker.device}: {worker.state}"
    return f"{text} with the {worker.task}" if worker.task else text


def _describe_task(entry: Entry) -> str:
    if entry.reason:
        return f"{entry.task} in {entry.file} cannot run. {entry.reason}"
    parts = [f"{entry.task}: {entry.state}"]
    if entry.state == "running":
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


@click.command(cls=Configured)
@shared("layout", "pool", *OUTPUT)
def status(**given: Any) -> int:
    """Show the queue, with progress, speed, errors and finish dates."""
    if not given["folder"].is_dir():
        raise InputError(f"There is no folder {given['folder']}. Check --dir.")
    all_paths = work_paths(given)
    entries = read_status(all_paths)
    for worker in read_workers(given["folder"]):
        emit(worker, given["as_json"], _describe_worker(worker))
    for entry in entries:
        emit(entry, given["as_json"], _describe_task(entry))
    if not entries:
        work_file = all_paths[0].work_file.absolute()
        click.echo(f"There is no work in {work_file}, and no test in progress.", err=True)
    return 0


@click.command(cls=Configured)
@click.argument("p", required=False)
@shared("layout", "pool", *OUTPUT)
def skip(p: str | None, **given: Any) -> int:
    """Have `prp run` save its task and take the next one.

    If several tasks are running, P says which.
    """
    entry = skipping.skip(work_paths(given), None if p is None else parse_exponent(p))
    emit(entry, given["as_json"], f"`prp run` will save the {entry.task}, and take the next task.")
    return 0


COMMANDS = (status, skip)
