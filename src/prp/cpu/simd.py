"""Explicit SIMD for Numba. No other file knows about LLVM's vectors.

These objects do no arithmetic. Each operation on them appends an instruction to the function that
is being compiled, so Python's own lists, calls and `for` loops leave no trace in the machine code.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from prp.cpu.ordering import start_long_chains_early

CACHE_LINE = 64  # bytes
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_ANY_ZERO = ("nsz",)  # the sign of a zero does not matter, so a negation can merge with a sum


@cache
def widest_lanes() -> int:
    """Give the number of doubles in one of this processor's vectors."""
    features = numba.config.CPU_FEATURES
    if features is None:
        features = llvm.get_host_cpu_features().flatten()
    return 8 if "+avx512dq" in features else 4 if "+avx" in features else 2


def _stored_type(dtype: Any) -> Any:
    floats = {"float64": ir.DoubleType(), "float32": ir.FloatType()}
    return floats.get(np.dtype(dtype).name, ir.IntType(8 * np.dtype(dtype).itemsize))


def _intrinsic(builder: Any, name: str, result: Any, values: list[Any]) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, values, fastmath=() if result == ir.VoidType() else _ANY_ZERO)


def _raw(number: "Index | int") -> Any:
    return number.value if isinstance(number, Index) else _INT64(int(number))


@dataclass
class Index:
    """An integer that is known only when the compiled code runs."""

    builder: Any
    value: Any

    def __add__(self, other: "Index | int") -> "Index":
        return Index(self.builder, self.builder.add(self.value, _raw(other)))

    def __mul__(self, other: "Index | int") -> "Index":
        return Index(self.builder, self.builder.mul(self.value, _raw(other)))

    def __rshift__(self, places: int) -> "Index":
        return Index(self.builder, self.builder.ashr(self.value, _raw(places)))

    def __and__(self, mask: int) -> "Index":
        return Index(self.builder, self.builder.and_(self.value, _raw(mask)))

    __radd__, __rmul__ = __add__, __mul__


@dataclass
class Vec:
    """A vector of doubles, floats, signed 64-bit integers or truth values."""

    builder: Any
    value: Any
    factors: "tuple[Vec, Vec] | None" = None  # of a product, so that a sum can fuse with it

    @property
    def lanes(self) -> int:
        return int(self.value.type.count)

    @property
    def _is_integer(self) -> bool:
        return isinstance(self.value.type.element, ir.IntType)

    def constant(self, number: Any) -> "Vec":
        """Give a number of the same type in every lane."""
        lane = int(number) if self._is_integer else float(number)
        return Vec(self.builder, ir.Constant(self.value.type, [lane] * self.lanes))

    def _vec(self, other: "Vec | float") -> "Vec":
        return other if isinstance(other, Vec) else self.constant(other)

    def _binary(self, name: str, other: "Vec | float") -> "Vec":
        operands = self.value, self._vec(other).value
        if self._is_integer:
            return Vec(self.builder, getattr(self.builder, name)(*operands))
        return Vec(self.builder, getattr(self.builder, f"f{name}")(*operands, flags=_ANY_ZERO))

    def _call(self, name: str, *others: "Vec") -> "Vec":
        vector, values = self.value.type, [vec.value for vec in (self, *others)]
        name = f"llvm.{name}.v{self.lanes}{vector.element.intrinsic_name}"
        return Vec(self.builder, _intrinsic(self.builder, name, vector, values))

    def __add__(self, other: "Vec | float") -> "Vec":
        for product, addend in ((self._vec(other), self), (self, self._vec(other))):
            if product.factors:
                return product.factors[0]._call("fmuladd", product.factors[1], addend)
        return self._binary("add", other)

    def __sub__(self, other: "Vec | float") -> "Vec":
        if self.factors or self._vec(other).factors:
            return self + -other
        return self._binary("sub", other)

    def __mul__(self, other: "Vec | float") -> "Vec":
        product = self._binary("mul", other)
        return product if self._is_integer else replace(product, factors=(self, self._vec(other)))

    def __truediv__(self, other: "Vec") -> "Vec":
        return self._binary("div", other)

    def times_plus(self, factor: "Vec", addend: "Vec") -> "Vec":
        """Give self * factor + addend with only one rounding, even where that is slow."""
        return self._call("fma", factor, addend)

    def __neg__(self) -> "Vec":
        if self._is_integer:
            return Vec(self.builder, self.builder.neg(self.value))
        factors = self.factors and (-self.factors[0], self.factors[1])
        return Vec(self.builder, self.builder.fneg(self.value, flags=_ANY_ZERO), factors)

    def __abs__(self) -> "Vec":
        return self._call("fabs")

    def __and__(self, other: "Vec | int") -> "Vec":
        return self._binary("and_", other)

    def __or__(self, other: "Vec | int") -> "Vec":
        return self._binary("or_", other)

    def __xor__(self, other: "Vec | int") -> "Vec":
        return self._binary("xor", other)

    def __lshift__(self, places: "Vec | int") -> "Vec":
        return self._binary("shl", places)

    def __rshift__(self, places: "Vec | int") -> "Vec":
        return self._binary("ashr", places)

    def unsigned_shift(self, places: "Vec | int") -> "Vec":
        return self._binary("lshr", places)

    def short_product(self, other: "Vec") -> "Vec":
        """Multiply numbers below 2^32, which processors do at a third of the price."""
        return (self & 0xFFFF_FFFF) * (other & 0xFFFF_FFFF)

    def signed_short_product(self, other: "Vec | int") -> "Vec":
        """Multiply the low 32 bits of each, as signed numbers. That is just as cheap."""
        return (self << 32 >> 32) * (self._vec(other) << 32 >> 32)

    def dot(self, factor: "Vec", other: "Vec", other_factor: "Vec", plus: "Vec | None") -> "Vec":
        """Give self * factor + other * other_factor + plus."""
        rest = other * other_factor
        return (rest if plus is None else plus + rest) + self * factor

    def below(self, limit: "Vec | float") -> "Vec":
        compare = self.builder.icmp_signed if self._is_integer else self.builder.fcmp_ordered
        return Vec(self.builder, compare("<", self.value, self._vec(limit).value))

    def choose(self, yes: "Vec", no: "Vec") -> "Vec":
        return Vec(self.builder, self.builder.select(self.value, yes.value, no.value))

    def max(self, other: "Vec") -> "Vec":
        return self.below(other).choose(other, self)

    def max_size(self, other: "Vec") -> "Vec":
        """Give the larger of this and the other's absolute value. AVX-512 does that in one step."""
        if self.lanes == widest_lanes() == 8:
            # 11 asks for the larger size without its sign; the rest says "all lanes, as usual".
            values = [self.value, other.value, _INT32(11), self.value, ir.IntType(8)(-1), _INT32(4)]
            name = "llvm.x86.avx512.mask.range.pd.512"
            return Vec(
                self.builder, _intrinsic(self.builder, name, self.value.type, values)
            ).right_now()
        return self.max(abs(other)).right_now()

    def right_now(self) -> "Vec":
        """Have this worked out here. The compiler may put it off, and then run out of registers."""
        if self.lanes != widest_lanes() or self.lanes < 4:  # the constraint "v" is for x86
            return self
        kind = ir.FunctionType(self.value.type, [self.value.type])
        return Vec(self.builder, self.builder.asm(kind, "", "=v,0", [self.value], side_effect=True))

    def bits(self) -> "Vec":
        """Give the bits of each double as an integer."""
        return Vec(
            self.builder, self.builder.bitcast(self.value, ir.VectorType(_INT64, self.lanes))
        )

    def to(self, dtype: Any) -> "Vec":
        """Convert the lanes. Numbers pass through `dtype`, so int32 is for those that fit it."""
        builder, target = self.builder, ir.VectorType(_stored_type(dtype), self.lanes)
        if target == self.value.type:
            return self
        if np.dtype(dtype).kind != "f":
            narrow = (builder.trunc if self._is_integer else builder.fptosi)(self.value, target)
            return Vec(builder, builder.sext(narrow, ir.VectorType(_INT64, self.lanes)))
        resize = builder.fpext if np.dtype(dtype) == np.float64 else builder.fptrunc
        return Vec(builder, (builder.sitofp if self._is_integer else resize)(self.value, target))


def _shuffle(a: Vec, b: Vec, lanes: list[int]) -> Vec:
    mask = ir.Constant(ir.VectorType(_INT32, len(lanes)), lanes)
    return Vec(a.builder, a.builder.shuffle_vector(a.value, b.value, mask))


def transpose(rows: list[Vec]) -> list[Vec]:
    """Each round takes one bit of the row's number into the lane's, and one out of it.

    The first round moves single lanes and the others move pairs, as x86 does most cheaply.
    """
    size, bit = len(rows), 1
    while bit < size:
        if bit == 1:
            low = [lane + row for lane in range(0, size, 2) for row in (0, size)]
        else:
            low = [lane for lane in range(2 * size) if not lane & 2]
        high = [lane + min(bit, 2) for lane in low]
        rows = [
            _shuffle(rows[i & ~bit], rows[i | bit], high if i & bit else low) for i in range(size)
        ]
        bit *= 2
    return rows


class Variable:
    """A Vec or an Index that changes from one round of a loop to the next."""

    def __init__(self, initial: Vec | Index) -> None:
        self._kind, self._builder = type(initial), initial.builder
        self._slot = cgutils.alloca_once_value(self._builder, initial.value)

    def get(self) -> Any:
        return self._kind(self._builder, self._builder.load(self._slot))

    def set(self, new: Vec | Index) -> None:
        self._builder.store(new.value, self._slot)


@dataclass
class Code:
    """The function that is being compiled."""

    builder: Any
    lanes: int

    def loop(self, rounds: Index | int, reordered: bool = False) -> Iterator[Index]:
        """Make the body of a `for` statement a loop in the compiled code. See also ordering.py."""
        with cgutils.for_range(self.builder, _raw(rounds)) as loop:
            yield Index(self.builder, loop.index)
            last_block = self.builder.block
            if reordered:
                last_block.instructions[:] = start_long_chains_early(last_block.instructions)
        # Unrolling would only fill the instruction cache. LLVM wants a note that names itself.
        module = self.builder.module
        note = ir.MDValue(module, [], str(len(module.metadata)))
        note.operands = (note, module.add_metadata(["llvm.loop.unroll.disable"]))
        last_block.terminator.set_metadata("llvm.loop", note)

    def align_stack(self) -> None:
        """Keep the vectors that spill from the registers from straddling cache lines, or pages.

        LLVM aligns the stack only for a variable that needs it, so this pretends to use one.
        """
        if self.lanes > 2:
            variable = cgutils.alloca_once(self.builder, _INT64)
            variable.align = CACHE_LINE
            kind = ir.FunctionType(ir.VoidType(), [variable.type])
            self.builder.asm(kind, "", "r", [variable], side_effect=True)

    def in_every_lane(self, number: Any) -> Vec:
        """Take one of LLVM's numbers."""
        first = self.builder.insert_element(ir.VectorType(number.type, 1)(None), number, _INT32(0))
        return _shuffle(Vec(self.builder, first), Vec(self.builder, first), [0] * self.lanes)

    def array(self, address: Index, dtype: Any) -> "Array":
        pointer = self.builder.inttoptr(address.value, _stored_type(dtype).as_pointer())
        return Array(self, pointer, np.dtype(dtype))


@dataclass
class Array:
    """Numbers in memory. Square brackets count whole vectors, and all else single numbers."""

    code: Code
    pointer: Any
    dtype: np.dtype[Any]

    def after(self, numbers: Index | int) -> "Array":
        return replace(self, pointer=self.code.builder.gep(self.pointer, [_raw(numbers)], True))

    def _widened(self, value: Any) -> Any:
        if self.dtype.kind == "f":
            return value
        wide = ir.VectorType(_INT64, self.code.lanes) if hasattr(value.type, "count") else _INT64
        return (self.code.builder.sext if self.dtype.kind == "i" else self.code.builder.zext)(
            value, wide
        )

    def index(self, at: Index | int) -> Index:
        builder = self.code.builder
        return Index(builder, self._widened(builder.load(self.after(at).pointer)))

    def in_every_lane(self, at: Index | int) -> Vec:
        number = self.code.builder.load(self.after(at).pointer)
        return self.code.in_every_lane(self._widened(number))

    def _vector_pointer(self, at: Index | int) -> Any:
        vector = ir.VectorType(_stored_type(self.dtype), self.code.lanes)
        return self.code.builder.bitcast(
            self.after(at * self.code.lanes).pointer, vector.as_pointer()
        )

    def __getitem__(self, at: Index | int) -> Vec:
        builder = self.code.builder
        return Vec(builder, self._widened(builder.load(self._vector_pointer(at), align=4)))

    def __setitem__(self, at: Index | int, vec: Vec) -> None:
        builder, pointer = self.code.builder, self._vector_pointer(at)
        value = (
            vec.value if self.dtype.kind == "f" else builder.trunc(vec.value, pointer.type.pointee)
        )
        builder.store(value, pointer, align=4)

    def prefetch(self, numbers: int, near: bool = False) -> None:
        """Start the first few numbers on their way into the second-level cache."""
        builder, pointer = self.code.builder, cgutils.voidptr_t
        kind = ir.FunctionType(ir.VoidType(), [pointer, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for at in range(0, numbers, CACHE_LINE // self.dtype.itemsize):
            address = builder.bitcast(self.after(at).pointer, pointer)
            builder.call(function, [address, _INT32(0), _INT32(3 if near else 2), _INT32(1)])
