"""checkpoints/run-*: the commands that are working in a folder, and requests to pause or stop them.

Each command holds the lock on an empty file with a name of its own. A request is another empty
file with that name, so it cannot reach a command that starts later.
"""

import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import filelock

from prp.system.disk import delete, explaining, make_subfolder

# The requests, which are also the suffixes of their files.
PAUSE, STOP = ".pause", ".stop"


@dataclass(frozen=True)
class Run:
    """One `prp run`, `prp test` or `prp factor`, with any workers that it has."""

    lock_file: Path  # run-<process number>-<random digits>.lock

    @property
    def pid(self) -> int:
        return int(self.lock_file.name.split("-")[1])

    def request(self, what: str) -> None:
        path = self.lock_file.with_suffix(what)
        with explaining("write", path):
            path.touch()

    def is_requested(self, what: str) -> bool:
        return self.lock_file.with_suffix(what).exists()

    def withdraw(self, what: str) -> None:
        delete([self.lock_file.with_suffix(what)])

    def is_alive(self) -> bool:
        """The system frees the lock if the process dies. Its files are then removed here."""
        if not self.lock_file.exists():
            return False
        with explaining("lock", self.lock_file):
            try:
                with filelock.FileLock(self.lock_file, timeout=0):
                    # A run that is just starting waits for this lock, and then makes a new file.
                    self.remove_files()
            except filelock.Timeout:
                return True
        if sys.platform == "win32":  # there a file cannot be removed while it is open
            self.remove_files()
        return False

    def remove_files(self) -> None:
        for suffix in (PAUSE, STOP, self.lock_file.suffix):
            with suppress(OSError):
                self.lock_file.with_suffix(suffix).unlink()


def _listed_runs(folder: Path) -> list[Run]:
    paths = sorted(folder.glob("checkpoints/run-*-*.lock"))
    return [Run(path) for path in paths if path.name.split("-")[1].isdecimal()]


def live_runs(folder: Path) -> list[Run]:
    return [run for run in _listed_runs(folder) if run.is_alive()]


@contextmanager
def running_in(folder: Path) -> Iterator[Run]:
    """Make this command known to others, for as long as the block lasts."""
    run = Run(folder / "checkpoints" / f"run-{os.getpid()}-{secrets.token_hex(4)}.lock")
    make_subfolder(run.lock_file.parent)
    lock = filelock.FileLock(run.lock_file)
    with explaining("lock", run.lock_file):
        lock.acquire()
    try:
        yield run
    finally:
        lock.release()
        run.remove_files()
