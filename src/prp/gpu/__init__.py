"""The OpenCL engine."""

import os

# pyopencl's own caches crash on a read-only home folder and stall on a lock left by a killed
# process. Drivers cache compiled kernels themselves. This must precede the import of pyopencl.
os.environ.setdefault("PYOPENCL_NO_CACHE", "1")
