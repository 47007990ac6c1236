"""Commands that take their defaults from config.txt, and understand gpuOwl's flags."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from prp.backends import Options
from prp.cli.display import showing_progress
from prp.cli.options import take
from prp.cli.owlflags import Flag, Notices, Translator
from prp.errors import InputError
from prp.files.foreign.settings import Setting, read_foreign_settings
from prp.files.gimps.config import read_config
from prp.files.gimps.workpaths import WorkPaths, find_work_paths
from prp.files.textfile import is_text
from prp.running.context import Context
from prp.running.settings import Settings
from prp.system.guest import lower_priority
from prp.system.stopping import Stop, Stopped
from prp.units import parse_bound, printable

# In config.txt these describe one job for `prp run`, so other commands pass them over.
_JOB_FLAGS = ("--prp", "--ll", "--pm1", "--verify")
_RUN_ONLY = (*_JOB_FLAGS, "--factors")
_NAMES = ("--user", "--computer")
TYPED_FLAGS = "prp.typed_flags"  # where Click's `meta` has the flags of the command line alone

log = logging.getLogger(__name__)


def _options(command: click.Command) -> dict[str, bool]:
    """Tell for each of a command's options whether it takes a value."""
    options = [option for option in command.params if isinstance(option, click.Option)]
    return {name: not option.is_flag for option in options for name in option.opts}


def _subject(flag: Flag) -> str:
    """A flag replaces any earlier one with the same subject."""
    if flag.name in _JOB_FLAGS:
        return "job"
    return "--length" if flag.name == "--fft" else flag.name


def _latest(flags: Iterable[Flag]) -> dict[str, Flag]:
    return {_subject(flag): flag for flag in flags}


def _value(flags: dict[str, Flag], name: str, default: str = "") -> str:
    return (flags[name].value if name in flags else None) or default


def _with_readable_names(flags: Iterable[Flag], cure: str) -> list[Flag]:
    """Leave out a name that is not text, since it would go into result lines."""
    kept = []
    for flag in flags:
        if flag.name in _NAMES and not is_text(flag.value or ""):
            log.warning("%s is not UTF-8, and is ignored. %s", printable(flag.written), cure)
        else:
            kept.append(flag)
    return kept


def _foreign_flags(settings: list[Setting]) -> list[Flag]:
    flags = (Flag(one.flag, one.value, one.written) for one in settings if one.value is not None)
    return _with_readable_names(flags, "Save that file as UTF-8, or use config.txt.")


def _config_flags(folder: Path, run_options: dict[str, bool], notices: Notices) -> Iterator[Flag]:
    translator = Translator(own=run_options, has_arguments=False, in_config=True, notices=notices)
    for place, words in read_config(folder):
        if words[0].startswith("!"):  # PRPLL's tuner writes its findings so
            notices.ignore(" ".join(words)[:60])
            continue
        try:
            flags = list(translator.translate(words))
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
        for flag in _with_readable_names(flags, f"{place} has it. Save the file as UTF-8."):
            if flag.name in ("-h", "--help"):
                notices.ignore(flag.written)
            elif flag.name not in run_options or run_options[flag.name] != (flag.value is not None):
                raise InputError(
                    f'{place}: "{flag.written}" is not a flag with its value. Put # before a '
                    "comment, and double quotes around a value with blanks."
                )
            elif flag.name in ("--pool", "--dir"):
                yield replace(flag, value=str(folder / (flag.value or "")))
            else:
                yield flag


def _drop_misfits(config: dict[str, Flag], given: dict[str, Flag], notices: Notices) -> None:
    """Drop the flags of the files that do not go with the rest."""
    for subject in config.keys() & given.keys():
        del config[subject]
    if "job" in given:
        config.pop("--factors", None)
    backend = _value(given, "--backend", "auto").lower()
    if Options(backend=backend).on_host:
        config.pop("--device", None)
    if backend == "bigint":
        config.pop("--length", None)
    b1 = _value(config | given, "--b1")
    if b1 and "--b2" in config:
        with suppress(InputError):  # reported later, with the option's name
            if parse_bound(_value(config, "--b2")) < parse_bound(b1):
                notices.ignore(config.pop("--b2").written, "is below B1")


class Configured(click.Command):
    """Later wins: other programs' settings, the pool's config.txt, the folder's, the arguments."""

    def _read_files(self, ctx: click.Context, given: dict[str, Flag]) -> dict[str, Flag]:
        """The files are written for `prp run`. Other commands take the flags that they have too."""
        root: Any = ctx.find_root().command
        run_options, own = _options(root.commands["run"]), _options(self)
        # A command that gives no results need not say which flags are ignored.
        notices = Notices(silent="--user" not in own)
        folder = Path(_value(given, "--dir", "."))
        flags = list(_config_flags(folder, run_options, notices))
        if pool := _value(_latest(flags) | given, "--pool"):
            flags = [*_config_flags(Path(pool), run_options, notices), *flags]
        foreign = [one for one in read_foreign_settings(folder) if one.flag in ("", *own)]
        overruled = _latest(flags) | given
        if "--proof" in overruled:  # the user wants that power, whatever disk it takes
            foreign = [one for one in foreign if one.flag != "--proof-disk"]
        for setting in foreign:
            if setting.value is None and setting.flag not in overruled:
                notices.ignore(printable(setting.written), setting.problem)
        flags = [*_foreign_flags(foreign), *flags]
        if self.name != "run":
            flags = [flag for flag in flags if flag.name in own and flag.name not in _RUN_ONLY]
        config = _latest(flags)
        _drop_misfits(config, given, notices)
        return config

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        translator = Translator(
            own=_options(self),
            has_arguments=any(isinstance(one, click.Argument) for one in self.params),
            in_config=False,
            notices=Notices(),
        )
        arguments = _with_readable_names(translator.translate(args), "Give it in config.txt.")
        ctx.meta[TYPED_FLAGS] = arguments
        given = _latest(arguments)
        config = self._read_files(ctx, given)
        words = [str(flag) for flag in (*config.values(), *arguments)]
        try:
            return super().parse_args(ctx, words)
        except click.BadParameter as error:
            if error.param and error.param.opts[0] in config:
                raise InputError(f"config.txt: {error.format_message()}") from None
            raise


def work_paths(given: dict[str, Any]) -> list[WorkPaths]:
    """Find the work files from a command's options."""
    layout = given.get("layout", "gpuowl")
    return find_work_paths(given["folder"], layout, given["pool"], given.get("results"))


def run_stoppable(given: dict[str, Any], command: Callable[[Context], int]) -> int:
    """Run a command with the settings in its options, showing progress and catching signals.

    Give its exit status, or that of the signal if it raised Stopped. After `prp stop` it is 0.
    """
    stop, options = Stop(), take(Options, given)
    with stop.on_signals(), showing_progress() as display, suppress(Stopped):
        settings = take(Settings, given | {"options": options})
        if settings.priority == "lowest":
            lower_priority()
        return command(Context(settings, stop, listeners=(display,)))
    return 0 if stop.signal is None else 128 + stop.signal
