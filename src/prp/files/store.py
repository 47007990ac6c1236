"""The folder of one task: its lock, and which checkpoints to keep and to resume from."""

import logging
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from prp.algorithms.base import State
from prp.errors import StorageError
from prp.files.checkpoint import DamagedError, read_checkpoint, write_checkpoint
from prp.system.disk import TEMPORARY_SUFFIX, delete, explaining, make_folder

log = logging.getLogger(__name__)

CHECKED, UNCHECKED = "checked", "unchecked"
_KEPT = 3


class BusyError(StorageError):
    """Another process has the task."""


class Store:
    def __init__(self, work_folder: Path, kind: str, p: int) -> None:
        self.kind, self.p = kind, p
        self.folder = work_folder / "checkpoints" / f"M{p}-{kind}"

    @staticmethod
    def all_in(work_folder: Path) -> list["Store"]:
        folders = sorted(work_folder.glob("checkpoints/M*"))
        names = (re.fullmatch(r"M([0-9]+)-([a-z0-9]+)", folder.name) for folder in folders)
        return [Store(work_folder, name[2], int(name[1])) for name in names if name]

    def inner(self, kind: str, *bounds: int) -> "Store":
        """Give a store for a step of this task. This one's lock and end cover it."""
        store = Store(Path(), kind, self.p)
        store.folder = self.folder / "-".join([kind, *map(str, bounds)])
        make_folder(store.folder)
        return store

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
                raise BusyError(
                    f"Another process is already working in {self.folder}. "
                    "Stop it, or choose another --dir."
                ) from None
        try:
            make_folder(self.folder)
            delete(list(self.folder.rglob(f"*{TEMPORARY_SUFFIX}")))
            yield
        finally:
            with suppress(OSError):
                self.folder.rmdir()  # if nothing came of it
            if not self.folder.exists():
                with suppress(OSError):  # filelock notices if it has locked a deleted file
                    path.unlink()
            lock.release()

    def _files(self, status: str) -> dict[int, Path]:
        """Map iterations to files, newest first."""
        with explaining("read", self.folder):
            paths = list(self.folder.glob(f"*.{status}"))
        found = {int(f.stem): f for f in paths if re.fullmatch(rf"[0-9]+\.{status}", f.name)}
        return dict(sorted(found.items(), reverse=True))

    def reached(self) -> int:
        return max([0, *self._files(CHECKED), *self._files(UNCHECKED)])

    def newest(self, status: str, first: int, last: int) -> tuple[State, float] | None:
        """Load the latest sound checkpoint in a range of iterations, setting damaged ones aside."""
        for iteration, path in self._files(status).items():
            if iteration > last:
                log.info("%s is past iteration %d; it stays for a later run.", path, last)
            elif iteration >= first:
                try:
                    return read_checkpoint(path, self.kind, self.p)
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
        delete(overtaken[2 if status == UNCHECKED else 0 :])
        delete([f for k, f in self._files(CHECKED).items() if k <= state.iteration][_KEPT:])

    def discard_unchecked(self, last: int) -> None:
        delete([f for k, f in self._files(UNCHECKED).items() if k <= last])

    def keep_only(self, iteration: int) -> None:
        delete([f for k, f in self._files(CHECKED).items() if k < iteration])

    def revive(self) -> None:
        """Take back the steps that an earlier task of this kind left when it ended."""
        for step in self.folder.with_suffix(".ended").glob("*/"):
            if not (self.folder / step.name).exists():
                with explaining("rename", step):
                    step.rename(self.folder / step.name)

    def forget_ended(self, kept: int) -> None:
        """Delete all but the newest of the ended tasks of this kind."""
        with suppress(OSError):
            ended = sorted(self.folder.parent.glob(f"M*-{self.kind}.ended"), key=os.path.getmtime)
            for folder in ended[: max(0, len(ended) - kept)]:
                shutil.rmtree(folder)

    def discard_all(self) -> None:
        delete([*self._files(UNCHECKED).values(), *self._files(CHECKED).values()])

    def clear(self, keep: bool) -> None:
        """End the task, so that the same command starts a new one."""
        ended = self.folder.with_suffix(".ended" if keep else ".deleted")
        with explaining("remove", self.folder):
            shutil.rmtree(ended, ignore_errors=True)
            self.folder.rename(ended)
        for waste in [ended / "residues", *self.folder.parent.glob("*.deleted")]:
            shutil.rmtree(waste, ignore_errors=True)
