"""Finish dates for the tasks of a folder."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, groupby, zip_longest

from prp.files.heartbeat import SQUARING_STAGES
from prp.queue.entry import Entry
from prp.units import format_moment

_SIMILAR = 4  # a speed says little about an exponent that is more than this many times larger


@dataclass(frozen=True)
class Rate:
    """The speed of one device, as it was measured at one exponent."""

    exponent: int
    ms_per_squaring: float

    def at(self, p: int) -> float:
        """The time of a squaring grows roughly like p log p."""
        own = max(self.exponent, 2)
        return self.ms_per_squaring * p * math.log(p) / (own * math.log(own))


@dataclass(frozen=True)
class Unfinished:
    """A task that is running, stopped or waiting."""

    entry: Entry
    exponent: int
    later_squarings: float = 0.0  # the time of the stages after its current one
    rate: Rate | None = None  # if it has run
    goes_first: bool = False

    def set_finish(self, start: float, rate: Rate | None) -> float | None:
        """Date its entry, and give that moment. Give None if that needs a rate."""
        entry, squarings, ms = self.entry, self.later_squarings, 0.0
        iterations_left = max(0, entry.total - entry.iteration)
        if entry.stage in SQUARING_STAGES:
            squarings += iterations_left
        else:
            ms = iterations_left * (entry.ms_per_iter or 0)
        if squarings:
            if rate is None:
                return None
            ms += squarings * rate.at(self.exponent)
        end = start + ms / 1000
        with suppress(OverflowError, OSError, ValueError):  # beyond the calendar
            entry.finish = format_moment(end)
        return end


@dataclass
class _Device:
    free_at: float
    rate: Rate


def _in_order(queued: list[Unfinished]) -> Iterator[Unfinished]:
    """Certs come first. Then the work files take turns, with one task each."""
    yield from (task for task in queued if task.goes_first)
    others = [task for task in queued if not task.goes_first]
    by_file = (list(group) for _, group in groupby(others, lambda task: task.entry.file))
    yield from filter(None, chain.from_iterable(zip_longest(*by_file)))


def _idle_rate(
    tasks: list[Unfinished], largest: int, sample: Callable[[int], Rate | None]
) -> Rate | None:
    """Take the speed of a stopped task, or else measure one, unless that would disturb a run."""
    rates = [task.rate for task in tasks if task.rate]
    similar = next((rate for rate in rates if _SIMILAR * rate.exponent >= largest), None)
    if similar or any(task.entry.state == "running" for task in tasks):
        return similar
    return sample(largest)


def set_finish_dates(tasks: list[Unfinished], sample: Callable[[int], Rate | None]) -> None:
    """Give each queued task to the first device to come free, at that device's speed.

    `sample(p)` measures the speed near an exponent. It is called only if no task can tell.
    """
    now = time.time()
    devices, queued = [], []
    factored_at: dict[str | None, float] = {}  # by number, since a test waits for its P-1
    for task in tasks:
        is_running = task.entry.state == "running"
        if task.entry.file and not is_running:
            queued.append(task)
        elif (end := task.set_finish(now, task.rate)) and is_running and task.rate:
            devices.append(_Device(end, task.rate))
            if task.entry.kind == "pm1":
                factored_at[task.entry.number] = end
    if queued and not devices:
        rate = _idle_rate(tasks, max(task.exponent for task in queued), sample)
        if rate is None:
            return
        devices.append(_Device(now, rate))
    for task in _in_order(queued):
        device = min(devices, key=lambda device: device.free_at)
        start = max(device.free_at, factored_at.get(task.entry.number, now))
        device.free_at = task.set_finish(start, device.rate) or start
        if task.entry.kind == "pm1":
            factored_at[task.entry.number] = device.free_at
