"""`prp selftest`: published residues, on the chosen backend."""

from collections.abc import Iterator
from dataclasses import dataclass

from prp.algorithms.lucas import Lucas
from prp.algorithms.squarings import PrpSquarings
from prp.backends import Backend, Options, choose_backend
from prp.diagnostics.startup import open_tested
from prp.errors import ComputeError
from prp.modulus import SpecialModulus, res64
from prp.system.stopping import Stop

# Kind, exponent, iterations and res64, from the self-test tables of Ernst Mayer's Mlucas 21.
KNOWN_ANSWERS = (
    ("prp", 22679, 1000, "9434bf04e9dd6590"),
    ("ll", 44657, 1000, "afa7ccafeee4a0af"),
    ("prp", 215767, 100, "cfb0e89bf692ea1d"),
    ("ll", 1327099, 100, "ac070112281229e0"),
    ("prp", 7661567, 100, "8cd5dbe23cc7d207"),
    ("prp", 77597293, 100, "8a37c0ff09636a7f"),
)
_LARGEST_WITHOUT_GPU = 10_000_000


@dataclass(frozen=True)
class SelftestResult:
    exponent: int
    kind: str
    iterations: int
    passed: bool
    res64: str | None
    expected: str
    backend: str
    length: int


def _compute(backend: Backend, kind: str, iterations: int) -> str | None:
    algorithm = PrpSquarings if kind == "prp" else Lucas
    try:
        engine = open_tested(backend, Stop())
        test = algorithm(
            engine, algorithm.start(engine.modulus, block=200, shift=engine.modulus.exponent // 3)
        )
        test.advance(iterations)
        return res64(test.snapshot().residue)
    except ComputeError:
        return None


def run_selftest(options: Options) -> Iterator[SelftestResult]:
    for kind, p, iterations, expected in KNOWN_ANSWERS:
        backend = choose_backend(SpecialModulus(p), options)
        if p > _LARGEST_WITHOUT_GPU and not (backend.device and backend.device.is_gpu):
            return
        found = _compute(backend, kind, iterations)
        yield SelftestResult(
            exponent=p,
            kind=kind,
            iterations=iterations,
            passed=found == expected,
            res64=found,
            expected=expected,
            backend=backend.name,
            length=backend.plan.length,
        )
