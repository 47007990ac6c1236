"""What the CPU engine and the OpenCL engine share. The oracle uses none of it."""
