"""The text file that describes a mismatch, with all that is needed to look into it elsewhere."""

import platform
import time
from pathlib import Path

from prp.backends import Backend
from prp.diagnostics.comparison import Fault
from prp.engine import Engine
from prp.system.disk import make_folder, replace_file
from prp.units import format_length
from prp.version import __version__


def _finding(fault: Fault | None) -> list[str]:
    if fault is None:
        return ["The mismatch did not happen again, which points to the hardware."]
    return [
        f"Wrong side: {fault.wrong_side}",
        f"Operation: {fault.operation}",
        f"Start: {fault.start}",
        f"First bad iteration: {fault.iteration}",
        f"Pass: {fault.stage}",
    ]


def write_report(
    backend: Backend,
    tested: Engine,
    reference: Engine,
    fault: Fault | None,
    flags: str,
    folder: Path,
) -> Path:
    """`flags` are those that `prp check` needs, beyond the tested engine's own, to do the same."""
    modulus, device, plan = tested.modulus, backend.device, backend.plan
    hardware = f"--device {device.selector}" if device else f"--backend {backend.name}"
    transform = f"--ring {plan.ring.name} --length {format_length(plan.length)}"
    lines = [
        f"prp {__version__}: two engines disagree on {modulus}",
        "",
        *_finding(fault),
        f"Reproduce with: prp check {modulus.argument} {hardware} {transform} {flags}",
        "",
        f"System: {platform.platform()}, Python {platform.python_version()}",
        f"Tested: {tested.info}",
        f"Compared with: {reference.info}",
    ]
    if device:
        lines += [f"Platform: {device.platform}", f"Driver: {device.driver}"]
    for build in getattr(getattr(tested, "inner", tested), "builds", []):
        lines += ["", f"Program: {build.source.name}", f"Build options: {build.options}"]
        lines += ["", "Build log:", build.log.strip(), "", "Kernel source:", build.source.text]
    make_folder(folder)
    path = folder / f"prp-check-{modulus.file_name}-{time.strftime('%Y%m%d-%H%M%S')}.txt"
    replace_file(path, ["\n".join([*lines, ""]).encode()])
    return path
