"""AutoPrimeNet's lock on a file: `<file>.lck`, created exclusively and deleted to release."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock

from prp.system.disk import delete, explaining, make_folder
from prp.system.stopping import Stop

_MARK = b"prp\n"  # AutoPrimeNet's locks are empty
_QUIET_SECONDS = 5.0

log = logging.getLogger(__name__)


def lock_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.lck")


def _create(lock: Path, draft: Path) -> None:
    """Make the lock appear with its mark already in it, where the file system has links."""
    try:
        os.link(draft, lock)
    except FileExistsError:
        raise
    except OSError:
        with lock.open("xb") as file:
            file.write(_MARK)


def _try_lock(lock: Path, held: ExitStack) -> bool:
    """prp's processes also take a lock that the system frees when its holder dies.

    Whoever has that one and finds a marked `.lck` knows it to be stale.
    """
    guard = lock.parent / "checkpoints" / f"{lock.stem}.lock"
    draft = guard.with_suffix(".mark")
    make_folder(guard.parent)
    with ExitStack() as attempt, explaining("write", lock):
        try:
            attempt.enter_context(filelock.FileLock(guard, timeout=0))
            with suppress(FileNotFoundError):
                if lock.read_bytes() == _MARK:
                    lock.unlink()
            if not draft.exists() or draft.read_bytes() != _MARK:
                draft.write_bytes(_MARK)
            _create(lock, draft)
        except (filelock.Timeout, FileExistsError):
            return False
        held.enter_context(attempt.pop_all())
        held.callback(delete, [lock])
    return True


@contextmanager
def shared_lock(path: Path, stop: Stop) -> Iterator[None]:
    """Wait for as long as it takes: AutoPrimeNet may hold a lock across a network call."""
    lock, began, reported = lock_path(path), time.monotonic(), False
    with ExitStack() as held:
        while not _try_lock(lock, held):
            stop.raise_if_requested()
            waited = time.monotonic() - began
            if waited > _QUIET_SECONDS and not reported:
                log.warning("Waiting for %s. If AutoPrimeNet is not running, delete it.", lock)
                reported = True
            time.sleep(min(0.2, 0.001 + waited / 4))
        yield
