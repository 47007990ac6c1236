"""The variants of the CPU engine."""

from dataclasses import replace

import llvmlite.binding as llvm

from prp.cpu.engine import CpuEngine, Variant
from prp.cpu.layout import heights
from prp.cpu.profile import profile
from prp.cpu.simd import LANES
from prp.system.cache import source_digest
from prp.system.processors import usable_cores, usable_cpus
from prp.transform.plan import Plan

_WORDS_PER_THREAD = 32 * 1024  # with fewer, threads mostly wait for each other


class CpuFamily:
    profile = staticmethod(profile)

    def __init__(self, threads: int | None) -> None:
        self._threads, self._cpus = threads, usable_cpus()
        self._cores = usable_cores()
        forced = f", --threads {threads}" if threads else ""
        self.hardware = f"{llvm.get_host_cpu_name()} ({self._cpus} CPUs, {LANES} lanes{forced})"
        self.kernels = source_digest("cpu/**/*.py")

    def shapes(self, plan: Plan) -> list[Variant]:
        threads = self._threads or max(1, min(self._cores, plan.length // _WORDS_PER_THREAD))
        return [Variant(h, plan.length // 2 // h, threads) for h in heights(plan.length)]

    def settings(self, plan: Plan, shape: Variant) -> list[Variant]:
        counts = {1, 2, shape.threads // 2, self._cores * 3 // 4, self._cores, self._cpus}
        usable = [] if self._threads else sorted(n for n in counts if 0 < n <= self._cpus)
        return [replace(shape, threads=threads) for threads in reversed(usable)]

    def open_variant(self, plan: Plan, variant: Variant) -> CpuEngine:
        return CpuEngine(plan, variant)

    def open_default(self, plan: Plan, safe: bool) -> CpuEngine:
        return CpuEngine(plan, replace(self.shapes(plan)[0], fused=not safe))
