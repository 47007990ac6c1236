"""prp from Python. docs/python.md has an example."""

import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import gmpy2

from prp.backends import Options, choose_backend
from prp.diagnostics.bench import BenchResult, run_bench
from prp.diagnostics.checker import CheckResult, run_check
from prp.errors import InputError, PrpError
from prp.files.gimps.workpaths import find_work_paths
from prp.modulus import MAX_TRIAL_EXPONENT
from prp.names import for_timing, parse_factors, parse_number
from prp.overview.entries import Entry
from prp.overview.report import read_status
from prp.queue.onetask import compute_and_deliver
from prp.running.context import Context
from prp.running.progress import Listener, Progress
from prp.running.settings import Settings
from prp.system.stopping import Stop, Stopped
from prp.units import parse_size, require_count, whole_number
from prp.worktypes.pm1.task import FIRST_TEST_SAVES, Factoring, FactorResult
from prp.worktypes.primality import LucasTest, PrpTest, TestResult
from prp.worktypes.proof.verifying import VerifyResult, run_verify
from prp.worktypes.result import Result
from prp.worktypes.task import Assignment, Task
from prp.worktypes.trial.task import TrialFactoring, TrialResult


def _decimal(factors: Iterable[int | str]) -> tuple[str, ...]:
    words = [gmpy2.digits(factor) if isinstance(factor, int) else str(factor) for factor in factors]
    return parse_factors(",".join(words)) if words else ()


@dataclass(frozen=True)
class _Callback(Listener):
    function: Callable[[Progress], None]

    def on_progress(self, progress: Progress) -> None:
        self.function(progress)


@contextmanager
def _stoppable(stop: Stop, message: str) -> Iterator[None]:
    try:
        with stop.on_signals():
            yield
    except Stopped:
        raise PrpError(message) from None
    finally:
        if stop.signal is not None:  # the work is saved, so let the signal take effect
            signal.raise_signal(stop.signal)


def _run(
    task: Task,
    folder: Path | str | None,
    settings: Settings,
    on_progress: Callable[[Progress], None] | None,
    layout: str = "gpuowl",
) -> Result:
    context = Context(settings, listeners=(_Callback(on_progress),) if on_progress else ())
    if folder is None:
        with _stoppable(context.stop, f"The {task} was stopped."):
            return task.choose_hardware(None, settings).run(context)
    paths = find_work_paths(Path(folder), layout)[0]
    with _stoppable(context.stop, f"The {task} was stopped. The same call goes on."):
        return compute_and_deliver(Assignment(task, paths), context)


def test(
    p: int | str,
    options: Options | None = None,
    *,
    ll: bool = False,
    iters: float | None = None,
    shift: float | None = None,
    cross_check: bool = False,
    factors: Iterable[int | str] = (),
    proof: int | None = None,
    folder: Path | str | None = ".",
    on_progress: Callable[[Progress], None] | None = None,
) -> TestResult:
    """Test 2^p - 1, or a number by its name, resuming from any checkpoint in `folder`.

    With `folder=None`, the test writes nothing, and so makes no proof.
    A signal first saves the work and then has its usual effect, such as KeyboardInterrupt.
    """
    if folder is None and proof:
        raise InputError("A proof needs a folder to stay in. Give one, or omit `proof`.")
    if folder is None and cross_check:
        raise InputError("A cross-check needs a folder for its report. Give one, or omit it.")
    test_type = LucasTest if ll else PrpTest
    task = test_type(parse_number(p), _decimal(factors))
    settings = Settings(
        options=options or Options(),
        iters=whole_number(iters, "iters"),
        shift=whole_number(shift, "shift"),
        cross_check=cross_check,
        proof=whole_number(proof, "proof"),
    )
    return cast(TestResult, _run(task, folder, settings, on_progress))


test.__test__ = False  # type: ignore[attr-defined]  # pytest would collect it where it is imported


def factor(
    p: int | str,
    options: Options | None = None,
    *,
    b1: float | None = None,
    b2: float | None = None,
    bits: float | None = None,
    tests_saved: float = FIRST_TEST_SAVES,
    factors: Iterable[int | str] = (),
    memory: float | str | None = None,
    folder: Path | str | None = ".",
    on_progress: Callable[[Progress], None] | None = None,
) -> FactorResult:
    """Run P-1 on a number, resuming and stopping as `test` does. `memory` is bytes, or "8G"."""
    task = Factoring(parse_number(p), _decimal(factors), bits=bits, tests_saved=tests_saved)
    settings = Settings(
        options=options or Options(),
        memory=parse_size(memory) if isinstance(memory, str) else whole_number(memory, "memory"),
    )
    task = task.with_bounds(whole_number(b1, "b1"), whole_number(b2, "b2"))
    return cast(FactorResult, _run(task, folder, settings, on_progress))


def trial(
    p: int | str,
    options: Options | None = None,
    *,
    from_bits: float | None = None,
    to_bits: float | None = None,
    folder: Path | str | None = ".",
    on_progress: Callable[[Progress], None] | None = None,
) -> TrialResult:
    """Trial factor a number from 2^from_bits to 2^to_bits, resuming and stopping as `test` does."""
    task = TrialFactoring(
        parse_number(p, MAX_TRIAL_EXPONENT),
        from_bits=whole_number(from_bits, "from_bits"),
        to_bits=whole_number(to_bits, "to_bits"),
    )
    settings = Settings(options=options or Options())
    return cast(TrialResult, _run(task, folder, settings, on_progress, layout="auto"))


def check(
    p: int | str,
    options: Options | None = None,
    *,
    iters: float = 100,
    against: str | None = None,
    folder: Path | str = ".",
) -> CheckResult:
    """Compare an engine with the oracle. After a mismatch, write a report into `folder`."""
    count = whole_number(iters, "iters")
    return run_check(for_timing(p), count, options or Options(), Path(folder), against)


def bench(
    p: int | str, options: Options | None = None, *, iters: float | None = None
) -> BenchResult:
    """Time squarings modulo a number: exactly `iters` of them, or else a few seconds' worth."""
    count = whole_number(iters, "iters")
    require_count(count, "--iters", 1, 2**63)
    return run_bench(choose_backend(for_timing(p), options or Options()), count)


def verify(
    path: Path | str, options: Options | None = None, *, factors: Iterable[int | str] = ()
) -> VerifyResult:
    """Check a proof file. Its verdict is on what is left after `factors` too."""
    context = Context(Settings(options=options or Options()))
    with _stoppable(context.stop, f"The verification of {path} was stopped."):
        return run_verify(Path(path), _decimal(factors), context)


def status(folder: Path | str = ".") -> list[Entry]:
    """List the tasks of a work folder. Their attributes are the keys of `prp status --json`."""
    if not Path(folder).is_dir():
        raise InputError(f"There is no folder {folder}.")
    return read_status(find_work_paths(Path(folder)))
