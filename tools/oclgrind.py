"""Run every kernel under Oclgrind, with race detection and with small device limits.

    python -m tools.oclgrind [PATH TO liboclgrind-rt-icd.so]

It fails if a residue is wrong or if Oclgrind reports anything. The relay carry is left out: it
hands data between work-groups through a fence that OpenCL 1.2, and so Oclgrind, does not know.
"""

import itertools
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

DEBIAN_LIBRARY = "/usr/lib/oclgrind/liboclgrind-rt-icd.so"


def start_oclgrind(folder, library, threads, local_bytes):
    """Give its log. Oclgrind reads its limits only once in a process."""
    (folder / "oclgrind.icd").write_text(library)
    log = folder / "oclgrind.log"
    os.environ |= {
        "OCL_ICD_VENDORS": str(folder),
        "OCLGRIND_LOG": str(log),
        "OCLGRIND_DATA_RACES": "1",
        "OCLGRIND_UNIFORM_WRITES": "1",
        "OCLGRIND_MAX_WGSIZE": str(threads),
        "OCLGRIND_LOCAL_MEM_SIZE": str(local_bytes),
        "OCLGRIND_COMPUTE_UNITS": "1",
    }
    return log


def check_trial_factoring(folder, library=DEBIAN_LIBRARY):
    log = start_oclgrind(folder, library, 256, 32 * 1024)
    import prp
    from prp.algorithms.trial.conics import Box
    from prp.algorithms.trial.level import Level
    from prp.backends import list_devices
    from prp.backends.trial import choose_trial_backend
    from prp.diagnostics.trialcheck import agrees_with_oracle
    from prp.modulus import SpecialModulus

    (device,) = [device for device in list_devices() if device.platform == "Oclgrind"]
    level = Level(SpecialModulus(136279841), 73, "lattice")
    engine = choose_trial_backend(prp.Options(device=device.index)).open(level.modulus).engine
    for part in (Level(level.modulus, 53, "linear").classes, Box(level.rings[0], 0)):
        assert agrees_with_oracle(engine, part, depth=1)
        report = log.read_text()
        print(
            f"trial factoring, {part.grid.form or 'linear'}: {report[:2000] or 'clean'}", flush=True
        )
        assert not report


def check_transforms(folder, library=DEBIAN_LIBRARY):
    log = start_oclgrind(folder, library, 64, 16 * 1024)
    from prp.backends import list_devices
    from prp.gpu.family import GpuFamily
    from prp.gpu.variant import Lines, Variant
    from prp.modulus import SpecialModulus
    from prp.transform.checked import CheckedEngine
    from prp.transform.checksum import Checksum
    from prp.transform.plan import Plan, max_exponent
    from prp.transform.rings import FP64, RINGS
    from tests.support import assert_arithmetic, assert_polynomial_arithmetic

    (device,) = [device for device in list_devices() if device.platform == "Oclgrind"]
    assert (device.limits.threads, device.limits.local_bytes) == (64, 16 * 1024)
    family = GpuFamily(device, None)

    def run(length, choose, p=None, ring=FP64, c=-1, check=assert_arithmetic, checksums=False):
        plan = Plan(SpecialModulus(p or max_exponent(length, ring), c), length, ring)
        variant = choose(family.shapes(plan))
        checksum = Checksum.near(plan) if checksums else None
        engine = family.open_variant(plan, variant, checksum)
        check(CheckedEngine(engine, checksum) if checksum else engine)
        report = log.read_text()
        print(f"{variant}: {report[:2000] or 'clean'}", flush=True)
        assert not report

    def with_lines(columns, rows, _):
        return Variant(columns, rows, spans=2)

    def quartered(shapes):
        columns, rows = (
            replace(lines, piece_bytes=4) for lines in (shapes[0].columns, shapes[0].rows)
        )
        return replace(shapes[0], columns=columns, rows=rows)

    for ring, plain in itertools.product((FP64, RINGS["fp32m61"]), (True, False)):
        check = partial(assert_polynomial_arithmetic, degree=19, outputs=43, plain=plain)
        run(256, lambda shapes: shapes[0], max_exponent(256, ring) - 600, ring, check=check)
    for ring, c in (FP64, -1), (FP64, 1), (RINGS["fp32m31m61"], -1):
        run(8 << 7, lambda shapes: shapes[0], ring=ring, c=c, checksums=True)
    for first_radix in range(8, 16):
        run(first_radix << 7, lambda shapes: shapes[0])
    for ring in list(RINGS.values())[1:]:
        run(12 << 7, lambda shapes: shapes[0], ring=ring)
    # Halved columns and rows with an odd factor, both shorter than any that prp offers.
    halved, nines = (
        Lines((16, 8, 2), halved=True),
        Lines((9, 4, 4), paired=True, spare_threads=True),
    )
    for c in (-1, 1):
        run(
            8 << 9,
            partial(with_lines, halved, Lines((4, 2), paired=True)),
            ring=RINGS["fp32m61"],
            c=c,
        )
        run(9 << 9, partial(with_lines, Lines((8, 2)), nines), ring=RINGS["m31m61"], c=c)
    run(
        10 << 8,
        lambda shapes: max(shapes, key=lambda shape: shape.middle_stages),
        ring=RINGS["fp32m61"],
    )
    run(9 << 6, lambda shapes: shapes[0], p=3 * (9 << 6) + 1)
    run(13 << 7, lambda shapes: replace(shapes[0], carry="split"))
    run(11 << 9, quartered)
    run(11 << 9, quartered, c=1)
    run(9 << 6, lambda shapes: shapes[0], p=3 * (9 << 6) + 1, c=1)
    run(12 << 7, lambda shapes: shapes[0], ring=RINGS["fp32m31m61"], c=1)
    run(15 << 9, lambda shapes: max(shapes, key=lambda shape: shape.height))
    run(8 << 10, lambda shapes: max(shapes, key=lambda shape: shape.rows.length))
    run(10 << 8, lambda shapes: max(shapes, key=lambda shape: shape.middle_stages))


if __name__ == "__main__":
    for check in (check_trial_factoring, check_transforms):
        with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1) as process:
            process.submit(check, Path(name), *sys.argv[1:]).result()
