"""How prp compiles with Numba, and where the compiled code is kept."""

import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numba.extending import intrinsic

from prp.system.cache import cache_folder, source_digest

Function = TypeVar("Function", bound=Callable[..., Any])

# The fast code allocates nothing, so it needs no reference counts. There is no `fastmath`:
# it would delete the rounding that the carry depends on.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}
_SOURCES = (
    *("cpu/**/*.py", "transform/**/*.py", "algorithms/trial/*.py"),
    *("gpu/loader.py", "oracle.py", "trialoracle.py", "system/jit.py"),
)
_INTERNAL = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_kept_alive: list[CFunc] = []


@cache
def _code_folder() -> Path | None:
    """Key the cache on every jitted source: Numba misses edits to a callee in another file."""
    folder = cache_folder() / "numba" / source_digest(*_SOURCES)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """A full disk, or a file cut short by a power cut, costs a compile rather than the run."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """The folder and the function's name stand for its code, and for what its closure holds."""
        return signature, codegen.magic_tuple()

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling damaged bytes can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, compiled)


def _with_disk_cache(compiled: Any, function: Function) -> Function:
    if folder := _code_folder():
        callers_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
        try:
            compiled._cache = _ForgivingCache(function)
        finally:
            numba.config.CACHE_DIR = callers_folder
    return cast(Function, compiled)


def njit(function: Function) -> Function:
    """Numba's plain `njit`, with the compiled code kept on disk if that is possible."""
    return _with_disk_cache(numba.njit(nogil=True)(function), function)


def entry(function: Function) -> Function:
    """Like `njit`, for a fast function that Python calls. It cannot allocate."""
    return _with_disk_cache(numba.njit(**_OPTIONS)(function), function)


def c_function(function: Callable[..., Any], name: str, signature: Any) -> int:
    """Compile a function, and give its address. Its name must tell it from all others."""
    function.__name__ = function.__qualname__ = name
    compiled = CFunc(function, (signature.args, signature.return_type), {}, dict(_OPTIONS))
    _with_disk_cache(compiled, function)
    compiled.compile()
    _kept_alive.append(compiled)
    return int(compiled.address)


@intrinsic
def call_address(typing_context: Any, address: Any, arguments: Any) -> Any:
    """From jitted code, call a C function with a tuple of 64-bit integers, and give its int."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.IntType(32), [ir.IntType(64)] * len(arguments))
        function = builder.inttoptr(values[0], kind.as_pointer())
        return builder.call(function, cgutils.unpack_tuple(builder, values[1]))

    return types.int32(types.int64, types.UniTuple(types.int64, len(arguments))), generate


def kernel(function: Function) -> Function:
    """Compile a function that only jitted code calls."""
    return cast(Function, numba.njit(**_OPTIONS, **_INTERNAL)(function))
