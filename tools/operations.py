"""Count the instructions that a squaring takes on the CPU, for processors that need not be at hand.

    python -m tools.operations 6972593 haswell

Each codelet is compiled for that processor, and the bodies of its innermost loops are counted.
Figures are for one vector of points. The cycles are llvm-mca's, if it is installed. They assume
that all data is in the first-level cache, so compare them with `prp bench --profile`.
"""

import argparse
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import llvmlite.binding as llvm
import numba
from llvmlite import ir

from prp.cpu import codelets
from prp.cpu.family import CpuFamily
from prp.cpu.points import PointArray
from prp.modulus import SpecialModulus
from prp.transform.passes import Pass
from prp.transform.plan import choose_plan

X86, ARM = "x86_64-linux-gnu", "aarch64-linux-gnu"
PROCESSORS = {
    "haswell": (X86, "+avx,+avx2,+fma"),
    "znver3": (X86, "+avx,+avx2,+fma"),
    "icelake-server": (X86, "+avx,+avx2,+fma,+avx512f,+avx512dq"),
    "alderlake": (X86, "+avx,+avx2,+fma"),
    "apple-m1": (ARM, "+neon"),
}
# The first pattern that matches gives an instruction's kind.
KINDS = {
    "shuffle": r"v(perm|p?shuf|p?unpck|insert|extract|blend)|zip|uzp|trn|dup|ext\b",
    "copy": r"vmov\w+\s+%.mm\d+, %.mm|mov\s+v",
    "move": r"vmov|vbroadcast|vpbroadcast|(ld|st)\w+\s+(q|d|\{)",
    "arithmetic": r"v|f|\w+\s+v\d",
    "scalar": r"",
}
ON_STACK = r"%.mm.*\(%rsp\)|\(%rsp\).*%.mm|\bq\d.*\[sp"
COLUMNS = [*KINDS, "spill", "cycles"]


class Traced(NamedTuple):
    name: str
    module: ir.Module
    points: int  # that one round of each of its loops stores, in all


def trace_codelet(name, lanes, trace, dtypes):
    module, number = ir.Module(), ir.IntType(64)
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [number] * 6), "codelet")
    builder = ir.IRBuilder(function.append_basic_block())
    store = PointArray.__setitem__
    with mock.patch.object(PointArray, "__setitem__", autospec=True, side_effect=store) as stores:
        codelets.emit(builder, function.args, lanes, trace, dtypes)
    builder.ret_void()
    return Traced(name, module, stores.call_count)


def codelets_of_a_squaring(exponent):
    """Open an engine whose codelets are only traced. Their places in a list stand for addresses."""
    traced = []

    def trace_only(*arguments):
        traced.append(trace_codelet(*arguments))
        return len(traced) - 1

    family = CpuFamily(1)
    with mock.patch.object(codelets, "_compile", trace_only):
        engine = family.open_default(family.plans(choose_plan(SpecialModulus(exponent)))[0], False)
        strip, pair = engine._sampling_tables[0], engine._product_program(Pass.SQUARE).table
    print(engine.info)
    tables = strip.store_previous_and_load, strip.carry, pair
    used = [traced[i] for i in dict.fromkeys(i for table in tables for i in table[:, 0])]
    return [one for one in used if "mirror" not in one.name]  # which touches only a few rows


def assembly(module, processor):
    triple, features = PROCESSORS[processor]
    machine = llvm.Target.from_triple(triple).create_target_machine(processor, features, opt=3)
    parsed = llvm.parse_assembly(str(module))
    parsed.triple, parsed.data_layout = triple, str(machine.target_data)
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(3))
    passes.getModulePassManager().run(parsed, passes)
    return machine.emit_assembly(parsed)


def loop_bodies(text):
    """Give the instructions of each innermost loop. Such a loop has no label or jump in it."""
    blocks = re.split(r"^(\.LBB\w+):", text, flags=re.MULTILINE)[1:]
    loops = (
        re.match(rf"(.*?)^\t\S+\s[^\n]*{label}$", block, re.MULTILINE | re.DOTALL)
        for label, block in zip(blocks[::2], blocks[1::2], strict=True)
    )
    return [re.findall(r"^\t([a-z].*)$", loop[1], re.MULTILINE) for loop in loops if loop]


def cycles(body, processor):
    if not shutil.which("llvm-mca"):
        return float("nan")
    command = ["llvm-mca", f"-mtriple={PROCESSORS[processor][0]}", f"-mcpu={processor}"]
    report = subprocess.check_output([*command, "-iterations=20"], input="\n".join(body), text=True)
    return int(re.search(r"Total Cycles:\s+(\d+)", report)[1]) / 20


def count(body, processor):
    """A spill is any use of the stack by a vector instruction, which also counts as its kind."""
    counts = Counter(next(kind for kind in KINDS if re.match(KINDS[kind], line)) for line in body)
    counts["spill"] = sum(bool(re.search(ON_STACK, line)) for line in body)
    counts["cycles"] = cycles(body, processor)
    return counts


def print_row(name, cells, style):
    print(f"{name:36}", *(format(cell, style) for cell in cells))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("exponent", type=int)
    parser.add_argument("processor", choices=PROCESSORS)
    parser.add_argument("--keep", type=Path, help="a folder for the assembly")
    wanted = parser.parse_args()
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()
    numba.config.CPU_FEATURES = PROCESSORS[wanted.processor][1]
    used, total = codelets_of_a_squaring(wanted.exponent), Counter()
    print_row("", COLUMNS, ">10")
    for number, codelet in enumerate(used):
        text = assembly(codelet.module, wanted.processor)
        if wanted.keep:
            (wanted.keep / f"{number}.s").write_text(text)
        bodies = loop_bodies(text)
        counts = sum((count(body, wanted.processor) for body in bodies), Counter())
        points = codelet.points // len(bodies)
        per_point = {column: counts[column] / points for column in COLUMNS}
        total.update(per_point)
        print_row(f"{number} {codelet.name[:-17]}, {points} points", per_point.values(), "10.1f")
    print_row("a squaring", total.values(), "10.1f")
