"""Assemble the kernels' source: the programs of the two passes, and one for stage 2."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import resources
from typing import Any

import numpy as np
from numpy.typing import NDArray

from prp.gpu import layout
from prp.gpu.layout import Member
from prp.gpu.variant import MAX_RADIX, Dialect, Lines, Variant
from prp.transform import tables
from prp.transform.checksum import Checksum
from prp.transform.fields import M61, Field, Points
from prp.transform.plan import Plan
from prp.transform.rings import Ring

STRAIN_SLOTS = 256  # see strain.cl
_BITS_FOR_QUICK_TWIDDLES = 0.1  # that a word must have to spare; see `apply_twiddles`

_ONCE = "// ONCE FOR ALL FIELDS"  # a line that parts a file in two: see prelude.cl

Constants = dict[str, object]

# The name in the definition of a function, of a type or of a constant.
_DEFINITION = re.compile(
    r"^(?:INLINE [^(]*?(\w+)\(|typedef .*?(\w+);$|constant \w+ (\w+))", re.MULTILINE
)


@dataclass(frozen=True)
class Source:
    name: str
    text: str
    registers: int  # the most that a thread may have, where the compiler can be told


def read_kernel_file(name: str) -> str:
    return (resources.files("prp.gpu") / "kernels" / name).read_text("utf-8")


def kernel_files(*names: str) -> str:
    """Give each file, up to any `_ONCE`. `#line` marks keep build logs useful."""
    return "".join(f'#line 1 "{name}"\n{read_kernel_file(name).split(_ONCE)[0]}' for name in names)


def _part_for_all_fields(name: str) -> str:
    for_each_field, rest = read_kernel_file(name).split(_ONCE)
    return f'#line {len(for_each_field.splitlines()) + 1} "{name}"{rest}'


def defines(constants: Constants) -> str:
    return "".join(f"#define {name} {value}\n" for name, value in constants.items())


def _arithmetic(field: Field) -> str:
    return kernel_files(
        f"fields/{field.name}.cl", f"fields/{'modular' if field.exact else 'floating'}.cl"
    )


def _for_field(field: Field, text: str, constants: Constants, members: Iterable[str]) -> str:
    """Add the field's name to all that the text defines, and to the tables that it reads."""
    names = ["".join(groups) for groups in _DEFINITION.findall(text)] + list(members)
    macros = constants | {name: f"{name}_{field.name}" for name in names}
    return defines(macros) + text + "".join(f"#undef {name}\n" for name in macros)


def _initialiser(c_type: str, values: NDArray[Any]) -> str:
    """The last axis is within the C type."""
    if values.ndim > 1:
        return "{" + ", ".join(_initialiser(c_type, row) for row in values) + "}"
    suffix = {"float32": "f", "uint32": "u"}.get(values.dtype.name, "")
    return f"({c_type})({', '.join(f'{number!r}{suffix}' for number in values.tolist())})"


def _factors_by_order(field: Field, table: Callable[[int], Points], orders: Iterable[int]) -> str:
    """Give [order][power][part], with zeros for the orders that are not in use."""
    rows = [table(n) if n in orders else 0 * field.roots(1, [0]) for n in range(MAX_RADIX + 1)]
    return "{" + ", ".join(_initialiser("Factor", layout.as_factors(field, r)) for r in rows) + "}"


def _field_constants(plan: Plan, field: Field, variant: Variant, lines: Lines) -> Constants:
    odd_primes = [q for q in (3, 5, 7, 11, 13) if 3 * lines.length % q == 0]  # across.cl needs 3
    root_orders = (3, 9, 16) if 9 in lines.radices else (3, 16)
    many_long_points = field == M61 and (lines.paired or lines.thread_points > 8)
    return {
        "EXACT": int(field.exact),
        "CRAMPED": int(many_long_points or variant.dialect == "amd"),
        "MULTIPLIED_TWIDDLES": int(not field.exact and plan.spare_bits > _BITS_FOR_QUICK_TWIDDLES),
        "OWN_INVERSES": int(layout.has_own_inverses(field, variant)),
        "FIRST_BYTE": layout.first_byte(plan, field, variant),
        "UNIT_ROOT_VALUES": _factors_by_order(
            field, lambda n: field.roots(n, np.arange(n)), root_orders
        ),
        "ROOT_HALF_VALUES": _factors_by_order(field, field.half_sums_and_gaps, odd_primes),
    }


def dialect_files(dialect: Dialect) -> list[str]:
    """Name the files that every program begins with."""
    dialects = [dialect] if dialect == "nvidia" else [dialect, "plain"]
    return ["prelude.cl", *(f"dialects/{name}.cl" for name in dialects)]


def _opening(ring: Ring, small_bits: int, dialect: Dialect) -> str:
    constants: Constants = {
        "Sum": "long" if ring.finite else "double" if ring.needs_fp64 else "float",
        "SMALL_BITS": small_bits,
        "HAS_FINITE_FIELD": int(bool(ring.finite)),
        "STRAIN_SLOTS": STRAIN_SLOTS,
        "EACH_FIELD(DO)": " ".join(f"DO({field.name})" for field in ring.fields),
    }
    extension = "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n" if ring.needs_fp64 else ""
    return extension + defines(constants) + kernel_files(*dialect_files(dialect), "strain.cl")


def _shape(plan: Plan, variant: Variant, lines: Lines) -> str:
    constants: Constants = {
        "HEIGHT": variant.height,
        "WIDTH": variant.width,
        "PAIRS": layout.pair_count(plan, variant),
        "LINE_WIDTH": variant.rows.length,
        "INTERLEAVE": variant.interleave,
        "LINE_LENGTH": lines.length,
        "RADICES": ", ".join(map(str, (lines.first_points, *lines.radices[1:], 1, 1)[:4])),
        "FIRST_RADIX": lines.first_points,
        "HALVED": int(lines.halved),
        "STAGES": len(lines.radices),
        "THREADS": lines.threads,
        "TEAMS": lines.teams,
        "TEAM_THREADS": lines.team_threads,
        "THREAD_POINTS": lines.thread_points,
        "PIECE_BYTES": lines.piece_bytes,
        "PLANE_BYTES": lines.plane_bytes,
        "PAIRED": int(lines.paired),
        "FIELDS": len(plan.ring.fields),
        "RIGHT_ANGLE": int(plan.right_angle),
    }
    return defines(constants) + kernel_files("stages.cl")


def _named_by_field(by_field: dict[Field, dict[str, Member]]) -> dict[str, Member]:
    return {
        f"{name}_{field.name}": member
        for field, own in by_field.items()
        for name, member in own.items()
    }


def _pack(members: dict[str, Member]) -> tuple[str, bytes]:
    """Give the struct `Tables` and its bytes. Wider types come first, so that C adds no padding."""
    ordered = sorted(members.items(), key=lambda named: -named[1].alignment)
    lines = [
        f"    {member.c_type} {name}{''.join(f'[{size}]' for size in member.shape)};\n"
        for name, member in ordered
    ]
    data = b"".join(member.values.tobytes() for _, member in ordered)
    return f"typedef struct {{\n{''.join(lines)}}} Tables;\n", data


def _transform(field: Field, *last_files: str) -> str:
    stages = kernel_files("butterfly.cl", "halves.cl", "fft.cl", "matrix.cl")
    return _arithmetic(field) + stages + kernel_files(*last_files)


def _tally_constants(checksum: Checksum, variant: Variant) -> Constants:
    return {
        "CHECK_PRIME": checksum.prime,
        "CHECK_INVERSE": f"{checksum.inverse}u",
        **{f"TWO_TO_{bit}": f"({checksum.centred(1, bit)})" for bit in (32, 61, 93)},
        "STEP_FACTOR_VALUES": _initialiser(
            "int", layout.step_factors(checksum, variant)[..., None]
        ),
        "LOG_WAYS": layout.LOG_SHAPE[1],
    }


def carry_source(
    plan: Plan, variant: Variant, checksum: Checksum | None = None
) -> tuple[Source, bytes]:
    """Give the program, and the tables that it reads."""
    ring = plan.ring
    by_field = {field: layout.column_tables(plan, field, variant) for field in ring.fields}
    tallying = layout.tally_tables(checksum, variant) if checksum else layout.unused_tally_tables()
    struct, data = _pack(layout.carry_tables(plan, variant) | _named_by_field(by_field) | tallying)
    steps = plan.words_of(layout.step_points(plan, variant))[:, 0]
    constants: Constants = {
        "Digits": "long2" if ring.digit_type == np.int64 else "int2",
        "SUM_ROUNDER": f"ROUNDER_{ring.name}",
        "SUM_TO_INT": f"lifted_to_int_{ring.name}",
        # Half-way between two true phases, so that their rounding cannot matter.
        "BIG_PHASE": f"{max(0, ((2 * plan.big_words - 1) << 31) // plan.length)}u",
        "RELAY": int(variant.carry == "relay"),
        "STEP_PHASE_VALUES": _initialiser("uint", layout.fixed_phases(plan, steps)[:, None]),
        "CHECKSUMS": int(checksum is not None),
        **_tally_constants(checksum or Checksum(plan, prime=3, root=1), variant),
    }
    text = _opening(ring, plan.small_bits, variant.dialect) + _shape(plan, variant, variant.columns)
    text += struct + defines(constants) + kernel_files("words.cl")
    for field, members in by_field.items():
        step_weights = np.array(tables.weights(plan, field, steps))[..., None]
        own = _field_constants(plan, field, variant, variant.columns) | {
            "IRREGULAR_PAIRS": int(len(layout.row_order(field, variant).own_partners) > 2),
            "STEP_WEIGHT_VALUES": _initialiser("Weight", step_weights),
        }
        text += _for_field(
            field, _transform(field, "twist.cl", "strip.cl", "columns.cl"), own, members
        )
    sums = "sums/integer.cl" if ring.finite else "sums/floating.cl"
    text += kernel_files(sums, f"rings/{ring.name}.cl", "chains.cl", "tally.cl", "spans.cl")
    text += _part_for_all_fields("columns.cl") + kernel_files("carry.cl", "settle.cl")
    return Source("carry", text, variant.columns.registers), data


def _rows_source(
    plan: Plan, variant: Variant, shared_files: list[str], field_files: list[str]
) -> tuple[str, bytes]:
    by_field = {field: layout.row_tables(plan, field, variant) for field in plan.ring.fields}
    struct, data = _pack(_named_by_field(by_field))
    text = defines({"PRODUCT_PASS": 1}) + _opening(plan.ring, 16, variant.dialect)
    text += _shape(plan, variant, variant.rows) + struct
    text += defines(
        {"MIDDLE_RADIX": variant.middle_radix, "MIDDLE_THREADS": variant.middle_threads}
    )
    # The last field is the slowest, so its work-groups go first.
    text += defines({f"GROUP_OF_{one.name}": i for i, one in enumerate(plan.ring.fields[::-1])})
    text += kernel_files(*shared_files)
    for field, members in by_field.items():
        own = _field_constants(plan, field, variant, variant.rows)
        text += _for_field(
            field, _transform(field, "rows.cl", "product.cl", *field_files), own, members
        )
    return text, data


def product_sources(plan: Plan, variant: Variant) -> tuple[Source, Source, bytes]:
    """Give the programs that square and that multiply, and the tables that both read."""
    text, data = _rows_source(plan, variant, [], [])
    square = Source("square", text + _part_for_all_fields("product.cl"), variant.rows.registers)
    multiply = Source("multiply", text + kernel_files("multiply.cl"), variant.rows.registers)
    return square, multiply, data


def run_length(ring: Ring, dialect: Dialect) -> int:
    """Give the outputs that a thread of convolve.cl has room for in its registers."""
    outputs = 4 if ring.finite else 8
    return outputs // 2 if dialect == "amd" else outputs


def largest_across_radix(ring: Ring) -> int:
    """In a finite field a larger one would take long to compile, and gain little."""
    return 4 if ring.finite else 8


def bank_source(plan: Plan, variant: Variant) -> Source:
    """This program reads the tables of `product_sources`."""
    text, _ = _rows_source(plan, variant, ["slots.cl"], ["convolve.cl", "bank.cl", "across.cl"])
    constants: Constants = {
        "RUN": run_length(plan.ring, variant.dialect),
        "LARGEST_ACROSS_RADIX": largest_across_radix(plan.ring),
    }
    text += _part_for_all_fields("bank.cl") + _part_for_all_fields("across.cl")
    return Source("bank", defines(constants) + text, variant.rows.registers)


def probe_source(field: Field, dialect: Dialect) -> Source:
    opening = _opening(Ring((field,), (), 0), 16, dialect)
    return Source("probe", opening + _arithmetic(field) + kernel_files("probe.cl"), 64)
