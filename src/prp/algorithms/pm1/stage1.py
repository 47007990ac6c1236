"""Stage 1 of P-1: H = 3^E, with the Gerbicz-Li check.

A factor q of M is 2kp + 1, or 4kp + 1 if M is a Fermat number. If k has only small prime powers
then q - 1 divides E, so q divides H - 1. After i iterations the residue y_i is 3 to the power of
E's first i bits.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import gmpy2
import numpy as np
from numpy.typing import NDArray

from prp.algorithms.base import Slices, State, StateKind
from prp.algorithms.pm1.bounds import BITS_PER_B1
from prp.algorithms.pm1.primes import primes_between
from prp.algorithms.powers import times
from prp.engine import Engine, Reg
from prp.errors import GerbiczError
from prp.modulus import SpecialModulus

STAGE_1 = StateKind("stage1", ("residue", "product"), may_outrun_exponent=True)
# The exponent is held in memory, at a byte for each bit. So stage 1 runs in *legs*, each of which
# raises B1 by at most this. Prime95 takes the same first leg.
LONGEST_LEG = 250_000_000


def _exponent(modulus: SpecialModulus, b1: int) -> int:
    """Give E, which is lcm(1, ..., b1) times the 2p or 4p."""
    exponent = gmpy2.mpz(modulus.factor_step)
    # The lcm has a prime q once for each k with q^k <= b1.
    for k in range(1, b1.bit_length()):
        exponent *= gmpy2.primorial(gmpy2.iroot(b1, k)[0])
    return int(exponent)


def _gained_primes(from_b1: int, b1: int) -> Iterator[int]:
    for k in range(1, b1.bit_length()):
        yield from primes_between(*(int(gmpy2.iroot(bound, k)[0]) for bound in (from_b1, b1)))


def _product(numbers: Iterator[int]) -> int:
    """Multiply by a tree, since GMP is quickest with operands of equal size."""
    parts = [gmpy2.mpz(1)]
    while batch := list(itertools.islice(numbers, 256)):
        parts.append(gmpy2.mpz(math.prod(batch)))
    while len(parts) > 1:
        parts = [math.prod(parts[i : i + 2]) for i in range(0, len(parts), 2)]
    return int(parts[0])


def exponent_length(modulus: SpecialModulus, b1: int) -> int:
    """Give the iteration at which stage 1 ends. After the first leg, that is a nominal one."""
    return _exponent(modulus, b1).bit_length() if b1 <= LONGEST_LEG else int(b1 * BITS_PER_B1)


def exponent_bits(modulus: SpecialModulus, b1: int, from_b1: int = 0) -> NDArray[np.uint8]:
    """Give the bits of E, the highest first. With `from_b1`, give those of what E has gained."""
    return bit_array(_product(_gained_primes(from_b1, b1)) if from_b1 else _exponent(modulus, b1))


def bit_array(exponent: int) -> NDArray[np.uint8]:
    length = exponent.bit_length()
    packed = np.frombuffer(exponent.to_bytes((length + 7) // 8, "big"), np.uint8)
    return np.unpackbits(packed)[-length:]


def _bits_of(value: int, width: int = 0) -> list[int]:
    return [int(bit) for bit in f"{value:0{width}b}"]


class Stage1:
    def __init__(self, engine: Engine, state: State, *, bits: NDArray[np.uint8]) -> None:
        self._bits, self._engine = bits, engine
        self._load(state)

    @staticmethod
    def start(modulus: SpecialModulus) -> State:
        return State(STAGE_1, modulus, iteration=0, residue=1, block=0, product=1)

    @staticmethod
    def taken_over(modulus: SpecialModulus, iteration: int, residue: int, block: int) -> State:
        """Give a state for another program's residue. The check then covers what comes after it."""
        state = replace(Stage1.start(modulus), iteration=iteration, residue=residue, block=block)
        return replace(state, origin=residue, unvouched=iteration)

    def _load(self, state: State) -> None:
        assert state.product is not None
        self._loaded, self.iteration = state, state.iteration
        self._x = self._engine.load(state.residue)
        self._product = self._engine.load(state.product)

    def _raise_by(self, x: Reg, bits: Sequence[int]) -> None:
        self._engine.square_and_triple(x, bits)

    def advance(self, count: int) -> None:
        engine, block, end = self._engine, self._loaded.block, self.iteration + count
        while self.iteration < end:
            if self.iteration % block == 0:
                times(engine, self._product, self._x)
            step = min(end - self.iteration, block - self.iteration % block)
            self._raise_along(self._x, self.iteration, self.iteration + step)
            self.iteration += step

    def residue(self, reload: bool) -> int:
        value = self._engine.read(self._x)
        if reload:
            self._x = self._engine.load(value)
        return value

    def snapshot(self) -> State:
        residue, product = self.residue(reload=False), self._engine.read(self._product)
        return replace(self._loaded, iteration=self.iteration, residue=residue, product=product)

    def _raise_along(self, x: Reg, first: int, end: int) -> None:
        """E is padded with zero bits, so that the last check can reach the end of a block."""
        bits = self._bits[first:end].tolist()
        self._raise_by(x, bits + [0] * (end - first - len(bits)))

    def _sum_of_blocks(self, first: int) -> int:
        """Cut the bits done from `first` on into numbers of `block` bits each, and add those up."""
        bits, block = self._bits[first : self.iteration], self._loaded.block
        return sum(int(bits[i::block].sum()) << (block - 1 - i) for i in range(block))

    def check(self, state: State, slices: Slices) -> None:
        """Check d y_k = y_j d^(2^block) 3^s, where s is the sum of E's blocks from bit j to bit k.

        A block of bits with the value c takes y to y^(2^block) 3^c. Here d is the product of the
        residues y at the start of each block. Unless the stage was taken over, j = 0 and y_j = 1.
        """
        engine, block = self._engine, state.block
        j = state.unvouched + -state.unvouched % block
        self._load(state)  # so that the check covers the very numbers that will be saved
        for count in slices(state.iterations_to_block):
            self.advance(count)
        # The right side is (3^high d)^(2^block) 3^low, so the squarings bring in 3^low too.
        high, low = divmod(self._sum_of_blocks(j), 2**block)
        expected, bits = engine.load(1), _bits_of(low, block)
        self._raise_by(expected, _bits_of(high))
        times(engine, expected, self._product)
        for count in slices(block):
            self._raise_by(expected, bits[:count])
            bits = bits[count:]
        if state.unvouched and state.origin:
            first, reached = engine.load(state.origin), state.unvouched
            for count in slices(j - reached):
                self._raise_along(first, reached, reached + count)
                reached += count
            times(engine, expected, first)
        extended = engine.read(times(engine, engine.copy(self._product), self._x))
        # A driver that wipes its buffers satisfies the identity, so zero counts as failure.
        if extended != engine.read(expected) or (
            extended == 0 and not state.modulus.is_power_of_three
        ):
            raise GerbiczError(f"The Gerbicz-Li check failed at step {state.iteration} of stage 1")
