"""The codelets that unweight, round, carry and weight a strip.

Their operands are the address of a register's digits, that of a carry for each row and lane, and
the factor by which the sums are scaled. Digits are stored as [strip][row][word of the point].

In the right-angle transform a point's two words lie far apart, so each has a carry of its own.
"""

from dataclasses import dataclass, replace
from enum import StrEnum, auto
from typing import Any, NamedTuple

from prp.cpu import sums
from prp.cpu.codelets import Call, Constant, codelet
from prp.cpu.columns import first_butterfly
from prp.cpu.points import Point, PointArray
from prp.cpu.prefetch import Share, fetcher
from prp.cpu.simd import Array, Index, Vec
from prp.cpu.tally import StripTally, TallyTables
from prp.cpu.words import Words
from prp.transform.rings import Ring

# Each point's carry is one long chain of operations, so the processor needs several at a time.
_INTERLEAVED_POINTS = 4


class Source(StrEnum):
    """Where the digits of a strip come from."""

    SUMS = auto()  # in the lines, which are rounded and carried
    ABSORBING = auto()  # stored digits, which keep all of the carries that are added
    RIPPLING = auto()  # stored digits, which take their share of the carries and pass on the rest
    STORED = auto()  # stored digits, just as they are


class Work(NamedTuple):
    """What all these codelets are given. The lines and the strain belong to one thread."""

    words: Words
    carries_per_point: Constant
    twists: Any  # of the first field, or None
    height: Any
    butterflies: Any  # in the first stage
    lines: Any  # a strip's points in each field
    pitches: Any  # between the points of a first butterfly, in each field
    worst: Any
    sum_bits: Any
    tally: TallyTables | None


@dataclass
class _Point:
    """One row's two words in one strip, and what the carry does with them."""

    ring: Ring
    tables: Words  # starting at this point's entries
    place_size: int  # of one place's weights
    digits: Array
    carry: Array
    carries_per_point: int
    factor: Vec
    strain: sums.Strain
    tally: StripTally | None
    row: Index | int = 0

    @staticmethod
    def first(call: Call, ring: Ring, work: Work) -> "_Point":
        (digits, carries, factor), place_size = call.operands, (call.lanes + 1) * 2 * call.lanes
        tables = work.words._replace(
            picks=work.words.picks.after(call.item * work.height * 4),
            place_weights=[
                one.after(call.item * 2 * place_size) for one in work.words.place_weights
            ],
        )
        return _Point(
            ring,
            tables,
            place_size,
            call.array(digits, ring.digit_type).after(call.item * work.height * 2 * call.lanes),
            call.array(carries, sums.sum_type(ring)),
            work.carries_per_point.value,
            call.in_every_lane(factor.value).to(sums.sum_type(ring)),
            sums.Strain(work.worst, work.sum_bits),
            StripTally(call, ring, work.tally) if work.tally else None,
        )

    def after(self, rows: Index | int) -> "_Point":
        lanes = self.factor.lanes
        tables = self.tables._replace(
            picks=self.tables.picks.after(rows * 4),
            row_weights=[one.after(rows * 2) for one in self.tables.row_weights],
        )
        digits = self.digits.after(rows * 2 * lanes)
        carry = self.carry.after(rows * self.carries_per_point * lanes)
        return replace(self, tables=tables, digits=digits, carry=carry, row=rows + self.row)

    def width(self, word: int) -> Array:
        widths: Array = self.tables.widths.after(self.tables.picks.index(2 * word + 1))
        return widths

    def _weights(self, inverse: bool) -> list[list[tuple[Vec, Vec]]]:
        """Give the two factors of the weight, for each word and field."""
        rows = [one.in_every_lane(inverse) for one in self.tables.row_weights]
        picks = [self.tables.picks.index(2 * word) for word in range(2)]
        return [
            [
                (row, places.after(pick).after(word * self.place_size)[inverse])
                for row, places in zip(rows, self.tables.place_weights, strict=True)
            ]
            for word, pick in enumerate(picks)
        ]

    def rounded(self, points: list[Point]) -> list[sums.Whole]:
        """Take the point in each field, and give its two sums."""
        wholes = []
        for word, weights in enumerate(self._weights(inverse=True)):
            views = {
                u.field: sums.unweighted(u.field, u.imag if word else u.real, *weight)
                for u, weight in zip(points, weights, strict=True)
            }
            wholes.append(sums.join(self.ring, views, self.strain))
        if self.tally:
            self.tally.add_sums(self.row, self.tables.picks, wholes)
        return wholes

    def carried(self, wholes: list[sums.Whole]) -> list[Vec]:
        """Turn the two sums into digits."""
        digits, carries = [], [self.carry[i] for i in range(self.carries_per_point)]
        for word, whole in enumerate(wholes):
            own = word % self.carries_per_point
            digit, carries[own] = sums.carry_through(
                self.ring, whole, self.factor, carries[own], self.width(word), self.strain
            )
            digits.append(digit)
        for i, carry in enumerate(carries):
            self.carry[i] = carry
        return digits

    def weighted(self, first: Vec, second: Vec) -> list[Point]:
        if self.tally:
            self.tally.add_digits(self.row, self.tables.picks, [first, second])
        return [
            Point(field, sums.weighted(field, first, *real), sums.weighted(field, second, *imag))
            for field, real, imag in zip(
                self.ring.fields, *self._weights(inverse=False), strict=True
            )
        ]

    def stored(self) -> list[Vec]:
        return [self.digits[word].to(sums.sum_type(self.ring)) for word in range(2)]

    def absorbed(self) -> list[Vec]:
        """Add each carry to the stored digits. The last that it reaches keeps all the rest."""
        first, second = self.stored()
        if self.carries_per_point == 2:
            return [first + self.carry[0], second + self.carry[1]]
        first, rest = sums.take_digit(self.ring, first + self.carry[0], self.width(0))
        return [first, second + rest]

    def rippled(self) -> list[Vec]:
        """Add each carry to the stored digits, and pass on what they cannot hold."""
        digits = self.absorbed()
        for own, word in enumerate(range(2 - self.carries_per_point, 2)):  # those that kept a rest
            digits[word], self.carry[own] = sums.take_digit(
                self.ring, digits[word], self.width(word)
            )
        return digits

    def store(self, *digits: Vec) -> None:
        for word, digit in enumerate(digits):
            self.digits[word] = digit.to(self.ring.digit_type)

    def end_butterfly(self) -> None:
        if self.tally:
            self.tally.make_room()

    def end_strip(self) -> None:
        self.strain.save()
        if self.tally:
            self.tally.save()


@codelet
def fused_carry(call: Call, ring: Ring, radix: int, *, work: Work, ahead: Share | None) -> None:
    """Undo the first stage, carry, and run that stage again, all in registers. For one field."""
    first, fetch = _Point.first(call, ring, work), fetcher(call, ahead)
    line, (pitch,) = PointArray(ring.fields[0], work.lines[0]), work.pitches
    next_strips_weights = first.tables.place_weights[0].after(2 * first.place_size)
    next_strips_weights.prefetch(2 * first.place_size)
    for j in call.loop(work.butterflies):
        fetch()
        u = first_butterfly(call, line.after(j).load(radix, pitch), work.twists, back=True)
        first_of_butterfly, weighted = first.after(j * radix), []
        for start in range(0, radix, _INTERLEAVED_POINTS):
            places = range(start, min(radix, start + _INTERLEAVED_POINTS))
            points = {i: first_of_butterfly.after(i) for i in places}
            wholes = {i: points[i].rounded([u[i]]) for i in places}
            digits = {i: points[i].carried(wholes[i]) for i in places}
            weighted += [points[i].weighted(*digits[i])[0] for i in places]
        line.after(j).store(first_butterfly(call, weighted, work.twists, back=False), pitch)
        first.end_butterfly()
    first.end_strip()


@codelet
def convert(
    call: Call,
    ring: Ring,
    source: Source,
    to_digits: bool,
    *,
    work: Work,
    radix: Index,
    ahead: tuple[Share | None, ...],
) -> None:
    """Take a strip from a `Source` to digits, or to weighted points in the lines."""
    first, fetchers = _Point.first(call, ring, work), [fetcher(call, one) for one in ahead]
    for j in call.loop(work.butterflies):
        for fetch in fetchers:
            fetch()
        for i in call.loop(radix):
            point = first.after(j * radix + i)
            places = [
                PointArray(field, line).after(i * pitch + j)
                for field, line, pitch in zip(ring.fields, work.lines, work.pitches, strict=True)
            ]
            if source == Source.SUMS:
                digits = point.carried(point.rounded([at[0] for at in places]))
            elif source == Source.STORED:
                digits = point.stored()
            else:
                digits = point.absorbed() if source == Source.ABSORBING else point.rippled()
            if to_digits:
                point.store(*digits)
            else:
                for at, u in zip(places, point.weighted(*digits), strict=True):
                    at[0] = u
        first.end_butterfly()
    first.end_strip()


@codelet
def tally_digits(call: Call, ring: Ring, *, work: Work, radix: Index) -> None:
    """Digits are otherwise tallied as they are weighted. This is for those that stay stored."""
    first = _Point.first(call, ring, work)
    assert first.tally
    for j in call.loop(work.butterflies):
        for i in call.loop(radix):
            point = first.after(j * radix + i)
            first.tally.add_digits(point.row, point.tables.picks, point.stored())
        first.end_butterfly()
    first.tally.save()
