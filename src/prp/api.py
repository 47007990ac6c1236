"""prp from Python. docs/python.md has an example."""

import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import gmpy2

from prp.backends import Options, choose_backend
from prp.diagnostics.bench import BenchResult, run_bench
from prp.diagnostics.checker import CheckResult, run_check
from prp.errors import InputError, PrpError
from prp.files.gimps.workpaths import find_work_paths
from prp.names import for_timing, parse_factors, parse_number
from prp.overview.entries import Entry
from prp.overview.report import read_status
from prp.queue.onetask import compute_and_deliver, compute_in_memory
from prp.running.progress import Progress
from prp.running.settings import Settings
from prp.system.stopping import Stopped
from prp.units import parse_size, require_count
from prp.worktypes.pm1.task import FIRST_TEST_SAVES, Factoring, FactorResult
from prp.worktypes.primality import LucasTest, PrpTest, TestResult
from prp.worktypes.proof.verifying import VerifyResult, run_verify
from prp.worktypes.result import Result
from prp.worktypes.task import Assignment, Task


def _decimal(factors: Iterable[int | str]) -> tuple[str, ...]:
    words = [gmpy2.digits(factor) if isinstance(factor, int) else str(factor) for factor in factors]
    return parse_factors(",".join(words)) if words else ()


@contextmanager
def _stoppable(settings: Settings, message: str) -> Iterator[None]:
    try:
        with settings.stop.on_signals():
            yield
    except Stopped:
        raise PrpError(message) from None
    finally:
        if settings.stop.signal is not None:  # the work is saved, so let the signal take effect
            signal.raise_signal(settings.stop.signal)


def _run(task: Task, folder: Path | str | None, settings: Settings) -> Result:
    if folder is None:
        with _stoppable(settings, f"The {task} was stopped."):
            return compute_in_memory(task, settings)
    paths = find_work_paths(Path(folder), "gpuowl")[0]
    with _stoppable(settings, f"The {task} was stopped. The same call goes on."):
        return compute_and_deliver(Assignment(task, paths), settings)


def test(
    p: int | str,
    options: Options | None = None,
    *,
    ll: bool = False,
    iters: int | None = None,
    shift: int | None = None,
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
        iters=iters,
        shift=shift,
        cross_check=cross_check,
        proof=0 if folder is None else proof,
        on_progress=on_progress,
    )
    return cast(TestResult, _run(task, folder, settings))


test.__test__ = False  # type: ignore[attr-defined]  # pytest would collect it where it is imported


def factor(
    p: int | str,
    options: Options | None = None,
    *,
    b1: int | None = None,
    b2: int | None = None,
    bits: float | None = None,
    tests_saved: float = FIRST_TEST_SAVES,
    factors: Iterable[int | str] = (),
    memory: int | str | None = None,
    folder: Path | str | None = ".",
    on_progress: Callable[[Progress], None] | None = None,
) -> FactorResult:
    """Run P-1 on a number, resuming and stopping as `test` does. `memory` is bytes, or "8G"."""
    task = Factoring(parse_number(p), _decimal(factors), bits=bits, tests_saved=tests_saved)
    settings = Settings(
        options=options or Options(),
        memory=parse_size(memory) if isinstance(memory, str) else memory,
        on_progress=on_progress,
    )
    return cast(FactorResult, _run(task.with_bounds(b1, b2), folder, settings))


def check(
    p: int | str,
    options: Options | None = None,
    *,
    iters: int = 100,
    against: str | None = None,
    folder: Path | str = ".",
) -> CheckResult:
    """Compare an engine with the oracle. After a mismatch, write a report into `folder`."""
    return run_check(for_timing(p), iters, options or Options(), Path(folder), against)


def bench(p: int | str, options: Options | None = None, *, iters: int | None = None) -> BenchResult:
    """Time squarings modulo a number: exactly `iters` of them, or else a few seconds' worth."""
    require_count(iters, "--iters", 1, 2**63)
    return run_bench(choose_backend(for_timing(p), options or Options()), iters)


def verify(
    path: Path | str, options: Options | None = None, *, factors: Iterable[int | str] = ()
) -> VerifyResult:
    """Check a proof file. Its verdict is on what is left after `factors` too."""
    settings = Settings(options=options or Options())
    with _stoppable(settings, f"The verification of {path} was stopped."):
        return run_verify(Path(path), _decimal(factors), settings)


def status(folder: Path | str = ".") -> list[Entry]:
    """List the tasks of a work folder. Their attributes are the keys of `prp status --json`."""
    if not Path(folder).is_dir():
        raise InputError(f"There is no folder {folder}.")
    return read_status(find_work_paths(Path(folder)))
