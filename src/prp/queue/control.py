"""Requests to a running prp: to pause, resume, stop or skip, and how a command obeys them."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from prp.errors import InputError, StorageError
from prp.files.runs import PAUSE, STOP, Run, live_runs, running_in
from prp.running.context import Context
from prp.system.disk import delete, explaining

STOP_SECONDS = 120.0  # how long `prp stop` waits; a run first finishes any compiling
_SKIP_NAME = "skip"  # an empty file in a task's folder, by which `prp skip` reaches its process

log = logging.getLogger(__name__)


def _warn_of_others(folder: Path) -> None:
    with suppress(StorageError):  # another user's lock may be out of reach
        for other in live_runs(folder):
            log.warning(
                "Process %d is already running prp in this folder. This one takes another task, "
                "and if they share a device, each gets about half the speed.",
                other.pid,
            )


@contextmanager
def obeying_requests(folder: Path, context: Context) -> Iterator[Context]:
    """Give a context in which the work obeys `prp pause` and `prp stop` in this folder."""
    _warn_of_others(folder)
    with running_in(folder) as run:
        try:
            yield replace(context, run=run).stopping_when(partial(run.is_requested, STOP))
        finally:
            if run.is_requested(STOP):
                log.info("`prp stop` has ended this run.")


def _require_runs(folder: Path) -> list[Run]:
    if runs := live_runs(folder):
        return runs
    raise InputError(f"prp is not running in {folder.absolute()}. Check --dir.")


def pause(folder: Path) -> list[Run]:
    runs = _require_runs(folder)
    for run in runs:
        run.request(PAUSE)
    return runs


def resume(folder: Path) -> list[Run]:
    runs = _require_runs(folder)
    for run in runs:
        run.withdraw(PAUSE)
    return runs


def stop(folder: Path) -> list[Run]:
    """Return once they have saved their work, so that the machine can then be switched off."""
    runs = _require_runs(folder)
    for run in runs:
        run.request(STOP)
    deadline = time.monotonic() + STOP_SECONDS
    for run in runs:
        while run.is_alive():
            if time.monotonic() >= deadline:
                raise StorageError(
                    f"Process {run.pid} has not stopped yet, but will when it can. "
                    "If Ctrl-Z has suspended it, type `fg` in its terminal."
                )
            time.sleep(0.05)
    return runs


def request_skip(folder: Path) -> None:
    with explaining("write", folder / _SKIP_NAME):
        (folder / _SKIP_NAME).touch()


def skip_requested(folder: Path) -> bool:
    return (folder / _SKIP_NAME).exists()


def withdraw_skip(folder: Path) -> None:
    delete([folder / _SKIP_NAME])
