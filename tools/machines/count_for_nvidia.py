"""Count the instructions of the default kernels on an H100, by pipe. nvidia.sh runs this.

Clang stands in for the driver's own front end, so the counts are close to a real card's, not equal.
In particular, it splits each load of a twiddle into several.
"""

import argparse
import re
import subprocess
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from prp.gpu import source
from prp.gpu.variant import Limits, fitting_variants
from prp.modulus import SpecialModulus
from prp.transform.plan import choose_plan
from prp.transform.rings import RINGS
from prp.units import format_length, parse_length

H100 = Limits(threads=1024, local_bytes=49152, units=132, dialect="nvidia")
LIBRARY = "/usr/lib/clc/nvptx64--nvidiacl.bc"

# The first pattern that matches an instruction names its pipe.
PIPES = {
    "wide": r"IMAD\.(WIDE|HI)",  # during its four cycles, hardly anything else can start
    "multiplier": r"IMAD|IMUL",  # which the compiler also uses for sums, shifts and moves
    "either": r"VIADD(\.|$)",
    "fp32": r"F(FMA|MUL|ADD)|HFMA2",
    "fp64": r"D(FMA|MUL|ADD|SETP)",
    "integer": r"IADD|LOP3|SHF|LEA|SEL|[IF]SETP|V?I\w*MNMX|FMNMX|FSEL|PRMT|SGXT|MOV|I2FP|IABS",
    "local": r"LDS|STS|SHFL",
    "spill": r"LDL|STL",
    "global": r"LDG|STG|LD\b|ST\b|CCTL|ATOM|RED",
    "other": r"",
}


def disassembled(program, tools):
    """Give each kernel's instructions, without their operands."""
    with tempfile.TemporaryDirectory() as folder:
        ptx, binary = Path(folder, "prp.ptx"), Path(folder, "prp.cubin")
        command = ["clang-19", "-x", "cl", "-cl-std=CL1.2", "-O3", "-w", "-S", "-o", ptx, "-"]
        command += ["-target", "nvptx64--nvidiacl", "-march=sm_90", "-DCOMPUTE_CAPABILITY=9"]
        for option in ("-target-feature", "+ptx80", "-mlink-builtin-bitcode", LIBRARY):
            command += ["-Xclang", option]
        subprocess.run(command, input=program.text, text=True, check=True)
        ptxas, nvdisasm = (next(tools.rglob(name)) for name in ("ptxas", "nvdisasm"))
        registers = f"-maxrregcount={program.registers}"
        subprocess.run([ptxas, "-arch=sm_90", "-w", registers, ptx, "-o", binary], check=True)
        listing = subprocess.run([nvdisasm, binary], capture_output=True, text=True, check=True)
    _, *parts = re.split(r"(?m)^\.text\.(\w+):", listing.stdout)
    instruction = re.compile(r"/\*[0-9a-f]{4,}\*/\s+(?:@\S+ )?([A-Z][\w.]*)")
    return dict(zip(parts[::2], map(instruction.findall, parts[1::2]), strict=True))


def report(plan, tools, by_name):
    # With the stitch, each instruction of `carry` runs about once for a strip. Both arms of the
    # branches in halves.cl are counted, though a thread runs only one.
    variant = replace(fitting_variants(plan.length, plan.ring, H100)[0], carry="stitch")
    print(f"{plan.modulus} {plan.ring.name} {format_length(plan.length)}: {variant}")
    for name, assemble, lines in (
        ("square", source.product_sources, variant.rows),
        ("carry", source.carry_source, variant.columns),
    ):
        instructions = disassembled(assemble(plan, variant)[0], tools)[name]
        pipes = (next(p for p in PIPES if re.match(PIPES[p], one)) for one in instructions)
        counts = Counter(instructions if by_name else pipes).most_common(30)
        share = lines.threads / lines.points
        cells = "  ".join(f"{kind} {count * share:.0f}" for kind, count in counts)
        wide = sum(bool(re.match(PIPES["wide"], one)) for one in instructions)
        cycles = (len(instructions) + 3 * wide) * share
        print(f"    {name}: at least {cycles:.0f} cycles;  {cells}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", type=Path, help="a folder that holds ptxas and nvdisasm")
    parser.add_argument("plans", nargs="*", metavar="RING:P[:LENGTH]", default=["m31m61:150000001"])
    parser.add_argument("--by-name", action="store_true", help="count each instruction by itself")
    arguments = parser.parse_args()
    print("Counts are for one point, which is two words, in all fields.")
    for ring, p, *length in (plan.split(":") for plan in arguments.plans):
        words = parse_length(length[0]) if length else None
        report(
            choose_plan(SpecialModulus(int(p)), words, RINGS[ring]),
            arguments.tools,
            arguments.by_name,
        )
