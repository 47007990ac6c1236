#!/usr/bin/env bash
# Run `prp check` in every ring on Intel's OpenCL runtime for CPUs.
#
#   tools/machines/intel.sh FOLDER
#
# The first run fills FOLDER, which must be outside the checkout. FOLDER/python is then this
# environment's Python, which sees only that driver. This needs micromamba.
set -euo pipefail
source "$(dirname "$0")/folder.sh"
use_folder "${1-}" micromamba python

[ -d "$folder/conda" ] || micromamba create --yes --quiet --root-prefix "$folder/mamba" \
    --prefix "$folder/conda" --channel conda-forge intel-opencl-rt
mkdir -p "$folder/vendors"
find "$folder/conda" -name libintelocl.so -print -quit > "$folder/vendors/intel.icd"
cat > "$folder/python" <<WRAPPER
#!/usr/bin/env bash
export OCL_ICD_VENDORS=${folder@Q}/vendors LD_LIBRARY_PATH=${folder@Q}/conda/lib
exec $(printf %q "$(command -v python)") "\$@"
WRAPPER
chmod +x "$folder/python"
exec "$folder/python" "$checkout/tools/machines/check_rings.py" "Intel(R) OpenCL"
