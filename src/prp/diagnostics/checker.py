"""`prp check`: compare an engine with the oracle, in every operation and over a long stretch."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from prp.backends import Backend, Options, choose_backend, list_devices
from prp.diagnostics.comparison import (
    Fault,
    RememberingSide,
    Side,
    first_differing_buffers,
    first_fault,
    operation_trials,
    stretch_trials,
)
from prp.diagnostics.matrices import shared_fields
from prp.diagnostics.report import write_report
from prp.engine import Engine
from prp.errors import InputError
from prp.modulus import SpecialModulus, res64
from prp.system.stopping import Stop
from prp.transform.plan import MIN_TRANSFORM_EXPONENT, Plan, choose_plan, lengths
from prp.transform.rings import RINGS, Ring
from prp.units import require_count

_ORACLE_PATIENCE_SECONDS = 60.0
_ORACLE_SECONDS_PER_N_LOG_N = 1e-8  # of an iteration, on an ordinary core

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class CheckResult:
    """docs/commands.md explains each field. `res64` is that of 3^(2^iterations)."""

    exponent: int
    number: str
    iterations: int
    match: bool
    res64: str | None
    device: str
    ring: str
    length: int
    start: str | None = None
    first_bad_iteration: int | None = None
    stage: str | None = None
    wrong_side: str | None = None
    report: str | None = None
    cpu_ring: str = ""
    bitwise: bool = False
    operation: str | None = None
    backend: str = ""
    against: str = ""
    method: str = ""

    def __bool__(self) -> bool:
        return self.match


def _backend_to_test(modulus: SpecialModulus, options: Options) -> Backend:
    """Take OpenCL wherever there is any, even on a device that is no GPU."""
    if options.backend == "bigint":
        raise InputError("Big integers are what the engines are judged by. Omit --backend.")
    if options.backend == "auto" and list_devices():
        options = replace(options, backend="gpu")
    return choose_backend(modulus, options)


def _oracle_is_quick(oracle: Backend, iterations: int) -> bool:
    length = oracle.plan.length
    seconds = 2 * iterations * length * math.log2(length) * _ORACLE_SECONDS_PER_N_LOG_N
    return seconds <= _ORACLE_PATIENCE_SECONDS


def _with_ring(tested: Backend, ring: Ring) -> tuple[Backend, Backend]:
    """Give the backend to test, and the CPU engine in a ring.

    Their buffers can be compared if they have a field and a length in common. So the tested
    backend moves to such a length if there is one, unless the user chose its length.
    """
    plan = tested.plan
    if ring == plan.ring:
        return tested, tested.on_cpu(plan)
    other = choose_plan(plan.modulus, None, ring)
    if shared_fields(plan.ring, ring):
        least = max(plan.length, other.length)
        common = sorted(n for n in lengths(plan.ring) if n in lengths(ring) and n >= least)
        if common and common[0] == plan.length:
            return tested, tested.on_cpu(replace(other, length=plan.length))
        if common and tested.options.length is None:
            moved = replace(tested, plan=replace(plan, length=common[0]), tuned=None)
            return moved, tested.on_cpu(replace(other, length=common[0]))
    return tested, tested.on_cpu(other)


def _stand_in(tested: Backend) -> Backend:
    """Give the CPU engine that runs the long stretch when the oracle would take too long."""
    cpu = tested.on_cpu()
    if tested.name == "cpu" and cpu.plan == tested.plan:  # it must not be the very same engine
        return tested.on_cpu(cpu.plan.longer())
    return cpu


def _with_the_same_height(tested: Any, cpu: Backend) -> Callable[[], Engine] | None:
    """Give a way to open a CPU engine whose matrix must equal the tested one's, if there is any."""
    if cpu.plan.length != tested.info.length or not shared_fields(tested.plan.ring, cpu.plan.ring):
        return None
    family = cpu.family()
    for shape in family.shapes(cpu.plan):
        if shape.height == tested.variant.height:
            return partial(family.open_variant, cpu.plan, shape)
    return None


class _Check:
    """`voucher` checks each operation once, and `runner` runs the long stretches."""

    def __init__(self, tested: Backend, voucher: Backend, runner: Backend, iterations: int) -> None:
        self._backend, self._iterations = tested, iterations
        self.tested = Side(tested.open)
        self._voucher = RememberingSide(voucher.open)
        self.reference: Side = self._voucher
        twin = None
        if runner.name == "cpu" and tested.has_variants:
            twin = _with_the_same_height(self.tested.engine, runner)
        self._runner = self._voucher if runner is voucher else Side(twin or runner.open)
        self.bitwise = twin is not None
        self.res64: str | None = None

    def first_fault(self) -> Fault | None:
        """Afterwards `tested` and `reference` are the two sides that were compared last."""
        backend, iterations, tested = self._backend, self._iterations, self.tested
        dense = backend.plan.modulus.dense_residue(seed=backend.plan.exponent)
        each_operation = operation_trials(backend.plan, "dense", dense)
        if fault := first_fault(tested, self._voucher, each_operation):
            return fault
        self.reference = self._runner
        if fault := first_fault(tested, self._runner, stretch_trials("3", 3, iterations)):
            return fault
        self.res64 = res64(tested.result or 0)
        # The first squarings of 3 are nearly all zeros, so a dense value follows.
        if fault := first_fault(tested, self._runner, stretch_trials("dense", dense, iterations)):
            return fault
        if self.bitwise:
            fault = first_differing_buffers(tested, self._runner, "dense", dense, iterations)
        if fault or not backend.has_variants:
            return fault
        self.reference = self._voucher
        other_kernels: dict[str, Callable[[], Engine]] = {
            "in the safe variant": partial(backend.open, safe=True),
            "with checksums": replace(backend, checksums=True).open,
        }
        for how, open_engine in other_kernels.items():
            self.tested = Stop().watch(partial(Side, open_engine), f"compiling {how} for {backend}")
            if fault := first_fault(self.tested, self._voucher, each_operation):
                return replace(fault, operation=f"{fault.operation}, {how}")
        return None


def _method(runner: Backend, iterations: int, bitwise: bool) -> str:
    if runner.name != "cpu":
        reference = "the oracle" if runner.name == "oracle" else "big integers"
        return f"{reference} checked each operation and {iterations} iterations"
    method = (
        f"the oracle checked each operation once, and the CPU engine in {runner.plan.ring.name} "
        f"checked {iterations} iterations"
    )
    return f"{method}, bit for bit after each pass" if bitwise else method


def run_check(
    modulus: SpecialModulus,
    iterations: int,
    options: Options,
    folder: Path,
    against: str | None = None,
) -> CheckResult:
    require_count(iterations, "--iters", 1, 2**63)
    if modulus.exponent < MIN_TRANSFORM_EXPONENT:
        raise InputError(
            f"{modulus} is too small for a transform. Give {MIN_TRANSFORM_EXPONENT} or more."
        )
    if against not in (None, "oracle", *RINGS):
        raise InputError(f"--against takes oracle or a ring: {', '.join(RINGS)}. Not {against!r}.")
    if against and options.backend == "oracle":
        raise InputError("The oracle is checked against big integers. Omit --against.")
    tested = _backend_to_test(modulus, options)
    voucher_name = "bigint" if tested.name == "oracle" else "oracle"
    voucher = runner = choose_backend(modulus, Options(backend=voucher_name))
    if against in RINGS:
        tested, runner = _with_ring(tested, RINGS[against])
    elif not against and voucher.name == "oracle" and not _oracle_is_quick(voucher, iterations):
        runner = _stand_in(tested)

    check = Stop().watch(
        partial(_Check, tested, voucher, runner, iterations), f"compiling for {tested}"
    )
    info = check.tested.engine.info
    log.info("%s: checking %s.", modulus, info)
    fault = check.first_fault()
    result = CheckResult(
        exponent=modulus.exponent,
        number=str(modulus),
        iterations=iterations,
        match=fault is None,
        res64=check.res64,
        device=info.device,
        ring=info.ring,
        length=info.length,
        cpu_ring=runner.plan.ring.name,
        bitwise=check.bitwise,
        backend=info.backend,
        against=runner.name,
        method=_method(runner, iterations, check.bitwise),
    )
    if fault is None:
        return result
    flags = f"--iters {iterations}" + (f" --against {against}" if against else "")
    report = write_report(tested, check.tested.engine, check.reference.engine, fault, flags, folder)
    return replace(
        result,
        operation=fault.operation,
        start=fault.start,
        first_bad_iteration=fault.iteration,
        stage=fault.stage,
        wrong_side=fault.wrong_side,
        report=str(report),
    )


def investigate(
    backend: Backend, plan: Plan, safe: bool, start: int, iterations: int, folder: Path
) -> Path:
    """Look into a mismatch that a running test met, and give the path of the report."""
    tested, cpu = Side(partial(backend.open, plan, safe)), Side(backend.on_cpu().open)
    fault = first_fault(tested, cpu, stretch_trials("the running test", start, iterations))
    fault = fault or first_fault(
        tested, cpu, operation_trials(plan, "the end of that stretch", tested.result or 0)
    )
    flags = f"--iters {iterations}"
    return write_report(
        replace(backend, plan=plan), tested.engine, cpu.engine, fault, flags, folder
    )
