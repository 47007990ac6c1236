"""Assemble and build the kernels for one plan and variant."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import resources
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from prp import tables
from prp.errors import DeviceError
from prp.gpu.device import Device
from prp.gpu.layout import Field, fixed_phases
from prp.gpu.variant import MAX_RADIX, Dialect, Lines, Variant
from prp.plan import Plan
from prp.rings.base import Points, Ring
from prp.rings.modular import Modular
from prp.tables import RowOrder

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


def _initialiser(c_type: str, values: NDArray[Any]) -> str:
    """The last axis is within the C type."""
    if values.ndim > 1:
        return "{" + ", ".join(_initialiser(c_type, row) for row in values) + "}"
    suffix = {"float64": "", "float32": "f"}.get(values.dtype.name, "u")
    return f"({c_type})({', '.join(f'{number!r}{suffix}' for number in values.tolist())})"


def _by_order(ring: Ring, table: Callable[[int], Points], orders: Iterable[int]) -> str:
    """Give [order][power][part], with zeros for the orders that are not in use."""
    rows = {order: _initialiser("Part", table(order)) for order in orders}
    unused = _initialiser("Part", 0 * ring.roots(1, [0]))
    return "{" + ", ".join(rows.get(order, unused) for order in range(MAX_RADIX + 1)) + "}"


def _line_constants(prefix: str, lines: Lines) -> dict[str, object]:
    return {
        f"{prefix}_RADICES": ", ".join(map(str, (*lines.radices, 1, 1)[:4])),
        f"{prefix}_STAGES": len(lines.radices),
        f"{prefix}_THREADS": lines.threads,
        f"{prefix}_POINTS": lines.thread_points,
        f"{prefix}_PIECE_BYTES": lines.piece_bytes,
        f"{prefix}_PLANE": lines.plane,
    }


def _constants(plan: Plan, variant: Variant, order: RowOrder) -> dict[str, object]:
    radix = variant.columns.radices[0]
    steps = tables.weights(plan, np.arange(radix) * (plan.length // radix))
    ring, odd_primes = plan.ring, [q for q in (3, 5, 7, 11, 13) if radix % q == 0]
    return {
        "EXACT": int(ring.exact),
        "LONG_SUMS": int(len(ring.part_types) > 1),
        "Digits": "long2" if ring.digit_type == np.int64 else "int2",
        "QUARTER": _initialiser("Part", ring.roots(1, 0, divisor=4)[0]),
        "SMALL_BITS": plan.small_bits,
        # Half-way between two true phases, so that their rounding cannot matter.
        "BIG_PHASE": f"{max(0, ((2 * plan.big_words - 1) << 31) // plan.length)}u",
        "HEIGHT": variant.height,
        "PAIRS": order.pairs,
        "IRREGULAR_PAIRS": int(len(order.own_partners) > 2),
        "MATRIX_POINTS": variant.matrix_points(order.pairs),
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
        "STEP_PHASE_VALUES": _initialiser("uint", fixed_phases(steps, plan)[:, None]),
        "STEP_WEIGHT_VALUES": _initialiser("Weight", np.array([steps.forward, steps.inverse])),
        "UNIT_ROOT_VALUES": _by_order(
            ring, lambda n: ring.roots(n, np.arange(n)), {9, 16} & {16, radix}
        ),
        "ROOT_HALF_VALUES": _by_order(ring, ring.half_sums_and_gaps, odd_primes),
    }


def _struct(fields: dict[str, Field]) -> str:
    sizes = {name: "".join(f"[{size}]" for size in field.shape) for name, field in fields.items()}
    lines = (f"    {field.c_type} {name}{sizes[name]};\n" for name, field in fields.items())
    return f"typedef struct {{\n{''.join(lines)}}} Tables;"


def _marked(*names: str) -> list[str]:
    """`#line` marks keep build logs useful."""
    return [f'#line 1 "{name}"\n{read_kernel_file(name)}' for name in names]


def _opening(ring: Ring, dialect: Dialect, constants: dict[str, object]) -> list[str]:
    fields = [f"fields/m{e}.cl" for e in ring.exponents] if isinstance(ring, Modular) else []
    plain = ["rings/plain.cl"] * (len(ring.part_types) == 1)
    own = [
        f"rings/{ring.name}.cl",
        *plain,
        "rings/modular.cl" if ring.exact else "rings/floating.cl",
    ]
    defines = [f"#define {name} {value}" for name, value in constants.items()]
    return [*defines, *_marked("prelude.cl", f"dialects/{dialect}.cl", *fields, *own)]


def assemble(plan: Plan, variant: Variant, order: RowOrder, fields: dict[str, Field]) -> str:
    """Join constants, a dialect, a ring and the kernels."""
    parts = _opening(plan.ring, variant.dialect, _constants(plan, variant, order))
    return "\n".join([*parts, _struct(fields), *_marked(*_KERNEL_FILES)])


def assemble_probe(ring: Ring, dialect: Dialect) -> str:
    return "\n".join(
        [*_opening(ring, dialect, {"SMALL_BITS": 16, "MATRIX_POINTS": 0}), *_marked("probe.cl")]
    )


def build(context: cl.Context, device: Device, source: str, dialect: Dialect) -> Build:
    options = "-cl-std=CL1.2"
    if dialect == "nvidia":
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
