"""What the transform, the product and the carry ask of a ring."""

from typing import Any, NamedTuple, Protocol, TypeAlias

from numpy.typing import NDArray

from prp.cpu.simd import Array, Vec
from prp.transform.rings.base import Ring

# The real or imaginary part of a point. It has +, -, * and dot, as Vec does.
Part: TypeAlias = Any
Fields: TypeAlias = list[Vec]  # a number in each of the ring's fields


class Width(NamedTuple):
    """A digit has `small_bits`, and one more where `big` is true."""

    small_bits: Vec
    small_base: Vec
    over_small_base: Vec
    big: Vec


class Arithmetic(Protocol):
    ring: Ring
    storage: Any  # the type of its arrays of points
    sums: Any  # the type of a convolution sum

    def part(self, fields: Fields) -> Part: ...

    def fields(self, part: Part) -> Fields: ...

    def weight(self, row: Fields, place: Fields, unwrapped: Vec, inverse: bool) -> Fields:
        """Multiply two factors of a weight, which is halved unless their phases are `unwrapped`."""

    def weigh(self, digit: Vec, weight: Fields) -> Part: ...

    def unweigh(self, part: Part, weight: Fields, width: Width, worst: Array) -> list[Vec]:
        """Give the convolution sum. One too long for a Vec comes as low + high 2^bits."""

    def take_digit(self, value: Vec, width: Width) -> tuple[Vec, Vec]:
        """Split value = digit + carry 2^bits. Rounding to nearest keeps the digit balanced."""

    def strain(self, worst: NDArray[Any]) -> float:
        """Read the two largest values that `unweigh` has kept in `worst`."""
