"""The command line: arguments in, results and an exit status out."""

import os
import re
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

import click

from prp.cli import measure, membership, savefiles, status, work
from prp.cli.display import showing_messages
from prp.cli.options import VERBOSE_FLAGS
from prp.cli.owlflags import is_owl_flag
from prp.errors import DeviceError, InputError, PrpError, StorageError
from prp.units import printable
from prp.version import __version__


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """List the commands in the order given below, which puts the everyday ones first."""
        return list(self.commands)


@click.group(
    cls=_Commands,
    epilog="To begin, try `prp test 86243`, or work for GIMPS with `prp join USER`. "
    "`prp COMMAND --help` lists a command's options.",
    commands=[
        *work.COMMANDS,
        *membership.COMMANDS,
        *status.COMMANDS,
        *savefiles.COMMANDS,
        *measure.COMMANDS,
        measure.torture,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="prp")
def prp() -> None:
    """Test Mersenne numbers 2^P - 1 for primality, on a CPU or a GPU."""


def _explain_usage(error: click.UsageError, arguments: Sequence[str]) -> str:
    negative = next((word for word in arguments if re.fullmatch(r"-[0-9]+", word)), None)
    if isinstance(error, click.NoSuchOption) and negative:
        return f"The exponent {negative} is negative. Give a positive one, such as 9941."
    command = error.ctx.command_path if error.ctx else "prp"
    return f"{' '.join(error.format_message().split())} See `{command} --help`."


def run(arguments: Sequence[str]) -> int:
    """Run one command and give its exit status."""
    failure: PrpError
    if list(arguments) == ["-version"]:
        arguments = ["--version"]
    elif len(arguments) > 1 and arguments[0] in VERBOSE_FLAGS and arguments[1] in prp.commands:
        arguments = [arguments[1], arguments[0], *arguments[2:]]
    elif arguments and is_owl_flag(arguments[0]):  # a command line that was written for gpuOwl
        arguments = ["run", *arguments]
    try:
        with showing_messages() as messages:
            words = list(arguments or ["--help"])
            return int(prp.main(words, "prp", standalone_mode=False, obj=messages))
    except click.Abort:
        return 128 + signal.SIGINT
    except click.UsageError as error:
        failure = InputError(_explain_usage(error, arguments))
    except PrpError as error:
        failure = error
    except MemoryError:
        failure = DeviceError("Out of memory. Close other programs, or test a smaller exponent.")
    except OSError as error:  # such as a name that is too long to look up
        failure = StorageError(f"{error}.")
    with suppress(OSError):
        click.echo(printable(f"prp: {failure}"), err=True)
    return failure.exit_status


def main() -> NoReturn:
    # The encoding of a redirected output may lack a letter of a name.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    exit_status = run(sys.argv[1:])
    if exit_status in (0, 1, InputError.exit_status, StorageError.exit_status):
        sys.exit(exit_status)
    # After a signal or a device's failure, a compiler may still be running on an abandoned thread.
    # An ordinary exit would then wait for it, or crash.
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(exit_status)
