"""workers.json: a running coordinator's workers, for `prp status`."""

import os
import socket
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from prp.errors import StorageError
from prp.files.heartbeat import is_running, write_quickly
from prp.system.disk import read_record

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


def write_workers(folder: Path, workers: list[Worker]) -> None:
    writer = {"host": socket.gethostname(), "pid": os.getpid(), "time": time.time()}
    write_quickly(
        folder / _NAME, {"version": VERSION, **writer, "workers": list(map(asdict, workers))}
    )


def read_workers(folder: Path) -> list[Worker]:
    with suppress(KeyError, StorageError, TypeError, ValueError):
        record = read_record(folder / _NAME, VERSION)
        if record and is_running(record["host"], record["pid"], record["time"]):
            return [Worker(**worker) for worker in record["workers"]]
    return []
