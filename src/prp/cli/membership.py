"""`prp join` and `prp leave`."""

import importlib.util
import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from prp.backends import Options
from prp.cli import jobs, work
from prp.cli.configured import TYPED_FLAGS, Configured, run_stoppable, work_paths
from prp.cli.options import GUEST, say, shared, take
from prp.errors import InputError
from prp.files.foreign.prime95folder import require_prime95_stopped
from prp.files.gimps.config import add_to_config
from prp.files.gimps.workpaths import find_work_paths
from prp.files.runs import live_runs
from prp.primenet import download, membership
from prp.primenet.membership import Debts, Membership, read_debts, read_membership
from prp.primenet.proposal import (
    LONGEST_DAYS,
    WORK,
    Machine,
    Proposal,
    describe_machine,
    propose,
    require_name,
)
from prp.queue import control
from prp.queue.onetask import keeping_a_log
from prp.queue.worklist import Queue
from prp.running.context import Context
from prp.running.settings import Settings
from prp.units import counted, format_duration, format_size

# The options of `prp run` that shape the proposal. They go into config.txt, for every later run.
_KEPT = ("computer", "backend", "device", "threads", "memory", "proof", "proof-disk", *GUEST)
_LEFT = "This folder has left GIMPS. `prp run` no longer contacts PrimeNet here."

log = logging.getLogger(__name__)


def _worker_count(text: str | None, wanted: str | None, options: Options) -> int:
    if text is None:
        return 1
    count = work.worker_count(text, options, [WORK[wanted or "double"].typical], wait=True)
    if (count > 1 or text != "auto") and not importlib.util.find_spec("distributed"):
        raise InputError('--workers needs Dask. In a clone of prp, run: pip install ".[cluster]"')
    return count


def _find_script(folder: Path, given: Path | None) -> Path | None:
    """Give None if AutoPrimeNet must be downloaded."""
    if given and given.is_dir():
        given = given / download.SCRIPT_NAME
    if given and not (given.is_file() and given.suffix == ".py"):
        raise InputError(
            f"{given} is not AutoPrimeNet's Python script. Give its {download.SCRIPT_NAME}, "
            "or omit --autoprimenet to have it downloaded."
        )
    earlier = read_membership(folder)
    candidates = given, earlier and folder / earlier.script, folder / download.SCRIPT_NAME
    return next((path for path in candidates if path and path.is_file()), None)


def _notice(
    user: str, folder: Path, script: Path | None, proposal: Proposal, machine: Machine, layout: str
) -> Iterator[str]:
    end = time.strftime("%Y-%m-%d", time.localtime(time.time() + min(proposal.seconds, 2**31)))
    yield f"prp will work for GIMPS as the user {user}, in {folder.absolute()}."
    yield (
        f"- The work is {proposal.work.title}. A typical assignment takes about "
        f"{format_duration(proposal.seconds)} here, so the first would end about {end}."
    )
    if not proposal.ends_in_time:
        yield f"  That is over {LONGEST_DAYS} days, so PrimeNet may take it back before it is done."
    source = f"version {download.VERSION} from {download.HOME_PAGE}"
    yield "- The program AutoPrimeNet gets work from PrimeNet, GIMPS's server, and sends results."
    yield f"  prp will run {script}." if script else f"  prp will download and run {source}."
    workers = counted(membership.reported_workers(layout, machine.workers), "worker")
    yield (
        f"- PrimeNet is told of the computer {machine.name}: {machine.processor}, "
        f"{format_size(machine.memory)} of memory, {workers}, and "
        f"{format_size(machine.disk_per_worker)} of disk for each test."
    )
    if debts := read_debts(folder, layout):
        yield f"- What is already in the folder goes to PrimeNet too: {debts}."
    yield "- Whether PrimeNet accepts and credits the results of prp is unconfirmed."
    yield "- By joining, you accept GIMPS's terms and prize rules: https://www.mersenne.org/legal/"


def _agrees() -> bool:
    try:
        return click.confirm("Join?")
    except click.Abort:  # Ctrl-C, or a script that has no input
        raise InputError("There was no answer, so nothing was sent. To agree, add --yes.") from None


def _flags_to_keep(ctx: click.Context, user: str, layout: str, workers: int) -> dict[str, str]:
    names = [f"--{name}" for name in (*_KEPT, "workers")]
    flags = {"--user": user, "--layout": layout}
    flags |= {flag.name: flag.value for flag in ctx.meta[TYPED_FLAGS] if flag.name in names}
    return flags | {"--workers": str(workers)} if workers > 1 else flags


@click.command(cls=Configured)
@click.argument("user")
@click.option(
    "--work",
    "wanted",
    type=click.Choice(list(WORK), case_sensitive=False),
    help=f"What to ask for: {', '.join(f'{one.title} ({name})' for name, one in WORK.items())}. "
    "Default: double, or pm1 on a machine that is too slow for that.",
)
@click.option("--yes", is_flag=True, help="Accept GIMPS's terms, and ask no question.")
@click.option(
    "--autoprimenet",
    type=Path,
    metavar="PATH",
    help="Use this copy of AutoPrimeNet. Default: the one in the folder, or else a download.",
)
@click.option("--workers", metavar="N|all|auto", help="Run N tasks at once, as for `prp run`.")
@click.option("--pool", type=Path, hidden=True)  # config.txt may have these two, to be refused
@click.option("--results", type=Path, hidden=True)
@shared(*_KEPT, "dir", "verbose")
@click.pass_context
def join(ctx: click.Context, /, user: str, wanted: str | None, yes: bool, **given: Any) -> int:
    """Join GIMPS, and begin to work for it.

    USER is your account at mersenne.org, or ANONYMOUS. prp says what it will do, and asks before it
    sends anything. From then on, `prp run` in this folder fetches work and sends the results.
    """
    folder = given["folder"]
    require_name(user, "user name")
    if live_runs(folder):
        raise InputError(f"prp is running in {folder.absolute()}. End it first, with `prp stop`.")
    require_prime95_stopped(folder)
    script = _find_script(folder, given["autoprimenet"])
    settings = take(Settings, given | {"options": take(Options, given)})
    workers = _worker_count(given["workers"], wanted, settings.options)
    machine = describe_machine(folder, settings, workers)
    proposal = propose(wanted, settings, workers)
    layout = membership.choose_layout(folder, proposal.work, workers)
    membership.require_usual_files(folder, layout, work_paths(given | {"layout": layout}))
    say("\n".join(_notice(user, folder, script, proposal, machine, layout)))
    if not (yes or _agrees()):
        say("Nothing was sent.")
        return 0

    def register(context: Context) -> int:
        path = script or folder / download.SCRIPT_NAME
        with keeping_a_log(folder):
            if script is None:
                context.stop.watch(partial(download.download, path), "downloading AutoPrimeNet")
            joined = membership.register(
                folder, path, user, proposal.work, layout, machine, context.stop
            )
            add_to_config(folder, _flags_to_keep(ctx, user, layout, workers), "from `prp join`")
            joined.save(folder)
            log.info(
                "This computer has joined, and now asks PrimeNet for work. Ctrl-C saves and stops. "
                "To go on later, start `prp run` in this folder."
            )
        return 0

    if exit_status := run_stoppable(given, register):
        return exit_status
    with work.run.make_context("run", [f"--dir={folder}"], parent=ctx.parent) as run_context:
        return int(work.run.invoke(run_context))


def _asks_to_finish(debts: Debts) -> bool:
    say(f"This folder has {counted(debts.assignments, 'assignment')} from PrimeNet.")
    choices = click.Choice(["finish", "give-back"], case_sensitive=False)
    try:
        return bool(click.prompt("What is prp to do?", type=choices) == "finish")
    except click.Abort:
        raise InputError(
            "There was no answer, so nothing has changed. Add --finish or --give-back."
        ) from None


def _give_back(folder: Path, joined: Membership, context: Context) -> int:
    with keeping_a_log(folder):
        if live_runs(folder):
            with suppress(InputError):  # the run has just ended by itself
                control.stop(folder)
        with joined.client(folder, context.stop).idle():
            pass  # that has cleared the locks of a killed AutoPrimeNet, which delivery would await
        # A kill may have left a result that is computed but not yet written.
        report = partial(jobs.report, context.stop, False)
        Queue(
            partial(find_work_paths, folder, joined.layout), context.stop, report
        ).deliver_finished()
        membership.give_back(folder, joined, context.stop)
    say(_LEFT)
    return 0


@click.command(cls=Configured)
@click.option("--finish", is_flag=True, help="Finish the assignments, and take no new ones.")
@click.option("--give-back", is_flag=True, help="Stop now, and return the unfinished assignments.")
@shared("dir", "verbose")
def leave(finish: bool, give_back: bool, **given: Any) -> int:
    """Stop working for GIMPS in a folder that has joined.

    Without an option, prp asks what to do with the assignments. Finished results are always sent.
    """
    folder = given["folder"]
    if finish and give_back:
        raise InputError("--finish and --give-back are two ways to leave. Give one of them.")
    joined = read_membership(folder)
    if joined is None:
        raise InputError(f"{folder.absolute()} has not joined GIMPS with `prp join`. Check --dir.")
    debts = read_debts(folder, joined.layout)
    if debts.assignments and not (finish or give_back):
        finish = _asks_to_finish(debts)
    replace(joined, leaving=True).save(folder)
    if not (finish and debts.assignments):
        return run_stoppable(given, partial(_give_back, folder, joined))
    who = "The running prp" if live_runs(folder) else "Start `prp run`, which"
    say(f"This folder takes no more work, and has {debts}. {who} does that, and then ends.")
    return 0


COMMANDS = (join, leave)
