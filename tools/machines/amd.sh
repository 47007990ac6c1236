#!/usr/bin/env bash
# Compile every ring's default kernels for three Radeons. Fail if one spills, or fits only one wave.
#
#   tools/machines/amd.sh FOLDER
#
# The first run fills FOLDER, which must be outside the checkout. This needs micromamba and:
#
#   apt-get install clang-19
set -euo pipefail
source "$(dirname "$0")/folder.sh"
use_folder "${1-}" clang-19 micromamba python

# This release of AMD's libraries is in Clang 19's bitcode.
[ -d "$folder/conda" ] || micromamba create --yes --quiet --root-prefix "$folder/mamba" \
    --prefix "$folder/conda" --channel conda-forge rocm-device-libs=6.4
exec python "$checkout/tools/machines/compile_for_amd.py" "$folder/conda/lib/amdgcn/bitcode"
