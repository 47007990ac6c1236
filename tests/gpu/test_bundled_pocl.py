"""The driver of the extra `pocl` works on a processor that it does not know, and with no linker."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(
    not find_spec("pocl_binary_distribution"), reason="it is about the extra `pocl`"
)

PRETEND = """
from prp.gpu import pocl as bundled
pocl = bundled._bundled_pocl()
bundled._set_processor_name(pocl, "generic")  # what its LLVM calls a Zen 5
"""
HELP = "bundled._help_with_a_new_processor(pocl)\n"
COMPUTE = """
import logging, numpy as np, pyopencl as cl
from prp.backends import list_devices
logging.basicConfig()
(device,) = list_devices()
context = cl.Context([device.handle])
queue, values = cl.CommandQueue(context), np.arange(8.0)
buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
source = "kernel void sines(global double8 *x) { *x = sin(*x); }"
cl.Program(context, source).build().sines(queue, (1,), None, buffer)
cl.enqueue_copy(queue, values, buffer)
assert np.allclose(values, np.sin(np.arange(8.0)))
"""


def run(script, **variables):
    """Run it with only the bundled driver, which must compile afresh."""
    Path("no-drivers").mkdir(exist_ok=True)
    settings = os.environ | variables
    settings |= {"OCL_ICD_VENDORS": "no-drivers", "POCL_CACHE_DIR": str(Path("pocl").absolute())}
    for name in ("OCL_ICD_FILENAMES", "COMPILER_PATH"):
        settings.pop(name, None)
    command = [sys.executable, "-c", script]
    return subprocess.run(command, env=settings, capture_output=True, text=True)


def test_it_compiles_for_a_processor_that_it_does_not_know():
    assert "too old for this processor" in run(PRETEND + COMPUTE).stderr
    helped = run(PRETEND + HELP + COMPUTE)
    assert helped.returncode == 0, helped.stderr


def test_it_links_where_the_system_has_no_linker():
    ran = run("import prp.gpu" + COMPUTE, PATH="", PRP_CACHE_DIR="a cache")
    assert ran.returncode == 0, ran.stderr
    assert list(Path("a cache").glob("linker/*/ld"))
