"""The commands that do GIMPS work."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from prp.backends import choose_device
from prp.cli import jobs, measure
from prp.cli.configured import Configured, run_stoppable, work_paths
from prp.cli.options import ENGINE, GUEST, OUTPUT, shared, take
from prp.errors import InputError
from prp.names import parse_number
from prp.queue.control import obeying_requests
from prp.queue.delivery import prepare_for_results
from prp.queue.onetask import keeping_a_log
from prp.queue.solo import work_through
from prp.queue.workercount import worker_count
from prp.queue.worklist import Queue
from prp.running.settings import Settings
from prp.worktypes.factoring import FIRST_TEST_SAVES, Factoring
from prp.worktypes.primality import LucasTest, PrpTest

_SENDER = ("user", "computer", "pool", "results")
_FACTORING = ("b1", "b2", "memory")
_TESTING = ("cross-check", "stop-after", "proof", "proof-disk", "block", "log")


@click.command(cls=Configured)
@click.argument("p")
@click.option("--ll", is_flag=True, help="Use Lucas-Lehmer instead of PRP.")
@click.option("--factors", metavar="F1,F2", help="Test what is left after these known factors.")
@click.option("--shift", type=int, metavar="N", help="First shift. Default: random for LL, else 0.")
@click.option("--iters", type=int, metavar="N", help="Stop at iteration N.")
@shared(*_TESTING, *_SENDER, *GUEST, *ENGINE, "fft", *OUTPUT)
def test(p: str, ll: bool, **given: Any) -> int:
    """Test 2^P - 1, resuming from a checkpoint if there is one.

    P may also be a name: M9941, the Wagstaff number W986191, the Fermat number F20, or "2^9973+1".
    """
    test_type = LucasTest if ll else PrpTest
    return jobs.run_task(test_type(parse_number(p), jobs.known_factors(given)), given)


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
@shared(*_FACTORING, "cross-check", "stop-after", *_SENDER, *GUEST, *ENGINE, "fft", *OUTPUT)
def factor(p: str, bits: float | None, tests_saved: float, **given: Any) -> int:
    """Look for factors of 2^P - 1, or of a named number, by P-1.

    prp chooses any bound that is not given.
    """
    known = jobs.known_factors(given)
    task = Factoring(parse_number(p), known, bits=bits, tests_saved=tests_saved)
    return jobs.run_task(task.with_bounds(given["b1"], given["b2"]), given)


@click.command(cls=Configured)
@click.argument("file", type=Path)
@click.option("--factors", metavar="F1,F2", help="Also divide out these factors, for the verdict.")
@shared(*GUEST, *ENGINE, "fft", *OUTPUT)
def verify(file: Path, **given: Any) -> int:
    """Check a proof file."""
    return jobs.verify_proof(file, given)


def _coordinate(queue: Queue, settings: Settings, wait: bool, given: dict[str, Any]) -> None:
    if settings.stop_after:
        raise InputError(
            "--stop-after (-iters) does not work with --workers or --scheduler. Omit it."
        )
    if given["workers"] is not None:
        if given["scheduler"]:
            raise InputError("--workers starts a cluster, and --scheduler uses one. Omit one.")
        count = worker_count(given["workers"], settings.options, queue, wait)
        if given["workers"] == "auto" and count == 1:  # that needs no Dask
            work_through(queue, settings, wait)
            return
        given = given | {"workers": count}
    try:
        from prp.queue.cluster.connect import Cluster, connected
        from prp.queue.cluster.coordinator import Coordinator
    except ImportError as error:
        raise InputError(
            f"A cluster needs Dask ({error}), the extra prp[cluster]. "
            'In a clone of prp, run: pip install ".[cluster]"'
        ) from None
    with connected(take(Cluster, given)) as client:
        Coordinator(client, queue, settings, wait).run()


@click.command(cls=Configured)
@click.option("--wait", is_flag=True, help="When the work runs out, wait for more.")
@click.option("--prp", hidden=True)  # the hidden ones stand for the flags of other programs
@click.option("--ll", hidden=True)
@click.option("--pm1", hidden=True)
@click.option("--verify", type=Path, hidden=True)
@click.option("--factors", hidden=True)
@click.option("--instead", type=click.Choice([one.name for one in measure.COMMANDS]), hidden=True)
@click.option(
    "--workers",
    metavar="N|all|auto",
    help="Run N tasks at once, one on each GPU, or as many as get the most done.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Use the workers of this Dask scheduler.")
@click.option(
    "--tls-ca-file", type=Path, metavar="FILE", help="The cluster's certificate authority."
)
@click.option("--tls-cert", type=Path, metavar="FILE", help="This machine's certificate.")
@click.option("--tls-key", type=Path, metavar="FILE", help="Its private key.")
@shared("layout", *_TESTING, *_FACTORING, *_SENDER, *GUEST, *ENGINE, "fft", *OUTPUT)
def run(wait: bool, **given: Any) -> int:
    """Work through worktodo.txt into results.txt and proof/.

    The flags of gpuOwl and PRPLL work too, here and in config.txt.
    """
    if (exit_status := jobs.run_owl_job(given)) is not None:
        return exit_status
    on_cluster = given["workers"] is not None or given["scheduler"] is not None
    if on_cluster:  # a worker may have another current folder
        given["folder"] = given["folder"].absolute()
        given["pool"] = given["pool"].absolute() if given["pool"] else None

    def command(settings: Settings) -> int:
        if not given["scheduler"]:
            choose_device(settings.options)  # if it is missing, fail now and blame no task
        report = partial(jobs.report, settings, given["as_json"])
        folder = given["folder"]
        with keeping_a_log(folder), obeying_requests(folder, settings) as settings:
            queue = Queue(partial(work_paths, given), settings.stop, report, retries=wait)
            prepare_for_results(work_paths(given))
            if on_cluster:
                _coordinate(queue, settings, wait, given)
            else:
                work_through(queue, settings, wait)
        return 0

    return run_stoppable(given, command)


COMMANDS = (test, factor, run, verify)
