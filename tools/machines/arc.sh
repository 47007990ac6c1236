#!/usr/bin/env bash
# Compile the default kernels for an Intel Arc, in every ring that needs no double precision.
#
#   tools/machines/arc.sh FOLDER
#
# The first run fills FOLDER, which must be outside the checkout, with Intel's offline compiler.
set -euo pipefail
source "$(dirname "$0")/folder.sh"
source "$(dirname "$0")/debian.sh"
use_folder "${1-}" apt-get python

unpack_packages bookworm intel-opencl-icd
exec python "$checkout/tools/machines/compile_for_arc.py" "${loader[@]}" "$folder/root/usr/bin/ocloc"
