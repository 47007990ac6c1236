"""The options that commands share, and printing an outcome."""

import dataclasses
import json
import logging
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import click

from prp.backends import BACKENDS, RING_NAMES
from prp.errors import InputError
from prp.files.workpaths import LAYOUTS
from prp.units import parse_bound, parse_size, printable

T = TypeVar("T")
VERBOSE_FLAGS = ("-v", "--verbose")


def parse_percent(text: str | int) -> int:
    digits = str(text).removesuffix("%")
    if not re.fullmatch(r"[0-9]{1,9}", digits):
        raise InputError(f"{str(text)[:40]!r} is not a percentage. Give 1 to 100.")
    return int(digits)


def _show_detail(ctx: click.Context, option: click.Parameter, is_given: bool) -> None:
    messages: logging.Handler = ctx.obj
    if is_given:
        messages.setLevel(logging.DEBUG)


_OPTIONS: dict[str, dict[str, Any]] = {
    "backend": {
        "default": "auto",
        "type": str.lower,
        "metavar": "|".join(BACKENDS),
        "help": "auto takes a GPU if one works, else the CPU.",
    },
    "device": {"metavar": "INDEX|UUID|PCI", "help": "An OpenCL device from `prp devices`."},
    "ring": {
        "default": "auto",
        "type": str.lower,
        "metavar": "|".join(RING_NAMES),
        "help": "The transform's arithmetic. auto takes the fastest.",
    },
    "length": {"metavar": "WORDS", "help": "Transform length, like 7.5M. Default: prp chooses."},
    "fft": {"hidden": True},  # gpuOwl's -fft
    "threads": {"type": int, "metavar": "N", "help": "CPU threads. Default: one per core."},
    "dump": {"metavar": "FOLDER", "help": "Write out the kernel source, build log and binary."},
    "dir": {
        "default": ".",
        "type": Path,
        "metavar": "FOLDER",
        "help": "The work folder. Default: this one.",
    },
    "json": {"is_flag": True, "help": "Print each outcome as one line of JSON."},
    "verbose": {
        "is_flag": True,
        "expose_value": False,
        "callback": _show_detail,
        "help": "Also show the detail, such as the transform in use and each check that passes.",
    },
    "cross-check": {"is_flag": True, "help": "Have the CPU replay some GPU work, now and hourly."},
    "stop-after": {
        "type": int,
        "metavar": "N",
        "help": "Stop when a task has run N more iterations. Each task and P-1 stage counts anew.",
    },
    "proof": {"type": int, "metavar": "POWER", "help": "The proof's power, or 0 for none."},
    "proof-disk": {"type": parse_size, "metavar": "SIZE", "help": "Disk for a proof. Default: 6G."},
    "block": {"type": int, "metavar": "N", "help": "The Gerbicz block of a new test."},
    "log": {"type": int, "metavar": "N", "help": "Show the residue every N iterations."},
    "b1": {"type": parse_bound, "metavar": "BOUND", "help": "P-1's bound for stage 1."},
    "b2": {"type": parse_bound, "metavar": "BOUND", "help": "Stage 2's bound. B1 skips it."},
    "memory": {"type": parse_size, "metavar": "SIZE", "help": "Memory for stage 2, like 8G."},
    "priority": {
        "default": "lowest",
        "envvar": "PRP_PRIORITY",
        "type": click.Choice(["lowest", "normal"], case_sensitive=False),
        "help": "lowest, the default, lets other programs have the processor first.",
    },
    "on-battery": {
        "default": "run",
        "type": click.Choice(["run", "pause"], case_sensitive=False),
        "help": "What to do while a laptop is unplugged. Default: run.",
    },
    "throttle": {
        "default": 100,
        "type": parse_percent,
        "metavar": "PERCENT",
        "help": "Work only this share of the time, for less heat and a smooth desktop.",
    },
    "user": {"metavar": "NAME", "help": "The user name in results."},
    "computer": {"metavar": "NAME", "help": "The computer name in results."},
    "layout": {
        "default": "auto",
        "type": str.lower,
        "metavar": "|".join(LAYOUTS),
        "help": "Whose file names to use. auto takes PRPLL's if there is a worktodo-0.txt.",
    },
    "pool": {"type": Path, "metavar": "FOLDER", "help": "A shared folder with more work."},
    "results": {"type": Path, "metavar": "FILE", "help": "The name of the results file."},
}
ENGINE = ("backend", "device", "ring", "length", "threads", "dump")
GUEST = ("priority", "on-battery", "throttle")  # for long work on a machine that is in use
OUTPUT = ("dir", "json", "verbose")


def shared(*names: str) -> Callable[[Callable[..., int]], Callable[..., int]]:
    """Give a decorator that adds these options to a command."""

    def decorate(command: Callable[..., int]) -> Callable[..., int]:
        for name in reversed(names):
            parameter = {"dir": "folder", "json": "as_json"}.get(name, name.replace("-", "_"))
            flags = VERBOSE_FLAGS if name == "verbose" else (f"--{name}",)
            command = click.option(*flags, parameter, **_OPTIONS[name])(command)
        return command

    return decorate


def take(kind: type[T], given: dict[str, Any]) -> T:
    """Fill a dataclass from the options of the same names."""
    names = (field.name for field in dataclasses.fields(kind))  # type: ignore[arg-type]
    return kind(**{name: given[name] for name in names if name in given})


def say(text: str) -> None:
    """Print on standard output."""
    with suppress(OSError):  # the terminal may be gone, and the exit status still counts
        # Left to itself, Click would write past the stand-in that a progress bar puts here.
        click.echo(printable(text), file=sys.stdout)


def emit(outcome: Any, as_json: bool, text: str) -> None:
    """Print an outcome: its fields as JSON, or else the text."""
    fields = outcome if isinstance(outcome, dict) else dataclasses.asdict(outcome)
    say(json.dumps(fields) if as_json else text)
