"""What the host must know of a field in order to fill its tables."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Points: TypeAlias = NDArray[Any]  # the last axis holds the real part and the imaginary part


@dataclass(frozen=True)
class Field(ABC):
    name: str
    part_type: type[np.number[Any]]  # what holds the real or the imaginary part of a point

    exact: ClassVar[bool]

    @property
    def point_bytes(self) -> int:
        return 2 * np.dtype(self.part_type).itemsize

    @abstractmethod
    def conjugating_power(self, order: int) -> int:
        """Give the u for which the conjugate of any root w of this order is w^u."""

    def inverts_by_conjugating(self, order: int) -> bool:
        return (self.conjugating_power(order) + 1) % order == 0

    @abstractmethod
    def roots(self, order: int, exponents: ArrayLike, divisor: int = 1) -> Points:
        """Give w^e / divisor for each e, where w has this order. The w of order 4 is -i."""

    @abstractmethod
    def nudges(self, order: int, exponents: ArrayLike) -> Points:
        """Give w^e, for a small angle, in the form that best multiplies another root r.

        In floating point that is w^e - 1, since r + r (w^e - 1) is nearly as exact as r itself.
        """

    @abstractmethod
    def half_sums_and_gaps(self, order: int) -> Points:
        """For each power r of an odd order's root, give (r + 1/r) / 2 and (r - 1/r) / 2.

        These are the cosine and the sine. Each is a single part: the second is imaginary in
        floating point, and real in a finite field.
        """

    @abstractmethod
    def weights(self, phases: NDArray[np.int64], length: int, scale: Any = 1) -> NDArray[Any]:
        """Give scale 2^(phase / length) for each phase, which may be negative."""
