"""Single jobs: one test, one P-1 or one proof, named on the command line."""

from pathlib import Path
from typing import Any

import click
import gmpy2

from prp.backends import Options
from prp.cli import measure
from prp.cli.configured import run_stoppable, work_paths
from prp.cli.options import ENGINE, emit, take
from prp.cli.verdict import describe_end
from prp.errors import InputError
from prp.names import cofactor_name, for_timing, parse_factors, parse_number
from prp.queue.onetask import compute_and_deliver
from prp.running.context import Context
from prp.running.settings import Settings
from prp.system.stopping import Stop
from prp.worktypes.pm1.task import FIRST_TEST_SAVES, Factoring
from prp.worktypes.primality import LucasTest, PrpTest
from prp.worktypes.proof.verifying import VerifyResult, run_verify
from prp.worktypes.result import Result
from prp.worktypes.task import Assignment, Task

# The options of `prp run` that stand for gpuOwl's flags, and name a job in place of the queue.
_OWL_JOBS = ("prp", "ll", "pm1", "verify")


def report(stop: Stop, as_json: bool, result: Result) -> None:
    emit(result, as_json, describe_end(result))
    if result.status == "stopped":
        stop.raise_if_requested()  # so that a signal decides the exit status


def known_factors(given: dict[str, Any]) -> tuple[str, ...]:
    return () if given["factors"] is None else parse_factors(given["factors"])


def run_task(task: Task, given: dict[str, Any], takes_over: bool = False) -> int:
    assignment = Assignment(task, work_paths(given)[0], takes_over=takes_over)

    def command(context: Context) -> int:
        report(context.stop, given["as_json"], compute_and_deliver(assignment, context))
        return 0

    return run_stoppable(given, command)


def _describe_proof(file: Path, result: VerifyResult) -> str:
    if not result.valid:
        return f"{file} is NOT a valid proof"
    name = cofactor_name(result.number, result.known_factors)
    verdict = "a probable prime (P)" if result.status == "P" else "composite (C)"
    base = "" if result.base == 3 else f" in base {result.base}"
    return f"{file} is valid: {name} is {verdict}, res64 {result.res64}{base}"


def verify_proof(file: Path, given: dict[str, Any]) -> int:
    def command(context: Context) -> int:
        result = run_verify(file, known_factors(given), context)
        emit(result, given["as_json"], _describe_proof(file, result))
        return 0 if result.valid else 1

    return run_stoppable(given, command)


def _measure(name: str, p: str | None, given: dict[str, Any]) -> int:
    """Run one of the commands that measure the hardware, with those of the options that it has."""
    command = next(command for command in measure.COMMANDS if command.name == name)
    values = {key: given[key] for key in (*ENGINE, "folder", "as_json")}
    values |= {"exponents": [p] if p else [], "iters": given["stop_after"]}
    if p and given["fft"]:
        settings = Settings(options=take(Options, given), fft=given["fft"])
        values["length"] = settings.backend_for(for_timing(p)).options.length
    wanted = {one.name: values[one.name] for one in command.params if one.name in values}
    return int(click.get_current_context().invoke(command, **wanted))


def run_owl_job(given: dict[str, Any]) -> int | None:
    """Do the job that flags like -prp or -tune ask for. Give None if there are no such flags."""
    jobs = [name for name in _OWL_JOBS if given[name] is not None]
    if len(jobs) > 1:
        raise InputError(f"-{jobs[0]} and -{jobs[1]} are two jobs. Give one of them.")
    if given["instead"]:
        return _measure(given["instead"], given["prp"] or given["ll"] or given["pm1"], given)
    if not jobs:
        if given["factors"] is not None:
            raise InputError(
                "-factors needs -prp, -pm1 or -verify. In a work file, put factors in the line."
            )
        return None
    (job,) = jobs
    if job == "verify":
        return verify_proof(given["verify"], given)
    modulus, factors = parse_number(given[job]), known_factors(given)
    if job == "pm1":
        factoring = Factoring(modulus, factors, tests_saved=FIRST_TEST_SAVES)
        return run_task(factoring.with_bounds(given["b1"], given["b2"]), given)
    # The usual timing run of the forums has a composite exponent, so it can be nothing else.
    is_composite = modulus.is_mersenne and not gmpy2.is_prime(modulus.exponent)
    if job == "prp" and given["stop_after"] is not None and is_composite:
        return _measure("bench", given["prp"], given)
    test_type = PrpTest if job == "prp" else LucasTest
    return run_task(test_type(modulus, factors), given, takes_over=True)
