"""A pretended laptop: its clock moves only as the work and the test say, and it has a battery."""

import contextlib
from types import SimpleNamespace
from unittest import mock

import psutil

from prp.diagnostics import startup
from prp.reference import BigintEngine
from prp.system import guest, workclock
from prp.system.stopping import Stop


class Laptop:
    def __init__(self):
        self.now = self.busy = 0.0
        self.seconds_per_product = 0.01
        self.plugged = True
        self.while_waiting = lambda: None  # called whenever prp sleeps

    def monotonic(self):
        return self.now

    def process_time(self):
        return self.busy

    def work(self, seconds):
        self.now += seconds
        self.busy += seconds

    def wait(self, seconds):
        """Be idle but awake, so that the work clock's own thread keeps reading it."""
        while seconds > 0:
            self.now += min(seconds, 1)
            seconds -= 1
            workclock.seconds()

    def hibernate(self, seconds):
        """As on Windows, the monotonic clock runs on."""
        self.now += seconds


@contextlib.contextmanager
def on_a_laptop():
    laptop, multiply = Laptop(), BigintEngine._set_to_product

    def timed_product(*arguments, **more):
        laptop.work(laptop.seconds_per_product)
        multiply(*arguments, **more)

    def sleep(stop, seconds):
        stop.raise_if_requested()
        laptop.wait(seconds)
        assert laptop.now < 10**7, "prp would wait for ever"
        laptop.while_waiting()

    with contextlib.ExitStack() as patches:
        for owner, name, fake in (
            (workclock, "time", laptop),
            (workclock, "_latest", workclock._Reading(0.0, 0.0, 0.0)),
            (workclock, "_TICK_SECONDS", 3600),
            (guest, "time", laptop),
            (startup, "time", SimpleNamespace(perf_counter=laptop.monotonic)),
            (psutil, "sensors_battery", lambda: SimpleNamespace(power_plugged=laptop.plugged)),
            (BigintEngine, "_set_to_product", timed_product),
            (Stop, "sleep", sleep),
        ):
            patches.enter_context(mock.patch.object(owner, name, fake))
        guest._is_unplugged.cache_clear()
        patches.callback(guest._is_unplugged.cache_clear)
        yield laptop
