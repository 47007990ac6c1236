"""The OpenCL engine. Importing it prepares pyopencl and PoCL, before either has started."""

import os

from prp.gpu.pocl import prepare_bundled_pocl

# pyopencl's own caches crash on a read-only home folder and stall on a lock left by a killed
# process. Drivers cache compiled kernels themselves. This must precede the import of pyopencl.
os.environ.setdefault("PYOPENCL_NO_CACHE", "1")

# PoCL 3 vectorises some shapes of the carry kernel wrongly for AVX-512. Plain loops are right.
os.environ.setdefault("POCL_WORK_GROUP_METHOD", "loops")

prepare_bundled_pocl()
