"""workers.json: a running coordinator's workers, for `prp status`."""

import os
import socket
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from prp.errors import StorageError
from prp.files.heartbeat import is_running
from prp.files.records import Count, Time, read_record, write_disposable_record

VERSION = 1
_NAME = "checkpoints/workers.json"


@dataclass(frozen=True)
class Worker:
    """`state` is "busy", "idle" or "retired"."""

    worker: str
    host: str
    device: str
    state: str
    task: str | None


@dataclass(frozen=True)
class _WorkerList:
    host: str  # the coordinator's, as is the pid
    pid: Count
    time: Time
    workers: list[Worker]


def write_workers(folder: Path, workers: list[Worker]) -> None:
    record = _WorkerList(socket.gethostname(), os.getpid(), time.time(), workers)
    write_disposable_record(folder / _NAME, VERSION, record)


def read_workers(folder: Path) -> list[Worker]:
    """List the workers, or none if their coordinator has ended."""
    with suppress(StorageError):
        record = read_record(folder / _NAME, VERSION, _WorkerList)
        if record and is_running(record.host, record.pid, record.time):
            return record.workers
    return []
