"""The Numba engine: the oracle that the OpenCL kernels mirror."""
