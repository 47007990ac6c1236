"""The number systems that a transform can work in. docs/algorithm.md compares them."""

import numpy as np

from prp.transform.rings.base import Ring
from prp.transform.rings.floating import Floating
from prp.transform.rings.modular import Modular

_ALL_RADICES = tuple(range(8, 16))
_LONGEST, _LONGEST_WITH_FEW_BITS = 88 * 2**20, 32 * 2**20

FP64 = Floating("fp64", _ALL_RADICES, _LONGEST, np.float64, bits_at_4m=18.38)
FP32 = Floating("fp32", _ALL_RADICES, _LONGEST_WITH_FEW_BITS, np.float32, bits_at_4m=3.9)
# Both fields have roots of order 9, and the larger of order 5. They have those of order 7 and 11
# too, but such lengths are no faster than the next.
M61 = Modular("m61", (8, 9, 10, 12), _LONGEST, (61,))
M31 = Modular("m31", (8, 9, 12), _LONGEST_WITH_FEW_BITS, (31,))
M31M61 = Modular("m31m61", (8, 9, 12), 48 * 2**20, (61, 31))

RINGS: dict[str, Ring] = {ring.name: ring for ring in (FP64, FP32, M31, M61, M31M61)}
