"""The flags that the settings of Prime95, mfaktc, mfakto and AutoPrimeNet stand for."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from prp.errors import PrpError
from prp.files.gimps.prime95ini import read_sections
from prp.files.gimps.primeini import PrimeIni, ini_path
from prp.files.gimps.workpaths import TRIAL_LAYOUTS

_WHOLE, _DECIMAL = re.compile(r"[0-9]{1,9}"), re.compile(r"[0-9]{1,9}(\.[0-9]{1,9})?")
_NAME_FLAGS = {"V5UserID": "--user", "ComputerID": "--computer"}
_NO_NUMBER = "is not a number"
# Prime95's limits that prp has nothing like.
_UNMATCHED_LIMITS = {
    "PauseWhileRunning": "needs a watch on other programs, which prp lacks (see `prp pause`)",
    "LowMemWhileRunning": "needs a watch on other programs, which prp lacks (see --memory)",
    "MaxLoad": "needs a watch on the system's load, which prp lacks (see --throttle)",
}


@dataclass(frozen=True)
class Setting:
    written: str  # how to name it in a message
    flag: str  # empty if prp has none for it
    value: str | None  # None if prp cannot follow it
    problem: str = _NO_NUMBER  # why not


def _least_memory(values: list[str]) -> Iterator[Setting]:
    """The MiB may depend on the worker, or on the hour: "2048 during 7:30-23:30 else 8192"."""
    amounts = []
    for value in values:
        found = re.findall(r"(?:^|else )([0-9]{1,9})", value, re.IGNORECASE)
        amounts += found
        if not found:
            yield Setting(f"Memory={value[:60]} in prime.txt", "--memory", None)
    if least := min(amounts, key=int, default=None):
        yield Setting(f"Memory={least} in prime.txt", "--memory", least)


def _prime95_settings(folder: Path) -> Iterator[Setting]:
    sections = read_sections(folder)
    main = sections[""]

    def setting(key: str, flag: str, value: str | None, problem: str = _NO_NUMBER) -> Setting:
        return Setting(f"{key}={main[key.lower()][:60]} in prime.txt", flag, value, problem)

    for key, flag in _NAME_FLAGS.items():
        if name := main.get(key.lower()):
            yield setting(key, flag, name)
    workers = [section for name, section in sections.items() if name.startswith("worker")]
    yield from _least_memory([one["memory"] for one in (main, *workers) if "memory" in one])
    if main.get("runonbattery") == "0":
        yield setting("RunOnBattery", "--on-battery", "pause")
    if percent := main.get("throttle"):
        if not _WHOLE.fullmatch(percent):
            yield setting("Throttle", "--throttle", None)
        elif 0 < int(percent) < 100:  # any other means full speed
            yield setting("Throttle", "--throttle", percent)
    if gib := main.get("workerdiskspace"):
        size = f"{gib}G" if _DECIMAL.fullmatch(gib) else None
        yield setting("WorkerDiskSpace", "--proof-disk", size)
    if "coresperworker" in main:
        problem = "is for Prime95's workers (for prp, give --threads)"
        yield setting("CoresPerWorker", "--threads", None, problem)
    for key, problem in _UNMATCHED_LIMITS.items():
        if key.lower() in main:
            yield setting(key, "", None, problem)


def _mfaktc_settings(folder: Path) -> Iterator[Setting]:
    """Its file and mfakto's have the form of Prime95's, and the same two keys for names."""
    for file in (f"{program}.ini" for program in TRIAL_LAYOUTS):
        main = read_sections(folder, (file,))[""]
        for key, flag in _NAME_FLAGS.items():
            if name := main.get(key.lower()):
                yield Setting(f"{key}={name[:60]} in {file}", flag, name)


def read_autoprimenet_settings(folder: Path) -> dict[str, str]:
    with suppress(PrpError):  # whoever starts AutoPrimeNet is told if the file is damaged
        return dict(PrimeIni(ini_path(folder)).settings)
    return {}


def _autoprimenet_settings(folder: Path) -> Iterator[Setting]:
    """Where the user has set no limit, it stores 90% of the memory, and 0 for the disk."""
    settings = read_autoprimenet_settings(folder)
    mib, total = settings.get("Memory"), settings.get("memory", "")
    if mib and not (_WHOLE.fullmatch(total) and mib == str(int(0.9 * int(total)))):
        value = mib if _WHOLE.fullmatch(mib) else None
        yield Setting(f"Memory={mib[:60]} in prime.ini", "--memory", value)
    if (gib := settings.get("WorkerDiskSpace", "")).strip("0."):
        value = f"{gib}G" if _DECIMAL.fullmatch(gib) else None
        yield Setting(f"WorkerDiskSpace={gib[:60]} in prime.ini", "--proof-disk", value)


def read_foreign_settings(folder: Path) -> list[Setting]:
    """A later one wins."""
    return [*_prime95_settings(folder), *_mfaktc_settings(folder), *_autoprimenet_settings(folder)]
