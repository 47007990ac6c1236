"""What the host must know of a ring: its limits, and how to fill its tables."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

# The last two axes are [real or imaginary, field]. Floating point counts as one field.
Points: TypeAlias = NDArray[Any]


@dataclass(frozen=True)
class Ring(ABC):
    name: str
    first_radices: tuple[int, ...]  # a length is one of these times a power of two
    longest: int

    exact: ClassVar[bool]

    @property
    @abstractmethod
    def part_types(self) -> tuple[type[np.number[Any]], ...]:
        """Give what holds the real or the imaginary part, in each field."""

    @property
    def fields(self) -> tuple["Ring", ...]:
        """Give a ring for each field. Only the carry needs them all at once."""
        return (self,)

    @property
    def point_bytes(self) -> int:
        return 2 * sum(np.dtype(kind).itemsize for kind in self.part_types)

    @property
    def digit_type(self) -> type[np.signedinteger[Any]]:
        return np.int64 if self.point_bytes > 16 else np.int32

    @abstractmethod
    def max_bits(self, length: int) -> float:
        """Give the most bits per word that a length is trusted with (docs/performance.md)."""

    @abstractmethod
    def conjugating_power(self, order: int) -> int:
        """Give the u for which the conjugate of any root w of this order is w^u."""

    @abstractmethod
    def roots(self, order: int, exponents: ArrayLike, divisor: int = 1) -> Points:
        """Give w^e / divisor for each e. The root w of order 4 is -i."""

    @abstractmethod
    def roots_minus_one(self, order: int, exponents: ArrayLike) -> Points: ...

    @abstractmethod
    def half_sums_and_gaps(self, order: int) -> Points:
        """For each power r of an odd order's root, give (r + 1/r) / 2 and (r - 1/r) / 2.

        Both are single parts: in floating point the second is imaginary, and else it is real.
        """

    @abstractmethod
    def weights(
        self, phases: NDArray[np.int64], length: int, divisor: int
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Give 2^(phase / length) and its inverse over `divisor`, each as [phase, field]."""
