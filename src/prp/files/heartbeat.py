"""progress.json: how far a task is and who is running it, for `prp status`."""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from prp.errors import StorageError
from prp.files.records import Count, Time, read_record, write_disposable_record

VERSION = 1
_NAME = "progress.json"
_INTERVAL_SECONDS = 5.0
_SILENT_SECONDS = 300.0  # after this, a process on another machine counts as gone
# In these stages an iteration is one squaring, so their speed says something about other tasks.
SQUARING_STAGES = ("", "stage 1", "verification", "cofactor")
TRIAL_STAGE = "trial factoring"  # here an iteration is a GHz-second of GIMPS's credit


@dataclass
class Heartbeat:
    task: str
    device: str
    host: str
    pid: Count | None  # None once the process has left the task
    time: Time = 0.0
    stage: str = ""
    iteration: Count = 0
    total: Count = 0
    ms_per_iter: Time = 0.0
    line: str | None = None  # the work line, if the task came from one
    paused: str | None = None  # the reason: "request" or "battery"
    earlier_squaring_ms: Time = 0.0  # for a stage whose own iterations are not squarings

    @property
    def running(self) -> bool:
        return self.pid is not None and is_running(self.host, self.pid, self.time)

    @property
    def squaring_speed(self) -> float:
        """Give the milliseconds that a squaring takes, or 0 if that is not known."""
        return self.ms_per_iter if self.stage in SQUARING_STAGES else self.earlier_squaring_ms

    @property
    def suspended(self) -> bool:
        """Tell whether the system holds the process still, as it does after Ctrl-Z."""
        if self.running and self.host == socket.gethostname():
            with suppress(psutil.Error):
                return psutil.Process(self.pid).status() == psutil.STATUS_STOPPED
        return False


def is_running(host: str, pid: int, last_seen: float) -> bool:
    """Tell whether the process that wrote a record at `last_seen` is still alive."""
    if host != socket.gethostname():
        return time.time() - last_seen < _SILENT_SECONDS
    try:
        process = psutil.Process(pid)
        # A process that started after the record was written has only inherited the number.
        return process.create_time() <= last_seen + 2 and process.status() != "zombie"
    except (OverflowError, psutil.Error):
        return False


def read_heartbeat(folder: Path) -> Heartbeat | None:
    with suppress(StorageError):
        return read_record(folder / _NAME, VERSION, Heartbeat)
    return None


class HeartbeatWriter:
    def __init__(self, folder: Path, task: str, device: str, line: str | None) -> None:
        self._path = folder / _NAME
        beat = Heartbeat(task, device, socket.gethostname(), os.getpid(), line=line)
        if earlier := read_heartbeat(folder):  # its progress stands until there is news
            beat.stage, beat.iteration, beat.total = earlier.stage, earlier.iteration, earlier.total
            beat.ms_per_iter, beat.earlier_squaring_ms = earlier.ms_per_iter, earlier.squaring_speed
        self._beat = beat

    def _write(self) -> None:
        self._beat.time = time.time()
        write_disposable_record(self._path, VERSION, self._beat)

    def update(self, stage: str, iteration: int, total: int, ms_per_iter: float) -> None:
        """Write the file for a new stage or a first speed, and otherwise every few seconds."""
        beat = self._beat
        is_news = stage != beat.stage or (ms_per_iter and not beat.ms_per_iter)
        beat.earlier_squaring_ms = beat.squaring_speed
        beat.stage, beat.iteration, beat.total = stage, iteration, total
        beat.ms_per_iter = ms_per_iter
        if is_news or self._is_due():
            self._write()

    def update_pause(self, reason: str | None) -> None:
        """Keep writing during a pause, so that another machine does not take the task for dead."""
        is_news, self._beat.paused = reason != self._beat.paused, reason
        if is_news or self._is_due():
            self._write()

    def _is_due(self) -> bool:
        return abs(time.time() - self._beat.time) >= _INTERVAL_SECONDS

    @contextmanager
    def running(self) -> Iterator[None]:
        """Show the task as running in this process."""
        self._write()
        try:
            yield
        finally:
            self._beat.pid = None
            self._write()
