"""The folder of one test: its lock, and which checkpoints to keep and to resume from."""

import logging
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from prp.algorithms.base import State
from prp.errors import StorageError
from prp.files.atomic import TEMPORARY_SUFFIX, explaining, make_folder
from prp.files.checkpoint import DamagedError, read_checkpoint, write_checkpoint

log = logging.getLogger(__name__)

CHECKED, UNCHECKED = "checked", "unchecked"
_KEPT = 3


class Store:
    def __init__(self, work_folder: Path, kind: str, p: int) -> None:
        self._kind, self._p = kind, p
        self.folder = work_folder / "checkpoints" / f"M{p}-{kind}"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes out. The system frees the lock if this one dies."""
        make_folder(self.folder.parent)
        path = self.folder.with_suffix(".lock")
        lock = filelock.FileLock(path, timeout=0)
        with explaining("lock", path):
            try:
                lock.acquire()
            except filelock.Timeout:
                raise StorageError(
                    f"Another process is already working in {self.folder}. "
                    "Stop it, or choose another --dir."
                ) from None
        try:
            make_folder(self.folder)
            self._delete(list(self.folder.glob(f"*{TEMPORARY_SUFFIX}")))
            yield
        finally:
            lock.release()

    def _files(self, status: str) -> dict[int, Path]:
        """Map iterations to files, newest first."""
        with explaining("read", self.folder):
            paths = list(self.folder.iterdir())
        found = {int(f.stem): f for f in paths if re.fullmatch(rf"[0-9]+\.{status}", f.name)}
        return dict(sorted(found.items(), reverse=True))

    def _delete(self, paths: list[Path]) -> None:
        for path in paths:
            with explaining("delete", path):
                path.unlink(missing_ok=True)

    def newest(self, status: str, first: int, last: int) -> tuple[State, float] | None:
        """Load the latest sound checkpoint in a range of iterations, setting damaged ones aside."""
        for iteration, path in self._files(status).items():
            if iteration > last:
                log.info("%s is past iteration %d; it stays for a later run.", path, last)
            elif iteration >= first:
                try:
                    return read_checkpoint(path, self._kind, self._p)
                except DamagedError as error:
                    aside = path.with_name(f"{path.name}.damaged")
                    with explaining("rename", path):
                        path.replace(aside)
                    log.warning(
                        "%s is damaged: %s. It is set aside as %s, for the checkpoint before it.",
                        *(path, error, aside.name),
                    )
        return None

    def save(self, status: str, state: State, seconds: float) -> None:
        write_checkpoint(self.folder / f"{state.iteration:010d}.{status}", state, seconds)
        # The newest unchecked file may prove damaged, so the one before it stays too.
        overtaken = [f for k, f in self._files(UNCHECKED).items() if k <= state.iteration]
        self._delete(overtaken[2 if status == UNCHECKED else 0 :])
        self._delete([f for k, f in self._files(CHECKED).items() if k <= state.iteration][_KEPT:])

    def discard_unchecked(self, last: int) -> None:
        self._delete([f for k, f in self._files(UNCHECKED).items() if k <= last])

    def clear(self, keep: bool) -> None:
        """End the test, so that the same command starts a new one."""
        ended = self.folder.with_suffix(".ended")
        with explaining("remove", self.folder):
            shutil.rmtree(ended, ignore_errors=True)
            self.folder.rename(ended)
        if not keep:
            shutil.rmtree(ended, ignore_errors=True)
