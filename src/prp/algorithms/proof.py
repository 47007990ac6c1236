"""Pietrzak's proof that x_p = 3^(2^p), in GIMPS's version 2.

A claim has the form "A, squared s times, is B", and s is called its span. The prover gives the
middle value m, which is A squared s / 2 times. A hash of all the values so far gives a challenge
h. The claim can then be replaced by one of half the span: "A^h m, squared s / 2 times, is m^h B".
After `power` such halvings, a verifier does the few squarings that are left.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from prp.algorithms.blinding import Blinding
from prp.algorithms.powers import power as raised
from prp.algorithms.powers import times
from prp.engine import Engine, Reg
from prp.modulus import SpecialModulus

MAX_POWER = 13
# Joined claims are raised to different powers of this, so that their errors do not cancel.
_MIXER = 2**64 - 59


def spans(p: int, power: int) -> list[int]:
    """List the span of each claim: p, and then each half, rounded up."""
    return [-(-p // 2**level) for level in range(power + 1)]


def points(p: int, power: int) -> list[int]:
    """List the iterations before p whose residues a proof needs.

    A lower power needs a subset of them, so the power can be lowered during a test.
    """
    sums = {0}
    for span in spans(p, power)[1:]:
        sums |= {k + span for k in sums}
    return sorted(sums - {0})


def highest_power(p: int) -> int:
    """Give the highest power whose points all lie before p. Only a tiny p limits it."""
    fits = [power for power in range(MAX_POWER + 1) if sum(spans(p, power)[1:]) < p]
    return max(fits) if p > 2 else 0  # every residue of M2 is zero


@dataclass(frozen=True)
class Layout:
    """How a test is cut into parts of equal span, each of which has a proof of its own.

    prp begins a proof with one part. Prime95 takes more to save disk, and prp finishes those.
    """

    p: int
    parts: int = 1
    finished: int = 0  # so many parts were proved before prp took the test over

    @property
    def span(self) -> int:
        return self.p // self.parts

    @property
    def unfinished(self) -> range:
        return range(self.finished, self.parts)

    def start(self, part: int) -> int:
        """The few squarings that are left over come before the first part."""
        return self.p % self.parts + part * self.span

    def points(self, power: int) -> list[int]:
        """List the iterations before p whose residues the unfinished parts need."""
        within = [*points(self.span, power), self.span] if power else []
        return [self.start(part) + k for part in self.unfinished for k in within][:-1]


def residue_size(modulus: SpecialModulus) -> int:
    """Give the bytes of a residue in a proof. They hold p bits, also modulo 2^p + 1."""
    return (modulus.exponent + 7) // 8


def encode(modulus: SpecialModulus, residue: int) -> bytes:
    """If the residue 2^p does not fit, it is written as 0, which no residue in a proof is."""
    return modulus.to_bytes(residue)[: residue_size(modulus)]


def decode(modulus: SpecialModulus, data: bytes) -> int:
    residue = int.from_bytes(data, "little")
    return residue or (1 << modulus.exponent if len(data) < modulus.residue_bytes else 0)


class _HashChain:
    def __init__(self, modulus: SpecialModulus, final: int) -> None:
        self._modulus, self._digest = modulus, b""
        self.challenge(final)

    def challenge(self, value: int) -> int:
        self._digest = hashlib.sha3_256(self._digest + encode(self._modulus, value)).digest()
        return int.from_bytes(self._digest[:8], "little")


def middles(
    engine: Engine, final: int, span: int, power: int, residue_at: Callable[[int], int]
) -> Iterator[int]:
    """Give the middle value of each claim, from the residue_at(k) that is k squarings on.

    Each is a tree of products. Going through it depth first takes only `power` registers.
    """
    chain = _HashChain(engine.modulus, final)
    halves = spans(span, power)[1:]
    challenges: list[int] = []

    def combined(level: int, k: int) -> Reg:
        if level == len(challenges):
            return engine.load(residue_at(k))
        left = raised(engine, combined(level + 1, k), challenges[level])
        return times(engine, left, combined(level + 1, k + halves[level]))

    for half in halves:
        middle = engine.read(combined(0, half))
        challenges.append(chain.challenge(middle))
        yield middle


def last_claim(
    engine: Engine, start: int, final: int, span: int, values: Iterable[int], hash_size: int
) -> tuple[int, int]:
    """Give A and B of the last claim, from the first claim and a proof's middle values.

    The proof holds if A, squared as often as the last span says, is B.
    """
    chain = _HashChain(engine.modulus, final)
    a, b = engine.load(start), engine.load(final)
    blinding = Blinding(engine)  # the last residue of a test may have a pattern
    for value in values:
        challenge, middle = chain.challenge(value) % 2**hash_size, engine.load(value)
        blinding.square(b, span % 2)  # an odd span is first made even
        b = blinding.times(raised(engine, middle, challenge), b)
        a = times(engine, raised(engine, a, challenge), middle)
        span = (span + 1) // 2
    return engine.read(a), engine.read(b)


def joined_claim(
    engine: Engine, claims: Iterable[tuple[int, int]], surplus_spans: Iterable[int]
) -> tuple[int, int]:
    """Join claims (A, B) into one that holds only if they all do, barring a freak.

    It has the shortest of their spans, and `surplus_spans` says by how much each exceeds that.
    """
    a, b, blinding = engine.load(1), engine.load(1), Blinding(engine)
    for (start, end), surplus in zip(claims, surplus_spans, strict=True):
        x = engine.load(start)
        engine.square(x, surplus)
        a = times(engine, raised(engine, a, _MIXER), x)
        b = blinding.times(raised(engine, b, _MIXER), engine.load(end))
    return engine.read(a), engine.read(b)
