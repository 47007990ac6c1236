"""The lengths and the variants of the CPU engine on this machine."""

from dataclasses import replace
from functools import partial

import llvmlite.binding as llvm

from prp.cpu.engine import CpuEngine
from prp.cpu.profile import profile
from prp.cpu.simd import widest_lanes
from prp.cpu.variant import (
    Processor,
    Variant,
    carries_per_point,
    estimated_cost,
    fitting_variants,
    with_threads,
)
from prp.system.cache import source_digest
from prp.system.processors import cache_bytes, usable_cores, usable_cpus
from prp.transform.checksum import Checksum
from prp.transform.plan import Plan, nearby_plans

_WORDS_PER_THREAD = 32 * 1024  # with fewer, threads mostly wait for each other
_FIELD_COSTS = {"fp64": 1, "fp32": 1, "m31": 4, "m61": 9}


class CpuFamily:
    profile = staticmethod(profile)

    def __init__(self, threads: int | None) -> None:
        self._threads, self._cpus, self._cores = threads, usable_cpus(), usable_cores()
        self._processor = Processor(widest_lanes(), cache_bytes())
        forced = f", --threads {threads}" if threads else ""
        parts = f"{self._cpus} CPUs, {self._processor.lanes} lanes{forced}"
        self.hardware = f"{llvm.get_host_cpu_name()} ({parts})"
        self.kernels = source_digest("cpu/**/*.py")

    def _threads_for(self, plan: Plan) -> int:
        return self._threads or max(1, min(self._cores, plan.length // _WORDS_PER_THREAD))

    def plans(self, plan: Plan, least_length: int = 0) -> list[Plan]:
        """A length a little longer than the shortest may have cheaper radices."""
        cost = partial(estimated_cost, processor=self._processor, threads=self._threads_for(plan))
        return sorted(nearby_plans(plan, least_length), key=cost)

    def estimate(self, plan: Plan) -> float:
        return plan.length * sum(_FIELD_COSTS[field.name] for field in plan.ring.fields)

    def shapes(self, plan: Plan) -> list[Variant]:
        return fitting_variants(plan, self._processor, self._threads_for(plan))

    def settings(self, plan: Plan, shape: Variant) -> list[Variant]:
        counts = {1, 2, shape.threads // 2, self._cores * 3 // 4, self._cores, self._cpus}
        usable = [] if self._threads else sorted(n for n in counts if 0 < n <= self._cpus)
        allowed = range(carries_per_point(plan), shape.shape.run_length + 1)
        groups = [n for n in (shape.group // 2, 2 * shape.group) if n in allowed]
        return [
            *(with_threads(plan, self._processor, shape.shape, count) for count in usable[::-1]),
            *(replace(shape, group=group) for group in groups),
        ]

    def open_variant(
        self, plan: Plan, variant: Variant, checksum: Checksum | None = None
    ) -> CpuEngine:
        return CpuEngine(plan, variant, checksum)

    def open_default(self, plan: Plan, safe: bool, checksum: Checksum | None = None) -> CpuEngine:
        return CpuEngine(plan, replace(self.shapes(plan)[0], fused=not safe), checksum)
