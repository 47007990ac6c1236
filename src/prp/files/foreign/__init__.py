"""The savefiles, logs and settings of gpuOwl, PRPLL and Prime95."""
