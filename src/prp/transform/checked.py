"""An engine that checks every operation of another one, by the two sums of checksum.py.

The other engine *tallies* each carry: it adds up the sums that go in and the digits that come out.
The host remembers each value's sums from when it was made. So a fault is caught wherever it
strikes: in a product, in a carry, in a register or a spectrum at rest, or in a load or a read.

A device reports its tallies late, so each value is judged later than it is asked for.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from prp.engine import Engine, Prepared, Reg, Tally, polynomial_product
from prp.errors import ChecksumError
from prp.system.jit import entry
from prp.transform import tables
from prp.transform.checksum import Checksum, Ints
from prp.transform.digits import Digits, from_digits, to_digits

_ONE, _ZERO = np.ones(1, np.int64), np.zeros(1, np.int64)
_ITSELF = -1  # in place of the other operand's product sum, for a squaring


class TallyingEngine(Engine, Protocol):
    row_words: int  # in a row of the carry sum

    def load_digits(self, digits: Digits) -> Reg: ...

    def digits_of(self, y: Reg) -> Digits: ...

    def take_tallies(self, finish: bool) -> list[Ints]:
        """Give the tallies that have come in: a row of `Tally` for each product and addition.

        With `finish`, wait for them all.
        """


@dataclass(slots=True)
class _Seal:
    """What the host knows about one value. It is filled in when the value is judged."""

    product_sum: int = 0
    carry_sum: int = 0
    is_sound: bool = False


@dataclass(slots=True, eq=False)
class _Sealed:
    """A register or a prepared residue of the other engine."""

    inner: Any
    seal: _Seal


def _inner(values: Sequence[_Sealed]) -> list[Any]:
    return [value.inner for value in values]


def _product_sums(seals: list[_Seal]) -> list[int]:
    return [seal.product_sum for seal in seals]


def _are_sound(seals: list[_Seal]) -> bool:
    return all(seal.is_sound for seal in seals)


@entry
def _products_hold(tallies: Ints, x: int, y: int, factors: Ints, addends: Ints, prime: int) -> bool:
    """Check a run of steps x <- factor x y + addend. Both operands are given as product sums."""
    for i, tally in enumerate(tallies):
        carried = factors[i] * tally[Tally.CARRY_OF_SUMS.value] + addends[i]
        carried += tally[Tally.ROW_CARRIES.value] - tally[Tally.CARRY_OF_DIGITS.value]
        product = x * (x if y == _ITSELF else y) - tally[Tally.PRODUCT_OF_SUMS.value]
        if product % prime or carried % prime:
            return False
        x = tally[Tally.PRODUCT_OF_DIGITS.value]
    return True


@entry
def _add_up_rows(
    rows: Digits, rooms: Ints, place_phases: Ints, factors: NDArray[np.int32], out: Ints
) -> None:
    """Add up each row's digits times each line of `factors`.

    A digit counts double unless its phase wraps, which it does if its place's phase fills the room
    that its row leaves. A sum is given in parts, to be weighted by 1, 2^28 and 2^56.
    """
    for row in range(len(rows)):
        for line in range(len(factors)):
            low = middle = high = np.int64(0)
            for place in range(rows.shape[1]):
                digit = np.int64(rows[row, place]) << (place_phases[place] < rooms[row])
                factor = np.int64(factors[line, place])
                lower = np.int64(np.int32(digit & 0xFFF_FFFF)) * factor
                upper = np.int64(np.int32(digit >> 28)) * factor
                low += lower & 0xFFF_FFFF
                middle += (lower >> 28) + (upper & 0xFFF_FFFF)
                high += upper >> 28
            out[line, 0, row], out[line, 1, row], out[line, 2, row] = low, middle, high


class _HostSums:
    """The sums of digits that are on the host, on their way in or out."""

    def __init__(self, checksum: Checksum, row_words: int) -> None:
        self._checksum, plan = checksum, checksum.plan
        starts, places = np.arange(0, plan.length, row_words), np.arange(row_words)
        self._rooms = plan.length - tables.phases(plan, starts)
        self._place_phases = tables.phases(plan, places)
        self._place_factors = checksum.centred(checksum.both_factors(places, row_words), -1)
        self._row_factors = checksum.factors(starts, np.stack([starts, 0 * starts]))
        self._part_weights = np.array([[pow(2, bit, checksum.prime)] for bit in (0, 28, 56)])

    def seal(self, digits: Digits, value: int) -> _Seal:
        """The seal is sound if the digits add up to the value."""
        plan, prime = self._checksum.plan, self._checksum.prime
        parts = np.empty((2, 3, len(self._rooms)), np.int64)
        rows = digits.reshape(len(self._rooms), -1)
        _add_up_rows(rows, self._rooms, self._place_phases, self._place_factors, parts)
        row_sums = (parts % prime * self._part_weights).sum(axis=1) % prime
        totals = (self._row_factors[:, None] * row_sums % prime).sum(axis=2) % prime
        (product_sum, carry_sum), (_, total) = totals.tolist()
        # They may add up to the value plus a multiple of M, which the top digit tells.
        near = int(digits[-1]) >> (plan.exponent - plan.start_bit(plan.length - 1))
        modulus, excess = pow(2, plan.exponent, prime) + plan.modulus.c, total - value % prime
        adds_up = any((excess - k * modulus) % prime == 0 for k in range(near - 2, near + 3))
        return _Seal(product_sum, carry_sum, adds_up)


@entry
def _power(base: int, exponent: int, prime: int) -> int:
    result = 1
    while exponent:
        if exponent & 1:
            result = result * base % prime
        base, exponent = base * base % prime, exponent >> 1
    return result


@entry
def _fill_addends(
    addends: Ints, shift: int, p: int, wrap: int, rows: int, row_root: int, prime: int
) -> None:
    """Give the carry sum of 2^shift before each squaring has doubled the shift once more."""
    for i in range(len(addends)):
        shift = 2 * shift % (2 * p)
        sign, bit = (wrap, shift - p) if shift >= p else (1, shift)
        addends[i] = sign * _power(2, bit, prime) * _power(row_root, bit * rows // p, prime) % prime


class CheckedEngine:
    def __init__(self, engine: TallyingEngine, checksum: Checksum) -> None:
        self.inner, self._checksum, self._prime = engine, checksum, checksum.prime
        self.modulus, self.info = engine.modulus, engine.info
        self.prepared_bytes, self.max_roundoff = engine.prepared_bytes, engine.max_roundoff
        self._host_sums = _HostSums(checksum, engine.row_words)
        self._tallies = np.empty((0, len(Tally)), np.int64)  # that no value has claimed yet
        # For each operation that awaits its tallies: how many, its seals, and what judges them.
        self._waiting: deque[tuple[int, list[_Seal], Callable[[Ints], bool]]] = deque()
        self._is_convolving = False

    def _expect(self, count: int, judge: Callable[[Ints], bool]) -> _Seal:
        """Give the seal of the value that the latest `count` tallies lead to."""
        seal = _Seal()
        self._await(count, [seal], judge)
        return seal

    def _await(self, count: int, seals: list[_Seal], judge: Callable[[Ints], bool]) -> None:
        """The seals are those of the values that the last few of `count` tallies lead to."""
        self._waiting.append((count, seals, judge))
        self._judge(finish=False)

    def _judge(self, finish: bool) -> None:
        """Without `finish`, judge only two operations, so that the device is not kept waiting."""
        if new := self.inner.take_tallies(finish):
            self._tallies = np.concatenate([self._tallies, *new]) % self._prime
        for _ in range(len(self._waiting) if finish else 2):
            if not self._waiting or self._waiting[0][0] > len(self._tallies):
                break
            count, seals, judge = self._waiting.popleft()
            own, self._tallies = self._tallies[:count], self._tallies[count:]
            sums = own[-len(seals) :, Tally.PRODUCT_OF_DIGITS : Tally.CARRY_OF_DIGITS + 1].tolist()
            for seal, (product_sum, carry_sum) in zip(seals, sums, strict=True):
                seal.product_sum, seal.carry_sum, seal.is_sound = product_sum, carry_sum, True
            if not judge(own):
                for seal in seals:
                    seal.is_sound = False
        if finish and not self._is_convolving:  # forget an operation that was interrupted
            self._tallies = self._tallies[:0]
            self._waiting.clear()

    def load(self, value: int) -> _Sealed:
        value = self.modulus.reduce(value)
        digits = to_digits(value, self._checksum.plan)
        seal = self._host_sums.seal(digits, value)
        return _Sealed(self.inner.load_digits(digits), seal)

    def verify(self, y: _Sealed) -> None:
        self._judge(finish=True)
        self.inner.verify(y.inner)
        self.max_roundoff = self.inner.max_roundoff
        if not y.seal.is_sound:
            raise ChecksumError("A product failed its checksum")

    def read(self, y: _Sealed) -> int:
        self.verify(y)
        digits = self.inner.digits_of(y.inner)
        value = from_digits(digits, self._checksum.plan)
        if self._host_sums.seal(digits, value) != y.seal:
            raise ChecksumError("A residue failed its checksum as it was read")
        return value

    def copy(self, y: _Sealed) -> _Sealed:
        return _Sealed(self.inner.copy(y.inner), y.seal)

    def add(self, x: _Sealed, y: _Sealed, factor: int = 1) -> None:
        first, second = x.seal, y.seal

        def judge(tallies: Ints) -> bool:
            (tally,) = tallies.tolist()
            expected = first.carry_sum + factor * second.carry_sum + tally[Tally.ROW_CARRIES]
            holds: bool = expected % self._prime == tally[Tally.CARRY_OF_DIGITS]
            return holds and first.is_sound and second.is_sound

        self.inner.add(x.inner, y.inner, factor)
        x.seal = self._expect(1, judge)

    def _expect_squarings(self, x: _Sealed, factors: Ints, addends: Ints) -> None:
        before = x.seal

        def judge(tallies: Ints) -> bool:
            return before.is_sound and _products_hold(
                tallies, before.product_sum, _ITSELF, factors, addends, self._prime
            )

        if len(factors):
            x.seal = self._expect(len(factors), judge)

    def square(
        self, x: _Sealed, count: int = 1, plus: int = 0, shift: int = 0, covered: bool = False
    ) -> None:
        self.inner.square(x.inner, count, plus=plus, shift=shift)
        addends = np.zeros(count, np.int64)
        if plus:
            checksum, row_words = self._checksum, self.inner.row_words
            rows, row_root = (
                self.info.length // row_words,
                pow(checksum.root, row_words, self._prime),
            )
            p, wrap = self.modulus.exponent, self.modulus.wrap
            _fill_addends(addends, shift, p, wrap, rows, row_root, self._prime)
        self._expect_squarings(x, np.ones(count, np.int64), plus * addends)

    def square_and_triple(self, x: _Sealed, bits: Sequence[int]) -> None:
        self.inner.square_and_triple(x.inner, bits)
        self._expect_squarings(x, 3 ** np.array(bits, np.int64), np.zeros(len(bits), np.int64))

    def prepare(self, y: _Sealed, into: _Sealed | None = None) -> _Sealed:
        if into is None:
            return _Sealed(self.inner.prepare(y.inner), y.seal)
        self.inner.prepare(y.inner, into.inner)
        into.seal = y.seal
        return into

    def _product_holds(self, x: _Seal, y: _Seal, minus: _Seal, tallies: Ints) -> bool:
        other = (y.product_sum - minus.product_sum) % self._prime
        holds = _products_hold(tallies, x.product_sum, other, _ONE, _ZERO, self._prime)
        return holds and x.is_sound and y.is_sound and minus.is_sound

    def mul(self, x: _Sealed, y: _Sealed, minus: _Sealed | None = None) -> None:
        self.inner.mul(x.inner, y.inner, minus=minus.inner if minus else None)
        subtracted = minus.seal if minus else _Seal(is_sound=True)
        x.seal = self._expect(1, partial(self._product_holds, x.seal, y.seal, subtracted))

    def bank(self, count: int) -> list[Prepared]:
        return [_Sealed(slot, _Seal()) for slot in self.inner.bank(count)]

    def _sums_hold(self, expected: Ints, tallies: Ints) -> bool:
        """Check many plain products at once, given the product sum that each should have."""
        carried = tallies[:, Tally.CARRY_OF_SUMS] + tallies[:, Tally.ROW_CARRIES]
        product_gaps = (expected - tallies[:, Tally.PRODUCT_OF_SUMS]) % self._prime
        carry_gaps = (carried - tallies[:, Tally.CARRY_OF_DIGITS]) % self._prime
        return not (product_gaps.any() or carry_gaps.any())

    def mul_each(
        self,
        x: _Sealed,
        factors: Sequence[_Sealed],
        slots: Sequence[_Sealed] = (),
        minus: _Sealed | None = None,
    ) -> None:
        self.inner.mul_each(x.inner, _inner(factors), _inner(slots), minus.inner if minus else None)
        subtracted = minus.seal if minus else _Seal(is_sound=True)
        befores, operands = [], []
        for i, factor in enumerate(factors):
            befores.append(x.seal)
            operands.append(factor.seal)
            if slots:
                slots[i].seal = x.seal
            x.seal = _Seal()

        def judge(tallies: Ints) -> bool:
            others = np.array(_product_sums(operands)) - subtracted.product_sum
            holds = self._sums_hold(others * _product_sums(befores), tallies)
            return holds and _are_sound([befores[0], subtracted, *operands])

        if factors:
            self._await(len(factors), [*befores[1:], x.seal], judge)

    def mul_pairs(
        self, outputs: Sequence[_Sealed], first: Sequence[_Sealed], second: Sequence[_Sealed]
    ) -> None:
        self.inner.mul_pairs(_inner(outputs), _inner(first), _inner(second))
        self._expect_sums(outputs, first, second, np.multiply)

    def convolve(
        self,
        outputs: Sequence[_Sealed],
        first: Sequence[_Sealed],
        second: Sequence[_Sealed],
        start: int,
        between: Callable[[], None],
        plain: bool = False,
    ) -> None:
        """The product sums of the outputs are a product of polynomials too, modulo the prime."""
        self._is_convolving = True  # `between` may read a register
        try:
            lists = _inner(outputs), _inner(first), _inner(second)
            self.inner.convolve(*lists, start, between, plain)
        finally:
            self._is_convolving = False

        def sums(firsts: list[int], seconds: list[int]) -> Ints:
            totals = polynomial_product(firsts, seconds)[start : start + len(outputs)]
            return np.array([int(total % self._prime) for total in totals])

        self._expect_sums(outputs, first, second, sums)

    def _expect_sums(
        self,
        outputs: Sequence[_Sealed],
        first: Sequence[_Sealed],
        second: Sequence[_Sealed],
        sums: Callable[[list[int], list[int]], Ints],
    ) -> None:
        """`sums` gives the product sums of the outputs, from those of the inputs."""
        firsts, seconds = ([slot.seal for slot in slots] for slots in (first, second))

        def judge(tallies: Ints) -> bool:
            expected = sums(_product_sums(firsts), _product_sums(seconds))
            return _are_sound(firsts + seconds) and self._sums_hold(expected, tallies)

        for output in outputs:
            output.seal = _Seal()
        self._await(len(outputs), [output.seal for output in outputs], judge)

    def wait(self) -> None:
        self.inner.wait()
