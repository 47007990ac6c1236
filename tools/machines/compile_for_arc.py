"""Compile the default kernels for an Intel Arc, and show any spills. arc.sh runs this."""

import subprocess
import sys
import tempfile
from pathlib import Path

from default_kernels import all_programs

from prp.gpu.variant import Limits

ARC_A770 = Limits(threads=1024, local_bytes=65536, units=512)


def builds(ocloc, text):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "prp.cl").write_text(text)
        command = [*ocloc, "compile", "-device", "dg2", "-options", "-cl-std=CL1.2"]
        ran = subprocess.run(
            [*command, "-file", "prp.cl"], cwd=folder, capture_output=True, text=True, check=False
        )
    for line in (ran.stdout + ran.stderr).splitlines():
        if ran.returncode or "spill" in line:
            print("    ", line)
    return ran.returncode == 0


def main(ocloc):
    failures = 0
    for title, programs in all_programs(ARC_A770, has_fp64=False):
        print(title, flush=True)
        failures += sum(not builds(ocloc, text) for text in programs)
    print(f"{failures} programs did not build.")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
