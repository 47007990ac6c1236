"""prp from Python. docs/commands.md has an example."""

import signal
from collections.abc import Callable, Iterable
from pathlib import Path

import gmpy2

from prp.backends import Options, choose_backend
from prp.diagnostics.bench import BenchResult, run_bench
from prp.diagnostics.checker import CheckResult, run_check
from prp.errors import PrpError
from prp.files.desk import find_desks
from prp.files.results import Fields
from prp.modulus import with_odd_exponent, with_prime_exponent
from prp.queue.runner import run_order
from prp.running.order import Order
from prp.running.pace import Progress
from prp.running.task import Settings, Setup, Task, parse_factors
from prp.system.stopping import Stopped
from prp.units import parse_size, require_count
from prp.worktypes.factoring import FactorResult
from prp.worktypes.primality import TestResult


def _decimal(factors: Iterable[int | str]) -> tuple[str, ...]:
    words = [gmpy2.digits(factor) if isinstance(factor, int) else str(factor) for factor in factors]
    return parse_factors(",".join(words)) if words else ()


def _run(task: Task, folder: Path, setup: Setup) -> Fields:
    try:
        with setup.stop.on_signals():
            return run_order(Order(task, find_desks(folder, "gpuowl")[0]), setup)
    except Stopped:
        raise PrpError(f"A signal stopped {task}. The same call goes on.") from None
    finally:
        if setup.stop.signal is not None:
            signal.raise_signal(setup.stop.signal)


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
    task = Task("ll" if ll else "prp", with_prime_exponent(p).exponent, _decimal(factors))
    settings = Settings(iters=iters, shift=shift, cross_check=cross_check, proof=proof)
    summary = _run(
        task, Path(folder), Setup(options or Options(), settings, on_progress=on_progress)
    )
    return TestResult(**summary)


test.__test__ = False  # type: ignore[attr-defined]  # pytest would collect it where it is imported


def factor(
    p: int,
    options: Options | None = None,
    *,
    b1: int | None = None,
    b2: int | None = None,
    bits: float | None = None,
    tests_saved: float = 1.3,
    factors: Iterable[int | str] = (),
    memory: int | str | None = None,
    folder: Path | str = ".",
    on_progress: Callable[[Progress], None] | None = None,
) -> FactorResult:
    """Run P-1 on 2^p - 1, resuming and stopping as `test` does. `memory` is bytes, or "8G"."""
    task = Task(
        "pm1", with_prime_exponent(p).exponent, _decimal(factors), bits=bits, saved=tests_saved
    )
    settings = Settings(
        b1=b1, b2=b2, memory=parse_size(memory) if isinstance(memory, str) else memory
    )
    setup = Setup(options or Options(), settings, on_progress=on_progress)
    return FactorResult(**_run(task.with_bounds(settings), Path(folder), setup))


def check(
    p: int,
    options: Options | None = None,
    *,
    iters: int = 100,
    against: str | None = None,
    folder: Path | str = ".",
) -> CheckResult:
    """Compare the CPU oracle with OpenCL. After a mismatch, write a report into `folder`."""
    return run_check(p, iters, options or Options(), Path(folder), against)


def bench(p: int, options: Options | None = None, *, iters: int | None = None) -> BenchResult:
    """Time squarings mod 2^p - 1: exactly `iters` of them, or else a few seconds' worth."""
    require_count(iters, "--iters", 1, 2**63)
    return run_bench(choose_backend(with_odd_exponent(p), options or Options()), iters)
