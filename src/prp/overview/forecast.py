"""Finish dates for the tasks of a folder."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from prp.files.heartbeat import SQUARING_STAGES
from prp.overview.entry import Entry
from prp.queue.order import Order, holds_up_its_number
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


@dataclass(frozen=True, slots=True)
class Unfinished:
    """A task that is running, stopped or waiting."""

    entry: Entry
    exponent: int
    later_squarings: float = 0.0  # the time of the stages after its current one
    rate: Rate | None = None  # if it has run
    goes_first: bool = False

    @property
    def is_running(self) -> bool:
        return self.entry.state == "running"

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


def in_running_order(tasks: list[Unfinished]) -> list[Unfinished]:
    """List those that are in a work file."""
    by_file: dict[str, list[Unfinished]] = {}
    for task in tasks:
        if task.entry.file:
            by_file.setdefault(task.entry.file, []).append(task)
    order = Order(
        by_file,
        goes_first=lambda task: task.goes_first,
        has_begun=lambda task: task.entry.state != "waiting",
    )
    return list(order.to_the_end())


def _idle_rate(
    tasks: list[Unfinished], largest: int, sample: Callable[[int], Rate | None]
) -> Rate | None:
    """Take the speed of a stopped task, or else measure one, unless that would disturb a run."""
    rates = [task.rate for task in tasks if task.rate]
    similar = next((rate for rate in rates if _SIMILAR * rate.exponent >= largest), None)
    if similar or any(task.is_running for task in tasks):
        return similar
    return sample(largest)


def set_finish_dates(tasks: list[Unfinished], sample: Callable[[int], Rate | None]) -> None:
    """Give each queued task to the first device to come free, at that device's speed.

    `sample(p)` measures the speed near an exponent. It is called only if no task can tell.
    """
    now = time.time()
    devices = []
    held_until: dict[str | None, float] = {}  # by number
    for task in tasks:
        if task.is_running:
            end = task.set_finish(now, task.rate)
            if end and task.rate:
                devices.append(_Device(end, task.rate))
                if holds_up_its_number(task.entry.kind):
                    held_until[task.entry.number] = end
        elif not task.entry.file:  # it is dated as if its command were given again now
            task.set_finish(now, task.rate)
    queued = [task for task in in_running_order(tasks) if not task.is_running]
    if queued and not devices:
        rate = _idle_rate(tasks, max(task.exponent for task in queued), sample)
        if rate is None:
            return
        devices.append(_Device(now, rate))
    for task in queued:
        device = min(devices, key=lambda device: device.free_at)
        start = max(device.free_at, held_until.get(task.entry.number, now))
        device.free_at = task.set_finish(start, device.rate) or start
        if holds_up_its_number(task.entry.kind):
            held_until[task.entry.number] = device.free_at
