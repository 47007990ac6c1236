"""From the user's options to a backend: the engine, the device, the ring and the length."""

import logging
import math
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from prp.backends.backend import Backend
from prp.backends.devices import choose_device
from prp.backends.options import Options
from prp.errors import DeviceError, InputError
from prp.modulus import Modulus
from prp.system.stopping import Stop
from prp.transform.plan import MIN_TRANSFORM_EXPONENT, Plan, choose_plan
from prp.transform.rings import FP64, M31M61, M61, RINGS
from prp.transform.rings.base import Ring
from prp.units import parse_length

if TYPE_CHECKING:
    from prp.gpu.device import Device

# The rings' limits were measured on the fast engines, so the oracle keeps a margin.
_ORACLE_SPARE_BITS = 0.25

log = logging.getLogger(__name__)


def _rings_in_question(options: Options, device: "Device | None") -> list[Ring]:
    """fp32 and m31 are never the fastest, and no exact ring is on a CPU."""
    if options.ring != "auto":
        return [RINGS[options.ring]]
    if device and not device.has_fp64:
        return [M31M61, M61]
    return [FP64, M31M61, M61] if device and device.is_gpu else [FP64]


def _plan(modulus: Modulus, ring: Ring, options: Options, least_length: int) -> Plan:
    if options.length is not None:
        length = parse_length(options.length) if isinstance(options.length, str) else options.length
        return choose_plan(modulus, length, ring)
    plan = choose_plan(modulus, None, ring)
    spare_bits = _ORACLE_SPARE_BITS if options.backend == "oracle" else 0
    while plan.length < least_length or plan.bits + spare_bits > ring.max_bits(plan.length):
        if not (longer := plan.longer()):
            break
        plan = longer
    return plan


def _plans(modulus: Modulus, rings: list[Ring], options: Options, least_length: int) -> list[Plan]:
    """Give a plan for each of the rings that can do what the options ask."""
    plans, errors = [], []
    for ring in rings:
        try:
            plans.append(_plan(modulus, ring, options, least_length))
        except InputError as error:
            # A length that is too short for fp64 is a slip, rather than a wish for another ring.
            if ring == FP64:
                raise
            errors.append(error)
    if not plans:
        raise errors[0]
    return plans


def ring_choices(
    modulus: Modulus, options: Options, least_length: int = 0
) -> list[tuple[float, Backend]]:
    """List a backend for each ring in question, the fastest first.

    Each comes with its likely time, as a multiple of the fastest one's.
    """
    if options.backend == "bigint":
        return [(1, Backend("bigint", Plan(modulus, 0), options))]
    if modulus.exponent < MIN_TRANSFORM_EXPONENT:
        if options.device is not None:
            choose_device(options)  # a device that is not there is an error all the same
        log.info("%s is too small for a transform, so big integers do the work.", modulus)
        return [(1, Backend("bigint", Plan(modulus, 0), options))]
    device = choose_device(options)
    name = "gpu" if device else "oracle" if options.backend == "oracle" else "cpu"
    plans = _plans(modulus, _rings_in_question(options, device), options, least_length)
    backends = [Backend(name, plan, options, device) for plan in plans]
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
