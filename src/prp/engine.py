"""The interface between the algorithms and the four engines that do their arithmetic."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Protocol, TypeAlias

from prp.modulus import SpecialModulus
from prp.units import format_length

# Only the engine that made one of these may look inside it.
Reg: TypeAlias = Any  # a register, which holds one residue
Prepared: TypeAlias = Any  # a residue that has been transformed, ready to multiply by

# The strain on a convolution sum is its round-off or, in an exact ring, its size as a share of the
# ring's modulus. Past 0.5 the sum comes out wrong, and its strain then looks like 1 - strain.
STRAIN_LIMIT = 0.45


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

    def square(self, x: Reg, count: int = 1, plus: int = 0, shift: int = 0) -> None:
        """Repeat `count` times: double the shift, then x <- x^2 + plus 2^shift."""

    def square_and_triple(self, x: Reg, bits: Sequence[int]) -> None:
        """For each bit: x <- x^2 3^bit."""

    def prepare(self, y: Reg, into: Prepared | None = None) -> Prepared:
        """Transform y once, for any number of multiplications. `into` is one to overwrite."""

    def mul(self, x: Reg, y: Prepared, minus: Prepared | None = None) -> None:
        """x <- x (y - minus)."""

    # Only the polynomial stage 2 of P-1 needs the next three.

    def bank(self, count: int) -> list[Prepared]:
        """Give slots for prepared residues, or raise MemoryError. Fill each before its use."""

    def exchange(self, x: Reg, y: Prepared, slot: Prepared) -> None:
        """x <- x y, and put what x was into the slot, which may be y itself."""

    def convolve(
        self,
        outputs: Sequence[Prepared],
        coefficients: Sequence[Prepared],
        terms: Sequence[Prepared],
        between: Callable[[], None],
    ) -> None:
        """outputs[i] <- the sum of coefficients[|k|] terms[i + n + k], for k from -n to n.

        All are slots of one bank: n + 1 coefficients, and 2n more terms than outputs. Output i may
        be term i. An input that is no output can afterwards serve only as an input here again.
        `between` is called now and then. If it raises, the slots are left spoilt.
        """

    def wait(self) -> None:
        """Return when all work asked for so far is done."""
