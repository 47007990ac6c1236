"""`prp status`: what is in a work folder, read without taking any lock."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from prp.errors import InputError, PrpError
from prp.files import owl
from prp.files.desk import Desk
from prp.files.heartbeat import read_heartbeat
from prp.files.outcome import NAME as OUTCOME
from prp.files.store import Store
from prp.files.workline import Line
from prp.files.worktodo import WorkFile
from prp.running.order import Order
from prp.running.recovery import recorded_errors
from prp.running.task import Task
from prp.worktypes.primality import read_cert_start

_SQUARING_STAGES = ("", "stage 1", "verification")


@dataclass
class Entry:
    """`state` is "running", "stopped", "waiting", "finished" or "unrunnable"."""

    state: str
    task: str
    exponent: int | None = None
    kind: str | None = None
    file: str | None = None
    aid: str | None = None
    reason: str | None = None
    stage: str = ""
    iteration: int = 0
    total: int = 0
    ms_per_iter: float | None = None
    errors: int = 0
    device: str | None = None
    host: str | None = None
    finish: str | None = None


def _entry(folder: Path, task: Task) -> Entry:
    total = {"ll": task.p - 2, "cert": task.squarings, "pm1": 0}.get(task.kind, task.p)
    entry = Entry("waiting", str(task), task.p, task.kind, total=total)
    store = Store(folder, task.kind, task.p)
    entry.iteration, entry.errors = store.reached(), recorded_errors(store.folder)
    for path in owl.find_savefiles(folder, task.p):
        with suppress(PrpError):
            if (header := owl.read_header(path)).kind == task.kind:
                entry.iteration = max(entry.iteration, header.iteration)
    if beat := read_heartbeat(store.folder):
        entry.device, entry.host, entry.ms_per_iter = (
            beat.device,
            beat.host,
            beat.ms_per_iter or None,
        )
        if beat.running:
            entry.state = "running"
        if beat.total and (beat.running or beat.stage or not total):
            entry.stage, entry.iteration = beat.stage, beat.iteration
            entry.total = beat.total if beat.stage else total
    if entry.iteration and entry.state == "waiting":
        entry.state = "stopped"
    if (store.folder / OUTCOME).exists():
        entry.state, entry.iteration = "finished", entry.total
    return entry


def _entries(desks: list[Desk]) -> Iterator[Entry]:
    seen = set()
    for desk in desks:
        work = WorkFile(desk.work)
        for text, line in zip(work.lines, work.parsed(), strict=True):
            if isinstance(line, Line):
                key = desk.folder, line.task.kind, line.task.p
                entry = _entry(desk.folder, line.task)
                if key in seen:  # the checkpoints are those of the earlier line
                    entry = Entry(
                        "waiting", entry.task, entry.exponent, entry.kind, total=entry.total
                    )
                entry.file, entry.aid = str(desk.work), line.aid
                if line.task.kind == "cert" and entry.state != "finished":
                    try:
                        read_cert_start(Order(line.task, desk))
                    except InputError as error:
                        entry.state, entry.reason = "unrunnable", str(error)
                seen.add(key)
                yield entry
                if line.then:
                    test = _entry(desk.folder, line.then.task)
                    test.file, test.aid = entry.file, entry.aid
                    seen.add((desk.folder, line.then.task.kind, line.task.p))
                    yield test
            elif line:
                shown = ascii(text.strip()[:120])
                yield Entry("unrunnable", shown, file=str(desk.work), reason=line)
    for folder in dict.fromkeys(desk.folder for desk in desks):
        for store in Store.all_in(folder):
            with suppress(PrpError):
                entry = _entry(folder, Task(store.kind, store.p))
                if (folder, store.kind, store.p) not in seen and entry.state != "waiting":
                    yield entry


def _cost(entry: Entry) -> float:
    """Give what an iteration's time is proportional to."""
    p = entry.exponent or 2
    return p * math.log(p)


def _set_finish(entry: Entry, start: float, ms_per_iter: float) -> float:
    end = start + (entry.total - entry.iteration) * ms_per_iter / 1000
    with suppress(OverflowError, OSError, ValueError):
        if entry.total:  # the bounds of a P-1 are not known until it starts
            entry.finish = time.strftime("%Y-%m-%d %H:%M", time.localtime(end))
    return end


def _forecast(entries: list[Entry]) -> None:
    """Give each waiting task to the first device to come free, at that device's speed."""
    devices = []  # for each: when it is free, and its ms for a unit of cost
    idle = []
    for entry in entries:
        if entry.ms_per_iter and entry.state in ("running", "stopped"):
            end = _set_finish(entry, time.time(), entry.ms_per_iter)
            if entry.stage in _SQUARING_STAGES:
                rate = entry.ms_per_iter / _cost(entry)
                devices += [[end, rate]] * (entry.state == "running")
                idle.append([time.time(), rate])
    devices = devices or idle[:1]
    for entry in entries if devices else []:
        if entry.file and entry.state in ("waiting", "stopped"):
            device = min(devices)
            scaled = device[1] * _cost(entry) if entry.stage in _SQUARING_STAGES else None
            device[0] = _set_finish(entry, device[0], scaled or entry.ms_per_iter or 0)


def read_status(desks: list[Desk]) -> list[Entry]:
    entries = list(_entries(desks))
    _forecast(entries)
    return entries
