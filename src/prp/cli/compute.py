"""The commands that do GIMPS work, and look after a work folder."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import click

from prp.backends import Options, choose_device
from prp.cli.display import showing_progress
from prp.cli.options import ENGINE, OUTPUT, Configured, emit, shared, take
from prp.errors import InputError
from prp.files.desk import Desk, find_desks
from prp.files.results import Fields
from prp.files.workers import read_workers
from prp.modulus import parse_exponent
from prp.queue.runner import keeping_a_log, run_order
from prp.queue.solo import work_through
from prp.queue.status import Entry, read_status
from prp.queue.worklist import Queue
from prp.running.order import Order
from prp.running.task import Settings, Setup, Task, number_name, parse_factors
from prp.system.stopping import Stop, Stopped
from prp.worktypes.transfer import run_export, run_import
from prp.worktypes.verifying import run_verify

_SENDER = ("user", "computer", "pool", "results")
_FACTORING = ("b1", "b2", "memory")
_TESTING = ("cross-check", "stop-after", "proof", "proof-disk", "block", "log")


def _stoppable(given: dict[str, Any], command: Callable[[Setup], int]) -> int:
    """Run a command that ends by raising Stopped if a signal comes."""
    stop, options, settings = Stop(), take(Options, given), take(Settings, given)
    with stop.on_signals(), showing_progress() as on_progress, suppress(Stopped):
        return command(Setup(options, settings, stop, on_progress))
    return 128 + (stop.signal or 0)


def _desks(given: dict[str, Any]) -> list[Desk]:
    layout = given.get("layout", "gpuowl")
    return find_desks(given["folder"], layout, given["pool"], given.get("results"))


def _factoring_verdict(summary: Fields) -> str:
    factors = summary["factors"]
    verdict = {
        "F": f"has the factor{'s' * (len(factors) > 1)} {', '.join(factors)} (F)",
        "NF": "has no factor that these bounds can find (NF)",
        "stopped": f"stopped in stage {summary['stage']} at {summary['iterations']}",
        "skipped": "needs no P-1",
    }[summary["status"]]
    bounds = [f"{name.upper()} {summary[name]}, " for name in ("b1", "b2") if summary[name]]
    return f"{verdict}: {''.join(bounds)}backend {summary['backend']}"


def _test_verdict(summary: Fields) -> str:
    verdict = {
        "P": "is prime (P)" if summary["kind"] == "ll" else "is a probable prime (P)",
        "C": "is composite (C)",
        "done": f"has the Cert hash {summary.get('sha3_hash')}",
        "stopped": f"stopped at iteration {summary['iterations']}",
    }[summary["status"]]
    proof = f", proof {summary['proof']}" * bool(summary["proof"])
    return f"{verdict}: res64 {summary['res64']}, backend {summary['backend']}{proof}"


def _report(setup: Setup, as_json: bool, summary: Fields) -> int:
    name, errors = number_name(summary["exponent"], summary["known_factors"]), summary["errors"]
    verdict = _factoring_verdict(summary) if summary["kind"] == "pm1" else _test_verdict(summary)
    emit(summary, as_json, f"{name} {verdict}" + f", {errors} errors corrected" * bool(errors))
    if summary["status"] == "stopped":
        setup.stop.raise_if_requested()
    return 0


def _one_task(task: Task, given: dict[str, Any], takes_over: bool = False) -> int:
    order = Order(task, _desks(given)[0], takes_over=takes_over)
    return _stoppable(
        given, lambda setup: _report(setup, given["as_json"], run_order(order, setup))
    )


@click.command(cls=Configured)
@click.argument("p")
@click.option("--ll", is_flag=True, help="Use Lucas-Lehmer instead of PRP.")
@click.option("--factors", metavar="F1,F2", help="Test what is left after these known factors.")
@click.option("--shift", type=int, metavar="N", help="First shift. Default: random for LL, else 0.")
@click.option("--iters", type=int, metavar="N", help="Stop at iteration N.")
@shared(*_TESTING, *_SENDER, *ENGINE, *OUTPUT)
def test(p: str, ll: bool, factors: str | None, **given: Any) -> int:
    """Test 2^P - 1, resuming from a checkpoint if there is one."""
    known = () if factors is None else parse_factors(factors)
    return _one_task(Task("ll" if ll else "prp", parse_exponent(p), known), given)


@click.command(cls=Configured)
@click.argument("p")
@click.option(
    "--bits", type=float, metavar="B", help="There is no factor below 2^B. Default: as usual."
)
@click.option("--tests-saved", default=1.3, metavar="T", help="By a factor. Default: 1.3.")
@click.option("--factors", metavar="F1,F2", help="Known factors, which are not to be found again.")
@shared(*_FACTORING, "cross-check", "stop-after", *_SENDER, *ENGINE, *OUTPUT)
def factor(
    p: str, bits: float | None, tests_saved: float, factors: str | None, **given: Any
) -> int:
    """Look for factors of 2^P - 1 by P-1. Bounds that are not given are chosen to save the most."""
    known = () if factors is None else parse_factors(factors)
    task = Task("pm1", parse_exponent(p), known, bits=bits, saved=tests_saved)
    return _one_task(task.with_bounds(take(Settings, given)), given)


def _verify(file: Path, given: dict[str, Any]) -> int:
    def command(setup: Setup) -> int:
        result = run_verify(file, setup)
        name = number_name(result.exponent, result.known_factors)
        verdict = "a probable prime (P)" if result.status == "P" else "composite (C)"
        valid = f"{file} is valid: {name} is {verdict}, res64 {result.res64}"
        emit(result, given["as_json"], valid if result.valid else f"{file} is NOT a valid proof")
        return 0 if result.valid else 1

    return _stoppable(given, command)


@click.command(cls=Configured)
@click.argument("file", type=Path)
@shared(*ENGINE, *OUTPUT)
def verify(file: Path, **given: Any) -> int:
    """Check a proof file."""
    return _verify(file, given)


def _coordinate(queue: Queue, setup: Setup, wait: bool, given: dict[str, Any]) -> None:
    if setup.settings.stop_after:
        raise InputError(
            "--stop-after (-iters) is for one task at a time. Omit it, or the cluster."
        )
    try:
        from prp.queue.cluster.connect import Cluster, connected
        from prp.queue.cluster.coordinator import Coordinator
    except ImportError as error:
        raise InputError(
            f"A cluster needs Dask ({error}), the extra prp[cluster]. "
            'In a clone of prp, run: pip install ".[cluster]"'
        ) from None
    with connected(take(Cluster, given), setup.options) as client:
        Coordinator(client, queue, setup, wait).run()


@click.command(cls=Configured)
@click.option("--wait", is_flag=True, help="When the work runs out, wait for more.")
@click.option("--prp", metavar="P", hidden=True)  # these three stand for gpuOwl's flags
@click.option("--ll", metavar="P", hidden=True)
@click.option("--verify", "proof_file", type=Path, hidden=True)
@click.option("--workers", metavar="N|all", help="Run N tasks at once, or one on each GPU.")
@click.option("--scheduler", metavar="ADDRESS", help="Use the workers of this Dask scheduler.")
@click.option(
    "--tls-ca-file", type=Path, metavar="FILE", help="The cluster's certificate authority."
)
@click.option("--tls-cert", type=Path, metavar="FILE", help="This machine's certificate.")
@click.option("--tls-key", type=Path, metavar="FILE", help="Its private key.")
@shared("layout", *_TESTING, *_FACTORING, *_SENDER, *ENGINE, *OUTPUT)
def run(wait: bool, proof_file: Path | None, **given: Any) -> int:
    """Work through worktodo.txt into results.txt and proof/.

    gpuOwl's flags work too, here and in config.txt.
    """
    if proof_file:
        return _verify(proof_file, given)
    for kind in ("prp", "ll"):
        if given[kind] is not None:
            return _one_task(Task(kind, parse_exponent(given[kind])), given, takes_over=True)

    def command(setup: Setup) -> int:
        if not given["scheduler"]:
            choose_device(setup.options)  # its absence is no fault of any task
        report = partial(_report, setup, given["as_json"])
        with keeping_a_log(given["folder"]):
            if given["workers"] is None and given["scheduler"] is None:
                work_through(Queue(partial(_desks, given), setup.stop, report), setup, wait)
            else:  # workers have current folders of their own
                whole = {
                    name: given[name] and given[name].absolute() for name in ("folder", "pool")
                }
                _coordinate(
                    Queue(partial(_desks, given | whole), setup.stop, report), setup, wait, given
                )
        return 0

    return _stoppable(given, command)


def _describe(entry: Entry) -> str:
    if entry.reason:
        return f"{entry.task} in {entry.file} cannot run. {entry.reason}"
    parts = [f"{entry.task}: {entry.state}"]
    if entry.state == "running":
        parts[0] += f" on {entry.host}, {entry.device}"
    if entry.iteration and entry.total:
        where = f"{entry.stage} at {entry.iteration} of {entry.total}".strip()
        parts.append(f"{where} ({entry.iteration / entry.total:.2%})")
    parts += [f"{entry.ms_per_iter:.3f} ms/iter"] if entry.ms_per_iter else []
    parts += [f"{entry.errors} errors corrected"] * bool(entry.errors)
    return ", ".join(parts + [f"ends about {entry.finish}"] * bool(entry.finish))


@click.command(cls=Configured)
@shared("layout", "pool", *OUTPUT)
def status(**given: Any) -> int:
    """Show the queue, with progress, speed, errors and finish dates."""
    if not given["folder"].is_dir():
        raise InputError(f"There is no folder {given['folder']}. Check --dir.")
    desks = _desks(given)
    entries = read_status(desks)
    for worker in read_workers(given["folder"]):
        text = f"Worker {worker.worker} on {worker.host}, {worker.device}: {worker.state}"
        emit(worker, given["as_json"], text + f" with the {worker.task}" * bool(worker.task))
    for entry in entries:
        emit(entry, given["as_json"], _describe(entry))
    if not entries:
        click.echo(f"There is no work in {desks[0].work.absolute()}, and no test.", err=True)
    return 0


@click.command("import", cls=Configured)
@click.argument("file", type=Path)
@shared(*ENGINE, *OUTPUT)
def import_(file: Path, **given: Any) -> int:
    """Take over a test from a savefile of gpuOwl or PRPLL."""

    def command(setup: Setup) -> int:
        moved = run_import(file, given["folder"], setup)
        text = (
            f"M{moved.exponent} is at iteration {moved.iterations}, with {moved.residues} proof "
            f"residues. `prp test {moved.exponent}{' --ll' * (moved.kind == 'll')}` goes on."
        )
        emit(moved, given["as_json"], text)
        return 0

    return _stoppable(given, command)


@click.command(cls=Configured)
@click.argument("p")
@click.option("--ll", is_flag=True, help="Take the Lucas-Lehmer test, if there are both.")
@click.option(
    "--format",
    "program",
    type=click.Choice(["prpll", "gpuowl"]),
    default="prpll",
    help="Default: prpll.",
)
@click.option("--to", type=Path, metavar="FOLDER", help="Their work folder. Default: this one.")
@shared(*ENGINE, *OUTPUT)
def export(p: str, ll: bool, program: str, to: Path | None, **given: Any) -> int:
    """Write a test's state as a savefile of PRPLL or gpuOwl."""

    def command(setup: Setup) -> int:
        folder, kind = given["folder"], "ll" if ll else None
        moved = run_export(parse_exponent(p), kind, program, folder, to or folder, setup)
        text = f"Wrote {moved.file} at iteration {moved.iterations}"
        emit(moved, given["as_json"], f"{text}, and {moved.residues} proof residues.")
        return 0

    return _stoppable(given, command)


COMMANDS = (test, factor, run, status, verify, import_, export)
