"""Commands that take their defaults from config.txt, and understand gpuOwl's flags."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import click

from prp.backends import Options
from prp.cli import owlflags
from prp.cli.display import showing_progress
from prp.cli.options import take
from prp.errors import InputError
from prp.files.config import config_path, read_config
from prp.files.workpaths import WorkPaths, find_work_paths
from prp.running.settings import Settings
from prp.system.stopping import Stop, Stopped

Groups: TypeAlias = list[list[str]]  # each is a flag with its value, or one word alone

_RUN_ONLY = ("--prp", "--ll", "--verify")  # in config.txt, these name a task for `prp run`


def _flags(command: click.Command) -> dict[str, bool]:
    """Tell for each of a command's options whether it takes a value."""
    options = [option for option in command.params if isinstance(option, click.Option)]
    return {name: not option.is_flag for option in options for name in option.opts}


def _words(groups: Groups) -> list[str]:
    return [word for group in groups for word in group]


class Configured(click.Command):
    """The arguments win over the folder's config.txt, and that wins over the pool's."""

    def _read_config(self, ctx: click.Context, folder: Path, noticed: set[str]) -> Groups:
        """The file is written for `prp run`. Other commands take the flags that they have too."""
        root: Any = ctx.find_root().command
        run_flags, own_flags = _flags(root.commands["run"]), _flags(self)
        words = read_config(folder)
        gives_results = "--user" in own_flags
        if not gives_results:  # such a command need not say which flags are ignored
            noticed = set(words)
        groups = []
        for flag, *value in owlflags.translate(words, run_flags, noticed):
            name = flag.partition("=")[0]
            if name not in run_flags or (run_flags.get(flag) and not value):
                raise InputError(f"{config_path(folder)}: {flag} is not a flag with its value.")
            if name not in own_flags or (flag in _RUN_ONLY and self.name != "run"):
                continue
            if flag in ("--pool", "--dir"):
                value = [str(folder / value[0])]
            groups.append([flag, *value])
        return groups

    def _values(self, ctx: click.Context, groups: Groups) -> dict[str, str]:
        """Give the text of each option that is set, without checking it."""
        found = self.make_parser(ctx).parse_args(_words(groups))[0]
        return {name: value for name, value in found.items() if isinstance(value, str)}

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        noticed: set[str] = set()
        arguments = owlflags.translate(args, _flags(self), noticed)
        given = self._values(ctx, arguments)
        config = self._read_config(ctx, Path(given.get("folder", ".")), noticed)
        if pool := self._values(ctx, config + arguments).get("pool"):
            config = self._read_config(ctx, Path(pool), noticed) + config

        # --backend on the command line overrules whatever in the files does not go with it.
        backend = given.get("backend", "auto")
        if Options(backend=backend).on_host:
            config = [group for group in config if group[0] != "--device"]
        if backend == "bigint":
            config = [group for group in config if group[0] != "--length"]
        try:
            return super().parse_args(ctx, _words(config + arguments))
        except click.BadParameter as error:
            only_in_config = self._values(ctx, config).keys() - given.keys()
            if error.param and error.param.name in only_in_config:
                raise InputError(f"config.txt: {error.format_message()}") from None
            raise


def work_paths(given: dict[str, Any]) -> list[WorkPaths]:
    """Find the work files from a command's options."""
    layout = given.get("layout", "gpuowl")
    return find_work_paths(given["folder"], layout, given["pool"], given.get("results"))


def run_stoppable(given: dict[str, Any], command: Callable[[Settings], int]) -> int:
    """Run a command with the settings in its options, showing progress and catching signals.

    Give its exit status, or that of the signal if it raised Stopped.
    """
    stop, options = Stop(), take(Options, given)
    with stop.on_signals(), showing_progress() as on_progress, suppress(Stopped):
        extras = {"options": options, "stop": stop, "on_progress": on_progress}
        return command(take(Settings, given | extras))
    return 128 + (stop.signal or 0)
