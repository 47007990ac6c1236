"""The options that commands share, their defaults from config.txt, and printing an outcome."""

import dataclasses
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import click

from prp.backends import BACKENDS, RING_NAMES
from prp.cli import owlflags
from prp.errors import InputError
from prp.files.desk import LAYOUTS
from prp.units import parse_bound, parse_size

T = TypeVar("T")

_OPTIONS: dict[str, dict[str, Any]] = {
    "backend": {
        "default": "auto",
        "metavar": "|".join(BACKENDS),
        "help": "auto takes a GPU if one works, else the CPU.",
    },
    "device": {"metavar": "INDEX|UUID|PCI", "help": "An OpenCL device from `prp devices`."},
    "ring": {
        "default": "auto",
        "metavar": "|".join(RING_NAMES),
        "help": "The transform's arithmetic. auto takes the fastest.",
    },
    "length": {"metavar": "WORDS", "help": "Transform length, like 7.5M. Default: prp chooses."},
    "threads": {"type": int, "metavar": "N", "help": "CPU threads. Default: one per core."},
    "dump": {"metavar": "FOLDER", "help": "Write out the kernel source, build log and binary."},
    "dir": {
        "default": ".",
        "type": Path,
        "metavar": "FOLDER",
        "help": "The work folder. Default: this one.",
    },
    "json": {"is_flag": True, "help": "Print each outcome as one line of JSON."},
    "cross-check": {"is_flag": True, "help": "Have the CPU replay some GPU work, now and hourly."},
    "stop-after": {"type": int, "metavar": "N", "help": "Stop after N more iterations."},
    "proof": {"type": int, "metavar": "POWER", "help": "The proof's power, or 0 for none."},
    "proof-disk": {"type": parse_size, "metavar": "SIZE", "help": "Disk for a proof. Default: 6G."},
    "block": {"type": int, "metavar": "N", "help": "The Gerbicz block of a new test."},
    "log": {"type": int, "metavar": "N", "help": "Show the residue every N iterations."},
    "b1": {"type": parse_bound, "metavar": "BOUND", "help": "P-1's bound for stage 1."},
    "b2": {"type": parse_bound, "metavar": "BOUND", "help": "Its bound for stage 2; B1 for none."},
    "memory": {"type": parse_size, "metavar": "SIZE", "help": "Memory for stage 2, like 8G."},
    "user": {"metavar": "NAME", "help": "The user name in results."},
    "computer": {"metavar": "NAME", "help": "The computer name in results."},
    "layout": {
        "default": "auto",
        "metavar": "|".join(LAYOUTS),
        "help": "Whose file names to use. auto takes PRPLL's if there is a worktodo-0.txt.",
    },
    "pool": {"type": Path, "metavar": "FOLDER", "help": "A shared folder with more work."},
    "results": {"type": Path, "metavar": "FILE", "help": "The name of the results file."},
}
ENGINE = ("backend", "device", "ring", "length", "threads", "dump")
OUTPUT = ("dir", "json")


def shared(*names: str) -> Callable[[Callable[..., int]], Callable[..., int]]:
    def decorate(command: Callable[..., int]) -> Callable[..., int]:
        for name in reversed(names):
            parameter = {"dir": "folder", "json": "as_json"}.get(name, name.replace("-", "_"))
            command = click.option(f"--{name}", parameter, **_OPTIONS[name])(command)
        return command

    return decorate


def take(kind: type[T], given: dict[str, Any]) -> T:
    """Fill a dataclass from the options of the same names."""
    names = (field.name for field in dataclasses.fields(kind))  # type: ignore[arg-type]
    return kind(**{name: given[name] for name in names if name in given})


def emit(outcome: Any, as_json: bool, text: str) -> None:
    fields = outcome if isinstance(outcome, dict) else dataclasses.asdict(outcome)
    with suppress(OSError):  # the terminal may be gone, and the exit status still counts
        click.echo(json.dumps(fields) if as_json else text)


class Configured(click.Command):
    """Also takes gpuOwl's flags. Later wins: the pool's config.txt, the folder's, the arguments."""

    def _own(self) -> dict[str, bool]:
        options = [option for option in self.params if isinstance(option, click.Option)]
        return {name: not option.is_flag for option in options for name in option.opts}

    def _config(self, ctx: click.Context, folder: Path, noticed: set[str]) -> list[list[str]]:
        group: Any = ctx.find_root().command
        # The file is written for `prp run`. Other commands take what they can use, and those
        # that give no results keep quiet about the rest.
        known, own = group.commands["run"]._own(), self._own()
        words = owlflags.read_config(folder)
        groups = owlflags.translate(words, known, noticed if "--user" in own else set(words))
        for flag, *value in groups:
            if flag.partition("=")[0] not in known or len(value) < known.get(flag, False):
                raise InputError(f"{folder / 'config.txt'}: {flag} is not a flag with its value.")
        one_job = ("--prp", "--ll", "--verify") * (self.name != "run")
        return [
            [flag, str(folder / value[0])] if flag in ("--pool", "--dir") else [flag, *value]
            for flag, *value in groups
            if flag.partition("=")[0] in own and flag not in one_job
        ]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        noticed: set[str] = set()

        def values(groups: list[list[str]]) -> dict[str, Any]:
            found = self.make_parser(ctx).parse_args([word for group in groups for word in group])
            return {name: value for name, value in found[0].items() if isinstance(value, str)}

        given = owlflags.translate(args, self._own(), noticed)
        config = self._config(ctx, Path(values(given).get("folder", ".")), noticed)
        if pool := values(config + given).get("pool"):
            config = self._config(ctx, Path(pool), noticed) + config
        unfit = {"cpu": ["--device"], "bigint": ["--device", "--length"]}
        unfit_here = unfit.get(values(given).get("backend", ""), [])
        groups = [group for group in config if group[0] not in unfit_here] + given
        try:
            return super().parse_args(ctx, [word for group in groups for word in group])
        except click.BadParameter as error:
            if error.param and error.param.name in values(config).keys() - values(given):
                raise InputError(f"config.txt: {error.format_message()}") from None
            raise
