"""The GCD that ends a stage of P-1: in a helper process if it is large, and again after a fault."""

import logging
import math
from functools import partial

from prp.algorithms.pm1.factors import Splitter
from prp.algorithms.pm1.gcd import MarkedPair, Multiple
from prp.errors import DeviceError, MismatchError
from prp.running.driver import Driver
from prp.system.helper import Helper

INLINE_GCD_BITS = 1_000_000  # a GCD this small takes less than starting a helper
_MOST_TRIES = 4

log = logging.getLogger(__name__)


def _take_and_split(pair: MarkedPair, splitter: Splitter) -> tuple[int, list[int]]:
    """The GCD keeps its marker, so that whoever gets this answer can check it again."""
    gcd = pair.gcd()
    return gcd, splitter.split(pair.unmarked(gcd))


class StageGcd:
    """The GCD of a stage's result with M / known, which is under way until it is `done`."""

    def __init__(self, multiple: Multiple, known: int, splitter: Splitter, driver: Driver) -> None:
        self._multiple, self._known, self._splitter = multiple, known, splitter
        self._driver = driver
        self._pair: MarkedPair
        self._helper: Helper[tuple[int, list[int]]] | None = None
        self._failures = 0
        self._has_ended = False
        self.parts: list[int] = []  # their product is the GCD, once that is done
        self._advance()

    def done(self) -> bool:
        self._advance()
        return self._has_ended

    def cancel(self) -> None:
        if self._helper:
            self._helper.cancel()

    def _advance(self) -> None:
        """Do all that can be done without waiting for a helper."""
        while not self._has_ended and (self._helper is None or self._helper.done()):
            helper, self._helper = self._helper, None
            try:
                if helper:
                    self._accept(*helper.result())
                else:
                    self._start()
            except MismatchError as error:
                self._count(error)

    def _start(self) -> None:
        modulus = self._splitter.modulus
        self._pair = MarkedPair.of(self._multiple, modulus, self._known)
        work = partial(_take_and_split, self._pair, self._splitter)
        if modulus.exponent > INLINE_GCD_BITS:
            self._helper = Helper(work)
        else:
            self._accept(*work())

    def _accept(self, gcd: int, parts: list[int]) -> None:
        if math.prod(parts) != self._pair.unmarked(gcd):
            raise MismatchError("The factors of a GCD do not multiply to it")
        self.parts, self._has_ended = parts, True

    def _count(self, error: MismatchError) -> None:
        """The engine had no part in the error, so it stays open, and on the same transform."""
        self._driver.ladder.count(error)
        self._failures += 1
        if self._failures >= _MOST_TRIES:
            raise DeviceError(
                f"{error}, in each of {_MOST_TRIES} tries. The checkpoints are kept. "
                "Test the processor and its memory, then run the same command again."
            ) from error
        log.warning("%s. Taking the GCD again.", error)
