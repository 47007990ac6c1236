"""Let stage 2 begin far above B1, and still cover the primes that it has skipped.

If a factor's further prime is q, it is found at any multiple of q too. A polynomial tries every
number that is coprime to D. So if the prime s does not divide D, the numbers from B2 / s to B2
stand for all those below: each has a multiple among them, by a power of s.
"""

from dataclasses import dataclass

from prp.algorithms.pm1.primes import Flags, prime_flags

SMALL_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31)  # all that a D may have
_LEAST_SAVING = 0.01


@dataclass(frozen=True)
class Shortcut:
    """Until stage 2 reaches `end`, it must try those multiples, whatever its method."""

    prime: int  # s
    start: int

    @property
    def end(self) -> int:
        return self.prime * self.start

    def add_multiples(self, flags: Flags, base: int) -> None:
        """Mark the multiples that stand for skipped primes. Flag i is that of base + i."""
        end, power = min(base + len(flags), self.end + 1), self.prime
        while max(base, power) < end:
            first, after = (-(-bound // power) for bound in (max(base, 0), end))
            flags[first * power - base : end - base : power] |= prime_flags(first, after)
            power *= self.prime


def shortcut_for(step: int, low: int, high: int) -> Shortcut | None:
    """Give the best for a polynomial with this D that is to cover (low, high], if any helps."""
    prime = next(q for q in SMALL_PRIMES if step % q)
    # A later run may take another D, which no skipped prime may divide.
    if low < SMALL_PRIMES[-1] or high // prime - low < _LEAST_SAVING * high:
        return None
    return Shortcut(prime, high // prime)


def allows(shortcut: Shortcut | None, step: int, reached: int) -> bool:
    """Tell whether a stage 2 that has reached this bound may go on with this D."""
    return not shortcut or reached >= shortcut.end or step % shortcut.prime != 0
