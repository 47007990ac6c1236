"""The commands that do GIMPS work."""

import logging
import re
from collections.abc import Iterable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import click

from prp.backends import Options, choose_device, list_devices
from prp.cli import jobs, measure
from prp.cli.configured import Configured, run_stoppable, work_paths
from prp.cli.options import ENGINE, GUEST, OUTPUT, shared, take
from prp.diagnostics.throughput import best_worker_count
from prp.errors import InputError
from prp.files.foreign.prime95folder import require_prime95_stopped
from prp.files.gimps.sent import record_what_prime95_sent
from prp.modulus import MAX_TRIAL_EXPONENT
from prp.names import parse_number
from prp.overview.notices import warn_of_what_is_passed_over
from prp.primenet.membership import read_membership, require_usual_files
from prp.primenet.supervisor import supervising
from prp.queue.control import obeying_requests
from prp.queue.delivery import prepare_for_results
from prp.queue.onetask import keeping_a_log
from prp.queue.solo import work_through
from prp.queue.worklist import Queue
from prp.running.context import Context
from prp.system.processors import usable_cores
from prp.units import counted
from prp.worktypes.enginetask import EngineTask
from prp.worktypes.pm1.task import FIRST_TEST_SAVES, Factoring
from prp.worktypes.primality import LucasTest, PrpTest
from prp.worktypes.task import Task
from prp.worktypes.trial.task import TrialFactoring

_SENDER = ("user", "computer", "pool", "results")
_FACTORING = ("b1", "b2", "memory")
_TESTING = ("cross-check", "stop-after", "proof", "proof-disk", "block", "log")
_MOST_WORKERS = 256

log = logging.getLogger(__name__)


@click.command(cls=Configured)
@click.argument("p")
@click.option("--ll", is_flag=True, help="Run the Lucas-Lehmer test instead of the PRP test.")
@click.option("--factors", metavar="F1,F2", help="Test what is left after these known factors.")
@click.option(
    "--shift",
    type=int,
    metavar="N",
    help="Multiply the start value by 2^N, so that a double check computes with other data. "
    "Default: random for Lucas-Lehmer, and 0 for PRP.",
)
@click.option("--iters", type=int, metavar="N", help="Save and stop at iteration N.")
@shared(*_TESTING, *_SENDER, *GUEST, *ENGINE, "fft", *OUTPUT)
def test(p: str, ll: bool, **given: Any) -> int:
    """Test whether 2^P - 1 is prime.

    Ctrl-C saves the work, and the same command goes on with it.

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
    help="Trial factoring has found no factor below 2^B. Without this, prp states no chance of a "
    "factor, and chooses the bounds for GIMPS's usual depth.",
)
@click.option(
    "--tests-saved",
    default=FIRST_TEST_SAVES,
    metavar="T",
    help="How many primality tests a factor would save. A larger T gives larger bounds. "
    f"Default: {FIRST_TEST_SAVES}.",
)
@click.option("--factors", metavar="F1,F2", help="Known factors, which prp is not to report again.")
@shared(*_FACTORING, "cross-check", "stop-after", *_SENDER, *GUEST, *ENGINE, "fft", *OUTPUT)
def factor(p: str, bits: float | None, tests_saved: float, **given: Any) -> int:
    """Look for factors of 2^P - 1 by the P-1 method.

    P may also be a name, as for `prp test`. Larger bounds find more factors, and take longer. prp
    chooses any bound that you do not give.
    """
    known = jobs.known_factors(given)
    task = Factoring(parse_number(p), known, bits=bits, tests_saved=tests_saved)
    return jobs.run_task(task.with_bounds(given["b1"], given["b2"]), given)


@click.command(cls=Configured)
@click.argument("p")
@click.option(
    "--from",
    "from_bits",
    type=int,
    metavar="BITS",
    help="Start at 2^BITS. Default: where this folder's earlier work on the number ends, or 1.",
)
@click.option(
    "--to",
    "to_bits",
    type=int,
    metavar="BITS",
    help="End at 2^BITS, which may be up to 2^95. Default: GIMPS's usual depth.",
)
@shared("layout", *_SENDER, *GUEST, "backend", "device", "threads", "dump", *OUTPUT)
def trial(p: str, from_bits: int | None, to_bits: int | None, **given: Any) -> int:
    """Look for factors of 2^P - 1 by trial factoring.

    P is a prime below 2^32, or names a Wagstaff number, such as W986191. Each further bit takes
    twice as long. After a factor, prp finishes that bit and ends.
    """
    modulus = parse_number(p, MAX_TRIAL_EXPONENT)
    return jobs.run_task(TrialFactoring(modulus, from_bits=from_bits, to_bits=to_bits), given)


@click.command(cls=Configured)
@click.argument("file", type=Path)
@click.option(
    "--factors", metavar="F1,F2", help="Give the verdict on what is left after these factors."
)
@shared(*GUEST, *ENGINE, "fft", *OUTPUT)
def verify(file: Path, **given: Any) -> int:
    """Check the proof of a PRP test, and give its verdict."""
    return jobs.verify_proof(file, given)


def _one_for_each_gpu(options: Options) -> int:
    if options.on_host or options.device is not None:
        return 1
    return max(1, sum(device.is_gpu for device in list_devices()))


def _most_throughput(options: Options, tasks: Iterable[Task], wait: bool) -> int:
    if choose_device(options):
        return _one_for_each_gpu(options)
    waiting = list(tasks)
    if options.threads or options.backend in ("bigint", "oracle"):
        count = usable_cores() // (options.threads or 1)
    else:
        # Only transforms gain from a split of the cores.
        first = next((task for task in waiting if isinstance(task, EngineTask)), None)
        count = best_worker_count(first.modulus, options) if first else 1
    # A worker with no task would leave its share of the cores idle.
    return max(1, count if wait else min(count, len(waiting)))


def worker_count(text: str, options: Options, tasks: Iterable[Task], wait: bool) -> int:
    """Give how many tasks to run at once. `text` is from --workers, and `tasks` are queued."""
    if text == "all":
        return _one_for_each_gpu(options)
    if text == "auto":
        count = _most_throughput(options, tasks, wait)
        log.info("--workers auto chose %s.", counted(count, "worker"))
        return count
    if not (re.fullmatch(r"[0-9]{1,9}", text) and 1 <= int(text) <= _MOST_WORKERS):
        raise InputError(f"--workers {text[:20]} is not `auto`, `all` or 1 to {_MOST_WORKERS}.")
    return int(text)


def _coordinate(queue: Queue, context: Context, wait: bool, given: dict[str, Any]) -> None:
    if context.settings.stop_after:
        raise InputError(
            "--stop-after (-iters) does not work with --workers or --scheduler. Omit it."
        )
    if given["workers"] is not None:
        if given["scheduler"]:
            raise InputError("--workers starts a cluster, and --scheduler uses one. Omit one.")
        tasks = (assignment.task for assignment in queue.assignments())
        count = worker_count(given["workers"], context.settings.options, tasks, wait)
        if given["workers"] == "auto" and count == 1:  # that needs no Dask
            work_through(queue, context, wait)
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
        Coordinator(client, queue, context, wait).run()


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
    help="Run N tasks at once. all runs one on each GPU, and auto as many as get the most done.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Use the workers of this Dask scheduler.")
@click.option(
    "--tls-ca-file", type=Path, metavar="FILE", help="The certificate of the cluster's authority."
)
@click.option("--tls-cert", type=Path, metavar="FILE", help="This machine's certificate.")
@click.option("--tls-key", type=Path, metavar="FILE", help="This machine's private key.")
@shared("layout", *_TESTING, *_FACTORING, *_SENDER, *GUEST, *ENGINE, "fft", *OUTPUT)
def run(wait: bool, **given: Any) -> int:
    """Do the tasks in worktodo.txt.

    Results go to results.txt, and proofs to the folder proof. The flags of gpuOwl and PRPLL work
    too, here and in config.txt. After `prp join`, it also fetches work and sends the results.
    """
    if (exit_status := jobs.run_owl_job(given)) is not None:
        return exit_status
    on_cluster = given["workers"] is not None or given["scheduler"] is not None
    if on_cluster:  # a worker may have another current folder
        given["folder"] = given["folder"].absolute()
        given["pool"] = given["pool"].absolute() if given["pool"] else None
    if joined := read_membership(given["folder"]):
        require_usual_files(given["folder"], joined.layout, work_paths(given))
        wait = True

    def command(context: Context) -> int:
        if not given["scheduler"]:
            choose_device(context.settings.options)  # if it is missing, fail now and blame no task
        report = partial(jobs.report, context.stop, given["as_json"])
        folder = given["folder"]
        require_prime95_stopped(folder)
        record_what_prime95_sent(folder)
        with (
            keeping_a_log(folder),
            obeying_requests(folder, context) as context,
            supervising(folder, context) if joined else nullcontext(context) as context,
        ):
            queue = Queue(partial(work_paths, given), context.stop, report, retries=wait)
            prepare_for_results(work_paths(given))
            warn_of_what_is_passed_over(work_paths(given))
            if on_cluster:
                _coordinate(queue, context, wait, given)
            else:
                work_through(queue, context, wait)
        return 0

    return run_stoppable(given, command)


COMMANDS = (test, factor, trial, run, verify)
