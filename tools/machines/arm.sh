#!/usr/bin/env bash
# Run the CPU engine's tests on aarch64 Linux, emulated by user-mode QEMU.
#
#   tools/machines/arm.sh FOLDER [PYTEST_ARGUMENT...]
#
# The first run fills FOLDER, which must be outside the checkout. FOLDER/python is then an ARM
# Python that has this checkout on its path. This needs micromamba, pip, and from Debian:
#
#   apt-get install --no-install-recommends qemu-user libc6-arm64-cross
set -euo pipefail
source "$(dirname "$0")/folder.sh"
use_folder "${1-}" qemu-aarch64 micromamba
shift

if ! is_set_up; then
    CONDA_OVERRIDE_GLIBC=2.28 micromamba create --yes --quiet --root-prefix "$folder/mamba" \
        --prefix "$folder/conda" --platform linux-aarch64 --channel conda-forge \
        --no-pyc python=3.12 libstdcxx
    python3 -m pip install --quiet --upgrade --no-compile --target "$folder/packages" \
        --python-version 3.12 --only-binary :all: \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 "$checkout[test]"
    note_set_up
fi

# The kernel cannot start an ARM program by itself. So this script gives its own name as Python's,
# and a process that starts sys.executable comes through here too.
cat > "$folder/python" <<WRAPPER
#!/usr/bin/env bash
export PYTHONHOME=${folder@Q}/conda
export PYTHONPATH=${checkout@Q}/src:${folder@Q}/packages\${PYTHONPATH:+:\$PYTHONPATH}
export PYTHONPYCACHEPREFIX=${folder@Q}/bytecode PYTHONDONTWRITEBYTECODE=
export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu QEMU_CPU=\${QEMU_CPU:-neoverse-n1}
exec qemu-aarch64 -0 "\$0" ${folder@Q}/conda/bin/python3.12 "\$@"
WRAPPER
chmod +x "$folder/python"

# Emulation is slow, so the default is a subset: each radix and ring, and threads that share work.
subset="cpu_at_the_edges_of_each_length and (256 or 288 or 320 or 352 or 384 or 416 or 448 or 480)"
subset+=" or spans_may_start or threads_that_come or on_the_cpu_and_the_host or through_every_ring"
subset+=" or cpu and (adding_at or all_the_way_round or extreme_digits or too_large or a_nan)"
[ $# -gt 0 ] || set -- tests/transform/test_{engines,fields,rings}.py -k "$subset"

cd "$checkout"
exec "$folder/python" -m pytest -p no:cacheprovider "$@"
