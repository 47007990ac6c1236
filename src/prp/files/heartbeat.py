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
from prp.files.atomic import read_record
from prp.pace import Progress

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
        if self.pid is None:
            return False
        if self.host != socket.gethostname():
            return time.time() - self.time < _SILENT_SECONDS
        try:
            process = psutil.Process(self.pid)
            return process.create_time() <= self.time + 2 and process.status() != "zombie"
        except psutil.Error:
            return False


def read_heartbeat(folder: Path) -> Heartbeat | None:
    with suppress(StorageError, TypeError, ValueError):
        return Heartbeat(**(read_record(folder / _NAME, VERSION) or {}))
    return None


@contextmanager
def beating(folder: Path, task: str, device: str) -> Iterator[Callable[[Progress], None]]:
    beat = read_heartbeat(folder) or Heartbeat(task, device, "", None)
    beat.task, beat.device, beat.host, beat.pid = task, device, socket.gethostname(), os.getpid()

    def write() -> None:
        beat.time, draft = time.time(), folder / f"{_NAME}.new"
        with suppress(OSError):  # no work depends on this file
            draft.write_text(json.dumps({"version": VERSION, **asdict(beat)}), "utf-8")
            draft.replace(folder / _NAME)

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
