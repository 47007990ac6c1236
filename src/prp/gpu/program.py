"""Assemble and build the kernels for one plan and variant."""

import warnings
from dataclasses import dataclass
from importlib import resources
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from prp import tables
from prp.errors import DeviceError
from prp.gpu.device import Device
from prp.gpu.layout import fixed_phases
from prp.gpu.variant import MAX_RADIX, Lines, Variant
from prp.plan import Plan

_KERNEL_FILES = ("butterfly.cl", "fft.cl", "matrix.cl", "product.cl", "digits.cl", "carry.cl")


class BuildError(DeviceError):
    def __init__(self, device: Device, source: str, log: str) -> None:
        super().__init__(
            f"The kernels did not build on {device}. Update the driver, or use --backend cpu. "
            f"The compiler said:\n{log[:4000]}"
        )
        self.source, self.log = source, log


@dataclass(frozen=True)
class Build:
    program: cl.Program
    source: str
    options: str
    log: str


def read_kernel_file(name: str) -> str:
    return (resources.files("prp.gpu") / "kernels" / name).read_text("utf-8")


def _initialiser(values: NDArray[Any]) -> str:
    return repr(values.tolist()).replace("[", "{").replace("]", "}")


def _line_constants(prefix: str, lines: Lines) -> dict[str, object]:
    return {
        f"{prefix}_RADICES": ", ".join(map(str, (*lines.radices, 1, 1)[:4])),
        f"{prefix}_STAGES": len(lines.radices),
        f"{prefix}_THREADS": lines.threads,
        f"{prefix}_POINTS": lines.thread_points,
        f"{prefix}_PIECES": lines.pieces,
        f"{prefix}_PLANE": lines.plane,
    }


def _constants(plan: Plan, variant: Variant) -> dict[str, object]:
    radix = variant.columns.radices[0]
    steps = tables.weights(plan, np.arange(radix) * (plan.length // radix))
    unit_roots = np.zeros((MAX_RADIX + 1, MAX_RADIX), np.complex128)
    for order in range(1, MAX_RADIX + 1):
        unit_roots[order, :order] = tables.roots(order, np.arange(order))
    return {
        "SMALL_BITS": plan.small_bits,
        # Half-way between two true phases, so that their rounding cannot matter.
        "BIG_PHASE": f"{max(0, ((2 * plan.big_words - 1) << 31) // plan.length)}u",
        "HEIGHT": variant.height,
        "WIDTH": variant.width,
        "LINE_WIDTH": variant.rows.length,
        "INTERLEAVE": variant.interleave,
        "RELAY": int(variant.carry == "relay"),
        "COLUMN_RADIX": radix,
        **_line_constants("COLUMN", variant.columns),
        **_line_constants("ROW", variant.rows),
        "MIDDLE_RADIX": variant.middle_radix,
        "MIDDLE_THREADS": variant.middle_threads,
        "MAX_RADIX": MAX_RADIX,
        "STEP_PHASE_VALUES": _initialiser(fixed_phases(steps, plan)),
        "STEP_WEIGHT_VALUES": _initialiser(np.array([steps.forward, steps.inverse])),
        "UNIT_ROOT_VALUES": _initialiser(np.stack([unit_roots.real, unit_roots.imag], -1)),
    }


def _struct(layout: np.dtype[np.void]) -> str:
    types = {"c": "Elem", "f": "Part", "u": "uint"}
    fields = (
        f"    {types[layout[name].base.kind]} {name}[{layout[name].shape[0]}];\n"
        for name in layout.names or ()
    )
    return f"typedef struct {{\n{''.join(fields)}}} Tables;"


def assemble(plan: Plan, variant: Variant, layout: np.dtype[np.void]) -> str:
    """Join constants, a ring, a dialect and the kernels. `#line` marks keep build logs useful."""

    def marked(*names: str) -> list[str]:
        return [f'#line 1 "{name}"\n{read_kernel_file(name)}' for name in names]

    parts = [f"#define {name} {value}" for name, value in _constants(plan, variant).items()]
    parts += marked("prelude.cl", "rings/fp64.cl", f"dialects/{variant.dialect}.cl")
    return "\n".join([*parts, _struct(layout), *marked(*_KERNEL_FILES)])


def build(context: cl.Context, device: Device, variant: Variant, source: str) -> Build:
    options = "-cl-std=CL1.2"
    if variant.dialect == "nvidia":
        # 128 registers keep 512 threads on each unit, so one group computes while another loads.
        options += " -cl-nv-maxrregcount=128 -cl-nv-verbose"
    program = cl.Program(context, source)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            program.build(options)
    except cl.Error as error:
        raise BuildError(device, source, str(error).strip()) from error
    log = program.get_build_info(device.handle, cl.program_build_info.LOG)
    return Build(program, source, options, log)
