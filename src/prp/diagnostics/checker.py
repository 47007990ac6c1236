"""Run the CPU oracle and OpenCL side by side, and find out where and why they differ."""

import logging
import platform
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from prp.backends import Backend, Options, choose_backend
from prp.diagnostics.trace import buffers_differ, first_bad_pass
from prp.engine import Engine, Reg
from prp.errors import InputError, RoundoffError
from prp.modulus import res64, with_odd_exponent
from prp.system.disk import make_folder, replace_file
from prp.system.stopping import Stop
from prp.transform.passes import Pass, TransformEngine
from prp.transform.plan import MIN_TRANSFORM_EXPONENT, Plan, choose_plan, lengths
from prp.transform.rings import RINGS
from prp.transform.rings.base import Ring
from prp.transform.rings.modular import Modular
from prp.units import format_length, require_count
from prp.version import __version__

_STRIDE = 20  # iterations between comparisons; a mismatch is then traced pass by pass

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CheckResult:
    """`res64` is that of 3^(2^iterations). `start` to `report` describe a mismatch."""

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
    cpu_ring: str = ""
    bitwise: bool = False  # whether the buffers were compared after each pass, too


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


def _share_a_field(a: Ring, b: Ring) -> bool:
    both_exact = isinstance(a, Modular) and isinstance(b, Modular)
    return both_exact and bool(set(a.part_types) & set(b.part_types))


def _plans(backend: Backend, against: Ring) -> tuple[Plan, Plan]:
    """Give OpenCL's plan and the CPU's. Rings that share a field get a length that both have."""
    plan = backend.plan
    if against == plan.ring:
        return plan, plan
    other = choose_plan(plan.modulus, None, against)
    if _share_a_field(plan.ring, against):
        both = sorted(set(lengths(plan.ring)) & set(lengths(against)))
        length = next(n for n in both if n >= max(plan.length, other.length))
        if length == plan.length or backend.options.length is None:
            return replace(plan, length=length), replace(other, length=length)
    return plan, other


class Comparison:
    def __init__(
        self,
        backend: Backend,
        plan: Plan,
        safe: bool,
        starts: dict[str, int],
        iterations: int,
        cpu_plan: Plan | None = None,
    ) -> None:
        self._backends = {"gpu": backend, "cpu": backend.on_cpu()}
        self._plan, self._safe, self._starts, self._iterations = plan, safe, starts, iterations
        self._cpu_plan = cpu_plan or plan
        self.bitwise = plan.length == self._cpu_plan.length and _share_a_field(
            plan.ring, self._cpu_plan.ring
        )
        self.engines = {"gpu": self._open("gpu")}
        self.engines["cpu"] = self._open("cpu")
        self.ends: dict[str, int] = {}

    def _open(self, side: str) -> TransformEngine[Any, Any]:
        backend, plan = self._backends[side], self._plan if side == "gpu" else self._cpu_plan
        if side == "cpu" and self.bitwise:
            height, family = len(self.engines["gpu"].row_order.pair_of), backend.family()
            shape = next(shape for shape in family.shapes(plan) if shape.height == height)
            return family.open_variant(plan, shape)
        return backend.open_transform(plan, self._safe)

    def _stretches(self) -> Iterator[Stretch]:
        for start in self._starts:
            done = 0
            while done < self._iterations:
                count = min(_STRIDE if done else 2, self._iterations - done)
                yield Stretch(start, done, count)
                done += count

    def _truth(self, value: int, count: int) -> int:
        for _ in range(count):
            value = self._plan.modulus.square(value)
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
        return self._first_differing_buffers() if self.bitwise else None

    def _first_differing_buffers(self) -> Fault | None:
        """Go from the last start again, one pass at a time."""
        *_, (start, value) = self._starts.items()
        engines = list(self.engines.values())
        for iteration in range(1, self._iterations + 1):
            registers = [engine.load(value) for engine in engines]
            stage = buffers_differ(engines, registers)
            for engine, x in zip(engines, registers, strict=True):
                engine.run([Pass.CARRY], x)
            first, second = map(_read, engines, registers)
            if stage or first is None or first != second:
                sides = self.engines.items()
                wrong = [side for side, e in sides if first_bad_pass(e, e.load(value), value, 1)]
                side = wrong[0] if len(wrong) == 1 else "both"
                return Fault(start, iteration, stage or "carry" if wrong else "transient", side)
            value = first
        return None

    def _trace(self, side: str, bad: Stretch, agreed: int) -> tuple[int, str]:
        """Repeat everything on a new engine, since a fault may depend on all that came before."""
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
        device, p = gpu.device, self._plan.modulus.exponent
        command = (
            f"prp check {p} --iters {self._iterations} --length {format_length(self._plan.length)} "
            f"--ring {self._plan.ring.name} --against {self._cpu_plan.ring.name} "
            f"--device {device.selector}"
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
        )
        for build in gpu.builds:
            text += (
                f"\nProgram: {build.source.name}\nBuild options: {build.options}\n\n"
                f"Build log:\n{build.log.strip()}\n\nKernel source:\n{build.source.text}"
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


def run_check(
    p: int, iterations: int, options: Options, folder: Path, against: str | None = None
) -> CheckResult:
    modulus = with_odd_exponent(p)
    require_count(iterations, "--iters", 1, 2**63)
    if p < MIN_TRANSFORM_EXPONENT:
        raise InputError(
            f"M{p} is too small for a transform. Give {MIN_TRANSFORM_EXPONENT} or more."
        )
    if options.backend in ("cpu", "bigint"):
        raise InputError("`check` always runs both the CPU and OpenCL. Omit --backend.")
    if against not in (None, *RINGS):
        raise InputError(f"There is no ring {against!r}. Choose from {', '.join(RINGS)}.")
    backend = choose_backend(modulus, replace(options, backend="gpu"))
    plan, cpu_plan = _plans(backend, RINGS[against] if against else backend.plan.ring)
    # The first squarings of 3 are nearly all zeros, so a dense value follows.
    starts = {"3": 3, "dense": modulus.dense_residue(seed=p)}
    comparison = Stop().watch(
        lambda: Comparison(backend, plan, False, starts, iterations, cpu_plan),
        f"compiling for {backend}",
    )
    info = comparison.engines["gpu"].info
    log.info("M%d: comparing the CPU with %s.", p, info)
    fault = comparison.first_fault()
    last = res64(comparison.ends["3"]) if "3" in comparison.ends else None
    result = CheckResult(p, iterations, not fault, last, info.device, info.ring, info.length)
    result = replace(result, cpu_ring=cpu_plan.ring.name, bitwise=comparison.bitwise)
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
