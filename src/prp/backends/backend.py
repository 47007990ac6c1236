"""A piece of hardware and a plan for one number, from which engines can be opened."""

import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol

from prp.backends.devices import give_up_device
from prp.backends.options import Options
from prp.engine import Engine, Reg
from prp.errors import DeviceError, InputError
from prp.files.tuning import read_winners, with_transform
from prp.reference import BigintEngine
from prp.transform.checked import CheckedEngine, TallyingEngine
from prp.transform.checksum import Checksum
from prp.transform.plan import Plan, choose_plan
from prp.transform.rings import FP64, RINGS

if TYPE_CHECKING:
    from prp.gpu.device import Device
    from prp.transform.passes import Cost, TransformEngine

log = logging.getLogger(__name__)


class Family(Protocol):
    """All the variants of the CPU engine, or of the OpenCL engine on one device."""

    hardware: str
    kernels: str  # a digest of the engine's source

    def plans(self, plan: Plan, least_length: int = 0) -> list[Plan]:
        """Given the shortest usual plan, list those worth running, the likely fastest first."""

    def estimate(self, plan: Plan) -> float:
        """Estimate an iteration's time, to within a factor that all rings share."""

    def shapes(self, plan: Plan) -> list[Any]:
        """List a variant for each shape of the matrix, the likely fastest first."""

    def settings(self, plan: Plan, shape: Any) -> list[Any]:
        """List other variants of the same shape."""

    def open_variant(
        self, plan: Plan, variant: Any, checksum: Checksum | None = None
    ) -> "TransformEngine[Any, Any]": ...

    def open_default(
        self, plan: Plan, safe: bool, checksum: Checksum | None = None
    ) -> "TransformEngine[Any, Any]": ...

    def profile(self, engine: Any, x: Reg) -> tuple[list["Cost"], "Cost"]:
        """Give the cost of each step in a squaring of x, and that of a plain copy."""


@dataclass(frozen=True)
class Backend:
    """`name` is "gpu", "cpu", "oracle" or "bigint". `plan` is the one to try first."""

    name: str
    plan: Plan
    options: Options
    device: "Device | None" = None
    other_plans: tuple[Plan, ...] = ()  # that `prp tune` may find faster
    tuned: Any = None  # the variant that `prp tune` chose for the plan
    tuned_seconds: float | None = None
    checksums: bool = False  # whether its engines check every product

    def __str__(self) -> str:
        return str(self.device or "the CPU")

    @property
    def has_variants(self) -> bool:
        """Only the two fast engines have variants and rings to choose from."""
        return self.name in ("cpu", "gpu")

    @property
    def shortest_length(self) -> int:
        """Exponents that agree in this can share their tuning."""
        return min(plan.length for plan in (self.plan, *self.other_plans))

    def open(self, plan: Plan | None = None, safe: bool = False) -> Engine:
        """A `safe` engine gives up the fused carry and all that is special to one vendor."""
        plan = plan or self.plan
        if self.name == "bigint":
            return BigintEngine(plan.modulus)
        if not self.checksums:
            return self._open_transform(plan, safe, None)
        checksum = Checksum.near(plan)
        return CheckedEngine(self._open_transform(checksum.plan, safe, checksum), checksum)

    def _open_transform(self, plan: Plan, safe: bool, checksum: Checksum | None) -> TallyingEngine:
        if self.name == "oracle":
            from prp.oracle import OracleEngine

            numbers = (checksum.prime, checksum.root) if checksum else None
            return OracleEngine(plan.modulus, plan.length, checksum=numbers)
        if self.tuned and plan == self.plan and not safe:
            try:
                engine = self.family().open_variant(plan, self.tuned, checksum)
            except DeviceError as error:
                log.warning("Leaving the tuned variant. %s", str(error).splitlines()[0])
            else:
                log.debug("%s: using the variant that `prp tune` chose.", plan.modulus)
                return engine
        return self.family().open_default(plan, safe, checksum)

    def family(self) -> Family:
        if self.device:
            from prp.gpu.family import GpuFamily

            return GpuFamily(self.device, self.options.dump)
        from prp.cpu.family import CpuFamily

        return CpuFamily(self.options.threads)

    def with_tuning(self) -> "Backend":
        """Take the length and variant that `prp tune` chose, if it has run and still applies."""
        if not self.has_variants:
            return self
        family, ring = self.family(), self.plan.ring
        winner = read_winners(with_transform(family.hardware, self.plan)).get(self.shortest_length)
        if not winner or (self.options.length and winner.length != self.plan.length):
            return self
        with suppress(InputError):
            plan = choose_plan(self.plan.modulus, winner.length, ring)
            shapes = family.shapes(plan) if winner.kernels == family.kernels else []
            for shape in shapes:
                for variant in (shape, *family.settings(plan, shape)):
                    if str(variant) == winner.variant:
                        return replace(self, plan=plan, tuned=variant, tuned_seconds=winner.seconds)
        log.warning("Ignoring stale tuning for %s. Run `prp tune` again.", self.plan.modulus)
        return self

    def on_cpu(self, plan: Plan | None = None) -> "Backend":
        """Give the CPU engine for the same number: by default in fp64, its fastest ring."""
        cpu = Backend("cpu", self.plan, self.options, checksums=self.checksums)
        return replace(cpu, plan=plan or cpu.family().plans(choose_plan(self.plan.modulus))[0])

    def fall_back(self, error: DeviceError) -> "Backend":
        """Move to the CPU if the user left the choice open, or else raise the error."""
        give_up_device(self.device, self.options, error)
        keeps_ring = self.options.ring in RINGS or self.plan.ring == FP64
        return self.on_cpu(self.plan if keeps_ring else None)
