"""`prp check` for trial factoring: each kernel against the oracle, tile by tile."""

from contextlib import closing

import numpy as np

from prp.algorithms.trial.audit import Audit
from prp.algorithms.trial.conics import Box
from prp.algorithms.trial.engine import LIMB_BITS, Batch, TrialEngine
from prp.algorithms.trial.level import MAX_BITS, Level
from prp.algorithms.trial.sieve import sieve_for
from prp.algorithms.trial.tiles import Part
from prp.backends.trial import TrialBackend
from prp.errors import ComputeError
from prp.modulus import SpecialModulus
from prp.trialoracle import survivors

_TOP_BITS = (83, MAX_BITS)  # of the two lengths of number that the kernels are built for
_TILES = 2


def _parts(modulus: SpecialModulus, bits: int) -> dict[str, Part]:
    """Give the classes, and for each form a box that has cells."""
    level = Level(modulus, bits, "lattice")
    parts: dict[str, Part] = {"linear": level.classes}
    for name, ring in (("octic", level.rings[0]), ("cubic", level.rings[-1])):
        parts[name] = Box(ring, number=ring.boxes_across[1] // 2)  # at the ring's left edge
    return parts


def agrees_with_oracle(engine: TrialEngine, part: Part, depth: float) -> bool:
    """Compare the survivors of a few tiles, and the residues of one in 32 with GMP's."""
    sieve, corners = sieve_for(part, depth), part.corners(part.tiles - _TILES, _TILES)
    batch = Batch(sieve, part.mask, corners, near=2**LIMB_BITS // 32)
    audit = Audit(engine.power_sign, survivors)
    try:
        report = engine.start(batch)()
        audit.add(batch, report)
        audit.finish()
    except ComputeError:
        return False
    cells = [survivors(sieve, part.mask, corner) for corner in corners.tolist()]
    expected = [[len(own) for own in cells], [own.sum() % 2**32 for own in cells]]
    return np.array_equal([report.tested, report.cell_sums], expected)


def check_trial(backend: TrialBackend, modulus: SpecialModulus) -> list[tuple[str, bool]]:
    """Give the name of each check, and whether it passed."""
    if modulus.exponent < MAX_BITS:  # it has no factors that long, so another number stands in
        modulus = SpecialModulus(136279841, modulus.c)
    with closing(backend.open(modulus)) as search:
        results = [
            (f"{name} at {bits} bits", agrees_with_oracle(search.engine, part, backend.depth))
            for bits in _TOP_BITS
            for name, part in _parts(modulus, bits).items()
        ]
        try:
            search.self_test()
        except ComputeError:
            return [*results, ("known factors", False)]
    return [*results, ("known factors", True)]
