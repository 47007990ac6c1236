"""Stage 1 of P-1 for a larger B1, from the result H of a smaller one.

The new result is H to the power of what the exponent has gained. The check is that of stage1.py,
with H in place of 3.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from prp.algorithms.base import State
from prp.algorithms.pm1.stage1 import Stage1
from prp.algorithms.powers import power
from prp.engine import Engine, Reg
from prp.modulus import SpecialModulus

# Some squarings, and then a multiplication by one of 8 odd powers: up to four bits from 1 to 1.
_WINDOW = re.compile(r"0*(1[01]{0,2}1|1)|0+")
_ODD_POWERS = range(1, 16, 2)
SQUARINGS_PER_BIT = 1.25  # one bit in five takes a multiplication


class Extension(Stage1):
    def __init__(self, engine: Engine, state: State, *, bits: NDArray[np.uint8]) -> None:
        super().__init__(engine, state, bits=bits)
        assert state.origin is not None
        h = engine.load(state.origin)
        self._powers = {odd: engine.prepare(power(engine, h, odd)) for odd in _ODD_POWERS}

    @staticmethod
    def start_from(modulus: SpecialModulus, h: int) -> State:
        return replace(Stage1.start(modulus), origin=h)

    def _raise_by(self, x: Reg, bits: Sequence[int]) -> None:
        for window in _WINDOW.finditer("".join(map(str, bits))):
            self._engine.square(x, len(window[0]))
            if window[1]:
                self._engine.mul(x, self._powers[int(window[1], 2)])
