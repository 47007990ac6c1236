"""Choose the hardware for trial factoring, which needs no transform, and open a search on it."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from prp.algorithms.trial.engine import TrialEngine
from prp.algorithms.trial.search import Search
from prp.backends.devices import choose_device, give_up_device
from prp.backends.options import Options
from prp.errors import DeviceError
from prp.modulus import SpecialModulus
from prp.system.processors import usable_cpus
from prp.trialoracle import TrialOracle, survivors

if TYPE_CHECKING:
    from prp.gpu.device import Device

# The sieve's largest prime, as a multiple of the cells in a tile.
DEPTHS = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
_CPU_DEPTH, _GPU_DEPTH = 1.0, 4.0


@dataclass(frozen=True)
class TrialBackend:
    """`name` is "gpu", "cpu" or "oracle"."""

    name: str
    options: Options
    device: "Device | None" = None
    depth: float = _CPU_DEPTH

    def __str__(self) -> str:
        return str(self.device or "the CPU")

    @property
    def identity(self) -> str:
        """What tuning is kept under."""
        return f"{self.device.name}, {self.device.driver}" if self.device else self.name

    def _open_engine(self, safe: bool) -> TrialEngine:
        if self.device:
            from prp.gpu.trial import GpuTrialEngine

            return GpuTrialEngine(self.device, safe, self.options.dump)
        if self.name == "cpu":
            from prp.cpu.trial import CpuTrialEngine

            # Unlike a transform, this work gains from both hardware threads of a core.
            return CpuTrialEngine(self.options.threads or usable_cpus())
        return TrialOracle()

    def open(self, modulus: SpecialModulus, safe: bool = False) -> Search:
        """A `safe` engine gives up all that is special to one vendor."""
        engine, on_gpu = self._open_engine(safe), self.device is not None
        return Search(modulus, engine, survivors, depth=self.depth, likes_lattices=on_gpu)

    def fall_back(self, error: DeviceError) -> "TrialBackend":
        """Move to the CPU if the user left the choice open, or else raise the error."""
        give_up_device(self.device, self.options, error)
        return TrialBackend("cpu", self.options)


def choose_trial_backend(options: Options) -> TrialBackend:
    if options.backend in ("oracle", "bigint"):
        return TrialBackend("oracle", options)
    if device := choose_device(replace(options, ring="auto")):
        return TrialBackend("gpu", options, device, _GPU_DEPTH)
    return TrialBackend("cpu", options)
