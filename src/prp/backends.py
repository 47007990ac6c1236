"""Choose the hardware and open engines on it. Only this file imports cpu/ and gpu/, lazily."""

import logging
import math
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from prp.engine import Cost, Engine, Reg
from prp.errors import DeviceError, InputError
from prp.files.tuning import read_winners, with_ring
from prp.modulus import Modulus
from prp.reference import BigintEngine
from prp.system.stopping import Stop
from prp.transform.plan import MIN_TRANSFORM_EXPONENT, Plan, choose_plan
from prp.transform.rings import FP64, RINGS
from prp.units import parse_length, require_count

if TYPE_CHECKING:
    from prp.gpu.device import Device
    from prp.transform.passes import TransformEngine

BACKENDS = ("auto", "cpu", "gpu", "bigint")
RING_NAMES = ("auto", *RINGS)

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Options:
    """Where and how to compute. The fields mean what the flags of the same names do."""

    backend: str = "auto"
    device: int | str | None = None
    ring: str = "auto"
    length: int | str | None = None
    threads: int | None = None
    dump: Path | str | None = None

    def __post_init__(self) -> None:
        for name, value, known in (
            ("backend", self.backend, BACKENDS),
            ("ring", self.ring, RING_NAMES),
        ):
            if value not in known:
                raise InputError(f"There is no {name} {value!r}. Choose from {', '.join(known)}.")
        if self.device is not None and self.backend in ("cpu", "bigint"):
            raise InputError(f"--device does not go with --backend {self.backend}. Omit one.")
        if self.length is not None and self.backend == "bigint":
            raise InputError("--length does not go with --backend bigint. Omit one.")
        require_count(self.threads, "--threads", 1, 1024)

    @property
    def on_host(self) -> bool:
        """Whether the backend is one that never uses OpenCL."""
        return self.backend not in ("auto", "gpu")


def list_devices() -> list["Device"]:
    try:
        from prp.gpu import device
    except (ImportError, OSError) as error:  # pyopencl does not load without an OpenCL library
        log.debug("No OpenCL: %s", error)
        return []
    return device.list_devices()


def choose_device(options: Options) -> "Device | None":
    if options.backend in ("cpu", "bigint"):
        return None
    devices = list_devices()
    able = [device for device in devices if options.ring in ("auto", *device.rings)]
    if options.backend == "auto" and options.device is None:
        if not any(device.is_gpu for device in devices):
            return None
        able = [device for device in able if device.is_gpu]
    if not devices:
        raise DeviceError(
            "No OpenCL device was found. Install your GPU's OpenCL driver, or prp's extra `pocl`. "
            "All commands but `check` can do without, given --backend cpu."
        )
    from prp.gpu.device import find_device

    if options.device is None:
        device = (able or devices)[0]
    else:
        device = find_device(devices, str(options.device))
    if options.ring not in ("auto", *device.rings):
        raise DeviceError(
            f"{device} has no double precision, so it cannot run the ring fp64. "
            "Omit --ring, or use --backend cpu."
        )
    if not device.is_gpu:
        log.info("The OpenCL device %s is not a GPU. Expect it to be slow.", device.name)
    return device


class Family(Protocol):
    """The variants of one kind of engine, on one piece of hardware."""

    hardware: str
    kernels: str  # a digest of the engine's source

    def shapes(self, plan: Plan) -> list[Any]:
        """List a variant for each shape, the likely fastest first."""

    def settings(self, plan: Plan, shape: Any) -> list[Any]:
        """List other variants of the same shape."""

    def open_variant(self, plan: Plan, variant: Any) -> "TransformEngine[Any, Any]": ...

    def open_default(self, plan: Plan, safe: bool) -> "TransformEngine[Any, Any]": ...


@dataclass(frozen=True)
class Backend:
    """Hardware for one exponent, and the transform length to try first."""

    name: str
    plan: Plan
    options: Options
    device: "Device | None" = None
    tuned: Any = None  # a variant for the plan
    tuned_seconds: float | None = None

    def __str__(self) -> str:
        return str(self.device or "the CPU")

    def open(self, plan: Plan | None = None, safe: bool = False) -> Engine:
        """A `safe` engine gives up the fused carry and all that is special to one vendor."""
        if self.name == "bigint":
            return BigintEngine(self.plan.modulus)
        return self.open_transform(plan or self.plan, safe)

    def open_transform(self, plan: Plan, safe: bool = False) -> "TransformEngine[Any, Any]":
        if self.tuned and plan == self.plan and not safe:
            try:
                return self.family().open_variant(plan, self.tuned)
            except DeviceError as error:
                log.warning("Leaving the tuned variant. %s", str(error).splitlines()[0])
        return self.family().open_default(plan, safe)

    def family(self) -> Family:
        if self.device:
            from prp.gpu.family import GpuFamily

            return GpuFamily(self.device, Path(self.options.dump) if self.options.dump else None)
        from prp.cpu.family import CpuFamily

        return CpuFamily(self.options.threads)

    def profile(self, engine: Any, x: Reg) -> tuple[list[Cost], Cost]:
        if self.device:
            from prp.gpu import profile as gpu

            return gpu.profile(engine, x)
        from prp.cpu import profile as cpu

        return cpu.profile(engine, x)

    def with_tuning(self) -> "Backend":
        """Take the length and variant that `prp tune` chose, if it has run and still applies."""
        if self.name == "bigint":
            return self
        family, ring = self.family(), self.plan.ring
        winner = read_winners(with_ring(family.hardware, ring.name)).get(self.plan.length)
        if not winner or (self.options.length and winner.length != self.plan.length):
            return self
        with suppress(InputError):
            plan = choose_plan(self.plan.modulus, winner.length, ring)
            shapes = family.shapes(plan) if winner.kernels == family.kernels else []
            for variant in (v for shape in shapes for v in (shape, *family.settings(plan, shape))):
                if str(variant) == winner.variant:
                    return replace(self, plan=plan, tuned=variant, tuned_seconds=winner.seconds)
        log.warning("Ignoring stale tuning for %s. Run `prp tune` again.", self.plan.modulus)
        return self

    def on_cpu(self) -> "Backend":
        return replace(self, name="cpu", device=None, tuned=None)

    def fall_back(self, error: DeviceError) -> "Backend":
        """Move to the CPU if the user left the choice open, or else raise the error."""
        if not self.device or self.options.backend != "auto" or self.options.device is not None:
            raise error
        log.warning("%s\nThe CPU does the work instead.", error)
        cpu = self.on_cpu()
        if self.options.ring == "auto" and self.plan.ring != FP64:
            return replace(cpu, plan=choose_plan(self.plan.modulus))
        return cpu


def _plans(
    modulus: Modulus, options: Options, device: "Device | None", least_length: int
) -> list[Plan]:
    """Give a plan for each ring that is in question. fp32 and m31 are never the fastest."""
    length = parse_length(options.length) if isinstance(options.length, str) else options.length
    names = [options.ring]
    if options.ring == "auto":
        names = ["fp64"] * (not device or device.has_fp64)
        names += ["m31m61", "m61"] * bool(device and (device.is_gpu or not names))
    plans, errors = [], []
    for name in names:
        try:
            plan = choose_plan(modulus, length, RINGS[name])
        except InputError as error:
            errors.append(error)
            continue
        while length is None and plan.length < least_length and (longer := plan.longer()):
            plan = longer
        plans.append(plan)
    # A length that is too short for the usual ring is more likely a slip than a wish for another.
    if errors and (not plans or (names[0] == "fp64" and plans[0].ring != FP64)):
        raise errors[0]
    return plans


def ring_choices(
    modulus: Modulus, options: Options, least_length: int = 0
) -> list[tuple[float, Backend]]:
    """List each ring in question with its likely time, the fastest first and with time 1."""
    if options.backend == "bigint":
        return [(1, Backend("bigint", Plan(modulus, 0), options))]
    if modulus.exponent < MIN_TRANSFORM_EXPONENT:
        if options.device is not None:
            choose_device(options)
        log.info("%s is too small for a transform, so big integers do the work.", modulus)
        return [(1, Backend("bigint", Plan(modulus, 0), options))]
    device = choose_device(options)
    plans = _plans(modulus, options, device, least_length)
    backends = [Backend("gpu" if device else "cpu", plan, options, device) for plan in plans]
    if len(backends) > 1:
        family: Any = backends[0].family()
        with suppress(DeviceError):  # opening the engine will meet it again, and explain it
            times = Stop().watch(
                lambda: list(map(family.arithmetic_seconds, plans)), f"measuring {device}"
            )
            relative = (seconds / min(times) for seconds in times)
            return sorted(zip(relative, backends, strict=True), key=lambda choice: choice[0])
    return [(1, backends[0])]


def choose_backend(
    modulus: Modulus, options: Options, tuned: bool = True, least_length: int = 0
) -> Backend:
    """Take the ring that measures fastest, unless tuning has timed it and found a better one."""
    backends = [backend for _, backend in ring_choices(modulus, options, least_length)]
    first = backends[0].with_tuning() if tuned else backends[0]
    if not first.tuned_seconds:
        return first
    timed = [first, *(backend.with_tuning() for backend in backends[1:])]
    return min(timed, key=lambda backend: backend.tuned_seconds or math.inf)
