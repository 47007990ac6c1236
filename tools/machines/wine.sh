#!/usr/bin/env bash
# Run the tests on Windows's Python, under Wine, with Intel's OpenCL runtime for Windows.
#
#   tools/machines/wine.sh FOLDER [PYTEST_ARGUMENT...]
#
# The first run fills FOLDER, which must be outside the checkout. FOLDER/python is then a Windows
# Python that has this checkout on its path, and FOLDER/wine starts any other Windows program.
# This needs micromamba, and from Debian:
#
#   apt-get install --no-install-recommends wine wine64
set -euo pipefail
source "$(dirname "$0")/folder.sh"
use_folder "${1-}" wine micromamba
shift
cd "$checkout"

cat > "$folder/wine" <<WRAPPER
#!/usr/bin/env bash
export WINEPREFIX=${folder@Q}/prefix WINEDEBUG=\${WINEDEBUG:--all} LC_ALL=C.UTF-8
# NumPy needs Microsoft's C library, which comes with Python. The rest would only open windows.
export WINEDLLOVERRIDES='ucrtbase=n,b;mscoree,mshtml,winemenubuilder.exe,winedbg.exe='
export WINEPATH="Z:"${folder@Q}"/conda/Library/bin;Z:"${folder@Q}/venv/Library/bin
export PYTHONPYCACHEPREFIX='C:\\bytecode' PYTHONDONTWRITEBYTECODE=
# Python does not start if a standard stream is a Unix file, so those go through pipes.
[ ! -f /dev/stdin ] || exec < <(cat)
[ ! -f /dev/stdout ] || exec > >(cat)
[ ! -f /dev/stderr ] || exec 2> >(cat >&2)
exec wine "\$@"
WRAPPER
cat > "$folder/python" <<WRAPPER
#!/usr/bin/env bash
PYTHONPATH=Z:${checkout@Q}/src exec ${folder@Q}/wine ${folder@Q}/venv/Scripts/python.exe "\$@"
WRAPPER
chmod +x "$folder/wine" "$folder/python"

if ! is_set_up; then
    # From 3.12 on, Python calls CopyFile2, which Wine 8 lacks.
    CONDA_OVERRIDE_WIN=10 micromamba create --yes --quiet --root-prefix "$folder/mamba" \
        --prefix "$folder/conda" --platform win-64 --channel conda-forge --no-pyc python=3.11
    "$folder/wine" winecfg -v win10
    "$folder/wine" reg add 'HKCU\Software\Wine\Drivers' /f /v Graphics /d null # needs no screen
    "$folder/wine" "$folder/conda/python.exe" -m venv "Z:$folder/venv"
    # Later builds of cryptography need bcryptprimitives.dll, which Wine 8 lacks too.
    "$folder/python" -m pip install --quiet --no-compile ".[test]" intel-opencl-rt "cryptography==42.0.5"
    cp tools/machines/wine_clock.py "$folder/venv/Lib/site-packages/sitecustomize.py"
    # Wine's own OpenCL hides double precision, so the tests get a real Windows driver.
    "$folder/wine" reg add 'HKLM\Software\Khronos\OpenCL\Vendors' /f /t REG_DWORD /d 0 \
        /v "Z:${folder//\//\\}\\venv\\Library\\bin\\intelocl64.dll"
    note_set_up
fi

exec "$folder/python" -m pytest -p no:cacheprovider "$@"
