"""Add up a carry's sums and digits modulo a checksum's prime, as tally.cl does.

A word's factor is its row's times its place's, and half of that if their phases wrap. All the rows
of a strip share their places, so those factors are applied only once, at the end of the strip.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prp.cpu.codelets import Call
from prp.cpu.points import aligned
from prp.cpu.shape import Shape
from prp.cpu.simd import Array, Index, Variable, Vec
from prp.cpu.sums import ROUNDER, UNIT, Whole
from prp.cpu.words import carry_order, first_row_words, wrapping_lanes
from prp.engine import Tally
from prp.system.jit import kernel
from prp.transform.checksum import Checksum
from prp.transform.rings import Ring


class TallyTables(NamedTuple):
    row_factors: Any  # in `carry_order`
    doublings: Any  # like Words.place_weights, for its picks: 1 in each lane that does not wrap
    place_factors: Any  # [strip, word of the point, product sum or carry sum, lane], halved
    constants: Any  # [prime, 1 / prime modulo 2^32, 2^32, 2^93][lane]
    over_prime: Any  # in each lane
    totals: Any  # [Tally, lane], of one thread


def tally_tables(checksum: Checksum, shape: Shape) -> TallyTables:
    plan, prime = checksum.plan, checksum.prime
    rows = plan.words_of(carry_order(shape) * shape.width)[:, 0]
    places = first_row_words(plan, shape)
    of_places = np.moveaxis(checksum.both_factors(places, plan.row_words(shape.width)), 0, 2)
    reductions = 3 if plan.ring.finite else 2  # that a word goes through; each divides by 2^32
    constants = [prime, checksum.inverse, *(int(checksum.centred(1, bit)) for bit in (32, 93))]
    return TallyTables(
        checksum.centred(checksum.factors(rows, rows)).astype(np.int64),
        aligned(np.stack([~wrapping_lanes(plan, places)] * 2, 3), np.uint8),
        aligned(checksum.centred(of_places, 32 * reductions - 1)),
        aligned(np.outer(constants, np.ones(shape.lanes, np.int64))),
        aligned(np.full(shape.lanes, 1 / prime)),
        totals=None,
    )


class StripTally:
    """Codelets tell it a strip's words. Only the low 32 bits of a residue count."""

    def __init__(self, call: Call, ring: Ring, tables: TallyTables) -> None:
        self._ring, self._tables, self._strip = ring, tables, call.item
        self._place_size = (call.lanes + 1) * 2 * call.lanes
        zero = tables.constants[0].constant(0)
        # For the sums and for the digits, the total of each of a point's two words.
        self._words = {
            total: [Variable(zero), Variable(zero)]
            for total in (Tally.PRODUCT_OF_SUMS, Tally.PRODUCT_OF_DIGITS)
        }
        self._in_use: set[Tally] = set()

    def _montgomery(self, number: Vec) -> Vec:
        """Give number / 2^32 modulo the prime."""
        prime, inverse = self._tables.constants[0], self._tables.constants[1]
        multiple = number.short_product(inverse).signed_short_product(prime)
        return (number - multiple).unsigned_shift(32)

    def _residue_of_sum(self, whole: Whole) -> Vec:
        constants = self._tables.constants
        if not self._ring.finite:  # adding the rounder leaves a whole number in the low bits
            primes: Vec = (whole.low * self._tables.over_prime[0] + ROUNDER * UNIT).bits()
            lifted: Vec = (whole.low + ROUNDER * UNIT).bits()
            return lifted - primes.short_product(constants[0])
        if whole.high is None:
            return self._montgomery(whole.low)
        high = self._montgomery(whole.high).signed_short_product(constants[3])
        return self._montgomery(whole.low + high)

    def _add(self, total: Tally, row: Index | int, picks: Array, residues: list[Vec]) -> None:
        self._in_use.add(total)
        row_factor = self._tables.row_factors.in_every_lane(row)
        for word, (residue, so_far) in enumerate(zip(residues, self._words[total], strict=True)):
            doublings = self._tables.doublings.after((self._strip * 2 + word) * self._place_size)
            factor = row_factor << doublings.after(picks.index(2 * word))[0]
            so_far.set((so_far.get() + residue.signed_short_product(factor)).right_now())

    def add_sums(self, row: Index | int, picks: Array, wholes: list[Whole]) -> None:
        self._add(Tally.PRODUCT_OF_SUMS, row, picks, list(map(self._residue_of_sum, wholes)))

    def add_digits(self, row: Index | int, picks: Array, digits: list[Vec]) -> None:
        residues = [
            self._montgomery(digit) if self._ring.finite else (digit + ROUNDER).bits()
            for digit in digits
        ]
        self._add(Tally.PRODUCT_OF_DIGITS, row, picks, residues)

    def make_room(self) -> None:
        """Shorten the totals, so that the words of one more butterfly cannot overflow them."""
        for total in sorted(self._in_use):
            for so_far in self._words[total]:
                high = so_far.get().unsigned_shift(32)
                low = so_far.get() & 0xFFFF_FFFF
                so_far.set(low + high.signed_short_product(self._tables.constants[2]))

    def save(self) -> None:
        """Add the strip to the thread's totals. A carry sum follows its product sum there."""
        totals, factors = self._tables.totals, self._tables.place_factors
        for total in sorted(self._in_use):
            first, second = (self._montgomery(one.get()) for one in self._words[total])
            for kind in range(2):
                both = first.signed_short_product(factors[self._strip * 4 + kind])
                both += second.signed_short_product(factors[self._strip * 4 + 2 + kind])
                totals[total + kind] += self._montgomery(both).to(np.int32)


class Log(NamedTuple):
    """Without a checksum it has no entries and no chains."""

    entries: Any  # [repeat, thread, Tally]
    chain_factors: Any
    prime: Any
    carries_are_doubles: Any


def empty_log(checksum: Checksum | None, shape: Shape, chains: NDArray[np.int64]) -> Log:
    entries = np.zeros((0, 0, 0), np.int64)
    if checksum is None:
        return Log(entries, chains[:0], 1, False)
    factors = checksum.row_carry_factors(chains, checksum.plan.row_words(shape.width))
    return Log(entries, factors, checksum.prime, not checksum.plan.ring.finite)


@kernel
def add_row_carries(totals: NDArray[np.int64], carries: NDArray[np.int64], log: Log) -> None:
    """Take the carries that the first span is owed. Those in its first lane start their rows."""
    doubles = carries.view(np.float64)
    for chain, factor in enumerate(log.chain_factors):
        carry = np.int64(doubles[chain, 0]) if log.carries_are_doubles else carries[chain, 0]
        totals[Tally.ROW_CARRIES.value, 0] += carry % log.prime * factor % log.prime


@kernel
def move_to_log(totals: NDArray[np.int64], entry: NDArray[np.int64]) -> None:
    for total in range(len(totals)):
        for lane in range(totals.shape[1]):
            entry[total] += totals[total, lane]
            totals[total, lane] = 0
