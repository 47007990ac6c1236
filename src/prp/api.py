"""prp from Python. docs/commands.md has an example."""

import signal
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import cast

import gmpy2

from prp.backends import Options, choose_backend
from prp.diagnostics.bench import BenchResult, run_bench
from prp.diagnostics.checker import CheckResult, run_check
from prp.errors import PrpError
from prp.files.workpaths import find_work_paths
from prp.modulus import parse_factors, with_odd_exponent, with_prime_exponent
from prp.queue.onetask import compute_and_deliver
from prp.running.progress import Progress
from prp.running.settings import Settings
from prp.system.stopping import Stopped
from prp.units import parse_size, require_count
from prp.worktypes.factoring import FIRST_TEST_SAVES, Factoring, FactorResult
from prp.worktypes.primality import LucasTest, PrpTest, TestResult
from prp.worktypes.summary import Summary
from prp.worktypes.task import Assignment, Task


def _decimal(factors: Iterable[int | str]) -> tuple[str, ...]:
    words = [gmpy2.digits(factor) if isinstance(factor, int) else str(factor) for factor in factors]
    return parse_factors(",".join(words)) if words else ()


def _run(task: Task, folder: Path | str, settings: Settings) -> Summary:
    assignment = Assignment(task, find_work_paths(Path(folder), "gpuowl")[0])
    try:
        with settings.stop.on_signals():
            return compute_and_deliver(assignment, settings)
    except Stopped:
        raise PrpError(f"The {task} was stopped. The same call goes on.") from None
    finally:
        if settings.stop.signal is not None:  # the work is saved, so let the signal take effect
            signal.raise_signal(settings.stop.signal)


def test(
    p: int,
    options: Options | None = None,
    *,
    ll: bool = False,
    iters: int | None = None,
    shift: int | None = None,
    cross_check: bool = False,
    factors: Iterable[int | str] = (),
    proof: int | None = None,
    folder: Path | str = ".",
    on_progress: Callable[[Progress], None] | None = None,
) -> TestResult:
    """Test 2^p - 1, resuming from any checkpoint in `folder`.

    A signal first saves the work and then has its usual effect, such as KeyboardInterrupt.
    """
    test_type = LucasTest if ll else PrpTest
    task = test_type(with_prime_exponent(p), _decimal(factors))
    settings = Settings(
        options=options or Options(),
        iters=iters,
        shift=shift,
        cross_check=cross_check,
        proof=proof,
        on_progress=on_progress,
    )
    return cast(TestResult, _run(task, folder, settings))


test.__test__ = False  # type: ignore[attr-defined]  # pytest would collect it where it is imported


def factor(
    p: int,
    options: Options | None = None,
    *,
    b1: int | None = None,
    b2: int | None = None,
    bits: float | None = None,
    tests_saved: float = FIRST_TEST_SAVES,
    factors: Iterable[int | str] = (),
    memory: int | str | None = None,
    folder: Path | str = ".",
    on_progress: Callable[[Progress], None] | None = None,
) -> FactorResult:
    """Run P-1 on 2^p - 1, resuming and stopping as `test` does. `memory` is bytes, or "8G"."""
    task = Factoring(with_prime_exponent(p), _decimal(factors), bits=bits, tests_saved=tests_saved)
    settings = Settings(
        options=options or Options(),
        memory=parse_size(memory) if isinstance(memory, str) else memory,
        on_progress=on_progress,
    )
    return cast(FactorResult, _run(task.with_bounds(b1, b2), folder, settings))


def check(
    p: int,
    options: Options | None = None,
    *,
    iters: int = 100,
    against: str | None = None,
    folder: Path | str = ".",
) -> CheckResult:
    """Compare an engine with the oracle. After a mismatch, write a report into `folder`."""
    return run_check(p, iters, options or Options(), Path(folder), against)


def bench(p: int, options: Options | None = None, *, iters: int | None = None) -> BenchResult:
    """Time squarings mod 2^p - 1: exactly `iters` of them, or else a few seconds' worth."""
    require_count(iters, "--iters", 1, 2**63)
    return run_bench(choose_backend(with_odd_exponent(p), options or Options()), iters)
