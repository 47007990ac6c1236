"""Messages and progress on standard error: a bar on a terminal, and dated lines elsewhere."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from prp.files.logfile import DatedFormatter
from prp.modulus import Modulus
from prp.running.progress import Progress
from prp.units import format_duration, format_moment

_FIRST_LINE_SECONDS, _LINE_SECONDS = 10.0, 60.0

log = logging.getLogger(__name__)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # An error ends the command, which prints it then. Its record is only for prp.log.
        if record.levelno < logging.ERROR:
            with suppress(OSError):  # the terminal may be gone
                print(self.format(record), file=sys.stderr, flush=True)


@contextmanager
def showing_messages() -> Iterator[None]:
    package, handler = logging.getLogger("prp"), _Messages(logging.INFO)
    handler.setFormatter(DatedFormatter())
    package.setLevel(logging.INFO)
    package.addHandler(handler)
    try:
        yield
    finally:
        package.removeHandler(handler)


def _name(progress: Progress) -> str:
    return f"{Modulus(progress.exponent)} {progress.stage}".strip()


def _outlook(progress: Progress) -> str:
    if not progress.ms_per_iter:  # a GCD cannot tell how far it is
        return "under way"
    finish = format_moment(time.time() + progress.seconds_left)
    left = format_duration(progress.seconds_left)
    return f"{progress.ms_per_iter:.3f} ms/iter, {left} left, ends {finish}"


def _progress_lines() -> Callable[[Progress], None]:
    due: float | None = None

    def show(progress: Progress) -> None:
        nonlocal due
        due = due or time.monotonic() + _FIRST_LINE_SECONDS
        if time.monotonic() >= due:
            due = time.monotonic() + _LINE_SECONDS
            position = f"iteration {progress.iteration} ({progress.iteration / progress.total:.2%})"
            log.info("%s at %s: %s", _name(progress), position, _outlook(progress))

    return show


@contextmanager
def showing_progress() -> Iterator[Callable[[Progress], None]]:
    """Give a function that shows progress. One bar serves every task and stage in turn."""
    if not sys.stderr.isatty():
        yield _progress_lines()
        return
    from rich import console, progress

    bar = progress.Progress(
        "{task.description}",
        progress.BarColumn(bar_width=None),
        "{task.percentage:.2f}%",
        "{task.fields[outlook]}",
        console=console.Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=2,
    )
    task = bar.add_task("", visible=False, outlook="")

    def show(now: Progress) -> None:
        name, outlook = _name(now), _outlook(now)
        bar.update(task, description=name, completed=now.iteration, total=now.total)
        bar.update(task, outlook=outlook, visible=True)

    bar.start()
    try:
        yield show
    finally:
        with suppress(OSError):
            bar.stop()
