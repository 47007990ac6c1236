"""Pietrzak's proof that x_p = 3^(2^p), in GIMPS's version 2.

The claim "A squared s times is B" is halved by its middle value m: with h from a hash of all
that came before, it follows from "A^h m squared s / 2 times is m^h B". After `power` halvings,
a verifier does the squarings that are left.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator

from prp.algorithms.powers import power as raised
from prp.algorithms.powers import times
from prp.engine import Engine, Reg
from prp.modulus import Modulus

MAX_POWER = 13


def spans(p: int, power: int) -> list[int]:
    return [-(-p // 2**level) for level in range(power + 1)]


def points(p: int, power: int) -> list[int]:
    """List the k for which x_k must be kept, but for p. A lower power needs some of the same."""
    sums = {0}
    for span in spans(p, power)[1:]:
        sums |= {k + span for k in sums}
    return sorted(sums - {0})


def highest_power(p: int) -> int:
    """Spans are rounded up, so for a tiny p the points of a high power would pass the end."""
    fits = [power for power in range(MAX_POWER + 1) if sum(spans(p, power)[1:]) < p]
    return max(fits) if p > 2 else 0  # every residue of M2 is zero


class _HashChain:
    def __init__(self, modulus: Modulus, final: int) -> None:
        self._modulus, self._digest = modulus, b""
        self.challenge(final)

    def challenge(self, value: int) -> int:
        self._digest = hashlib.sha3_256(self._digest + self._modulus.to_bytes(value)).digest()
        return int.from_bytes(self._digest[:8], "little")


def middles(engine: Engine, final: int, power: int, x: Callable[[int], int]) -> Iterator[int]:
    """Give the middle values, from x(k) = x_k. Depth first, this holds `power` registers."""
    chain, halves = _HashChain(engine.modulus, final), spans(engine.modulus.exponent, power)[1:]
    challenges: list[int] = []

    def combined(level: int, k: int) -> Reg:
        if level == len(challenges):
            return engine.load(x(k))
        left = raised(engine, combined(level + 1, k), challenges[level])
        return times(engine, left, combined(level + 1, k + halves[level]))

    for half in halves:
        middle = engine.read(combined(0, half))
        challenges.append(chain.challenge(middle))
        yield middle


def last_claim(engine: Engine, final: int, power: int, values: Iterable[int]) -> tuple[int, int]:
    """Give A and B. The proof holds if squaring A as often as the last span says gives B."""
    chain, a, b = _HashChain(engine.modulus, final), engine.load(3), engine.load(final)
    for span, value in zip(spans(engine.modulus.exponent, power)[:-1], values, strict=True):
        challenge, middle = chain.challenge(value), engine.load(value)
        engine.square(b, span % 2)
        b = times(engine, raised(engine, middle, challenge), b)
        a = times(engine, raised(engine, a, challenge), middle)
    return engine.read(a), engine.read(b)
