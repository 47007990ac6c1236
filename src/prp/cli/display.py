"""Messages and progress on standard error: a bar on a terminal, and dated lines elsewhere."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

from prp.cli.outlook import describe_progress
from prp.files.logfile import DatedFormatter
from prp.running.progress import Progress

_FIRST_LINE_SECONDS, _LINE_SECONDS = 10.0, 60.0

log = logging.getLogger(__name__)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # An error ends the command, which prints it then. Its record is only for prp.log.
        if record.levelno < logging.ERROR:
            with suppress(OSError):  # the terminal may be gone
                print(self.format(record), file=sys.stderr, flush=True)


@contextmanager
def showing_messages() -> Iterator[logging.Handler]:
    """Show news and warnings. Detail is logged as DEBUG, and `-v` lowers the handler to that."""
    package, handler = logging.getLogger("prp"), _Messages(logging.INFO)
    handler.setFormatter(DatedFormatter())
    package.setLevel(logging.DEBUG)
    package.addHandler(handler)
    try:
        yield handler
    finally:
        package.removeHandler(handler)


class Display(Protocol):
    def show(self, progress: Progress) -> None: ...

    def show_pause(self, reason: str | None) -> None: ...


class _Lines:
    def __init__(self) -> None:
        self._due: float | None = None

    def show(self, progress: Progress) -> None:
        self._due = self._due or time.monotonic() + _FIRST_LINE_SECONDS
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _LINE_SECONDS
            log.info("%s", describe_progress(progress)[0])

    def show_pause(self, reason: str | None) -> None:
        """The messages at its start and its end say enough."""


@contextmanager
def showing_progress() -> Iterator[Display]:
    """One display serves every task and stage in turn."""
    if not sys.stderr.isatty():
        yield _Lines()
        return
    from prp.cli.bar import showing_bar  # importing Rich takes a while

    with showing_bar() as bar:
        yield bar
