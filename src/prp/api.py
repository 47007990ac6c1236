"""prp from Python. docs/commands.md has an example."""

import signal
from collections.abc import Callable
from pathlib import Path

from prp.backends import Options, choose_backend
from prp.checker import CheckResult, run_check
from prp.exponent import require_count, require_odd, require_prime
from prp.pace import Progress
from prp.runner import Task, TestResult, run_test
from prp.stopping import Stop
from prp.timing import BenchResult, run_bench


def test(
    p: int,
    options: Options | None = None,
    *,
    ll: bool = False,
    iters: int | None = None,
    shift: int | None = None,
    cross_check: bool = False,
    folder: Path | str = ".",
    on_progress: Callable[[Progress], None] | None = None,
) -> TestResult:
    """Test 2^p - 1, resuming from any checkpoint in `folder`.

    A signal first saves the work and then has its usual effect, such as KeyboardInterrupt.
    """
    stop, task = Stop(), Task(require_prime(p), ll, iters, shift, cross_check)
    with stop.on_signals():
        result = run_test(task, options or Options(), Path(folder), stop, on_progress)
    if stop.signal is not None:
        signal.raise_signal(stop.signal)
    return result


test.__test__ = False  # type: ignore[attr-defined]  # pytest would collect it where it is imported


def check(
    p: int, options: Options | None = None, *, iters: int = 100, folder: Path | str = "."
) -> CheckResult:
    """Compare the CPU oracle with OpenCL. After a mismatch, write a report into `folder`."""
    return run_check(p, iters, options or Options(), Path(folder))


def bench(p: int, options: Options | None = None, *, iters: int | None = None) -> BenchResult:
    """Time squarings mod 2^p - 1: exactly `iters` of them, or else a few seconds' worth."""
    require_count(iters, "--iters", 1, 2**63)
    return run_bench(choose_backend(require_odd(p), options or Options()), iters)
