"""The transform across spectra, by which the fast engines multiply polynomials.

A polynomial's coefficients are residues, each stored as a spectrum. The same point of all those
spectra makes a *line*, and a cyclic convolution of two lines gives that point of each coefficient
of the product. `OracleEngine.convolve` is the same in plain loops.
"""

import numpy as np

from prp.transform.fields import Field, Points

_LEAST_ROOM, _MOST_ROOM = 2**11, 2**18


def room_bytes(prepared_bytes: int) -> int:
    """Give the working room that an engine may take for each point of a line."""
    return min(max(prepared_bytes // 64, _LEAST_ROOM), _MOST_ROOM)


def line_radices(length: int, largest: int) -> tuple[int, ...]:
    """Give the radix of each stage. Large ones come first, while the line is not yet in a cache."""
    radices = []
    for radix in (9, 6, 3, 8, 4, 2):
        while radix <= largest and length % radix == 0:
            radices.append(radix)
            length //= radix
    return tuple(radices)


def line_twiddles(field: Field, radices: tuple[int, ...]) -> Points:
    """Give [way, twiddle, part], where way 1 is the way back.

    A stage splits each block of the line into `radix` smaller ones, in place. Before that, it
    multiplies all of a block's parts but the first by a twiddle each. So a stage that finds b
    blocks has b (radix - 1) twiddles, and b - 1 come before them in the table.
    """
    length, frequencies, exponents = int(np.prod(radices)), np.zeros(1, np.int64), []
    for radix in radices:
        blocks = len(frequencies)
        stride = length // (blocks * radix)
        exponents.append(np.outer(frequencies * stride, np.arange(1, radix)).ravel())
        frequencies = np.add.outer(frequencies, blocks * np.arange(radix)).ravel()
    return field.roots(length, np.outer([1, -1], np.concatenate(exponents)))
