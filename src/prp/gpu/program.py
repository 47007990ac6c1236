"""Assemble and build the kernels: a program for the carry pass, and others for the product."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from importlib import resources
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from prp.errors import DeviceError
from prp.gpu.device import Device
from prp.gpu.layout import Member, column_tables, fixed_phases, row_tables
from prp.gpu.variant import MAX_RADIX, Dialect, Lines, Variant
from prp.transform import tables
from prp.transform.plan import Plan
from prp.transform.rings.base import Points, Ring
from prp.transform.tables import RowOrder

# On NVIDIA this keeps 512 threads on each unit, so one group computes while another loads.
_REGISTERS = 128
# A ring's file names these even in a program that has no digits, or no matrix.
_DEFAULTS: dict[str, object] = {"SMALL_BITS": 16, "MATRIX_POINTS": 0, "FIRST_POINT": 0}
STRAIN_SLOTS = 256  # see strain.cl


@dataclass(frozen=True)
class Source:
    name: str
    ring: Ring
    text: str
    tables: dict[str, Member]
    registers: int = _REGISTERS


class BuildError(DeviceError):
    def __init__(self, device: Device, source: Source, log: str) -> None:
        super().__init__(
            f"The kernels did not build on {device}. Update the driver, or use --backend cpu. "
            f"The compiler said:\n{log[:4000]}"
        )
        self.source, self.log = source, log


@dataclass(frozen=True)
class Build:
    program: cl.Program
    source: Source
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


def _shape_constants(
    prefix: str, lines: Lines, ring: Ring, variant: Variant, order: RowOrder
) -> dict[str, object]:
    radix = lines.radices[0]
    odd_primes = [q for q in (3, 5, 7, 11, 13) if radix % q == 0]
    return {
        "EXACT": int(ring.exact),
        "HEIGHT": variant.height,
        "WIDTH": variant.width,
        "PAIRS": order.pairs,
        "LINE_WIDTH": variant.rows.length,
        "INTERLEAVE": variant.interleave,
        f"{prefix}_RADICES": ", ".join(map(str, (*lines.radices, 1, 1)[:4])),
        f"{prefix}_STAGES": len(lines.radices),
        f"{prefix}_THREADS": lines.threads,
        f"{prefix}_POINTS": lines.thread_points,
        f"{prefix}_PIECE_BYTES": lines.piece_bytes,
        f"{prefix}_PLANE": lines.plane,
        "MAX_RADIX": MAX_RADIX,
        "STRAIN_SLOTS": STRAIN_SLOTS,
        "UNIT_ROOT_VALUES": _by_order(
            ring, lambda n: ring.roots(n, np.arange(n)), {9, 16} & {16, radix}
        ),
        "ROOT_HALF_VALUES": _by_order(ring, ring.half_sums_and_gaps, odd_primes),
    }


def _struct(members: dict[str, Member]) -> str:
    sizes = {name: "".join(f"[{size}]" for size in one.shape) for name, one in members.items()}
    lines = (f"    {one.c_type} {name}{sizes[name]};\n" for name, one in members.items())
    return f"typedef struct {{\n{''.join(lines)}}} Tables;"


def _marked(*names: str) -> list[str]:
    """`#line` marks keep build logs useful."""
    return [f'#line 1 "{name}"\n{read_kernel_file(name)}' for name in names]


def _opening(ring: Ring, dialect: Dialect, constants: dict[str, object]) -> list[str]:
    fields = [f"fields/{field.name}.cl" for field in ring.fields if ring.exact]
    plain = ["rings/plain.cl"] * (len(ring.fields) == 1)
    own = [
        f"rings/{ring.name}.cl",
        *plain,
        "rings/modular.cl" if ring.exact else "rings/floating.cl",
    ]
    defines = [f"#define {name} {value}" for name, value in (_DEFAULTS | constants).items()]
    return [*defines, *_marked("prelude.cl", f"dialects/{dialect}.cl", *fields, *own)]


def _transforming(
    ring: Ring, dialect: Dialect, constants: dict[str, object], members: dict[str, Member]
) -> list[str]:
    shared = _marked("butterfly.cl", "fft.cl", "matrix.cl", "strain.cl")
    return [*_opening(ring, dialect, constants), _struct(members), *shared]


def carry_source(plan: Plan, variant: Variant, order: RowOrder) -> Source:
    ring, radix = plan.ring, variant.columns.radices[0]
    steps = tables.weights(plan, np.arange(radix) * (plan.length // radix))
    constants = _shape_constants("COLUMN", variant.columns, ring, variant, order) | {
        "LONG_SUMS": int(len(ring.fields) > 1),
        "Digits": "long2" if ring.digit_type == np.int64 else "int2",
        "SMALL_BITS": plan.small_bits,
        # Half-way between two true phases, so that their rounding cannot matter.
        "BIG_PHASE": f"{max(0, ((2 * plan.big_words - 1) << 31) // plan.length)}u",
        "IRREGULAR_PAIRS": int(len(order.own_partners) > 2),
        "MATRIX_POINTS": variant.matrix_points(order.pairs),
        "RELAY": int(variant.carry == "relay"),
        "COLUMN_RADIX": radix,
        "STEP_PHASE_VALUES": _initialiser("uint", fixed_phases(steps, plan)[:, None]),
        "STEP_WEIGHT_VALUES": _initialiser("Weight", np.array([steps.forward, steps.inverse])),
    }
    members = column_tables(plan, variant, order)
    parts = _transforming(ring, variant.dialect, constants, members)
    return Source("carry", ring, "\n".join(parts + _marked("digits.cl", "carry.cl")), members)


def product_sources(ring: Ring, variant: Variant, order: RowOrder) -> Iterator[Source]:
    """Give one for each field. With narrower points, more threads fit on a unit."""
    offset = 0
    for field in ring.fields:
        constants = _shape_constants("ROW", variant.rows, field, variant, order) | {
            "FIRST_POINT": offset // field.point_bytes,
            "QUARTER": _initialiser("Part", field.roots(1, 0, divisor=4)[0]),
            "MIDDLE_RADIX": variant.middle_radix,
            "MIDDLE_THREADS": variant.middle_threads,
        }
        members = row_tables(field, variant, order)
        parts = _transforming(field, variant.dialect, constants, members) + _marked("product.cl")
        few_points = field.exact and variant.rows.thread_points <= 8
        registers = _REGISTERS // 2 if few_points else _REGISTERS
        yield Source(f"product-{field.name}", field, "\n".join(parts), members, registers)
        offset += variant.matrix_points(order.pairs) * field.point_bytes


def probe_source(ring: Ring, dialect: Dialect) -> Source:
    return Source("probe", ring, "\n".join(_opening(ring, dialect, {}) + _marked("probe.cl")), {})


def build(context: cl.Context, device: Device, source: Source, dialect: Dialect) -> Build:
    options = "-cl-std=CL1.2"
    if dialect == "nvidia":
        options += f" -cl-nv-maxrregcount={source.registers} -cl-nv-verbose"
    program = cl.Program(context, source.text)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            program.build(options)
    except cl.Error as error:
        raise BuildError(device, source, str(error).strip()) from error
    log = program.get_build_info(device.handle, cl.program_build_info.LOG)
    return Build(program, source, options, log)
