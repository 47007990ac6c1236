"""prp.log: dated lines, each on disk at once, in two files of bounded size."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

MAX_BYTES = 5_000_000

log = logging.getLogger(__name__)


class DatedFormatter(logging.Formatter):
    """Put the date and time on every line of a message."""

    def format(self, record: logging.LogRecord) -> str:
        stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(record.created))
        label = "WARNING: " if record.levelno == logging.WARNING else ""
        return "\n".join(f"{stamp} {label}{line}" for line in record.getMessage().splitlines())


class _LogFile(logging.Handler):
    """Opens the file for each message, so that tests sharing a folder can all rotate it."""

    def __init__(self, path: Path) -> None:
        super().__init__(logging.INFO)
        self.setFormatter(DatedFormatter())
        self._path, self._failing = path, False

    def emit(self, record: logging.LogRecord) -> None:
        try:
            with self._path.open("a", encoding="utf-8", errors="replace") as file:
                file.write(self.format(record) + "\n")
                full = file.tell() > MAX_BYTES
            if full:
                self._path.replace(self._path.with_suffix(".log.1"))
            self._failing = False
        except OSError as error:
            if not self._failing:
                self._failing = True
                log.warning("Cannot write %s: %s. The test goes on.", self._path, error.strerror)


@contextmanager
def logging_to(folder: Path) -> Iterator[None]:
    package, handler = logging.getLogger("prp"), _LogFile(folder / "prp.log")
    level = package.level
    package.setLevel(min(package.getEffectiveLevel(), logging.INFO))
    package.addHandler(handler)
    try:
        yield
    finally:
        package.removeHandler(handler)
        package.setLevel(level)
