"""The commands that do GIMPS work."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from prp.backends import choose_device
from prp.cli.configured import Configured, run_stoppable, work_paths
from prp.cli.options import ENGINE, OUTPUT, emit, shared, take
from prp.errors import InputError
from prp.modulus import Modulus, parse_exponent, parse_factors
from prp.queue.onetask import compute_and_deliver, keeping_a_log
from prp.queue.solo import work_through
from prp.queue.worklist import Queue
from prp.running.settings import Settings
from prp.worktypes.factoring import FIRST_TEST_SAVES, Factoring
from prp.worktypes.primality import LucasTest, PrpTest
from prp.worktypes.summary import Summary
from prp.worktypes.task import Assignment, Task
from prp.worktypes.verifying import VerifyResult, run_verify

_SENDER = ("user", "computer", "pool", "results")
_FACTORING = ("b1", "b2", "memory")
_TESTING = ("cross-check", "stop-after", "proof", "proof-disk", "block", "log")


def _report(settings: Settings, as_json: bool, summary: Summary) -> None:
    emit(summary, as_json, summary.final_line())
    if summary.status == "stopped":
        settings.stop.raise_if_requested()  # so that a signal decides the exit status


def _known_factors(given: dict[str, Any]) -> tuple[str, ...]:
    return () if given.get("factors") is None else parse_factors(given["factors"])


def _run_one(task: Task, given: dict[str, Any], takes_over: bool = False) -> int:
    assignment = Assignment(task, work_paths(given)[0], takes_over=takes_over)

    def command(settings: Settings) -> int:
        _report(settings, given["as_json"], compute_and_deliver(assignment, settings))
        return 0

    return run_stoppable(given, command)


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
    test_type = LucasTest if ll else PrpTest
    return _run_one(test_type(Modulus(parse_exponent(p)), known), given)


@click.command(cls=Configured)
@click.argument("p")
@click.option(
    "--bits",
    type=float,
    metavar="B",
    help="No factor is below 2^B. Default: GIMPS's usual depth.",
)
@click.option(
    "--tests-saved",
    default=FIRST_TEST_SAVES,
    metavar="T",
    help=f"How many tests a factor would save. Default: {FIRST_TEST_SAVES}.",
)
@click.option("--factors", metavar="F1,F2", help="Known factors, which are not to be found again.")
@shared(*_FACTORING, "cross-check", "stop-after", *_SENDER, *ENGINE, *OUTPUT)
def factor(
    p: str, bits: float | None, tests_saved: float, factors: str | None, **given: Any
) -> int:
    """Look for factors of 2^P - 1 by P-1. prp chooses any bound that is not given."""
    known = () if factors is None else parse_factors(factors)
    task = Factoring(Modulus(parse_exponent(p)), known, bits=bits, tests_saved=tests_saved)
    return _run_one(task.with_bounds(given["b1"], given["b2"]), given)


def _describe_proof(file: Path, result: VerifyResult) -> str:
    if not result.valid:
        return f"{file} is NOT a valid proof"
    name = Modulus(result.exponent).cofactor_name(result.known_factors)
    verdict = "a probable prime (P)" if result.status == "P" else "composite (C)"
    return f"{file} is valid: {name} is {verdict}, res64 {result.res64}"


def _verify(file: Path, given: dict[str, Any]) -> int:
    def command(settings: Settings) -> int:
        result = run_verify(file, _known_factors(given), settings)
        emit(result, given["as_json"], _describe_proof(file, result))
        return 0 if result.valid else 1

    return run_stoppable(given, command)


@click.command(cls=Configured)
@click.argument("file", type=Path)
@click.option("--factors", metavar="F1,F2", help="Also divide out these factors, for the verdict.")
@shared(*ENGINE, *OUTPUT)
def verify(file: Path, **given: Any) -> int:
    """Check a proof file."""
    return _verify(file, given)


def _coordinate(queue: Queue, settings: Settings, wait: bool, given: dict[str, Any]) -> None:
    if settings.stop_after:
        raise InputError(
            "--stop-after (-iters) does not work with --workers or --scheduler. Omit it."
        )
    try:
        from prp.queue.cluster.connect import Cluster, connected
        from prp.queue.cluster.coordinator import Coordinator
    except ImportError as error:
        raise InputError(
            f"A cluster needs Dask ({error}), the extra prp[cluster]. "
            'In a clone of prp, run: pip install ".[cluster]"'
        ) from None
    with connected(take(Cluster, given), settings.options) as client:
        Coordinator(client, queue, settings, wait).run()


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
def run(wait: bool, prp: str | None, ll: str | None, proof_file: Path | None, **given: Any) -> int:
    """Work through worktodo.txt into results.txt and proof/.

    gpuOwl's flags work too, here and in config.txt.
    """
    if proof_file:
        return _verify(proof_file, given)
    for test_type, p in ((PrpTest, prp), (LucasTest, ll)):
        if p is not None:
            return _run_one(test_type(Modulus(parse_exponent(p))), given, takes_over=True)
    on_cluster = given["workers"] is not None or given["scheduler"] is not None
    if on_cluster:  # a worker may have another current folder
        given["folder"] = given["folder"].absolute()
        given["pool"] = given["pool"].absolute() if given["pool"] else None

    def command(settings: Settings) -> int:
        if not given["scheduler"]:
            choose_device(settings.options)  # if it is missing, fail now and blame no task
        report = partial(_report, settings, given["as_json"])
        queue = Queue(partial(work_paths, given), settings.stop, report)
        with keeping_a_log(given["folder"]):
            if on_cluster:
                _coordinate(queue, settings, wait, given)
            else:
                work_through(queue, settings, wait)
        return 0

    return run_stoppable(given, command)


COMMANDS = (test, factor, run, verify)
