"""Check a proof. Its squarings have the Gerbicz check, so a fault cannot condemn a good proof."""

import logging
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from prp.algorithms import proof
from prp.algorithms.squarings import has_threes
from prp.algorithms.verdict import fermat_verdict
from prp.engine import Engine
from prp.files.gimps.proof import ProofFile, open_proof
from prp.files.taskfolder import TaskFolder
from prp.modulus import factor_product, res64
from prp.names import named_by_factors, require_factors
from prp.running.context import Context
from prp.running.driver import Driver
from prp.running.replay import claim_holds

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class VerifyResult:
    """It is true if the proof is valid. `status` and `res64` are what it shows, or else None."""

    exponent: int
    valid: bool
    status: str | None
    res64: str | None
    power: int
    known_factors: tuple[str, ...]
    backend: str
    parts: int
    base: int
    number: str

    def __bool__(self) -> bool:
        return self.valid


def part_holds(file: ProofFile, part: int, driver: Driver) -> bool:
    """Each part has the same span. The few squarings that are left over come first."""
    modulus, power = file.modulus, file.power
    if not all(0 < file.residue(i, part) < modulus.value for i in range(power + 1)):
        return False
    span, left_over = divmod(modulus.exponent, file.parts)
    start = file.residue(0, part - 1) if part else modulus.reduce(file.base**2**left_over)

    def middles() -> Iterator[int]:
        for index in range(1, power + 1):
            driver.context.stop_or_pause()
            yield file.residue(index, part)

    def last_claim(engine: Engine) -> tuple[int, int]:
        final = file.residue(0, part)
        return proof.last_claim(engine, start, final, span, middles(), file.hash_size)

    return claim_holds(last_claim, proof.spans(span, power)[-1], driver)


def holds(file: ProofFile, driver: Driver) -> bool:
    """Verify a proof. The squarings keep their checkpoints in the driver's task folder."""
    log.debug("Verifying the proof of %s.", file.modulus)
    if not has_threes(file.modulus, file.final, file.modulus.exponent):
        return False
    return all(part_holds(file, part, driver) for part in range(file.parts))


def run_verify(path: Path, new_factors: tuple[str, ...], context: Context) -> VerifyResult:
    """A proof is about the whole number, so it also decides the cofactor of any new factors."""
    file = open_proof(path)
    # A prime may divide the number several times, so each mention of it counts.
    not_in_the_proof = Counter(new_factors) - Counter(file.factors)
    factors = (*file.factors, *not_in_the_proof.elements())
    require_factors(file.modulus, factors)
    with tempfile.TemporaryDirectory(prefix="prp-verify-") as scratch:
        folder = TaskFolder(Path(scratch), "prp", file.modulus)
        with folder.locked():
            driver = Driver(context.settings.backend_for(file.modulus), context, folder)
            valid = holds(file, driver)
    status = low_bits = None
    if valid:
        known, raise_if_stopped = factor_product(factors), context.stop.raise_if_requested
        passed, residue = fermat_verdict(
            file.modulus, file.final, known, raise_if_stopped, file.base
        )
        status, low_bits = ("P" if passed else "C"), res64(residue)
    return VerifyResult(
        exponent=file.modulus.exponent,
        valid=valid,
        status=status,
        res64=low_bits,
        power=file.power,
        known_factors=factors,
        backend=driver.info.backend,
        parts=file.parts,
        base=file.base,
        number=str(named_by_factors(file.modulus, factors)),
    )
