"""The interface between the algorithms and the three kinds of arithmetic."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from prp.modulus import Modulus
from prp.units import format_length

# Opaque: only the engine that made a value may look inside it.
Reg: TypeAlias = Any
Prepared: TypeAlias = Any

COPY_BYTES = 256 * 2**20  # a copy this large outgrows the caches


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


@dataclass(frozen=True)
class Cost:
    """What one kernel or pass took, and the memory traffic that it cannot avoid."""

    name: str
    seconds: float
    bytes_moved: int


class Engine(Protocol):
    """Arithmetic mod 2^p - 1. Only x is ever written. Work may run behind the caller."""

    modulus: Modulus
    info: EngineInfo
    max_roundoff: float  # the worst that any `read` has seen
    prepared_bytes: int

    def load(self, value: int) -> Reg: ...

    def read(self, y: Reg) -> int:
        """Give y in [0, 2^p - 1). Raise RoundoffError if work since the last read was unsafe."""

    def copy(self, y: Reg) -> Reg: ...

    def square(self, x: Reg, count: int = 1, plus: int = 0, shift: int = 0) -> None:
        """Repeat `count` times: shift <- 2 shift mod p, then x <- x^2 + plus 2^shift."""

    def ladder(self, x: Reg, bits: Sequence[int]) -> None:
        """For each bit: x <- x^2 3^bit."""

    def prepare(self, y: Reg) -> Prepared:
        """Transform y once, for any number of multiplications."""

    def mul(self, x: Reg, y: Prepared, minus: Prepared | None = None) -> None:
        """x <- x (y - minus)."""

    def wait(self) -> None:
        """Return when all work asked for so far is done."""
