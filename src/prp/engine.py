"""The interface between the algorithms and the four engines that do their arithmetic."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Protocol, TypeAlias

import gmpy2

from prp.modulus import SpecialModulus
from prp.units import format_length

# Only the engine that made one of these may look inside it.
Reg: TypeAlias = Any  # a register, which holds one residue
Prepared: TypeAlias = Any  # a residue that has been transformed, ready to multiply by

# The strain on a convolution sum is its round-off or, in an exact ring, its size as a share of the
# ring's modulus. Past 0.5 the sum comes out wrong, and its strain then looks like 1 - strain.
STRAIN_LIMIT = 0.45
_PIECE_BYTES, _CARD_PIECE_BYTES, _CARD_PIECE_SLOTS = 2**23, 2**29, 32
_ODD_PARTS = (1, 3, 9)  # of a transform across spectra; every field has roots of these orders


class Tally(IntEnum):
    """The totals that an engine with checksums reports for a carry. See transform/checksum.py."""

    PRODUCT_OF_SUMS = 0  # the product sum of the convolution sums
    CARRY_OF_SUMS = 1
    PRODUCT_OF_DIGITS = 2  # that of the digits that they are carried into
    CARRY_OF_DIGITS = 3
    ROW_CARRIES = 4  # what the carry sum gains by the carries from one row into the next


@dataclass(frozen=True)
class EngineInfo:
    """What really runs, for messages and results."""

    backend: str
    device: str
    ring: str
    length: int
    variant: str = ""

    def __str__(self) -> str:
        transform = f", {self.ring}, length {format_length(self.length)} ({self.variant})"
        return f"{self.backend} ({self.device}){transform if self.length else ''}"


def pieces(count: int, engine: "Engine", between: Callable[[], None]) -> Iterator[slice]:
    """Cut a list of slots into pieces so short that a stop can wait for a product with each."""
    size = max(1, _PIECE_BYTES // engine.prepared_bytes)
    if engine.info.backend == "gpu":  # a card can outrun a host that stops after each product
        size = max(size, min(_CARD_PIECE_SLOTS, _CARD_PIECE_BYTES // engine.prepared_bytes))
    for first in range(0, count, size):
        between()
        yield slice(first, first + size)


def cyclic_length(least: int) -> int:
    """Give the shortest transform across spectra that has at least so many points."""
    return min(odd << (max(1, least - 1) // odd).bit_length() for odd in _ODD_PARTS)


def line_length(outputs: int, first: int, second: int, start: int) -> int:
    """Give the length of the cyclic convolution that stands in for `convolve`, from its sizes.

    The top of the product may wrap around, as long as it lands below `start`.
    """
    return cyclic_length(max(start + outputs, first + second - 1 - start, first, second))


def polynomial_product(first: list[int], second: list[int]) -> list[int]:
    """Multiply polynomials of natural numbers, by packing each into one long number."""
    width = 2 * max(*first, *second).bit_length() + len(first).bit_length()
    sums: list[int] = gmpy2.unpack(gmpy2.pack(first, width) * gmpy2.pack(second, width), width)
    return sums + [0] * (len(first) + len(second) - 1 - len(sums))


class Engine(Protocol):
    """Arithmetic modulo one number.

    An operation changes only its argument x, and any slots that it is to fill. It may return before
    its work is done.
    """

    modulus: SpecialModulus
    info: EngineInfo
    max_roundoff: float  # the worst that any `read` has seen
    prepared_bytes: int

    def load(self, value: int) -> Reg: ...

    def verify(self, y: Reg) -> None:
        """Raise a ComputeError if any product that led to y was unsafe, or failed its checksum.

        A register passes such a flaw on to whatever is computed from it. Others are not affected.
        """

    def read(self, y: Reg) -> int:
        """Verify y, and give it, fully reduced."""

    def copy(self, y: Reg) -> Reg: ...

    def add(self, x: Reg, y: Reg, factor: int = 1) -> None:
        """x <- x + factor y, where the factor is 1 or -1."""

    def square(
        self, x: Reg, count: int = 1, plus: int = 0, shift: int = 0, covered: bool = False
    ) -> None:
        """Repeat `count` times: double the shift, then x <- x^2 + plus 2^shift.

        `covered` promises that a wrong product anywhere on the way to the result would be caught
        anyway, as by the Gerbicz check. An engine may then measure only some words' round-off.
        """

    def square_and_triple(self, x: Reg, bits: Sequence[int]) -> None:
        """For each bit: x <- x^2 3^bit."""

    def prepare(self, y: Reg, into: Prepared | None = None) -> Prepared:
        """Transform y once, for any number of multiplications. `into` is one to overwrite."""

    def mul(self, x: Reg, y: Prepared, minus: Prepared | None = None) -> None:
        """x <- x (y - minus)."""

    # The next four work on polynomials, whose coefficients are residues in the slots of a bank.

    def bank(self, count: int) -> list[Prepared]:
        """Give slots for prepared residues, or raise MemoryError. Fill each before its use."""

    def mul_each(
        self,
        x: Reg,
        factors: Sequence[Prepared],
        slots: Sequence[Prepared] = (),
        minus: Prepared | None = None,
    ) -> None:
        """Multiply x by each factor in turn.

        If there are slots, slot i gets what x was before factor i. It may be that factor itself.
        If there are none, each factor may have `minus` subtracted from it.
        """

    def mul_pairs(
        self, outputs: Sequence[Prepared], first: Sequence[Prepared], second: Sequence[Prepared]
    ) -> None:
        """outputs[i] <- first[i] second[i]. All are slots, and an output may be its own input."""

    def convolve(
        self,
        outputs: Sequence[Prepared],
        first: Sequence[Prepared],
        second: Sequence[Prepared],
        start: int,
        between: Callable[[], None],
        plain: bool = False,
    ) -> None:
        """Multiply two polynomials: outputs[i] <- the sum of first[j] second[start + i - j].

        All are slots of one bank. A slot may be several inputs, and also one output.
        `between` is called now and then. If it raises, the outputs are left spoilt.

        With `plain`, OpenCL adds up the products one by one, which is quicker for a low degree.
        `first` must then read the same from both ends and have an odd length, and the outputs must
        be just those to which all of it contributes. Output i may then replace only second[i].
        """

    def wait(self) -> None:
        """Return when all work asked for so far is done."""
