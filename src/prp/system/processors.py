"""How much of the machine this process may use."""

import os

import psutil


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_cores() -> int:
    return min(usable_cpus(), psutil.cpu_count(logical=False) or usable_cpus())
