"""`prp bench --trial`, `prp tune --trial` and `prp check --trial`."""

from collections.abc import Sequence
from dataclasses import replace

import click
from click.core import ParameterSource

from prp.backends import Options, list_devices
from prp.backends.trial import choose_trial_backend
from prp.cli.options import emit
from prp.diagnostics.trialcheck import check_trial
from prp.diagnostics.trialspeed import (
    TrialBenchResult,
    run_trial_bench,
    run_trial_tune,
    tuned_trial_backend,
)
from prp.errors import InputError
from prp.modulus import MAX_TRIAL_EXPONENT, SpecialModulus
from prp.names import parse_number
from prp.system.stopping import Stop
from prp.units import format_credit, format_duration
from prp.worktypes.trial.task import TrialFactoring

USUAL_EXPONENT = "136279841"
_FOR_SQUARINGS = ("ring", "length", "iters", "against", "profile", "picture", "throughput")

trial_flag = click.option(
    "--trial", is_flag=True, help="Do this for trial factoring, and not for the squarings of tests."
)
bits_option = click.option(
    "--bits",
    type=int,
    metavar="B",
    help="With --trial, time the factors of B bits. Default: GIMPS's usual depth.",
)


def refuse_misfits(trial: bool, bits: int | None = None) -> None:
    """Refuse the options of the running command that belong to the other kind of work."""
    if bits is not None and not trial:
        raise InputError("--bits goes only with --trial. Add that, or omit --bits.")
    ctx = click.get_current_context()
    for option in ctx.command.params if trial else ():
        name = option.name or ""
        if name in _FOR_SQUARINGS and ctx.get_parameter_source(name) != ParameterSource.DEFAULT:
            raise InputError(f"{option.opts[0]} does not go with --trial. Omit one.")


def _levels(exponents: Sequence[str], bits: int | None) -> list[tuple[SpecialModulus, int]]:
    """Refuse any bad exponent before working on the first."""
    levels = []
    for p in exponents or (USUAL_EXPONENT,):
        task = TrialFactoring(parse_number(p, MAX_TRIAL_EXPONENT), to_bits=bits)
        if not task.is_long_enough_to_time:
            raise InputError(
                f"{task.modulus} has too few candidates of {task.last_level} bits to time. "
                "Give more --bits, or a larger P."
            )
        levels.append((task.modulus, task.last_level))
    return levels


def _describe(result: TrialBenchResult) -> str:
    return (
        f"{result.number} from 2^{result.bits - 1} to 2^{result.bits}: "
        f"{format_credit(result.ghz_days_a_day)} GHz-days a day, "
        f"{format_duration(result.days_per_level * 86400)} for that bit, "
        f"{result.method} sieve of depth {result.depth:g}, {result.backend} ({result.device})"
    )


def bench_trial(
    exponents: Sequence[str], bits: int | None, settings: dict[str, Options], as_json: bool
) -> int:
    """`settings` are those to compare, each under its label."""
    for modulus, its_bits in _levels(exponents, bits):
        for label, options in settings.items():
            result = run_trial_bench(tuned_trial_backend(options), modulus, its_bits)
            emit(result, as_json, ", ".join(filter(None, [_describe(result), label])))
    return 0


def tune_trial(exponents: Sequence[str], bits: int | None, options: Options, as_json: bool) -> int:
    if len(exponents) > 1:
        raise InputError("One tuning serves the trial factoring of all numbers. Give only one P.")
    if options.backend in ("bigint", "oracle"):
        raise InputError("The oracle has nothing to tune. Give another backend.")
    ((modulus, bits),) = _levels(exponents, bits)
    result = run_trial_tune(choose_trial_backend(options), modulus, bits)
    saved = 1 - result.default_ghz_days_a_day / result.ghz_days_a_day
    gain = "No depth was clearly faster than the untuned one, so that one stays."
    if saved > 0:
        gain = f"That takes {saved:.1%} less time than the untuned depth."
    emit(result, as_json, f"{_describe(result)}\n{gain}\nThe choice is saved in {result.file}")
    return 0


def check_trial_kernels(p: str, options: Options, as_json: bool) -> int:
    """Take OpenCL wherever there is any, even on a device that is no GPU."""
    modulus = TrialFactoring(parse_number(p, MAX_TRIAL_EXPONENT)).modulus
    if options.backend in ("bigint", "oracle"):
        raise InputError("The oracle is what trial factoring is judged by. Omit --backend.")
    if options.backend == "auto" and list_devices():
        options = replace(options, backend="gpu")
    backend = tuned_trial_backend(options)
    kernels = dict(Stop().watch(lambda: check_trial(backend, modulus), f"checking {backend}"))
    wrong = [name for name, agrees in kernels.items() if not agrees]
    subject = f"{modulus} on {backend.name} ({backend})"
    text = (
        f"Trial factoring passed for {subject}.\nThese agree with the oracle: {', '.join(kernels)}."
    )
    if wrong:
        text = f"The check FAILED for {subject}.\nThese DIFFER from the oracle: {', '.join(wrong)}."
    fields = {"exponent": modulus.exponent, "number": str(modulus), "match": not wrong}
    fields |= {"kernels": kernels, "backend": backend.name, "device": str(backend)}
    emit(fields, as_json, text)
    return 1 if wrong else 0
