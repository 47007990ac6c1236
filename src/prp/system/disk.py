"""Write files so that a kill, a power cut or a full disk leaves the old content or the new."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from prp.errors import StorageError

TEMPORARY_SUFFIX = ".tmp"


@contextmanager
def explaining(action: str, path: Path) -> Iterator[None]:
    """Turn an OSError into a StorageError that says "Cannot <action> <path>", and the cure."""
    try:
        yield
    except OSError as error:
        cure = "Check the free space and the permissions, or choose another --dir."
        if action == "read":
            cure = "Check its name and its permissions."
        raise StorageError(f"Cannot {action} {path}: {error.strerror or error}. {cure}") from error


def make_folder(folder: Path) -> None:
    with explaining("make the folder", folder):
        folder.mkdir(parents=True, exist_ok=True)


def make_subfolder(folder: Path) -> None:
    """Make one folder, but none above it.

    If the user has moved the work folder away, the work must not go on in a new one.
    """
    with explaining("make the folder", folder):
        folder.mkdir(exist_ok=True)


def delete(paths: Iterable[Path]) -> None:
    for path in paths:
        with explaining("delete", path):
            path.unlink(missing_ok=True)


def _sync_folder(folder: Path) -> None:
    """Make a rename survive a power cut. Windows and some network disks do not offer this."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def replace_file(path: Path, parts: Iterable[bytes]) -> None:
    """Write the parts to a temporary file, and rename that into place once it is on the disk."""
    temporary = path.with_name(f"{path.name}.{os.getpid()}{TEMPORARY_SUFFIX}")
    with explaining("write", path):
        try:
            with temporary.open("wb") as file:
                for part in parts:
                    file.write(part)
                file.flush()
                os.fsync(file.fileno())
            with suppress(OSError):
                shutil.copymode(path, temporary)
            temporary.replace(path)
        finally:
            with suppress(OSError):
                temporary.unlink(missing_ok=True)
    _sync_folder(path.parent)


def append_line(path: Path, line: str) -> None:
    """Add one whole line, or nothing."""
    with explaining("write", path), path.open("a+b", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - 1))
        data = line.encode() + b"\n"
        if file.read(1) not in (b"", b"\n"):  # the last line has no end yet
            data = b"\n" + data
        try:
            while data:
                written = file.write(data)
                data = data[written:]
            os.fsync(file.fileno())
        except OSError:
            file.truncate(size)
            raise
    _sync_folder(path.parent)
