"""Write files so that a kill, a power cut or a full disk leaves the old content or the new."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from prp.errors import StorageError

TEMPORARY_SUFFIX = ".tmp"


@contextmanager
def explaining(action: str, path: Path) -> Iterator[None]:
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


def delete(paths: Iterable[Path]) -> None:
    for path in paths:
        with explaining("delete", path):
            path.unlink(missing_ok=True)


def _sync_folder(folder: Path) -> None:
    """Make a rename last. Windows and some network file systems cannot, and need not."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def replace_file(path: Path, parts: Iterable[bytes]) -> None:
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
        data = (b"" if file.read(1) in (b"", b"\n") else b"\n") + line.encode() + b"\n"
        try:
            while data:
                data = data[file.write(data) :]
            os.fsync(file.fileno())
        except OSError:
            file.truncate(size)
            raise
    _sync_folder(path.parent)


def write_record(path: Path, version: int, record: dict[str, Any]) -> None:
    replace_file(path, [json.dumps({"version": version, **record}, indent=1).encode(), b"\n"])


def read_record(path: Path, version: int) -> dict[str, Any] | None:
    """Give None if there is no such file, and raise ValueError if it is not such a record."""
    with explaining("read", path):
        if not path.exists():
            return None
        record = json.loads(path.read_bytes())
    if not isinstance(record, dict) or record.pop("version", None) != version:
        raise ValueError(f"it is not in format {version}")
    return record
