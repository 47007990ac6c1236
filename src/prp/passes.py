"""The order of passes in a squaring, which the CPU and OpenCL engines share.

docs/algorithm.md explains the passes. Each engine supplies storage and a way to run them.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import IntEnum
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from prp.digits import from_digits, to_digits
from prp.engine import EngineInfo
from prp.errors import RoundoffError
from prp.plan import Plan, format_length

# Past 0.5 a sum rounds to the wrong integer, and its error then looks like 1 - error.
ROUNDOFF_LIMIT = 0.45

Digits = TypeVar("Digits")
Spectrum = TypeVar("Spectrum")

# A number for the carry to add, and the point (pair of digits) at which it goes in.
Addend = tuple[int, int]
NO_ADDEND: Addend = (0, 0)


class Pass(IntEnum):
    COLUMNS = 0  # digits -> matrix: weight, transform the columns
    SQUARE = 1  # matrix -> matrix: twiddle, transform the rows, square, and back
    PREPARE = 2  # matrix -> spectrum: the first half of that
    MULTIPLY = 3  # like SQUARE, but times a spectrum
    CARRY = 4  # matrix -> digits: transform the columns back, unweight, round, carry
    FUSED = 5  # matrix -> matrix: CARRY and then COLUMNS, in one visit to memory


class TransformEngine(ABC, Generic[Digits, Spectrum]):
    """The Engine protocol on a weighted transform.

    The register that was last multiplied stays in the matrix with its carry still owed, so
    that the next squaring can fuse with it however the caller slices the work.
    """

    def __init__(self, plan: Plan, info: EngineInfo, fused: bool) -> None:
        self.plan, self.p, self.info = plan, plan.p, info
        self.max_roundoff = 0.0
        fused = fused and plan.short_carries
        self.between_products = [Pass.FUSED] if fused else [Pass.CARRY, Pass.COLUMNS]
        self._in_matrix: Digits | None = None
        self._owed = NO_ADDEND

    def load(self, value: int) -> Digits:
        return self._upload(to_digits(value, self.plan))

    def read(self, y: Digits) -> int:
        self._leave_matrix()
        roundoff = self._take_roundoff()
        if not roundoff <= ROUNDOFF_LIMIT:
            size = f"reached {roundoff:.3f}" if roundoff <= 0.5 else "is out of range"
            raise RoundoffError(f"Round-off {size} at length {format_length(self.plan.length)}")
        self.max_roundoff = max(self.max_roundoff, roundoff)
        return from_digits(self._download(y), self.plan)

    def copy(self, y: Digits) -> Digits:
        self._leave_matrix()
        return self._duplicate(y)

    def square(self, x: Digits, count: int = 1, plus: int = 0, shift: int = 0) -> None:
        if count <= 0:
            return
        addends = self._addends(count, plus, shift)
        if self._in_matrix is x:
            addends.insert(0, self._owed)
        else:
            self._leave_matrix()
            self.run([Pass.COLUMNS, Pass.SQUARE], x)
        self._in_matrix, self._owed = x, addends.pop()
        if addends:
            self.run([*self.between_products, Pass.SQUARE], x, addends)

    def prepare(self, y: Digits) -> Spectrum:
        self._leave_matrix()
        spectrum = self._new_spectrum()
        self.run([Pass.COLUMNS, Pass.PREPARE], y, spectrum=spectrum)
        return spectrum

    def mul(self, x: Digits, y: Spectrum) -> None:
        self._leave_matrix()
        self.run([Pass.COLUMNS, Pass.MULTIPLY], x, spectrum=y)
        self._in_matrix, self._owed = x, NO_ADDEND

    def _leave_matrix(self) -> None:
        if self._in_matrix is not None:
            x, self._in_matrix = self._in_matrix, None
            self.run([Pass.CARRY], x, [self._owed])

    def _addends(self, count: int, plus: int, shift: int) -> list[Addend]:
        if not plus:
            return [NO_ADDEND] * count
        addends = []
        for _ in range(count):
            shift = 2 * shift % self.p
            point = shift * self.plan.length // self.p // 2
            addends.append((plus << (shift - self.plan.start_bit(2 * point)), point))
        return addends

    @abstractmethod
    def run(
        self,
        passes: Sequence[Pass],
        x: Digits,
        addends: Sequence[Addend] = (NO_ADDEND,),
        spectrum: Spectrum | None = None,
    ) -> None:
        """Go through `passes` once for each addend."""

    @abstractmethod
    def wait(self) -> None: ...

    @abstractmethod
    def matrix(self) -> NDArray[np.complex128]:
        """Copy out the matrix as [pair, side, column], for the checker."""

    @abstractmethod
    def _upload(self, digits: NDArray[np.int32]) -> Digits: ...

    @abstractmethod
    def _download(self, y: Digits) -> NDArray[np.int32]: ...

    @abstractmethod
    def _duplicate(self, y: Digits) -> Digits: ...

    @abstractmethod
    def _new_spectrum(self) -> Spectrum: ...

    @abstractmethod
    def _take_roundoff(self) -> float:
        """Wait, then give the worst round-off since the last call."""
