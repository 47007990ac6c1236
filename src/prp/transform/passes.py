"""The order of passes in a squaring, which the CPU and OpenCL engines share.

docs/algorithm.md explains the passes. Each engine supplies storage and a way to run them.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, Generic, NamedTuple, TypeVar

from numpy.typing import NDArray

from prp.engine import EngineInfo
from prp.errors import RoundoffError
from prp.transform.digits import from_digits, to_digits
from prp.transform.plan import Plan
from prp.transform.rings.base import Points
from prp.transform.tables import RowOrder
from prp.units import format_length

# The strain on a sum is its round-off or, in an exact ring, its size as a share of the modulus.
# Past 0.5 the sum comes out wrong, and its strain then looks like 1 - strain.
STRAIN_LIMIT = 0.45

Digits = TypeVar("Digits")
Spectrum = TypeVar("Spectrum")


class Extra(NamedTuple):
    """What a carry does besides: scale by a small factor, and add to the words of a point."""

    even: int = 0
    odd: int = 0
    point: int = 0
    factor: int = 1


PLAIN = Extra()
_TRIPLE = Extra(factor=3)


class Pass(IntEnum):
    COLUMNS = 0  # digits -> matrix: weight, transform the columns
    SQUARE = 1  # matrix -> matrix: twiddle, transform the rows, square, and back
    PREPARE = 2  # matrix -> spectrum: the first half of that
    MULTIPLY = 3  # like SQUARE, but times a spectrum
    CARRY = 4  # matrix -> digits: transform the columns back, unweight, round, carry
    FUSED = 5  # matrix -> matrix: CARRY and then COLUMNS, in one visit to memory
    DIFFERENCE = 6  # like MULTIPLY, but times the difference of two spectra


class TransformEngine(ABC, Generic[Digits, Spectrum]):
    """The Engine protocol on a weighted transform.

    The register that was last multiplied stays in the matrix with its carry still owed, so
    that the next squaring can fuse with it however the caller slices the work.
    """

    prepared_bytes: int
    row_order: RowOrder

    def __init__(self, plan: Plan, info: EngineInfo, fused: bool) -> None:
        self.plan, self.modulus, self.info = plan, plan.modulus, info
        self.max_roundoff = self.max_strain = 0.0
        fused = fused and plan.short_carries
        self.between_products = [Pass.FUSED] if fused else [Pass.CARRY, Pass.COLUMNS]
        self._in_matrix: Digits | None = None
        self._owed = PLAIN

    def load(self, value: int) -> Digits:
        return self._upload(to_digits(value, self.plan))

    def read(self, y: Digits) -> int:
        self._leave_matrix()
        strain, exact = self._take_strain(), self.plan.ring.exact
        if not strain <= STRAIN_LIMIT:
            what = "A sum's share of the modulus" if exact else "Round-off"
            size = f"reached {strain:.3f}" if strain <= 0.5 else "is out of range"
            raise RoundoffError(f"{what} {size} at length {format_length(self.plan.length)}")
        self.max_strain = max(self.max_strain, strain)
        self.max_roundoff = 0.0 if exact else self.max_strain
        return from_digits(self._download(y), self.plan)

    def copy(self, y: Digits) -> Digits:
        self._leave_matrix()
        return self._duplicate(y)

    def square(self, x: Digits, count: int = 1, plus: int = 0, shift: int = 0) -> None:
        self._products(Pass.SQUARE, x, self._addends(count, plus, shift))

    def ladder(self, x: Digits, bits: Sequence[int]) -> None:
        self._products(Pass.SQUARE, x, [_TRIPLE if bit else PLAIN for bit in bits])

    def prepare(self, y: Digits) -> Spectrum:
        self._leave_matrix()
        spectrum = self._new_spectrum()
        self.run([Pass.COLUMNS, Pass.PREPARE], y, spectra=[spectrum])
        return spectrum

    def mul(self, x: Digits, y: Spectrum, minus: Spectrum | None = None) -> None:
        if minus is None:
            self._products(Pass.MULTIPLY, x, [PLAIN], [y])
        else:
            self._products(Pass.DIFFERENCE, x, [PLAIN], [y, minus])

    def _products(
        self, product: Pass, x: Digits, extras: list[Extra], spectra: Sequence[Spectrum] = ()
    ) -> None:
        """Run a product pass for each extra, which the carry after that pass is to do."""
        if not extras:
            return
        if self._in_matrix is x:
            extras.insert(0, self._owed)
        else:
            self._leave_matrix()
            self.run([Pass.COLUMNS, product], x, spectra=spectra)
        self._in_matrix, self._owed = x, extras.pop()
        if extras:
            self.run([*self.between_products, product], x, extras, spectra)

    def _leave_matrix(self) -> None:
        if self._in_matrix is not None:
            x, self._in_matrix = self._in_matrix, None
            self.run([Pass.CARRY], x, [self._owed])

    def _addends(self, count: int, plus: int, shift: int) -> list[Extra]:
        if not plus:
            return [PLAIN] * count
        addends = []
        for _ in range(count):
            shift = self.modulus.shift_after(shift, 1)
            word = shift * self.plan.length // self.plan.exponent
            addend = plus << (shift - self.plan.start_bit(word))
            addends.append(Extra(0, addend, word // 2) if word % 2 else Extra(addend, 0, word // 2))
        return addends

    @abstractmethod
    def run(
        self,
        passes: Sequence[Pass],
        x: Digits,
        extras: Sequence[Extra] = (PLAIN,),
        spectra: Sequence[Spectrum] = (),
    ) -> None:
        """Go through `passes` once for each extra."""

    @abstractmethod
    def wait(self) -> None: ...

    @abstractmethod
    def matrix(self) -> Points:
        """Copy out the matrix as [pair, side, column, part, field], for the checker."""

    @abstractmethod
    def _upload(self, digits: NDArray[Any]) -> Digits: ...

    @abstractmethod
    def _download(self, y: Digits) -> NDArray[Any]: ...

    @abstractmethod
    def _duplicate(self, y: Digits) -> Digits: ...

    @abstractmethod
    def _new_spectrum(self) -> Spectrum: ...

    @abstractmethod
    def _take_strain(self) -> float:
        """Wait, then give the worst strain since the last call."""
