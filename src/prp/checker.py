"""Run the CPU oracle and OpenCL side by side, and find out where and why they differ."""

import logging
import platform
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from prp import bigint
from prp.backends import Backend, Options, choose_backend
from prp.engine import Engine, Reg
from prp.errors import InputError, RoundoffError
from prp.exponent import require_count, require_odd
from prp.files.atomic import make_folder, replace_file
from prp.plan import MIN_TRANSFORM_EXPONENT, Plan, format_length
from prp.stopping import Stop
from prp.version import __version__

if TYPE_CHECKING:
    from prp.passes import TransformEngine

_STRIDE = 20  # iterations between comparisons; a mismatch is then traced pass by pass

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CheckResult:
    """`res64` is that of 3^(2^iterations). The fields after `length` describe a mismatch."""

    exponent: int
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


@dataclass(frozen=True)
class Stretch:
    """Some squarings in a run from a named start."""

    start: str
    done: int
    count: int


@dataclass(frozen=True)
class Fault:
    start: str
    iteration: int
    stage: str
    wrong_side: str


def _read(engine: Engine, x: Reg) -> int | None:
    try:
        return engine.read(x)
    except RoundoffError:
        return None


class Comparison:
    def __init__(
        self, backend: Backend, plan: Plan, safe: bool, starts: dict[str, int], iterations: int
    ) -> None:
        self._backends = {"gpu": backend, "cpu": backend.on_cpu()}
        self._plan, self._safe, self._starts, self._iterations = plan, safe, starts, iterations
        self.engines = {side: self._open(side) for side in self._backends}
        self.ends: dict[str, int] = {}

    def _open(self, side: str) -> "TransformEngine[Any, Any]":
        return self._backends[side].open_transform(self._plan, self._safe)

    def _stretches(self) -> Iterator[Stretch]:
        for start in self._starts:
            done = 0
            while done < self._iterations:
                count = min(_STRIDE if done else 2, self._iterations - done)
                yield Stretch(start, done, count)
                done += count

    def _truth(self, value: int, count: int) -> int:
        for _ in range(count):
            value = bigint.square(value, self._plan.p)
        return value

    def first_fault(self) -> Fault | None:
        for stretch in self._stretches():
            if not stretch.done:
                agreed = self._starts[stretch.start]
                registers = {side: engine.load(agreed) for side, engine in self.engines.items()}
            for side, engine in self.engines.items():
                engine.square(registers[side], stretch.count)
            values = {side: _read(engine, registers[side]) for side, engine in self.engines.items()}
            value = values["cpu"]
            # The engines share their tables, so big integers vouch for the first squarings.
            if value is None or value != values["gpu"] or not stretch.done:
                value = self._truth(agreed, stretch.count)
                if wrong := [side for side in values if values[side] != value]:
                    iteration, stage = min(self._trace(side, stretch, agreed) for side in wrong)
                    side = wrong[0] if len(wrong) == 1 else "both"
                    return Fault(stretch.start, iteration, stage, side)
            agreed = value
            if stretch.done + stretch.count == self._iterations:
                self.ends[stretch.start] = value
        return None

    def _trace(self, side: str, bad: Stretch, agreed: int) -> tuple[int, str]:
        """Repeat everything on a new engine, since a fault may depend on all that came before."""
        from prp.trace import first_bad_pass

        engine = self._open(side)
        for stretch in self._stretches():
            if not stretch.done:
                x = engine.load(self._starts[stretch.start])
            if stretch == bad:
                break
            engine.square(x, stretch.count)
            _read(engine, x)
        iteration, stage = first_bad_pass(engine, x, agreed, bad.count) or (bad.count, "transient")
        return bad.done + iteration, stage

    def write_report(self, fault: Fault | None, folder: Path) -> Path:
        gpu: Any = self.engines["gpu"]
        device, p = gpu.device, self._plan.p
        command = (
            f"prp check {p} --iters {self._iterations} --length {format_length(self._plan.length)} "
            f"--device {device.uuid or device.pci or device.index}"
        )
        finding = "The mismatch did not happen again, which points to the hardware."
        if fault:
            finding = (
                f"Wrong side: {fault.wrong_side}\nStart: {fault.start}\n"
                f"First bad iteration: {fault.iteration}\nPass: {fault.stage}"
            )
        text = (
            f"prp {__version__}: the CPU and OpenCL disagree on M{p}\n\n{finding}\n"
            f"Reproduce with: {command}\n\n"
            f"System: {platform.platform()}, Python {platform.python_version()}\n"
            f"Device: {device.name}\nPlatform: {device.platform}\nDriver: {device.driver}\n"
            f"OpenCL engine: {gpu.info}\nCPU engine: {self.engines['cpu'].info}\n"
            f"Build options: {gpu.build.options}\n\nBuild log:\n{gpu.build.log.strip()}\n\n"
            f"Kernel source:\n{gpu.build.source}"
        )
        make_folder(folder)
        path = folder / f"prp-check-M{p}-{time.strftime('%Y%m%d-%H%M%S')}.txt"
        replace_file(path, [text.encode()])
        return path


def investigate(
    backend: Backend, plan: Plan, safe: bool, start: int, iterations: int, folder: Path
) -> Path:
    """Look into a mismatch that a running test met, and give the report."""
    comparison = Comparison(backend, plan, safe, {"the running test": start}, iterations)
    return comparison.write_report(comparison.first_fault(), folder)


def run_check(p: int, iterations: int, options: Options, folder: Path) -> CheckResult:
    p = require_odd(p)
    require_count(iterations, "--iters", 1, 2**63)
    if p < MIN_TRANSFORM_EXPONENT:
        raise InputError(
            f"M{p} is too small for a transform. Give {MIN_TRANSFORM_EXPONENT} or more."
        )
    if options.backend in ("cpu", "bigint"):
        raise InputError("`check` always runs both the CPU and OpenCL. Omit --backend.")
    backend = choose_backend(p, replace(options, backend="gpu"))
    # The first squarings of 3 are nearly all zeros, so a dense value follows.
    starts = {"3": 3, "dense": bigint.dense_value(p, seed=p)}
    comparison = Stop().watch(
        lambda: Comparison(backend, backend.plan, False, starts, iterations),
        f"compiling for {backend}",
    )
    info = comparison.engines["gpu"].info
    log.info("M%d: comparing the CPU with %s.", p, info)
    fault = comparison.first_fault()
    res64 = bigint.res64(comparison.ends["3"]) if "3" in comparison.ends else None
    result = CheckResult(p, iterations, not fault, res64, info.device, info.ring, info.length)
    if not fault:
        return result
    return replace(
        result,
        start=fault.start,
        first_bad_iteration=fault.iteration,
        stage=fault.stage,
        wrong_side=fault.wrong_side,
        report=str(comparison.write_report(fault, folder)),
    )
