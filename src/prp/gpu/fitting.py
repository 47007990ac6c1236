"""Open an engine with a variant that this device and its compiler accept."""

import hashlib
import logging
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from prp.errors import DeviceError
from prp.files.atomic import make_folder, replace_file
from prp.files.cache import cache_folder
from prp.gpu.device import Device
from prp.gpu.engine import GpuEngine
from prp.gpu.program import BuildError
from prp.gpu.variant import fitting_variants
from prp.plan import Plan, format_length
from prp.version import __version__

log = logging.getLogger(__name__)


def _dialect_marker(device: Device) -> Path:
    """This file's presence records that the device's own dialect does not build."""
    key = hashlib.sha256(f"{device} {__version__}".encode()).hexdigest()[:16]
    return cache_folder() / f"portable-only-{key}"


def open_fitted(plan: Plan, device: Device, safe: bool, dump: Path | None) -> GpuEngine:
    limits, marker = device.limits, _dialect_marker(device)
    with suppress(OSError):
        safe_dialect = safe or marker.exists()
        limits = replace(limits, dialect="portable") if safe_dialect else limits
    if safe:
        limits = replace(limits, threads=min(limits.threads, 256))
    dialect_failed = False
    while variants := fitting_variants(plan.length, limits):
        variant = replace(variants[0], carry="split") if safe else variants[0]
        try:
            engine = GpuEngine(plan, device, variant)
        except BuildError as error:
            _dump(dump, plan, {"cl": error.source.encode(), "log": error.log.encode()})
            if limits.dialect == "portable":
                raise
            log.warning("The %s dialect did not build on %s: using plain C.", limits.dialect, device)
            limits, dialect_failed = replace(limits, dialect="portable"), True
            continue
        if too_many := engine.group_limit_exceeded():
            limits = replace(limits, threads=too_many // 2)
            continue
        if dialect_failed:
            with suppress(OSError):
                marker.parent.mkdir(parents=True, exist_ok=True)
                marker.touch()
        build = engine.build
        if dump:
            texts = {"cl": build.source.encode(), "log": build.log.encode()}
            _dump(dump, plan, {**texts, "bin": build.program.binaries[0]})
        return engine
    raise DeviceError(
        f"No transform of length {format_length(plan.length)} fits {device}, with {limits.threads} "
        f"threads and {limits.local_bytes} bytes of local memory to a group. Use --backend cpu."
    )


def _dump(folder: Path | None, plan: Plan, contents: dict[str, bytes]) -> None:
    if folder:
        make_folder(folder)
        for suffix, content in contents.items():
            replace_file(folder / f"M{plan.p}-{plan.length}.{suffix}", [content])
