"""The commands that reach a running prp: `prp pause`, `prp resume` and `prp stop`."""

from typing import Any

import click

from prp.cli.configured import Configured
from prp.cli.options import OUTPUT, emit, shared
from prp.files.runs import Run
from prp.queue import control


def _report(runs: list[Run], state: str, news: str, as_json: bool) -> int:
    for run in runs:
        emit({"pid": run.pid, "state": state}, as_json, f"Process {run.pid} {news}")
    return 0


@click.command(cls=Configured)
@shared(*OUTPUT)
def pause(**given: Any) -> int:
    """Have the prp that runs in a folder save its work and wait."""
    news = "will save its work, and wait for `prp resume`."
    return _report(control.pause(given["folder"]), "paused", news, given["as_json"])


@click.command(cls=Configured)
@shared(*OUTPUT)
def resume(**given: Any) -> int:
    """Have a paused prp go on."""
    news = "no longer waits for `prp resume`."
    return _report(control.resume(given["folder"]), "resumed", news, given["as_json"])


@click.command(cls=Configured)
@shared(*OUTPUT)
def stop(**given: Any) -> int:
    """Have the prp that runs in a folder save its work and end."""
    return _report(control.stop(given["folder"]), "stopped", "has stopped.", given["as_json"])


COMMANDS = (pause, resume, stop)
