"""Compile the default kernels for three Radeons, and report what they need. amd.sh runs this."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product

from default_kernels import all_programs

from prp.gpu.variant import amd_limits

CARDS = ("gfx906", "gfx1030", "gfx1100")
FIGURES = ("NumVgprs", "ScratchSize", "LDSByteSize", "Occupancy")


def compiled(text, card, libraries):
    """Give each kernel's name, registers, spilled bytes, local bytes and waves a SIMD."""
    command = ["clang-19", "-x", "cl", "-cl-std=CL1.2", "-O3", "-w", "-S", "-o", "-", "-"]
    command += ["-target", "amdgcn-amd-amdhsa", f"-mcpu={card}"]
    command += [f"--rocm-device-lib-path={libraries}"]
    assembly = subprocess.check_output(command, input=text, text=True)
    names = re.findall(r"\.amdhsa_kernel (\w+)", assembly)
    assert names
    figures = [
        map(int, re.findall(rf"(?s); Kernel info:.*?; {figure}: (\d+)", assembly))
        for figure in FIGURES
    ]
    return list(zip(names, *figures, strict=True))


def report(card, titled_programs, libraries):
    """Give a few lines about some kernels, and whether all fit two waves with no spill."""
    title, programs = titled_programs
    kernels = [row for text in programs for row in compiled(text, card, libraries)]
    fits = all(waves >= 2 and not spilled for _, _, spilled, _, waves in kernels)
    cells = "  ".join(f"{name} {'/'.join(map(str, figures))}" for name, *figures in kernels)
    return f"{'ok  ' if fits else 'FAIL'} {card} {title}\n     {cells}", fits


def main(libraries):
    print("Cells are vector registers / bytes spilled / bytes of local memory / waves a SIMD.")
    all_fit, cases = True, product(CARDS, all_programs(amd_limits(256, 65536, 60), has_fp64=True))
    with ThreadPoolExecutor(2) as pool:
        for text, fits in pool.map(lambda case: report(*case, libraries), cases):
            print(text, flush=True)
            all_fit &= fits
    return int(not all_fit)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
