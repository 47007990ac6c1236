"""The options that commands share, and printing a result."""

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
from prp.files.gimps.workpaths import LAYOUTS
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
        "help": "What does the arithmetic. auto, the default, takes a GPU if one works, and "
        "otherwise the CPU. bigint and oracle are slow, and serve to check the others.",
    },
    "device": {"metavar": "INDEX|UUID|PCI", "help": "Use this device from `prp devices`."},
    "ring": {
        "default": "auto",
        "type": str.lower,
        "metavar": "|".join(RING_NAMES),
        "help": "The kind of number that the transform computes with. "
        "auto, the default, takes the fastest.",
    },
    "length": {
        "metavar": "WORDS",
        "help": "The length of the transform (FFT), such as 7.5M. Default: prp chooses.",
    },
    "fft": {"hidden": True},  # gpuOwl's -fft
    "threads": {"type": int, "metavar": "N", "help": "Use N CPU threads. Default: one per core."},
    "dump": {
        "metavar": "FOLDER",
        "help": "Write the OpenCL source, build log and binary into this folder.",
    },
    "dir": {
        "default": ".",
        "type": Path,
        "metavar": "FOLDER",
        "help": "The folder for work files, checkpoints and results. Default: the current one.",
    },
    "json": {"is_flag": True, "help": "Print each result as one line of JSON."},
    "verbose": {
        "is_flag": True,
        "expose_value": False,
        "callback": _show_detail,
        "help": "Also show the detail, such as the transform in use and each check that passes.",
    },
    "cross-check": {
        "is_flag": True,
        "help": "Have the CPU repeat a little of the GPU's work, at the start and then hourly.",
    },
    "stop-after": {
        "type": int,
        "metavar": "N",
        "help": "Stop when a task has run N more iterations. Each task and P-1 stage counts anew.",
    },
    "proof": {
        "type": int,
        "metavar": "POWER",
        "help": "The power of a PRP test's proof, or 0 for no proof. Each step up doubles the disk "
        "that it needs, and halves the time to verify it. Default: prp chooses.",
    },
    "proof-disk": {
        "type": parse_size,
        "metavar": "SIZE",
        "help": "The most disk that a proof may take during the test. Default: 6G.",
    },
    "block": {
        "type": int,
        "metavar": "N",
        "help": "The block size of a new PRP test's error check: 200, 400, 500 or 1000. "
        "Default: prp chooses.",
    },
    "log": {"type": int, "metavar": "N", "help": "Show the residue every N iterations."},
    "b1": {
        "type": parse_bound,
        "metavar": "BOUND",
        "help": "The bound for stage 1 of P-1, up to 1e12. Default: prp chooses.",
    },
    "b2": {
        "type": parse_bound,
        "metavar": "BOUND",
        "help": "The bound for stage 2, up to 1e18. Make it equal to B1 to skip that stage. "
        "Default: prp chooses.",
    },
    "memory": {
        "type": parse_size,
        "metavar": "SIZE",
        "help": "The most memory that stage 2 of P-1 may take, such as 8G.",
    },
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
    "user": {"metavar": "NAME", "help": "Your GIMPS user name, for the result lines."},
    "computer": {"metavar": "NAME", "help": "This computer's name, for the result lines."},
    "layout": {
        "default": "auto",
        "type": str.lower,
        "metavar": "|".join(LAYOUTS),
        "help": "Name the work and results files as this program does. auto, the default, follows "
        "PRPLL if there is a file like worktodo-0.txt, mfaktc or mfakto if its .ini file is there, "
        "and otherwise gpuOwl.",
    },
    "pool": {
        "type": Path,
        "metavar": "FOLDER",
        "help": "Also take work from this shared folder, and put the results there.",
    },
    "results": {
        "type": Path,
        "metavar": "FILE",
        "help": "The file for the result lines. Default: results.txt, or in Prime95's folder "
        "results.json.txt.",
    },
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


def emit(result: Any, as_json: bool, text: str) -> None:
    """Print a result: its fields as JSON, or else the text."""
    fields = result if isinstance(result, dict) else dataclasses.asdict(result)
    say(json.dumps(fields) if as_json else text)
