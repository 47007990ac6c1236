"""The order of passes in a product, which the CPU engine and the OpenCL engine share.

docs/algorithm.md explains the passes. Each engine supplies the storage and a way to run them.
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from prp.engine import STRAIN_LIMIT, EngineInfo, pieces
from prp.errors import RoundoffError
from prp.transform.digits import Digits, from_digits, to_digits
from prp.transform.fields import Field, Points
from prp.transform.plan import Plan
from prp.transform.tables import RowOrder
from prp.units import format_length

COPY_BYTES = 256 * 2**20  # a copy this large outgrows the caches

Register = TypeVar("Register")
Spectrum = TypeVar("Spectrum")

# What a carry does besides carrying: it scales by a factor, and adds to one word. Each product has
# a row of (addend, word, factor).
Extras: TypeAlias = NDArray[np.int64]
PLAIN: Extras = np.array([[0, 0, 1]], np.int64)


class Pass(IntEnum):
    COLUMNS = 0  # digits -> matrix: weight, transform the columns
    SQUARE = 1  # matrix -> matrix: twiddle, transform the rows, square, and back
    PREPARE = 2  # matrix -> spectrum: the first half of that
    MULTIPLY = 3  # like SQUARE, but times a spectrum
    CARRY = 4  # matrix -> digits: transform the columns back, unweight, round, carry
    FUSED = 5  # matrix -> matrix: CARRY and then COLUMNS, in one visit to memory
    DIFFERENCE = 6  # like MULTIPLY, but times the difference of two spectra
    EXCHANGE = 7  # like MULTIPLY, and it also writes a spectrum, as PREPARE does
    RESTORE = 8  # spectrum -> matrix: the second half of SQUARE
    SETTLE = 9  # digits -> digits: carry, after two registers' digits have been added up
    SAMPLED = 10  # like FUSED with plain extras, but it measures the round-off of only some words


CARRYING_PASSES = frozenset((Pass.CARRY, Pass.FUSED, Pass.SETTLE, Pass.SAMPLED))


@dataclass(eq=False, slots=True)
class Prepared(Generic[Spectrum]):
    spectrum: Spectrum
    place: Any = None  # in a bank


@dataclass(frozen=True)
class Cost:
    """What one kernel or pass took, and the memory traffic that it cannot avoid."""

    name: str
    seconds: float
    bytes_moved: int


class TransformEngine(ABC, Generic[Register, Spectrum]):
    """The Engine protocol on a weighted transform.

    The register that was last multiplied stays in the matrix with its carry still to be done. The
    next product can then fuse with that carry, however the caller slices the work.

    An engine that is given a checksum also tallies each carry, for `CheckedEngine`.
    """

    prepared_bytes: int

    def __init__(self, plan: Plan, info: EngineInfo, fused: bool, width: int) -> None:
        self.plan, self.modulus, self.info = plan, plan.modulus, info
        self.row_words = plan.row_words(width)
        self._tallies: list[NDArray[np.int64]] = []
        self.max_roundoff = self.max_strain = 0.0
        fused = fused and plan.short_carries
        self.between_products = [Pass.FUSED] if fused else [Pass.CARRY, Pass.COLUMNS]
        self.between_covered_products = self.between_products
        # If this is set, passes run one at a time, and it is called after each.
        self.after_each_pass: Callable[[Pass, Register], None] | None = None
        self._in_matrix: Register | None = None
        self._next_extra = PLAIN
        self._scratch: Register | None = None

    def load(self, value: int) -> Register:
        return self.load_digits(to_digits(value, self.plan))

    def verify(self, y: Register) -> None:
        self._leave_matrix()
        strain, exact = self._strain_of(y), self.plan.ring.exact
        if not strain <= STRAIN_LIMIT:
            what = "A sum's share of the modulus" if exact else "Round-off"
            size = f"reached {strain:.3f}" if strain <= 0.5 else "is out of range"
            raise RoundoffError(f"{what} {size} at length {format_length(self.plan.length)}")
        self.max_strain = max(self.max_strain, strain)
        self.max_roundoff = 0.0 if exact else self.max_strain

    def read(self, y: Register) -> int:
        self.verify(y)
        return self.sum_of_digits(y)

    def sum_of_digits(self, y: Register) -> int:
        """Give what a register's digits add up to as they stand, with no checks."""
        return from_digits(self.digits_of(y), self.plan)

    def take_tallies(self, finish: bool) -> list[NDArray[np.int64]]:
        if finish:
            self._leave_matrix()
            self._collect_tallies()
        taken, self._tallies = self._tallies, []
        return taken

    def copy(self, y: Register) -> Register:
        self._leave_matrix()
        return self._duplicate(y)

    def add(self, x: Register, y: Register, factor: int = 1) -> None:
        self._leave_matrix()
        self._add_digits(x, y, factor)

    def square(
        self, x: Register, count: int = 1, plus: int = 0, shift: int = 0, covered: bool = False
    ) -> None:
        self._products(Pass.SQUARE, x, self._addends(count, plus, shift), covered=covered)

    def square_and_triple(self, x: Register, bits: Sequence[int]) -> None:
        extras = PLAIN.repeat(len(bits), axis=0)
        extras[:, 2] = 3 ** np.array(bits, np.int64)
        self._products(Pass.SQUARE, x, extras)

    def prepare(self, y: Register, into: Prepared[Spectrum] | None = None) -> Prepared[Spectrum]:
        self._leave_matrix()
        into = into or Prepared(self._new_spectrum())
        self._run([Pass.COLUMNS, Pass.PREPARE], y, PLAIN, [into.spectrum])
        return into

    def mul(
        self, x: Register, y: Prepared[Spectrum], minus: Prepared[Spectrum] | None = None
    ) -> None:
        if minus is None:
            self._products(Pass.MULTIPLY, x, PLAIN, [y.spectrum])
        else:
            self._products(Pass.DIFFERENCE, x, PLAIN, [y.spectrum, minus.spectrum])

    def mul_each(
        self,
        x: Register,
        factors: Sequence[Prepared[Spectrum]],
        slots: Sequence[Prepared[Spectrum]] = (),
        minus: Prepared[Spectrum] | None = None,
    ) -> None:
        product, lists = (Pass.EXCHANGE, [factors, slots]) if slots else (Pass.MULTIPLY, [factors])
        if minus:
            product, lists = Pass.DIFFERENCE, [factors, [minus] * len(factors)]
        operands = [[one.spectrum for one in row] for row in zip(*lists, strict=True)]
        if operands and (self._in_matrix is not x or self._next_extra is not PLAIN):
            self._products(product, x, PLAIN, operands.pop(0))
        if operands:
            self.run_each([*self.between_products, product], x, operands)

    def mul_pairs(
        self,
        outputs: Sequence[Prepared[Spectrum]],
        first: Sequence[Prepared[Spectrum]],
        second: Sequence[Prepared[Spectrum]],
    ) -> None:
        self._leave_matrix()
        for output, one, other in zip(outputs, first, second, strict=True):
            self._sum_products([output], [one], [other], 0, lambda: None, False)
        self._carry_sums(outputs)

    def convolve(
        self,
        outputs: Sequence[Prepared[Spectrum]],
        first: Sequence[Prepared[Spectrum]],
        second: Sequence[Prepared[Spectrum]],
        start: int,
        between: Callable[[], None],
        plain: bool = False,
    ) -> None:
        """Add up the products as spectra, so that each output needs only one carry."""
        assert start + len(outputs) < len(first) + len(second)
        self._leave_matrix()
        self._sum_products(outputs, first, second, start, between, plain)
        for piece in pieces(len(outputs), self, between):
            self._carry_sums(outputs[piece])

    def _carry_sums(self, slots: Sequence[Prepared[Spectrum]]) -> None:
        if self._scratch is None:
            self._scratch = self.load(0)
        passes = [Pass.RESTORE, *self.between_products, Pass.PREPARE]
        self.run_each(passes, self._scratch, [[slot.spectrum] for slot in slots])

    def run_each(
        self, passes: list[Pass], x: Register, operands: Sequence[Sequence[Spectrum]]
    ) -> None:
        """Go through `passes` once for each row of spectra."""
        for spectra in operands:
            self._run(passes, x, PLAIN, spectra)

    def _products(
        self,
        product: Pass,
        x: Register,
        extras: Extras,
        spectra: Sequence[Spectrum] = (),
        covered: bool = False,
    ) -> None:
        """Run a product pass for each extra, which the carry after that pass is to do."""
        if not len(extras):
            return
        due, last = (extras[:-1], extras[-1:]) if len(extras) > 1 else (PLAIN[:0], extras)
        if self._in_matrix is x:
            due = np.concatenate([self._next_extra, due]) if len(due) else self._next_extra
        else:
            self._leave_matrix()
            self._run([Pass.COLUMNS, product], x, PLAIN, spectra)
        self._in_matrix, self._next_extra = x, last
        if len(due):
            may_sample = covered and (due == PLAIN).all()
            between = self.between_covered_products if may_sample else self.between_products
            self._run([*between, product], x, due, spectra)

    def _leave_matrix(self) -> None:
        if self._in_matrix is not None:
            x, self._in_matrix = self._in_matrix, None
            self._run([Pass.CARRY], x, self._next_extra, ())

    def _addends(self, count: int, plus: int, shift: int) -> Extras:
        if not plus:
            return PLAIN if count == 1 else PLAIN.repeat(count, axis=0)
        p, length, period = self.plan.exponent, self.plan.length, self.modulus.period
        shifts = itertools.accumulate(range(count), lambda s, _: 2 * s % period, initial=shift)
        turns, bits = np.divmod(np.fromiter(shifts, np.int64)[1:], p)
        words = bits * length // p
        first_bits = -(-p * words // length)
        addends = (plus * self.modulus.wrap**turns) << (bits - first_bits)
        return np.stack([addends, words, np.ones_like(words)], 1)

    def _run(
        self, passes: list[Pass], x: Register, extras: Extras, spectra: Sequence[Spectrum]
    ) -> None:
        if self.after_each_pass is None:
            self.run(passes, x, extras, spectra)
            return
        for extra in extras[:, None]:
            for step in passes:
                self.run([step], x, extra, spectra)
                self.after_each_pass(step, x)

    @abstractmethod
    def run(
        self,
        passes: Sequence[Pass],
        x: Register,
        extras: Extras = PLAIN,
        spectra: Sequence[Spectrum] = (),
    ) -> None:
        """Go through `passes` once for each extra.

        A carry adds its strain to x. A pass hands the strain of any spectrum that it reads to x,
        and that of x to any that it writes.
        """

    @abstractmethod
    def bank(self, count: int) -> list[Prepared[Spectrum]]: ...

    @abstractmethod
    def _sum_products(
        self,
        outputs: Sequence[Prepared[Spectrum]],
        first: Sequence[Prepared[Spectrum]],
        second: Sequence[Prepared[Spectrum]],
        start: int,
        between: Callable[[], None],
        plain: bool,
    ) -> None:
        """Leave the sums of `convolve` as spectra. The outputs inherit the inputs' strain."""

    @abstractmethod
    def wait(self) -> None: ...

    @abstractmethod
    def matrix(self, field: Field) -> tuple[Points, RowOrder]:
        """Copy out one field's matrix as [pair, side, column, part], for the checker."""

    @abstractmethod
    def load_digits(self, digits: Digits) -> Register: ...

    @abstractmethod
    def digits_of(self, y: Register) -> Digits:
        """The register must not be in the matrix."""

    @abstractmethod
    def _collect_tallies(self) -> None:
        """Wait, and move any tallies that the device still holds to `_tallies`."""

    @abstractmethod
    def _duplicate(self, y: Register) -> Register: ...

    @abstractmethod
    def _add_digits(self, x: Register, y: Register, factor: int) -> None:
        """Add y's digits times the factor to x's, and carry. x inherits the strain of y."""

    @abstractmethod
    def _new_spectrum(self) -> Spectrum: ...

    @abstractmethod
    def _strain_of(self, y: Register) -> float:
        """Wait, then give the worst strain in any product that led to y."""
