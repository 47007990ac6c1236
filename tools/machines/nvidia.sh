#!/usr/bin/env bash
# Count the instructions of the default kernels for an H100, by pipe. This needs no card.
#
#   tools/machines/nvidia.sh FOLDER [RING:P[:LENGTH]...] [--by-name]
#
# The first run fills FOLDER, which must be outside the checkout, with NVIDIA's assembler and
# disassembler. This also needs:
#
#   apt-get install clang-19 libclc-19
set -euo pipefail
source "$(dirname "$0")/folder.sh"
use_folder "${1-}" clang-19 python

[ -d "$folder/nvidia" ] ||
    python -m pip install --quiet --target "$folder" nvidia-cuda-nvcc-cu12 nvidia-cuda-nvdisasm
exec python "$checkout/tools/machines/count_for_nvidia.py" "$folder" "${@:2}"
