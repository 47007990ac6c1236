"""The flags of one command, which all of its tasks share."""

import logging
from dataclasses import dataclass, field, replace

from prp.algorithms.pm1.bounds import require_bounds
from prp.algorithms.proof import MAX_POWER
from prp.backends import Backend, Options, choose_backend
from prp.errors import InputError
from prp.modulus import SpecialModulus
from prp.units import require_count

BLOCKS = (200, 400, 500, 1000)  # the Gerbicz blocks with which PRPLL can take over a test

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Settings:
    options: Options = field(default_factory=Options)  # the hardware

    # These mean what the flags of the same names do.
    iters: int | None = None
    stop_after: int | None = None
    shift: int | None = None
    cross_check: bool = False
    proof: int | None = None
    proof_disk: int | None = None
    block: int | None = None
    log: int | None = None
    b1: int | None = None
    b2: int | None = None
    memory: int | None = None
    user: str | None = None
    computer: str | None = None
    fft: str | None = None  # gpuOwl's -fft, as a length
    priority: str = "normal"  # the command line's default is "lowest"
    on_battery: str = "run"
    throttle: int = 100

    def __post_init__(self) -> None:
        require_count(self.iters, "--iters", 0, 2**63)
        require_count(self.stop_after, "--stop-after", 1, 2**63)
        require_count(self.proof, "--proof", 0, MAX_POWER)
        require_count(self.log, "--log", 1, 2**63)
        require_count(self.throttle, "--throttle", 1, 100)
        require_bounds(self.b1, self.b2)
        if self.block not in (None, *BLOCKS):
            raise InputError(f"--block {self.block} is not one of {', '.join(map(str, BLOCKS))}.")
        if self.cross_check and self.options.on_host:
            raise InputError(
                "--cross-check compares OpenCL with the CPU. Use --backend gpu, or omit it."
            )

    def backend_for(self, modulus: SpecialModulus, least_length: int = 0) -> Backend:
        """Unlike --length, -fft is only a wish: it was chosen for another program's lengths."""
        if self.fft:
            try:
                return choose_backend(modulus, replace(self.options, length=self.fft))
            except InputError:
                log.info("-fft does not suit prp for %s, and is ignored.", modulus)
        return choose_backend(modulus, self.options, least_length=least_length)
