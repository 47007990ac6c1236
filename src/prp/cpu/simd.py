"""Explicit SIMD for Numba. No other file knows about LLVM's vectors.

A `@traced` function is plain Python that runs once, when its caller is compiled. Its arithmetic
on `Vec` and `CVec` becomes straight-line vector code, so its lists and `for` loops cost nothing.
Its arguments arrive as an `Index`, an `Array`, or a named tuple of those.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy.typing import NDArray


def _widest_vector() -> int:
    features = numba.config.CPU_FEATURES
    if features is None:
        features = llvm.get_host_cpu_features().flatten()
    return 8 if "+avx512f" in features else 4 if "+avx" in features else 2


LANES = _widest_vector()
_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_FUSE = ("contract",)


def aligned_zeros(shape: tuple[int, ...], dtype: Any = np.float64) -> NDArray[Any]:
    """Start an array on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw: NDArray[Any] = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return np.ndarray(shape, dtype, raw.data, start)


def _shuffle(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INT32, LANES), lanes))


@dataclass
class Index:
    builder: Any
    value: Any

    def raw(self, other: "Index | int") -> Any:
        return other.value if isinstance(other, Index) else _INT64(other)

    def __add__(self, other: "Index | int") -> "Index":
        return Index(self.builder, self.builder.add(self.value, self.raw(other)))

    def __mul__(self, other: "Index | int") -> "Index":
        return Index(self.builder, self.builder.mul(self.value, self.raw(other)))

    def times(self) -> Iterator["Index"]:
        """Make the body of a `for` statement a run-time loop over range(self)."""
        with cgutils.for_range(self.builder, self.value) as loop:
            yield Index(self.builder, loop.index)

    def cases(self, values: Sequence[int]) -> Iterator[int]:
        """Compile the body of a `for` statement for each value, and run the one that is self."""
        end = self.builder.append_basic_block()
        switch = self.builder.switch(self.value, end)
        for value in values:
            case = self.builder.append_basic_block()
            switch.add_case(_INT64(value), case)
            self.builder.position_at_end(case)
            yield value
            self.builder.branch(end)
        self.builder.position_at_end(end)


@dataclass
class Vec:
    """LANES doubles."""

    builder: Any
    value: Any

    def _raw(self, other: "Vec | float") -> Any:
        if isinstance(other, Vec):
            return other.value
        return ir.Constant(_DOUBLES, [float(other)] * LANES)

    def _apply(self, name: str) -> "Vec":
        kind = ir.FunctionType(_DOUBLES, [_DOUBLES])
        name = f"llvm.{name}.v{LANES}f64"
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return Vec(self.builder, self.builder.call(function, [self.value]))

    def __add__(self, other: "Vec | float") -> "Vec":
        return Vec(self.builder, self.builder.fadd(self.value, self._raw(other), flags=_FUSE))

    def __sub__(self, other: "Vec | float") -> "Vec":
        return Vec(self.builder, self.builder.fsub(self.value, self._raw(other), flags=_FUSE))

    def __mul__(self, other: "Vec | float") -> "Vec":
        return Vec(self.builder, self.builder.fmul(self.value, self._raw(other), flags=_FUSE))

    def __neg__(self) -> "Vec":
        return Vec(self.builder, self.builder.fneg(self.value))

    def __abs__(self) -> "Vec":
        return self._apply("fabs")

    def rounded(self) -> "Vec":
        return self._apply("rint")

    def if_below(self, limit: "Vec | float", yes: "Vec | float", no: "Vec | float") -> "Vec":
        """In each lane: yes if self < limit else no."""
        below = self.builder.fcmp_ordered("<", self.value, self._raw(limit))
        return Vec(self.builder, self.builder.select(below, self._raw(yes), self._raw(no)))

    def max(self, other: "Vec") -> "Vec":
        return self.if_below(other, other, self)


@dataclass
class CVec:
    """LANES complex numbers."""

    real: Vec
    imag: Vec

    def __add__(self, other: "CVec | complex") -> "CVec":
        return CVec(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: "CVec") -> "CVec":
        return CVec(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: "CVec | complex") -> "CVec":
        a, b, c, d = self.real, self.imag, other.real, other.imag
        if other == 1:
            return self
        if other == -1j:
            return CVec(b, -a)
        if d == 0:
            return CVec(a * c, b * c)
        return CVec(a * c - b * d, a * d + b * c)

    def mul_add(self, factor: "CVec", addend: "CVec") -> "CVec":
        """Give self * factor + addend, in four fused operations."""
        a, b, c, d = self.real, self.imag, factor.real, factor.imag
        return CVec(addend.real - b * d + a * c, addend.imag + b * c + a * d)

    def conjugate(self) -> "CVec":
        return CVec(self.real, -self.imag)


def _transpose(rows: list[Vec]) -> list[Vec]:
    builder, values, bit = rows[0].builder, [row.value for row in rows], 1
    while bit < LANES:  # swap one bit of the row number with the same bit of the lane number
        low = [(lane & ~bit) + (LANES if lane & bit else 0) for lane in range(LANES)]
        high = [lane + bit for lane in low]
        values = [
            _shuffle(builder, values[i & ~bit], values[i | bit], high if i & bit else low)
            for i in range(LANES)
        ]
        bit *= 2
    return [Vec(builder, value) for value in values]


def transpose(tile: list[CVec]) -> list[CVec]:
    parts = _transpose([point.real for point in tile]), _transpose([point.imag for point in tile])
    return [CVec(real, imag) for real, imag in zip(*parts, strict=True)]


@dataclass
class Array:
    """An element is a CVec if the shape is (n, 2, LANES), and a Vec if it is (n, LANES).

    In a flat array, a number fills every lane of a Vec or CVec, and an integer is an Index.
    A list of indices stands for a list of elements.
    """

    builder: Any
    data: Any
    kind: Any

    def _address(self, at: Index | int, element: Any, part: int = 0, parts: int = 1) -> Any:
        index = Index(self.builder, _INT64(0)) + at
        start = self.builder.bitcast(self.data, element.as_pointer())
        return self.builder.gep(start, [(index * parts + part).value], inbounds=True)

    def _vector(self, at: Index | int, part: int) -> Any:
        element = _DOUBLES if self.kind.dtype == types.float64 else ir.VectorType(_INT32, LANES)
        return self._address(at, element, part, self.kind.ndim - 1)

    def _load(self, at: Index | int, part: int, parts: int) -> Vec:
        builder = self.builder
        if self.kind.ndim == 1:
            number = builder.load(self._address(at, ir.DoubleType(), part, parts))
            first = builder.insert_element(_DOUBLES(None), number, _INT32(0))
            return Vec(builder, _shuffle(builder, first, first, [0] * LANES))
        value = builder.load(self._vector(at, part), align=4)
        return Vec(builder, value if value.type == _DOUBLES else builder.sitofp(value, _DOUBLES))

    def __getitem__(self, at: Index | int | list[Index]) -> Any:
        if isinstance(at, list):
            return [self[one] for one in at]
        if self.kind.dtype == types.int64:
            return Index(self.builder, self.builder.load(self._address(at, _INT64)))
        if self.kind.ndim == 3 or self.kind.dtype == types.complex128:
            return CVec(self._load(at, 0, 2), self._load(at, 1, 2))
        return self._load(at, 0, 1)

    def __setitem__(self, at: Index | int | list[Index], item: Any) -> None:
        if isinstance(at, list):
            for one, value in zip(at, item, strict=True):
                self[one] = value
            return
        for part, vec in enumerate([item] if isinstance(item, Vec) else [item.real, item.imag]):
            value = vec.value
            if self.kind.dtype == types.int32:
                value = self.builder.fptosi(value, ir.VectorType(_INT32, LANES))
            self.builder.store(value, self._vector(at, part), align=4)

    def prefetch(self, at: Index) -> None:
        """Start a CVec on its way into the second-level cache."""
        pointer = cgutils.voidptr_t
        kind = ir.FunctionType(ir.VoidType(), [pointer, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(self.builder.module, kind, "llvm.prefetch.p0")
        for part in range(2 if LANES == 8 else 1):
            address = self.builder.bitcast(self._vector(at, part), pointer)
            self.builder.call(function, [address, _INT32(0), _INT32(2), _INT32(1)])


def _wrap(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):
        return Array(builder, context.make_array(kind)(context, builder, value).data, kind)
    if isinstance(kind, types.BaseNamedTuple):
        fields = zip(kind.types, cgutils.unpack_tuple(builder, value), strict=True)
        return kind.instance_class(*(_wrap(context, builder, *field) for field in fields))
    if isinstance(kind, types.Float):
        first = builder.insert_element(_DOUBLES(None), value, _INT32(0))
        return Vec(builder, _shuffle(builder, first, first, [0] * LANES))
    return Index(builder, context.cast(builder, value, kind, types.int64))


def traced(function: Callable[..., None]) -> Callable[..., None]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = zip(signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True)
        function(*(_wrap(context, builder, *argument) for argument in arguments))
        return context.get_dummy_value()

    def declare(typing_context: Any, *kinds: Any) -> Any:
        return types.void(types.StarArgTuple(kinds)), generate

    declare.__name__ = function.__name__
    return cast(Callable[..., None], intrinsic(declare))
