"""progress.json: how far a task is and who is running it, for `prp status`."""

import json
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

from prp.errors import StorageError
from prp.running.pace import Progress
from prp.system.disk import read_record

VERSION = 1
_NAME = "progress.json"
_INTERVAL_SECONDS = 5.0
_SILENT_SECONDS = 300.0  # after this, a process on another machine counts as gone


@dataclass
class Heartbeat:
    task: str
    device: str
    host: str
    pid: int | None  # None after a tidy end
    time: float = 0.0
    stage: str = ""
    iteration: int = 0
    total: int = 0
    ms_per_iter: float = 0.0

    @property
    def running(self) -> bool:
        return self.pid is not None and is_running(self.host, self.pid, self.time)


def is_running(host: str, pid: int, last_seen: float) -> bool:
    if host != socket.gethostname():
        return time.time() - last_seen < _SILENT_SECONDS
    try:
        process = psutil.Process(pid)
        return process.create_time() <= last_seen + 2 and process.status() != "zombie"
    except psutil.Error:
        return False


def write_quickly(path: Path, record: dict[str, object]) -> None:
    """For a file on which no work depends: it is not synced, and a failure is let pass."""
    draft = path.with_name(f"{path.name}.new")
    with suppress(OSError):
        draft.write_text(json.dumps(record), "utf-8")
        draft.replace(path)


def read_heartbeat(folder: Path) -> Heartbeat | None:
    with suppress(StorageError, TypeError, ValueError):
        return Heartbeat(**(read_record(folder / _NAME, VERSION) or {}))
    return None


@contextmanager
def beating(folder: Path, task: str, device: str) -> Iterator[Callable[[Progress], None]]:
    beat = read_heartbeat(folder) or Heartbeat(task, device, "", None)
    beat.task, beat.device, beat.host, beat.pid = task, device, socket.gethostname(), os.getpid()

    def write() -> None:
        beat.time = time.time()
        write_quickly(folder / _NAME, {"version": VERSION, **asdict(beat)})

    def note(progress: Progress) -> None:
        news = progress.stage != beat.stage or not beat.ms_per_iter
        beat.stage, beat.iteration, beat.total = progress.stage, progress.iteration, progress.total
        beat.ms_per_iter = progress.ms_per_iter
        if news or abs(time.time() - beat.time) >= _INTERVAL_SECONDS:
            write()

    write()
    try:
        yield note
    finally:
        beat.pid = None
        write()
