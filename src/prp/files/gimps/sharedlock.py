"""The lock that prp shares with AutoPrimeNet: whoever creates `<file>.lck` may use the file.

A killed process leaves its `.lck` behind. To recognise its own leftovers, prp puts a mark in the
file, and first takes a second lock, the guard, which the system frees when its holder dies. So a
process that holds the guard and finds a marked `.lck` knows that it is stale.
"""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import filelock

from prp.system.disk import delete, explaining, make_subfolder
from prp.system.inuse import when_free
from prp.system.stopping import Stop

_MARK = b"prp\n"  # AutoPrimeNet's locks are empty
_QUIET_SECONDS = 5.0  # a longer wait is reported

log = logging.getLogger(__name__)


def lock_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.lck")


def _create(lock: Path, draft: Path) -> None:
    """Link the lock to a marked draft, so that not even a kill can leave it without its mark."""
    try:
        os.link(draft, lock)
    except FileExistsError:
        raise
    except OSError:  # this file system has no links
        with lock.open("xb") as file:
            file.write(_MARK)


def _is_marked(path: Path) -> bool:
    """Never open AutoPrimeNet's lock: on Windows, it could not delete the file meanwhile."""
    try:
        return path.stat().st_size == len(_MARK) and path.read_bytes() == _MARK
    except FileNotFoundError:
        return False


def _take(lock: Path, draft: Path) -> None:
    """The caller holds the guard. Raise FileExistsError if another program has the lock."""
    if _is_marked(lock):
        lock.unlink(missing_ok=True)
    if not _is_marked(draft):
        draft.write_bytes(_MARK)
    _create(lock, draft)


def _try_lock(lock: Path, held: ExitStack) -> bool:
    """Take the guard and the lock if both are free. They are released when `held` closes."""
    guard = lock.parent / "checkpoints" / f"{lock.stem}.lock"
    draft = guard.with_suffix(".mark")
    make_subfolder(guard.parent)
    with ExitStack() as attempt, explaining("write", lock):
        try:
            attempt.enter_context(filelock.FileLock(guard, timeout=0))
            when_free(lock, partial(_take, lock, draft))
        except (filelock.Timeout, FileExistsError):
            return False
        held.enter_context(attempt.pop_all())
        held.callback(delete, [lock])
    return True


@contextmanager
def shared_lock(path: Path, stop: Stop) -> Iterator[None]:
    """Lock a file. There is no time limit, as AutoPrimeNet may hold it during a network call."""
    lock, began = lock_path(path), time.monotonic()
    reported = False
    with ExitStack() as held:
        while not _try_lock(lock, held):
            stop.raise_if_requested()
            waited = time.monotonic() - began
            if waited > _QUIET_SECONDS and not reported:
                log.warning("Waiting for %s. If AutoPrimeNet is not running, delete it.", lock)
                reported = True
            time.sleep(min(0.2, 0.001 + waited / 4))
        yield
