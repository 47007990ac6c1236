"""The variants of one device, and engines for those that it and its compiler accept."""

import hashlib
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyopencl as cl

from prp.errors import DeviceError
from prp.gpu import program
from prp.gpu.device import Device, explaining_errors, find_device, list_devices
from prp.gpu.engine import GpuEngine
from prp.gpu.launches import GroupLimitError
from prp.gpu.probe import seconds_per_point
from prp.gpu.profile import profile
from prp.gpu.program import BuildError
from prp.gpu.source import Source, carry_source, product_sources
from prp.gpu.variant import Dialect, Variant, fitting_variants, other_settings
from prp.system.cache import cache_folder, source_digest
from prp.system.helper import Helper
from prp.system.processors import usable_cpus
from prp.transform.checksum import Checksum
from prp.transform.plan import Plan, odd_part
from prp.units import format_length

# In a finite field, an odd radix needs full products where a power of two needs none.
_ODD_FACTOR_COSTS = {1: 1.0, 3: 1.1, 5: 1.2, 9: 1.2}
# Each process that compiles takes memory on the host and on the card, so a core gets only one.
_FREE_CORES = threading.BoundedSemaphore(usable_cpus())

log = logging.getLogger(__name__)


def _compile(selector: str, text: Source, dialect: Dialect) -> None:
    """Runs in a helper process."""
    device = find_device(list_devices(), selector)
    try:
        with explaining_errors(device):
            program.build(cl.Context([device.handle]), device, text, dialect)
    except BuildError as error:
        raise DeviceError(str(error)) from None  # which can be sent to the parent


def _compile_in_helper(selector: str, dialect: Dialect, text: Source) -> None:
    with _FREE_CORES:
        Helper(partial(_compile, selector, text, dialect)).result()


class GpuFamily:
    profile = staticmethod(profile)

    def __init__(self, device: Device, dump: Path | str | None) -> None:
        self._device, self._dump_folder = device, dump
        self.hardware = str(device)
        self.kernels = source_digest("gpu/kernels/**/*.cl")
        # This file's presence records that the device's own dialect does not build.
        key = hashlib.sha256(f"{self.hardware} {self.kernels}".encode()).hexdigest()[:16]
        self._portable_only = cache_folder() / f"portable-only-{key}"
        self._limits = device.limits
        with suppress(OSError):
            if self._portable_only.exists():
                self._limits = replace(device.limits, dialect="portable")

    def plans(self, plan: Plan, least_length: int = 0) -> list[Plan]:
        longer = plan.longer()
        return [one for one in (plan, longer, longer and longer.longer()) if one]

    def estimate(self, plan: Plan) -> float:
        def per_point(dialect: Dialect) -> float:
            return sum(seconds_per_point(self._device, one, dialect) for one in plan.ring.fields)

        points = plan.length * (_ODD_FACTOR_COSTS[odd_part(plan.length)] if plan.ring.finite else 1)
        try:
            return points * per_point(self._limits.dialect)
        except BuildError:  # of inline assembly, perhaps
            return points * per_point("portable")

    def shapes(self, plan: Plan) -> list[Variant]:
        return fitting_variants(plan.length, plan.ring, self._limits, plan.right_angle)

    def settings(self, plan: Plan, shape: Variant) -> list[Variant]:
        return other_settings(shape)

    def compile_ahead(self, plan: Plan) -> None:
        """Fill the driver's own cache with a plan's default programs, each from its own process."""
        for variant in self.shapes(plan)[:1]:
            texts = [carry_source(plan, variant)[0], *product_sources(plan, variant)[:2]]
            compile_one = partial(_compile_in_helper, self._device.selector, variant.dialect)
            with ThreadPoolExecutor(len(texts)) as waiters:
                list(waiters.map(compile_one, texts))

    def open_variant(
        self, plan: Plan, variant: Variant, checksum: Checksum | None = None
    ) -> GpuEngine:
        prefix = f"{plan.modulus.file_name}-{plan.length}"
        try:
            engine = GpuEngine(plan, self._device, variant, checksum)
        except BuildError as error:
            program.dump(error, self._dump_folder, prefix)
            raise
        for build in engine.builds:
            program.dump(build, self._dump_folder, prefix)
        return engine

    def open_default(self, plan: Plan, safe: bool, checksum: Checksum | None = None) -> GpuEngine:
        limits, dialect_failed = self._limits, False
        if safe:
            limits = replace(limits, threads=min(limits.threads, 256), dialect="portable")
        while variants := fitting_variants(plan.length, plan.ring, limits, plan.right_angle):
            variant = replace(variants[0], carry="split") if safe else variants[0]
            try:
                engine = self.open_variant(plan, variant, checksum)
            except GroupLimitError as error:
                limits = replace(limits, threads=error.threads // 2)
            except BuildError:
                if limits.dialect == "portable":
                    raise
                log.warning("Inline assembly did not build on %s. Using plain C.", self._device)
                limits, dialect_failed = replace(limits, dialect="portable"), True
            else:
                if dialect_failed:
                    with suppress(OSError):
                        self._portable_only.parent.mkdir(parents=True, exist_ok=True)
                        self._portable_only.touch()
                return engine
        raise DeviceError(
            f"No transform of length {format_length(plan.length)} fits {self._device}, with "
            f"{limits.threads} threads and {limits.local_bytes} bytes of local memory to a "
            "work-group. Use --backend cpu."
        )
