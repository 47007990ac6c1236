"""What there is to compute, and the user's wishes about how."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import gmpy2

from prp.algorithms.bounds import LARGEST_B1, LARGEST_B2
from prp.algorithms.proof import MAX_POWER
from prp.backends import Options
from prp.errors import InputError
from prp.modulus import Modulus, with_prime_exponent
from prp.running.pace import Progress
from prp.system.stopping import Stop
from prp.units import require_count

BLOCKS = (200, 400, 500, 1000)  # the Gerbicz blocks that PRPLL can take over


@dataclass(frozen=True)
class Task:
    """Equal tasks give equal results. `kind` is "prp", "ll", "cert" or "pm1"."""

    kind: str
    p: int
    factors: tuple[str, ...] = ()  # known ones, in decimal: Python cannot print a long integer
    squarings: int = 0  # of a Cert
    # For P-1. A bound of 0 is left to prp.
    b1: int = 0
    b2: int = 0
    b2_start: int = 0  # stage 2 is already done up to here
    bits: float | None = None  # there is no factor below 2^bits
    saved: float = 0.0  # how many tests a factor would save
    least_length: int = field(default=0, compare=False)

    def __post_init__(self) -> None:
        with_prime_exponent(self.p)
        require_factors(self.p, self.factors)
        require_bounds(self.b1 or None, self.b2 or None)
        if not (0 <= (self.bits or 0) <= 200 and 0 <= self.saved <= 100 and self.b2_start >= 0):
            raise InputError(
                "P-1 takes 0 to 200 bits of trial factoring, and 0 to 100 tests saved."
            )
        if self.factors and self.kind == "ll":
            raise InputError("Lucas-Lehmer cannot test a cofactor. Omit --ll or --factors.")

    def __str__(self) -> str:
        name = {"pm1": "P-1", "cert": "Cert"}.get(self.kind, f"{self.kind.upper()} test")
        return f"{name} of {number_name(self.p, self.factors)}"

    def with_bounds(self, settings: "Settings") -> "Task":
        return replace(self, b1=settings.b1 or 0, b2=settings.b2 or 0)

    @property
    def modulus(self) -> Modulus:
        return Modulus(self.p)

    @property
    def known(self) -> int:
        return factor_product(self.factors)


def require_bounds(b1: int | None, b2: int | None) -> None:
    require_count(b1, "B1", 2, LARGEST_B1)
    require_count(b2, "B2", b1 or 2, LARGEST_B2)


def number_name(p: int, factors: Iterable[str]) -> str:
    return "/".join([f"M{p}", *factors])


def factor_product(factors: Iterable[str]) -> int:
    return int(math.prod(map(gmpy2.mpz, factors)))


def parse_factors(text: str) -> tuple[str, ...]:
    words = [word.strip() for word in text.split(",")]
    if not all(word.isascii() and word.isdigit() for word in words):
        raise InputError(f"{text[:60]!r} is not a list of factors. Give decimal numbers: F1,F2.")
    return tuple(word.lstrip("0") or "0" for word in words)


def require_factors(p: int, factors: Iterable[str]) -> None:
    product = gmpy2.mpz(1)
    for text in factors:
        factor, shown = gmpy2.mpz(text), text if len(text) < 50 else f"{text[:40]}..."
        if factor < 2 or gmpy2.powmod(2, p, factor) != 1:
            raise InputError(f"{shown} is not a factor of M{p}. Correct it, or leave it out.")
        product *= factor
        if gmpy2.powmod(2, p, product) != 1:
            raise InputError(f"The factor {shown} repeats an earlier one. Give each only once.")
    if product.bit_length() == p:
        raise InputError(f"Those factors multiply to M{p} itself, so no cofactor is left.")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The fields mean what the flags of the same names do."""

    iters: int | None = None
    stop_after: int | None = None
    shift: int | None = None
    cross_check: bool = False
    proof: int | None = None
    proof_disk: int | None = None
    block: int | None = None
    log: int | None = None
    b1: int | None = None
    b2: int | None = None
    memory: int | None = None
    user: str | None = None
    computer: str | None = None

    def __post_init__(self) -> None:
        require_count(self.iters, "--iters", 0, 2**63)
        require_count(self.stop_after, "--stop-after", 1, 2**63)
        require_count(self.proof, "--proof", 0, MAX_POWER)
        require_count(self.log, "--log", 1, 2**63)
        require_bounds(self.b1, self.b2)
        if self.block not in (None, *BLOCKS):
            raise InputError(f"--block {self.block} is not one of {', '.join(map(str, BLOCKS))}.")


@dataclass(frozen=True)
class Setup:
    """All that one command gives to each of its tasks."""

    options: Options
    settings: Settings = field(default_factory=Settings)
    stop: Stop = field(default_factory=Stop)
    on_progress: Callable[[Progress], None] | None = None
    # Keeps the device busy with other work, until its argument says that the wait is over.
    meanwhile: Callable[[Callable[[], bool]], None] | None = None

    def __post_init__(self) -> None:
        if self.settings.cross_check and self.options.backend in ("cpu", "bigint"):
            raise InputError(
                "--cross-check sets the CPU against OpenCL. Use --backend gpu, or omit it."
            )
