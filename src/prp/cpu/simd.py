"""Explicit SIMD for Numba. No other file knows about LLVM's vectors.

A traced function is plain Python that runs once, when its caller is compiled. Its arithmetic
on `Vec` becomes straight-line vector code, so its lists and `for` loops cost nothing.
Its arguments arrive as an `Index`, a `Vec`, an `Array`, or a named tuple of those.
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


def _spread(builder: Any, number: Any) -> "Vec":
    first = builder.insert_element(ir.VectorType(number.type, LANES)(None), number, _INT32(0))
    return Vec(builder, _shuffle(builder, first, first, [0] * LANES))


def _element(dtype: Any) -> Any:
    """Give the type of a lane. All integers are worked on as 64 bits."""
    return {"f8": ir.DoubleType(), "f4": ir.FloatType()}.get(np.dtype(dtype).str[1:], _INT64)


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

    def __divmod__(self, power_of_two: int) -> tuple["Index", "Index"]:
        steps = self.builder.udiv, self.builder.urem
        high, low = (Index(self.builder, step(self.value, _INT64(power_of_two))) for step in steps)
        return high, low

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
    """LANES doubles, floats, signed 64-bit integers or truth values."""

    builder: Any
    value: Any

    @property
    def _whole(self) -> bool:
        return isinstance(self.value.type.element, ir.IntType)

    def constant(self, number: Any) -> "Vec":
        """Give a number of the same type in every lane."""
        lanes = [int(number) if self._whole else float(number)] * LANES
        return Vec(self.builder, ir.Constant(self.value.type, lanes))

    def _raw(self, other: "Vec | float") -> Any:
        return (other if isinstance(other, Vec) else self.constant(other)).value

    def _binary(self, name: str, other: "Vec | float") -> "Vec":
        if self._whole:
            return Vec(self.builder, getattr(self.builder, name)(self.value, self._raw(other)))
        step = getattr(self.builder, f"f{name}")
        return Vec(self.builder, step(self.value, self._raw(other), flags=_FUSE))

    def _apply(self, name: str) -> "Vec":
        vector = self.value.type
        name = f"llvm.{name}.v{LANES}{vector.element.intrinsic_name}"
        kind = ir.FunctionType(vector, [vector])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return Vec(self.builder, self.builder.call(function, [self.value]))

    def __add__(self, other: "Vec | float") -> "Vec":
        return self._binary("add", other)

    def __sub__(self, other: "Vec | float") -> "Vec":
        return self._binary("sub", other)

    def __mul__(self, other: "Vec | float") -> "Vec":
        return self._binary("mul", other)

    def __and__(self, other: "Vec | int") -> "Vec":
        return self._binary("and_", other)

    def __xor__(self, other: "Vec | int") -> "Vec":
        return self._binary("xor", other)

    def __lshift__(self, places: "Vec | int") -> "Vec":
        return self._binary("shl", places)

    def __rshift__(self, places: "Vec | int") -> "Vec":
        return self._binary("ashr", places)

    def __neg__(self) -> "Vec":
        return Vec(
            self.builder, (self.builder.neg if self._whole else self.builder.fneg)(self.value)
        )

    def __abs__(self) -> "Vec":
        return self.max(-self) if self._whole else self._apply("fabs")

    def above(self, places: "Vec | int") -> "Vec":
        """Shift right, as an unsigned number."""
        return self._binary("lshr", places)

    def short_product(self, other: "Vec") -> "Vec":
        """Multiply numbers below 2^32, which processors do at a third of the price."""
        return (self & 0xFFFF_FFFF) * (other & 0xFFFF_FFFF)

    def dot(self, factor: "Vec", other: "Vec", other_factor: "Vec", plus: "Vec | None") -> "Vec":
        rest = other * other_factor
        return (rest if plus is None else plus + rest) + self * factor

    def rounded(self) -> "Vec":
        return self._apply("rint")

    def below(self, limit: "Vec | float") -> "Vec":
        compare = self.builder.icmp_signed if self._whole else self.builder.fcmp_ordered
        return Vec(self.builder, compare("<", self.value, self._raw(limit)))

    def choose(self, yes: "Vec", no: "Vec | float") -> "Vec":
        return Vec(self.builder, self.builder.select(self.value, yes.value, yes._raw(no)))

    def max(self, other: "Vec") -> "Vec":
        return self.below(other).choose(other, self)

    def to(self, dtype: Any) -> "Vec":
        builder, target = self.builder, ir.VectorType(_element(dtype), LANES)
        if target == self.value.type:
            return self
        convert = builder.fptosi if target.element == _INT64 else builder.fptrunc
        return Vec(builder, (builder.sitofp if self._whole else convert)(self.value, target))


def transpose(rows: list[Vec]) -> list[Vec]:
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


@dataclass
class Array:
    """An element is a Vec if the shape is (n, LANES).

    In a flat array, a number fills every lane of a Vec, but a 64-bit integer is an Index.
    """

    builder: Any
    data: Any
    dtype: np.dtype[Any]
    dimensions: int

    def _address(self, at: Index | int, lanes: int) -> Any:
        element = self.data.type.pointee
        element = ir.VectorType(element, lanes) if lanes > 1 else element
        start = self.builder.bitcast(self.data, element.as_pointer())
        return self.builder.gep(start, [Index(self.builder, None).raw(at)], inbounds=True)

    def _widened(self, vec: Vec, dtype: Any) -> Vec:
        builder, value = self.builder, vec.value
        if self.dtype.kind != "f" and np.dtype(dtype).kind == "f":  # 32 bits convert at once
            return Vec(builder, builder.sitofp(value, ir.VectorType(_element(dtype), LANES)))
        if self.dtype.kind != "f" and self.dtype.itemsize < 8:
            extend = builder.sext if self.dtype.kind == "i" else builder.zext
            return Vec(builder, extend(value, ir.VectorType(_INT64, LANES)))
        return vec

    def number(self, at: Index | int) -> Vec:
        return self._widened(
            _spread(self.builder, self.builder.load(self._address(at, 1))), self.dtype
        )

    def vector(self, at: Index | int, dtype: Any = None) -> Vec:
        value = self.builder.load(self._address(at, LANES), align=4)
        return self._widened(Vec(self.builder, value), self.dtype if dtype is None else dtype)

    def __getitem__(self, at: Index | int | list[Index]) -> Any:
        if isinstance(at, list):
            return [self[one] for one in at]
        if self.dimensions > 1:
            return self.vector(at)
        if self.dtype == np.int64:
            return Index(self.builder, self.builder.load(self._address(at, 1)))
        return self.number(at)

    def __setitem__(self, at: Index | int, vec: Vec) -> None:
        address, value = self._address(at, LANES), vec.value
        if value.type != address.type.pointee:
            narrow = self.builder.trunc if vec._whole else self.builder.fptosi
            value = narrow(value, address.type.pointee)
        self.builder.store(value, address, align=4)

    def prefetch(self, first: Index, count: int) -> None:
        """Start some Vecs on their way into the second-level cache."""
        pointer = cgutils.voidptr_t
        kind = ir.FunctionType(ir.VoidType(), [pointer, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(self.builder.module, kind, "llvm.prefetch.p0")
        for i in range(0, count, 64 // (LANES * self.dtype.itemsize)):
            address = self.builder.bitcast(self._address(first + i, LANES), pointer)
            self.builder.call(function, [address, _INT32(0), _INT32(2), _INT32(1)])


def trace(function: Callable[..., None], view: Callable[[Array], Any]) -> Callable[..., None]:
    """Make a function traced. It sees each array through `view`."""

    def wrap(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.Array):
            data = context.make_array(kind)(context, builder, value).data
            return view(Array(builder, data, np.dtype(kind.dtype.name), kind.ndim))
        if isinstance(kind, types.BaseNamedTuple):
            fields = zip(kind.types, cgutils.unpack_tuple(builder, value), strict=True)
            return kind.instance_class(*(wrap(context, builder, *field) for field in fields))
        if isinstance(kind, types.Float):
            return _spread(builder, value)
        return Index(builder, context.cast(builder, value, kind, types.int64))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = zip(signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True)
        function(*(wrap(context, builder, *argument) for argument in arguments))
        return context.get_dummy_value()

    def declare(typing_context: Any, *kinds: Any) -> Any:
        return types.void(types.StarArgTuple(kinds)), generate

    declare.__name__ = function.__name__
    return cast(Callable[..., None], intrinsic(declare))
