"""Make the PoCL of the extra `pocl` work on any x86-64 Linux. No other driver is touched."""

import ctypes
import hashlib
import mmap
import os
import shlex
import shutil
import struct
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from prp.system.cache import cache_folder

# PoCL picks its built-in functions by these features. Kernels must pass vectors to them as they
# expect, so each feature comes with the processor that those functions were compiled for.
_PROCESSORS = {"avx512f": "skylake-avx512", "avx2": "haswell", "avx": "sandybridge"}

# The script drops the libraries (-l). A kernel calls only the C library, which is loaded already.
_LINKER_SCRIPT = """#!/bin/sh
for word; do
    shift
    case $word in -l*) ;; *) set -- "$@" "$word" ;; esac
done
exec {zig} ld.lld "$@"
"""


def _bundled_pocl() -> ctypes.CDLL | None:
    """Load the PoCL of prp's extra `pocl`, which lies in pyopencl's folder, if it is installed."""
    spec = find_spec("pocl_binary_distribution") and find_spec("pyopencl")
    if not spec or not spec.origin or os.uname().machine != "x86_64":
        return None
    path = next(Path(spec.origin).parent.glob(".libs/libpocl-*.so"), None)
    return ctypes.CDLL(str(path)) if path else None


def _processor_name(pocl: ctypes.CDLL) -> str:
    """Ask PoCL which processor it compiles for."""
    pocl.pocl_get_llvm_cpu_name.restype = ctypes.c_char_p
    return str(pocl.pocl_get_llvm_cpu_name().decode())


def _set_processor_name(pocl: ctypes.CDLL, name: str) -> None:
    """Make the function that names the processor `return strdup(name)`, in this process only.

    PoCL 3.0 has no setting for the name, and calls that function directly, so its code is
    overwritten in memory. If the system forbids that, nothing changes.
    """
    libc = ctypes.CDLL(None)
    libc.strdup.restype = ctypes.c_void_p
    start, strdup = [
        ctypes.cast(function, ctypes.c_void_p).value or 0
        for function in (pocl.pocl_get_llvm_cpu_name, libc.strdup)
    ]
    code = b"\x48\xbf" + struct.pack("<Q", libc.strdup(name.encode()))  # mov rdi, name
    code += b"\x48\xb8" + struct.pack("<Q", strdup)  # mov rax, strdup
    code += b"\xff\xe0"  # jmp rax
    offset = start % mmap.PAGESIZE
    pages = ctypes.c_void_p(start - offset), ctypes.c_size_t(offset + len(code))
    if libc.mprotect(*pages, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC) == 0:
        ctypes.memmove(start, code, len(code))
        libc.mprotect(*pages, mmap.PROT_READ | mmap.PROT_EXEC)


def _help_with_a_new_processor(pocl: ctypes.CDLL) -> None:
    """Have the bundled PoCL compile for an older processor, if it does not know this one.

    Its LLVM 14 calls a later family, such as Zen 5, "generic", and its Clang refuses that name.
    """
    if _processor_name(pocl) == "generic":
        from llvmlite.binding import get_host_cpu_features

        features = get_host_cpu_features()
        fitting = (name for feature, name in _PROCESSORS.items() if features.get(feature))
        _set_processor_name(pocl, next(fitting, "x86-64"))


def _help_without_a_linker() -> None:
    """Give the bundled PoCL the linker from Zig's package, unless the system can link C itself.

    PoCL runs `ld` on each kernel, with the libraries of a C compiler, and aborts if that fails.
    """
    has_c_tools = (
        shutil.which("ld") and shutil.which("gcc") and Path("/usr/include/stdio.h").exists()
    )
    spec = find_spec("ziglang")
    if has_c_tools or not spec or not spec.origin:
        return
    zig = Path(spec.origin).with_name("zig")
    folder = cache_folder().absolute() / "linker" / hashlib.sha256(bytes(zig)).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f"ld.{os.getpid()}"  # another process may be running the script
    draft.write_text(_LINKER_SCRIPT.format(zig=shlex.quote(str(zig))))
    draft.chmod(0o755)
    draft.replace(folder / "ld")
    os.environ.setdefault("COMPILER_PATH", str(folder))  # where Clang looks first for `ld`


def prepare_bundled_pocl() -> None:
    # A PoCL that does not load, or lacks the function, must not hide the other drivers.
    with suppress(OSError, AttributeError):
        if pocl := _bundled_pocl():
            _help_with_a_new_processor(pocl)
            _help_without_a_linker()
