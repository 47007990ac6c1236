"""Write files so that a kill, a power cut or a full disk leaves the old content or the new."""

import errno
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from io import BufferedReader
from pathlib import Path

from prp.errors import StorageError
from prp.system.inuse import is_in_use, when_free

TEMPORARY_SUFFIX = ".tmp"
FSYNC_LEAVES_DRIVE_CACHE = sys.platform == "darwin"


@contextmanager
def explaining(action: str, path: Path) -> Iterator[None]:
    """Turn an OSError into a StorageError that says "Cannot <action> <path>", and the cure."""
    try:
        yield
    except OSError as error:
        cure = "Check the free space and the permissions, or choose another --dir."
        if is_in_use(error):
            cure = (
                "Another program, such as an editor or a virus scanner, probably has it open. "
                "Close that, or else check the permissions, and run the same command again."
            )
        elif action == "read":
            cure = "Check its name and its permissions."
        raise StorageError(f"Cannot {action} {path}: {error.strerror or error}. {cure}") from error


def _refuse_folder(path: Path) -> None:
    """If a folder is opened like a file, Windows gives the error of a file that is in use."""
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))


def _open_to_read(path: Path) -> BufferedReader:
    _refuse_folder(path)
    return when_free(path, lambda: path.open("rb"))


@contextmanager
def reading(path: Path) -> Iterator[BufferedReader]:
    with explaining("read", path), _open_to_read(path) as file:
        yield file


def read_if_present(path: Path) -> bytes | None:
    with explaining("read", path):
        try:
            with _open_to_read(path) as file:
                return file.read()
        except (FileNotFoundError, NotADirectoryError):
            return None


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
            when_free(path, partial(path.unlink, missing_ok=True))


def delete_unless_in_use(paths: Iterable[Path]) -> None:
    """For files that do no harm if they stay until the next time."""
    for path in paths:
        with explaining("delete", path):
            try:
                path.unlink(missing_ok=True)
            except OSError as error:
                if not is_in_use(error):
                    raise


def delete_folder(folder: Path) -> None:
    def delete_the_rest() -> None:
        if folder.exists():
            shutil.rmtree(folder)

    with explaining("delete", folder):
        when_free(folder, delete_the_rest)


def rename(path: Path, target: Path) -> None:
    """Rename a file, which replaces any file of that name, or a folder."""
    with explaining("rename", path):
        when_free(path, partial(path.replace, target))


def _sync(descriptor: int) -> None:
    os.fsync(descriptor)
    if FSYNC_LEAVES_DRIVE_CACHE:
        import fcntl

        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)  # type: ignore[attr-defined]
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):  # a network disk
                raise


def _sync_folder(folder: Path) -> None:
    """Make a rename survive a power cut. Windows and some network disks do not offer this."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _sync(descriptor)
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
                _sync(file.fileno())
            with suppress(OSError):
                shutil.copymode(path, temporary)
            when_free(path, partial(temporary.replace, path))
        finally:
            with suppress(OSError):
                temporary.unlink(missing_ok=True)
    _sync_folder(path.parent)


def _append(path: Path, line: str) -> None:
    with path.open("a+b", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - 1))
        data = line.encode() + b"\n"
        if file.read(1) not in (b"", b"\n"):  # the last line has no end yet
            data = b"\n" + data
        try:
            while data:
                written = file.write(data)
                data = data[written:]
            _sync(file.fileno())
        except OSError:
            file.truncate(size)
            raise


def append_line(path: Path, line: str, wait_if_in_use: bool = True) -> None:
    """Add one whole line, or nothing."""
    with explaining("write", path):
        _refuse_folder(path)
        if wait_if_in_use:
            when_free(path, partial(_append, path, line))
        else:
            _append(path, line)
    _sync_folder(path.parent)


def change_stamp(path: Path) -> tuple[int, int] | None:
    """Give something that changes when the file does, without reading it."""
    with suppress(OSError):
        status = path.stat()
        return status.st_mtime_ns, status.st_size
    return None
