#!/usr/bin/env bash
# Run `prp check` in every ring on Mesa's rusticl, with llvmpipe in place of a card.
#
#   tools/machines/rusticl.sh FOLDER
#
# The first run fills FOLDER, which must be outside the checkout. FOLDER/python is then this
# environment's Python, which sees only that driver. Mesa looks for one library at a fixed path:
#
#   apt-get install libclc-15
set -euo pipefail
source "$(dirname "$0")/folder.sh"
source "$(dirname "$0")/debian.sh"
use_folder "${1-}" apt-get python

unpack_packages trixie mesa-opencl-icd
mkdir -p "$folder/vendors"
echo libRusticlOpenCL.so.1 > "$folder/vendors/rusticl.icd"
cat > "$folder/python" <<WRAPPER
#!/usr/bin/env bash
export OCL_ICD_VENDORS=${folder@Q}/vendors RUSTICL_ENABLE=llvmpipe RUSTICL_FEATURES=fp64
exec ${loader[@]@Q} $(printf %q "$(command -v python)") "\$@"
WRAPPER
chmod +x "$folder/python"
exec "$folder/python" "$checkout/tools/machines/check_rings.py" rusticl
