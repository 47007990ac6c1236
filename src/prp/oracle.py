"""The oracle: Crandall and Fagin's weighted transform in plain loops, written to be read.

A product mod M = 2^p - 1 goes through the same three passes as in the OpenCL kernels:

    digits --columns--> matrix --product--> matrix --carry--> digits

The oracle works out its own widths, weights and roots, so that it can catch a wrong table in the
fast engines. docs/algorithm.md walks through this file beside the kernels.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from prp.engine import STRAIN_LIMIT, EngineInfo
from prp.errors import RoundoffError
from prp.modulus import Modulus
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

    With these weights, a cyclic convolution of the words is a multiplication mod 2^p - 1.
    """
    return np.exp2(-p * np.arange(length, dtype=np.int64) % length / length)


def roots_of_unity(n: int) -> Points:
    """Give w^j for each j < n, where w = exp(-2 pi i / n).

    Whole quarter turns are exact, so only the small angle that is left goes through exp.
    """
    quarters, rest = np.divmod(4 * np.arange(n, dtype=np.int64) + n // 2, n)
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
def balance(sums: Ints, starts: Ints) -> Ints:
    """Carry from each word into the next, until every word is a digit that fits its width."""
    digits, owed = np.empty_like(sums), 0
    for j in range(len(sums)):
        digits[j], owed = take_digit(sums[j] + owed, starts[j + 1] - starts[j])
    # 2^p = 1, so what leaves the top enters at the bottom. It dies out within a few words.
    j = 0
    while abs(owed) > 1:
        digits[j], owed = take_digit(digits[j] + owed, starts[j + 1] - starts[j])
        j += 1
    digits[j] += owed
    return digits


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


@njit
def columns(digits: Ints, weights: Floats, roots: Points, height: int) -> Points:
    """The first pass: weight the digits, and transform each column of the matrix.

    Words 2j and 2j + 1 make the complex point j, and the points fill the matrix row by row.
    The result is stored as [pair, side, column]. Side 0 of pair k is row k, and side 1 is the
    conjugate of row height - k, since those are the two rows that the product has to combine.
    """
    width = len(roots) // height
    points = (digits * weights).view(np.complex128).reshape(height, width)
    matrix = np.empty((height // 2 + 1, 2, width), np.complex128)
    column_roots = roots[::width].copy()
    for column in range(width):
        line = transform(points[:, column].copy(), column_roots)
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
def product(spectrum: Points, other: Points, roots: Points, height: int) -> Points:
    """The second pass: multiply two spectra, and undo `prepare`.

    Each point packs two real words, so frequencies m and n - m are mixed. Let a and b be the two
    sides of one spectrum at m, and c and d those of the other. With
    t = (1 + w^m)(a - b)(c - d) / 4, the product has a c - t and b d - t there.
    """
    width, row_roots = spectrum.shape[2], roots[::height].copy()
    matrix = np.empty_like(spectrum)
    for k in range(len(spectrum)):
        a, b, c, d = spectrum[k, 0], spectrum[k, 1], other[k, 0], other[k, 1]
        t = (1 + roots[k::height]) * (a - b) * (c - d) / 4
        untwiddles = np.conj(roots[k * np.arange(width)])
        matrix[k, 0] = transform_back(a * c - t, row_roots) * untwiddles
        matrix[k, 1] = transform_back(b * d - t, row_roots) * untwiddles
    return matrix


@njit
def convolution_sums(matrix: Points, weights: Floats, roots: Points, height: int) -> Floats:
    """Undo `columns`. What comes out is a whole number for each word, plus a little round-off."""
    width = matrix.shape[2]
    points, line = np.empty((height, width), np.complex128), np.empty(height, np.complex128)
    column_roots = roots[::width].copy()
    for column in range(width):
        for k in range(len(matrix)):
            line[-k] = np.conj(matrix[k, 1, column])
            line[k] = matrix[k, 0, column]
        points[:, column] = transform_back(line, column_roots)
    return points.reshape(height * width).view(np.float64) / (weights * len(roots))


@njit
def carry(sums: Floats, starts: Ints, factor: int, word: int, addend: int) -> tuple[Ints, float]:
    """The third pass: round each sum, scale it, add to one word, and carry.

    Give the digits and the round-off, which is the furthest that a sum was from a whole number.
    """
    whole, roundoff = np.zeros(len(sums), np.int64), 0.0
    for j in range(len(sums)):
        if not abs(sums[j]) < 2.0**51:  # too large to show its round-off, or not a number
            return whole, math.inf
        roundoff = max(roundoff, abs(sums[j] - np.rint(sums[j])))
        whole[j] = factor * np.int64(np.rint(sums[j]))
    whole[word] += addend
    return balance(whole, starts), roundoff


@dataclass
class Register:
    digits: Ints
    roundoff: float  # the worst in any product that led to these digits


@dataclass
class Prepared:
    spectrum: Points
    roundoff: float


def squarest_height(points: int) -> int:
    """Choose an even height that makes the matrix about square."""
    heights = (h for h in range(2, 2 * math.isqrt(points), 2) if points % h == 0)
    return min(heights, key=lambda height: abs(height - points // height))


class OracleEngine:
    """The Engine protocol, with every operation written as the three passes."""

    def __init__(self, modulus: Modulus, length: int, height: int | None = None) -> None:
        self.modulus, self._length = modulus, length
        self._height = height or squarest_height(length // 2)
        self._starts = word_starts(modulus.exponent, length)
        self._weights = word_weights(modulus.exponent, length)
        self._roots = roots_of_unity(length // 2)
        shape = f"{self._height}x{length // 2 // self._height}"
        self.info = EngineInfo("oracle", "plain Numba", "fp64", length, shape)
        self.max_roundoff = 0.0
        self.prepared_bytes = self._roots.nbytes

    def load(self, value: int) -> Register:
        data = np.frombuffer(self.modulus.to_bytes(self.modulus.reduce(value)), np.uint8)
        return Register(balance(cut_into_words(data, self._starts), self._starts), 0.0)

    def read(self, y: Register) -> int:
        if y.roundoff > STRAIN_LIMIT:
            size = f"reached {y.roundoff:.3f}" if y.roundoff <= 0.5 else "is out of range"
            raise RoundoffError(f"Round-off {size} at length {format_length(self._length)}")
        self.max_roundoff = max(self.max_roundoff, y.roundoff)
        data, above = add_up_digits(y.digits, self._starts)
        return self.modulus.reduce(int.from_bytes(data.tobytes(), "little") + above)

    def copy(self, y: Register) -> Register:
        return Register(y.digits.copy(), y.roundoff)

    def columns(self, y: Register) -> Points:
        return columns(y.digits, self._weights, self._roots, self._height)

    def prepare(self, y: Register) -> Prepared:
        return Prepared(prepare(self.columns(y), self._roots, self._height), y.roundoff)

    def _multiply(
        self, x: Register, y: Prepared | None, factor: int = 1, plus: int = 0, shift: int = 0
    ) -> None:
        """x <- factor x y + plus 2^shift, where no y means x itself."""
        own = self.prepare(x)
        other = y or own
        matrix = product(own.spectrum, other.spectrum, self._roots, self._height)
        sums = convolution_sums(matrix, self._weights, self._roots, self._height)
        word = shift * self._length // self.modulus.exponent  # the one that holds bit `shift`
        addend = plus << (shift - int(self._starts[word]))
        x.digits, roundoff = carry(sums, self._starts, factor, word, addend)
        x.roundoff = max(x.roundoff, other.roundoff, roundoff)

    def square(self, x: Register, count: int = 1, plus: int = 0, shift: int = 0) -> None:
        for _ in range(count):
            shift = self.modulus.shift_after(shift, 1)
            self._multiply(x, None, plus=plus, shift=shift)

    def ladder(self, x: Register, bits: Sequence[int]) -> None:
        for bit in bits:
            self._multiply(x, None, factor=3 if bit else 1)

    def mul(self, x: Register, y: Prepared, minus: Prepared | None = None) -> None:
        if minus is not None:  # the transform is linear, so spectra can be subtracted
            y = Prepared(y.spectrum - minus.spectrum, max(y.roundoff, minus.roundoff))
        self._multiply(x, y)

    def wait(self) -> None:
        """Every operation has ended by the time that it returns."""
