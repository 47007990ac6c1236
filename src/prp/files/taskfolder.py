"""checkpoints/<number>-<kind>/: the folder of one task, its lock, and its end."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import filelock

from prp.errors import StorageError
from prp.files.history import History
from prp.modulus import SpecialModulus
from prp.names import modulus_named
from prp.system.disk import (
    TEMPORARY_SUFFIX,
    delete_folder,
    delete_unless_in_use,
    explaining,
    make_subfolder,
    rename,
)
from prp.system.inuse import when_free


class BusyError(StorageError):
    """Another process is working on the task."""


class TaskFolder:
    def __init__(self, work_folder: Path, kind: str, modulus: SpecialModulus) -> None:
        self.work_folder, self.kind, self.modulus = work_folder, kind, modulus
        self.path = work_folder / "checkpoints" / f"{modulus.file_name}-{kind}"

    @staticmethod
    def all_in(work_folder: Path) -> list["TaskFolder"]:
        found = []
        for path in sorted(work_folder.glob("checkpoints/*-*")):
            name, _, kind = path.name.rpartition("-")
            modulus = modulus_named(name)
            if modulus and re.fullmatch(r"[a-z0-9]+", kind):
                found.append(TaskFolder(work_folder, kind, modulus))
        return found

    @property
    def history(self) -> History:
        """The checkpoints of the task's main computation."""
        return History(self.path, self.modulus)

    def stage_history(self, name: str, *bounds: int) -> History:
        """Give the checkpoints of one stage of the task, in a subfolder like stage1-1000."""
        folder = self.path / "-".join([name, *map(str, bounds)])
        make_subfolder(folder)
        return History(folder, self.modulus)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Make the folder, and keep other processes out. The system unlocks it if this one dies."""
        make_subfolder(self.path.parent)
        lock_file = self.path.with_suffix(".lock")
        lock = filelock.FileLock(lock_file, timeout=0)
        with explaining("lock", lock_file), ExitStack() as opened:
            # If another program only has the file open, filelock would take that for a lock.
            with suppress(FileNotFoundError):
                opened.enter_context(when_free(lock_file, partial(lock_file.open, "r+b")))
            try:
                lock.acquire()
            except filelock.Timeout:
                raise BusyError(
                    f"Another process is already working in {self.path}. "
                    "Stop it, or choose another --dir."
                ) from None
        try:
            make_subfolder(self.path)
            delete_unless_in_use(list(self.path.rglob(f"*{TEMPORARY_SUFFIX}")))
            yield
        finally:
            with suppress(OSError):
                self.path.rmdir()  # succeeds only if nothing was written
            if not self.path.exists():
                # This is safe: filelock notices if the file that it has locked was deleted.
                with suppress(OSError):
                    lock_file.unlink()
            lock.release()

    def end(self, keep: bool) -> None:
        """End the task, so that the same command starts a new one.

        With `keep`, its checkpoints stay in a folder named *.ended.
        """
        ended = self.ended_path if keep else self.path.with_suffix(".deleted")
        # Renaming comes first, so that a kill cannot leave a task half deleted.
        delete_folder(ended)
        rename(self.path, ended)
        for waste in [ended / "residues", *self.path.parent.glob("*.deleted")]:
            shutil.rmtree(waste, ignore_errors=True)

    @property
    def ended_path(self) -> Path:
        """What was kept when the same task last ended."""
        return self.path.with_suffix(".ended")

    def reuse_ended_stages(self) -> None:
        for stage in self.ended_path.glob("*/"):
            if not (self.path / stage.name).exists():
                rename(stage, self.path / stage.name)

    def delete_oldest_ended(self, kept: int) -> None:
        """Of all the ended tasks of this kind in the work folder, keep only the newest."""
        with suppress(OSError):
            ended = self.path.parent.glob(f"*-{self.kind}.ended")
            for folder in sorted(ended, key=os.path.getmtime, reverse=True)[kept:]:
                shutil.rmtree(folder)
