"""prp.log: dated messages. When it is full it becomes prp.log.1, and a new one is begun."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

from prp.units import printable

MAX_BYTES = 5_000_000

log = logging.getLogger(__name__)


class DatedFormatter(logging.Formatter):
    """Put the date and time on every line of a message."""

    def format(self, record: logging.LogRecord) -> str:
        stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(record.created))
        label = "WARNING: " if record.levelno == logging.WARNING else ""
        lines = record.getMessage().splitlines()
        return "\n".join(f"{stamp} {label}{printable(line)}" for line in lines)


class _LogFile(RotatingFileHandler):
    """A rotating log that several processes can share.

    The file is open only while a message is written. So no process goes on writing to a file
    that another has rotated away, and on Windows none keeps another from renaming it.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(
            path, maxBytes=MAX_BYTES, backupCount=1, encoding="utf-8", errors="replace", delay=True
        )
        self.setFormatter(DatedFormatter())
        self._path = path
        self._warned = False

    def emit(self, record: logging.LogRecord) -> None:
        super().emit(record)
        with suppress(OSError):  # on a full disk; handleError has reported it
            self.close()

    def doRollover(self) -> None:
        with suppress(PermissionError):  # on Windows, the log grows on while a viewer has it open
            super().doRollover()

    def handleError(self, record: logging.LogRecord) -> None:
        error = sys.exception()
        if not isinstance(error, OSError):
            super().handleError(record)
        elif not self._warned:
            self._warned = True
            log.warning("Cannot write %s: %s. The work goes on.", self._path, error.strerror)


@contextmanager
def logging_to(folder: Path) -> Iterator[None]:
    """Copy all of prp's messages, the detail included, to the log in a work folder."""
    package, handler = logging.getLogger("prp"), _LogFile(folder / "prp.log")
    level = package.level
    package.setLevel(logging.DEBUG)
    package.addHandler(handler)
    try:
        yield
    finally:
        package.removeHandler(handler)
        package.setLevel(level)
