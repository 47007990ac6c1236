"""The oracle: Crandall and Fagin's weighted transform in plain loops, written to be read.

A product mod M = 2^p - 1 goes through the same three passes as in the OpenCL kernels:

    digits --columns--> matrix --product--> matrix --carry--> digits

Modulo 2^p + 1 the passes are the same, but the words are paired into points in another way. That
is called the right-angle transform: see `right_angle_points`.

The oracle works out its own widths, weights and roots, so that it can catch a wrong table in the
fast engines. docs/algorithm.md walks through this file beside the kernels.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from prp.engine import STRAIN_LIMIT, EngineInfo, line_length
from prp.errors import RoundoffError
from prp.modulus import SpecialModulus
from prp.system.jit import njit
from prp.units import format_length

Ints: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]
Points: TypeAlias = NDArray[np.complex128]


def word_starts(p: int, length: int) -> Ints:
    """Word j starts at bit ceil(p j / length). One more entry gives the end of the last word."""
    return -(-p * np.arange(length + 1, dtype=np.int64) // length)


def word_weights(p: int, length: int) -> Floats:
    """Word j has the weight 2^(ceil(p j / length) - p j / length), which lies in [1, 2).

    With these weights, a cyclic convolution of the words is a multiplication mod 2^p - 1. One that
    negates the terms that wrap around, which is called negacyclic, is one mod 2^p + 1.
    """
    return np.exp2(-p * np.arange(length, dtype=np.int64) % length / length)


def roots_of_unity(n: int, count: int | None = None) -> Points:
    """Give w^j for each j below `count`, or else below n, where w = exp(-2 pi i / n).

    Whole quarter turns are exact, so only the small angle that is left goes through exp.
    """
    quarters, rest = np.divmod(4 * np.arange(count or n, dtype=np.int64) + n // 2, n)
    angles = (rest - n // 2) * (np.pi / 2 / n)
    roots: Points = np.array([1, -1j, -1, 1j])[quarters % 4] * np.exp(-1j * angles)
    return roots


@njit
def take_digit(value: int, width: int) -> tuple[int, int]:
    """Split value = digit + carry 2^width, with the digit as near to zero as it can be.

    Digits of both signs cancel, so a convolution sum grows like sqrt(length), not like length.
    """
    carry = (value + (1 << (width - 1))) >> width
    return value - (carry << width), carry


@njit
def balance(sums: Ints, starts: Ints, wrap: int) -> tuple[Ints, int]:
    """Carry from each word into the next, until every word is a digit that fits its width.

    Give the digits, and the carry that left the top.
    """
    digits, owed = np.empty_like(sums), 0
    for j in range(len(sums)):
        digits[j], owed = take_digit(sums[j] + owed, starts[j + 1] - starts[j])
    # 2^p = wrap, so what leaves the top enters at the bottom. It dies out within a few words.
    j, top, owed = 0, owed, wrap * owed
    while abs(owed) > 1:
        digits[j], owed = take_digit(digits[j] + owed, starts[j + 1] - starts[j])
        j += 1
    digits[j] += owed
    return digits, top


@njit
def tally(words: Ints, starts: Ints, prime: int, root: int) -> tuple[int, int]:
    """Give two sums modulo a prime: that of word j times 2^starts[j] root^j, and the plain value.

    The root has root^length 2^p = wrap. So the first sum of a convolution is the product of those
    of its operands. A carry does not change the second, except by what leaves the top.
    """
    product_sum, carry_sum, power_of_two, power_of_root = 0, 0, 1, 1
    for j in range(len(words)):
        term = words[j] % prime * power_of_two % prime
        product_sum, carry_sum = product_sum + term * power_of_root % prime, carry_sum + term
        power_of_two = (power_of_two << (starts[j + 1] - starts[j])) % prime
        power_of_root = power_of_root * root % prime
    return product_sum % prime, carry_sum % prime


@njit
def cut_into_words(data: NDArray[np.uint8], starts: Ints) -> Ints:
    """Word j is bits starts[j] to starts[j + 1] of a little-endian number."""
    words = np.zeros(len(starts) - 1, np.int64)
    for j in range(len(words)):
        for bit in range(starts[j], starts[j + 1]):
            words[j] |= np.int64(data[bit // 8] >> bit % 8 & 1) << (bit - starts[j])
    return words


@njit
def add_up_digits(digits: Ints, starts: Ints) -> tuple[NDArray[np.uint8], int]:
    """Give the sum of digits[j] 2^starts[j], as the bytes of its low p bits and what lies above."""
    data, rest = np.zeros(starts[-1] // 8 + 1, np.uint8), 0
    for j in range(len(digits)):
        rest += digits[j]
        for bit in range(starts[j], starts[j + 1]):
            data[bit // 8] |= (rest & 1) << bit % 8
            rest >>= 1
    return data, rest


@njit
def transform(line: Points, roots: Points) -> Points:
    """Give the sum of line[j] w^(j k) for each k, where `roots` holds the powers of w.

    The line is seen as a table of `blocks` rows and `size` columns. Entry [k, j] is the sum of
    line[j + r size] w^(k r size) over all r. That is the line itself while there is one row, and
    the answer once there is one column. Each stage moves a prime factor from `size` to `blocks`.
    """
    n = len(line)
    table, blocks, size = line.copy(), 1, n
    while size > 1:
        radix = 2
        while size % radix:
            radix += 1
        size //= radix
        before = table.reshape(blocks, radix, size)
        after = np.zeros((radix * blocks, size), np.complex128)
        for k in range(radix * blocks):
            for i in range(radix):
                root, block = roots[k * i * size % n], k % blocks
                for j in range(size):
                    after[k, j] += before[block, i, j] * root
        table, blocks = after.reshape(n), radix * blocks
    return table


@njit
def transform_back(line: Points, roots: Points) -> Points:
    """Give the sum of line[k] w^(-j k) for each j. This undoes `transform`, times len(line)."""
    return np.conj(transform(np.conj(line), roots))


def neighbour_points(words: Floats) -> Points:
    """Modulo 2^p - 1, words 2j and 2j + 1 make the complex point j."""
    return words.view(np.complex128)


def right_angle_points(words: Floats, twists: Points) -> Points:
    """Modulo 2^p + 1, words j and j + n make point j of n. It is multiplied by the twist z^j.

    Here z^n = i, so z^(2n) = -1. Multiplying each word j by z^j turns a negacyclic convolution into
    a cyclic one. The twist of word j + n is i times that of word j, so the two can share a point.
    """
    real, imag = words.reshape(2, -1)
    points: Points = (real + 1j * imag) * twists
    return points


def right_angle_words(points: Points, twists: Points) -> Floats:
    """Undo `right_angle_points`."""
    untwisted = points * np.conj(twists)
    return np.concatenate([untwisted.real, untwisted.imag])


@njit
def columns(points: Points, roots: Points, height: int) -> Points:
    """The first pass: transform each column of the matrix, which the points fill row by row.

    The result is stored as [pair, side, column]. Side 0 of pair k is row k, and side 1 is the
    conjugate of row height - k, since those are the two rows that the product has to combine.
    """
    width = len(roots) // height
    matrix = np.empty((height // 2 + 1, 2, width), np.complex128)
    column_roots = roots[::width].copy()
    for column in range(width):
        line = transform(points[column::width].copy(), column_roots)
        for k in range(len(matrix)):
            matrix[k, 0, column], matrix[k, 1, column] = line[k], np.conj(line[-k])
    return matrix


@njit
def prepare(matrix: Points, roots: Points, height: int) -> Points:
    """Finish the transform: multiply by the twiddle w^(k column), and transform each row.

    Let Z be the transform of all n points, and m = k + height f. Then entry f of pair k holds
    Z[m] on side 0, and the conjugate of Z[n - m] on side 1.
    """
    width, row_roots = matrix.shape[2], roots[::height].copy()
    spectrum = np.empty_like(matrix)
    for k in range(len(matrix)):
        twiddles = roots[k * np.arange(width)]
        for side in range(2):
            spectrum[k, side] = transform(matrix[k, side] * twiddles, row_roots)
    return spectrum


@njit
def product(spectrum: Points, other: Points, roots: Points, height: int, mixed: bool) -> Points:
    """The second pass: multiply two spectra, and undo `prepare`.

    Let a and b be the two sides of one spectrum at frequency m, and c and d those of the other.
    The product has a c - t and b d - t there. In the right-angle transform t is 0. Where a point
    packs two neighbouring words, frequencies m and n - m are `mixed`, and
    t = (1 + w^m)(a - b)(c - d) / 4.
    """
    width, row_roots = spectrum.shape[2], roots[::height].copy()
    matrix = np.empty_like(spectrum)
    for k in range(len(spectrum)):
        a, b, c, d = spectrum[k, 0], spectrum[k, 1], other[k, 0], other[k, 1]
        t = (1 + roots[k::height]) * (a - b) * (c - d) / 4 if mixed else np.zeros_like(a)
        untwiddles = np.conj(roots[k * np.arange(width)])
        matrix[k, 0] = transform_back(a * c - t, row_roots) * untwiddles
        matrix[k, 1] = transform_back(b * d - t, row_roots) * untwiddles
    return matrix


@njit
def columns_back(matrix: Points, roots: Points, height: int) -> Points:
    """Undo `columns`. The way there and back has multiplied each point by the number of points."""
    width = matrix.shape[2]
    points, line = np.empty((height, width), np.complex128), np.empty(height, np.complex128)
    column_roots = roots[::width].copy()
    for column in range(width):
        for k in range(len(matrix)):
            line[-k] = np.conj(matrix[k, 1, column])
            line[k] = matrix[k, 0, column]
        points[:, column] = transform_back(line, column_roots)
    return points.reshape(height * width)


@njit
def rounded(sums: Floats) -> tuple[Ints, float]:
    """Give the nearest whole numbers, and the round-off: the furthest that a sum was from one."""
    whole, roundoff = np.zeros(len(sums), np.int64), 0.0
    for j in range(len(sums)):
        if not abs(sums[j]) < 2.0**51:  # too large to show its round-off, or not a number
            return whole, math.inf
        roundoff = max(roundoff, abs(sums[j] - np.rint(sums[j])))
        whole[j] = np.int64(np.rint(sums[j]))
    return whole, roundoff


@njit
def across(spectra: Points, roots: Points, back: bool) -> Points:
    """Transform each line that runs across the spectra: the same point of every one of them."""
    lines = spectra.reshape(len(spectra), -1)
    result = np.empty_like(lines)
    for point in range(lines.shape[1]):
        line = lines[:, point].copy()
        result[:, point] = transform_back(line, roots) if back else transform(line, roots)
    return result.reshape(spectra.shape)


@dataclass
class Register:
    digits: Ints
    roundoff: float  # the worst in any product that led to these digits


@dataclass
class Prepared:
    spectrum: Points
    roundoff: float


def gather(polynomial: Sequence[Prepared], length: int) -> Points:
    """Stack the coefficients' spectra, and fill up with zeros."""
    spectra = np.zeros((length, *polynomial[0].spectrum.shape), np.complex128)
    spectra[: len(polynomial)] = [coefficient.spectrum for coefficient in polynomial]
    return spectra


def squarest_height(points: int) -> int:
    """Choose an even height that makes the matrix about square."""
    heights = (h for h in range(2, 2 * math.isqrt(points), 2) if points % h == 0)
    return min(heights, key=lambda height: abs(height - points // height))


class OracleEngine:
    """The Engine protocol, with every operation written as the three passes.

    Given the prime and the root of a checksum, it also tallies each carry, for `CheckedEngine`.
    """

    def __init__(
        self,
        modulus: SpecialModulus,
        length: int,
        height: int | None = None,
        checksum: tuple[int, int] | None = None,
    ) -> None:
        self.modulus, self._length, self._checksum = modulus, length, checksum
        self.row_words = length  # its carries run through the whole number in one row
        self._tallies: list[Ints] = []
        self._height = height or squarest_height(length // 2)
        self._starts = word_starts(modulus.exponent, length)
        self._weights = word_weights(modulus.exponent, length)
        self._roots = roots_of_unity(length // 2)
        if not modulus.is_mersenne:
            self._twists = np.conj(roots_of_unity(2 * length, count=length // 2))
        shape = f"{self._height}x{length // 2 // self._height}"
        self.info = EngineInfo("oracle", "plain Numba", "fp64", length, shape)
        self.max_roundoff = 0.0
        self.prepared_bytes = self._roots.nbytes

    def load(self, value: int) -> Register:
        value = self.modulus.reduce(value)
        words = cut_into_words(np.frombuffer(self.modulus.to_bytes(value), np.uint8), self._starts)
        words[0] -= value >> self.modulus.exponent  # only 2^p, which is -1, has that bit
        return Register(balance(words, self._starts, self.modulus.wrap)[0], 0.0)

    def load_digits(self, digits: NDArray[Any]) -> Register:
        return Register(digits.astype(np.int64), 0.0)

    def digits_of(self, y: Register) -> Ints:
        return y.digits

    def _digits(self, sums: Ints, factor: int = 1, addend: int = 0, word: int = 0) -> Ints:
        """Scale the sums, add to one word, and give the digits."""
        scaled = sums * factor
        scaled[word] += addend
        digits, top = balance(scaled, self._starts, self.modulus.wrap)
        if self._checksum:
            prime, root = self._checksum
            totals = [tally(words, self._starts, prime, root) for words in (sums, digits)]
            gain = top * (self.modulus.wrap - pow(2, self.modulus.exponent, prime)) % prime
            self._tallies.append(np.array([[*totals[0], *totals[1], gain]]))
        return digits

    def take_tallies(self, finish: bool) -> list[Ints]:
        taken, self._tallies = self._tallies, []
        return taken

    def verify(self, y: Register) -> None:
        if y.roundoff > STRAIN_LIMIT:
            size = f"reached {y.roundoff:.3f}" if y.roundoff <= 0.5 else "is out of range"
            raise RoundoffError(f"Round-off {size} at length {format_length(self._length)}")
        self.max_roundoff = max(self.max_roundoff, y.roundoff)

    def read(self, y: Register) -> int:
        self.verify(y)
        data, above = add_up_digits(y.digits, self._starts)
        low_bits = int.from_bytes(data.tobytes(), "little")
        return self.modulus.reduce(low_bits + self.modulus.wrap * above)

    def copy(self, y: Register) -> Register:
        return Register(y.digits.copy(), y.roundoff)

    def add(self, x: Register, y: Register, factor: int = 1) -> None:
        x.digits = self._digits(x.digits + factor * y.digits)
        x.roundoff = max(x.roundoff, y.roundoff)

    def columns(self, y: Register) -> Points:
        words = y.digits * self._weights
        if self.modulus.is_mersenne:
            return columns(neighbour_points(words), self._roots, self._height)
        return columns(right_angle_points(words, self._twists), self._roots, self._height)

    def _convolution_sums(self, matrix: Points) -> Floats:
        """Undo `self.columns`. That leaves a number near a whole one in each word."""
        points = columns_back(matrix, self._roots, self._height)
        if self.modulus.is_mersenne:
            words = points.view(np.float64)
        else:
            words = right_angle_words(points, self._twists)
        return words / (self._weights * len(points))

    def carry(self, matrix: Points, factor: int = 1, addend: int = 0, word: int = 0) -> Register:
        """The third pass: undo `columns`, round each sum, and balance the sums into digits."""
        sums, roundoff = rounded(self._convolution_sums(matrix))
        return Register(self._digits(sums, factor, addend, word), roundoff)

    def prepare(self, y: Register, into: Prepared | None = None) -> Prepared:
        into = into or self.bank(1)[0]
        into.spectrum = prepare(self.columns(y), self._roots, self._height)
        into.roundoff = y.roundoff
        return into

    def _product(self, spectrum: Points, other: Points) -> Points:
        return product(spectrum, other, self._roots, self._height, self.modulus.is_mersenne)

    def _multiply(
        self, x: Register, y: Prepared | None, factor: int = 1, plus: int = 0, shift: int = 0
    ) -> None:
        """x <- factor x y + plus 2^shift, where no y means x itself."""
        own = self.prepare(x)
        other = y or own
        turns, bit = divmod(shift, self.modulus.exponent)
        word = bit * self._length // self.modulus.exponent  # the one that holds this bit
        addend = plus * self.modulus.wrap**turns << (bit - int(self._starts[word]))
        result = self.carry(self._product(own.spectrum, other.spectrum), factor, addend, word)
        x.digits, x.roundoff = result.digits, max(x.roundoff, other.roundoff, result.roundoff)

    def square(
        self, x: Register, count: int = 1, plus: int = 0, shift: int = 0, covered: bool = False
    ) -> None:
        for _ in range(count):
            shift = self.modulus.shift_after(shift, 1)
            self._multiply(x, None, plus=plus, shift=shift)

    def square_and_triple(self, x: Register, bits: Sequence[int]) -> None:
        for bit in bits:
            self._multiply(x, None, factor=3 if bit else 1)

    def mul(self, x: Register, y: Prepared, minus: Prepared | None = None) -> None:
        if minus is not None:  # the transform is linear, so spectra can be subtracted
            y = Prepared(y.spectrum - minus.spectrum, max(y.roundoff, minus.roundoff))
        self._multiply(x, y)

    def bank(self, count: int) -> list[Prepared]:
        return [Prepared(np.empty(0, np.complex128), 0.0) for _ in range(count)]

    def mul_each(
        self,
        x: Register,
        factors: Sequence[Prepared],
        slots: Sequence[Prepared] = (),
        minus: Prepared | None = None,
    ) -> None:
        for i, factor in enumerate(factors):
            before = self.copy(x)
            self.mul(x, factor, minus)
            if slots:
                self.prepare(before, into=slots[i])

    def mul_pairs(
        self, outputs: Sequence[Prepared], first: Sequence[Prepared], second: Sequence[Prepared]
    ) -> None:
        for output, one, other in zip(outputs, first, second, strict=True):
            self.convolve([output], [one], [other], 0, lambda: None)

    def convolve(
        self,
        outputs: Sequence[Prepared],
        first: Sequence[Prepared],
        second: Sequence[Prepared],
        start: int,
        between: Callable[[], None],
        plain: bool = False,
    ) -> None:
        """Transform across each polynomial's spectra, multiply, and transform back.

        All that is linear, so each output needs only one carry, however many products it adds up.
        """
        length = line_length(len(outputs), len(first), len(second), start)
        roots, inherited = roots_of_unity(length), max(one.roundoff for one in (*first, *second))
        lines = [across(gather(polynomial, length), roots, False) for polynomial in (first, second)]
        products = np.array([self._product(*spectra) for spectra in zip(*lines, strict=True)])
        matrices = across(products, roots, True) / length
        for output, matrix in zip(outputs, matrices[start:], strict=False):
            between()
            self.prepare(self.carry(matrix), into=output)
            output.roundoff = max(output.roundoff, inherited)

    def wait(self) -> None:
        """Every operation has ended by the time that it returns."""
