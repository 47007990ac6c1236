"""Finish dates for the tasks of a folder, from their own speeds or from a short timing."""

import hashlib
import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from prp.backends import Backend, Options, choose_backend
from prp.diagnostics.startup import seconds_per_iteration, time_squarings
from prp.diagnostics.trialspeed import run_trial_bench, tuned_trial_backend
from prp.errors import DeviceError, PrpError, StorageError
from prp.files.heartbeat import SQUARING_STAGES, TRIAL_STAGE
from prp.modulus import SpecialModulus
from prp.overview.entries import Entry
from prp.queue.order import Order
from prp.running.settings import Settings
from prp.running.speed import Speed, read_speed, write_speed
from prp.system.cache import cache_folder
from prp.system.disk import make_folder
from prp.system.stopping import Stop
from prp.units import format_moment
from prp.worktypes.trial.task import TrialFactoring

_SIMILAR = 4  # a speed says little about an exponent that is more than this many times larger
LARGEST_SAMPLE = 2**27  # a larger exponent would take too long to time
_TINY = 2**16  # such a test takes seconds on any engine, so it is not worth compiling one
_SAMPLE_SECONDS = 2.0
_TINY_CREDIT = 100  # GHz-seconds; so little trial factoring takes seconds on one core
_NO_DATES = "There are no finish dates, since prp could not time the machine. %s"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SquaringSpeed:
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
    speed: SquaringSpeed | None = None  # if it has run
    goes_first: bool = False
    holds_up_its_number: bool = False
    trial: TrialFactoring | None = None  # the task, if it is of that kind

    @property
    def trial_speed(self) -> float | None:
        """The milliseconds for a GHz-second of trial factoring, if it has done some."""
        return self.entry.ms_per_iter if self.entry.stage == TRIAL_STAGE else None

    @property
    def is_running(self) -> bool:
        return self.entry.state == "running"

    def set_finish(
        self, start: float, speed: SquaringSpeed | None, trial_speed: float | None
    ) -> float | None:
        """Date its entry, and give that moment. Give None if that needs a speed."""
        entry, squarings, ms = self.entry, self.later_squarings, 0.0
        iterations_left = max(0, entry.total - entry.iteration)
        if entry.stage in SQUARING_STAGES:
            squarings += iterations_left
        elif entry.stage == TRIAL_STAGE:
            if trial_speed is None and iterations_left > _TINY_CREDIT:
                return None
            ms = iterations_left * (trial_speed or 0)
        else:
            ms = iterations_left * (entry.ms_per_iter or 0)
        if squarings:
            if speed is None:
                return None
            ms += squarings * speed.at(self.exponent)
        end = start + ms / 1000
        with suppress(OverflowError, OSError, ValueError):  # beyond the calendar
            entry.finish = format_moment(end)
        return end


@dataclass
class _Device:
    free_at: float
    speed: SquaringSpeed | None = None
    trial_speed: float | None = None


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


def _idle_speed(
    tasks: list[Unfinished], largest: int, sample: Callable[[int], SquaringSpeed | None]
) -> SquaringSpeed | None:
    """Take the speed of a stopped task, or else measure one, unless that would disturb a run."""
    speeds = [task.speed for task in tasks if task.speed]
    similar = next((speed for speed in speeds if _SIMILAR * speed.exponent >= largest), None)
    if similar or any(task.is_running for task in tasks):
        return similar
    return sample(largest)


def _idle_trial_speed(
    tasks: list[Unfinished], sample: Callable[[TrialFactoring], float | None]
) -> float | None:
    """Like `_idle_speed`. In GHz-days a day, the speed is much the same for all numbers."""
    known = next((task.trial_speed for task in tasks if task.trial_speed), None)
    if known or any(task.is_running for task in tasks):
        return known
    longest = max(tasks, key=lambda task: task.entry.total if task.trial else 0)
    return sample(longest.trial) if longest.trial and longest.entry.total > _TINY_CREDIT else None


def set_finish_dates(
    tasks: list[Unfinished],
    sample: Callable[[int], SquaringSpeed | None],
    sample_trial: Callable[[TrialFactoring], float | None] = lambda _: None,
) -> None:
    """Give each queued task to the first device to come free, at that device's speed.

    `sample(p)` measures the speed near an exponent, and `sample_trial` that of trial factoring.
    They are called only if no task can tell.
    """
    now = time.time()
    devices = []
    held_until: dict[str | None, float] = {}  # by number
    for task in tasks:
        if task.is_running:
            end = task.set_finish(now, task.speed, task.trial_speed)
            if end and (task.speed or task.trial_speed):
                devices.append(_Device(end, task.speed, task.trial_speed))
                if task.holds_up_its_number:
                    held_until[task.entry.number] = end
        elif not task.entry.file:  # it is dated as if its command were given again now
            task.set_finish(now, task.speed, task.trial_speed)
    queued = [task for task in in_running_order(tasks) if not task.is_running]
    devices = devices or [_Device(now)]
    largest = max((task.exponent for task in queued if not task.trial), default=0)
    for device in devices:
        if largest and not device.speed:
            device.speed = _idle_speed(tasks, largest, sample)
        if not device.trial_speed and any(task.trial for task in queued):
            device.trial_speed = _idle_trial_speed(tasks, sample_trial)
    for task in queued:
        device = min(devices, key=lambda device: device.free_at)
        start = max(device.free_at, held_until.get(task.entry.number, now))
        end = task.set_finish(start, device.speed, device.trial_speed)
        if end is None:
            return
        device.free_at = end
        if task.holds_up_its_number:
            held_until[task.entry.number] = device.free_at


def _time(backend: Backend) -> tuple[float, int]:
    """Give the seconds that some squarings take, and their number.

    A date needs no right residue. The checks of `prp bench` would take far more time and memory.
    """
    try:
        engine = backend.open()
    except DeviceError as error:
        return _time(backend.fall_back(error))
    count = math.ceil(_SAMPLE_SECONDS / seconds_per_iteration(engine))
    x = engine.load(engine.modulus.dense_residue(seed=1))
    engine.square(x)
    return time_squarings(engine, x, count), count


def _ms_per_squaring(modulus: SpecialModulus, options: Options) -> float:
    if modulus.exponent <= _TINY + 1:
        engine = choose_backend(modulus, Options(backend="bigint")).open()
        return 1000 * seconds_per_iteration(engine)

    def measure() -> tuple[float, float]:
        backend = choose_backend(modulus, options)
        return Stop().watch(lambda: _time(backend), f"compiling and timing for {backend}")

    return _measured_today(f"{modulus} with {options}", measure)


def _measured_today(subject: str, measure: Callable[[], tuple[float, float]]) -> float:
    """Give the ms for an iteration. `measure` gives some seconds, and the iterations in them."""
    path = cache_folder() / f"speed-{hashlib.sha256(subject.encode()).hexdigest()[:16]}.json"
    conditions = f"{subject} on {time.strftime('%Y-%m-%d')}"  # the hardware may change
    if known := read_speed(path, conditions):
        return known.ms_per_iter
    log.info("This work has not run yet, so prp times the machine to give finish dates.")
    seconds, count = measure()
    ms_per_iter = 1000 * seconds / count
    with suppress(StorageError):
        make_folder(path.parent)
        write_speed(path, Speed(conditions, ms_per_iter, seconds))
    return ms_per_iter


def sample_speed(settings: Settings, p: int) -> SquaringSpeed | None:
    """Time an exponent next to a power of two, so that one timing serves all that are near it."""
    modulus = SpecialModulus(min(2 ** round(math.log2(p)), LARGEST_SAMPLE) + 1)
    try:
        ms_per_squaring = _ms_per_squaring(modulus, settings.options)
    except (PrpError, MemoryError) as error:
        log.warning(_NO_DATES, error)
        return None
    return SquaringSpeed(modulus.exponent, ms_per_squaring * 100 / settings.throttle)


def sample_trial_speed(settings: Settings, task: TrialFactoring) -> float | None:
    """Give the ms for a GHz-second, in the task's last level."""
    modulus, options = task.modulus, settings.options
    bits = min(task.last_level, modulus.exponent)

    def measure() -> tuple[float, float]:
        return 1, run_trial_bench(tuned_trial_backend(options), modulus, bits).ghz_days_a_day

    subject = f"{bits} bits for exponents of {modulus.exponent.bit_length()} bits with {options}"
    try:
        return _measured_today(subject, measure) * 100 / settings.throttle
    except (PrpError, MemoryError) as error:
        log.warning(_NO_DATES, error)
        return None
