"""From the user's options to a backend: the engine, the device, the ring and the length."""

import logging
import math
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from prp.backends.backend import Backend
from prp.backends.devices import choose_device
from prp.backends.options import Options
from prp.backends.race import fastest
from prp.errors import DeviceError, InputError
from prp.modulus import SpecialModulus
from prp.system.stopping import Stop
from prp.transform.plan import MIN_TRANSFORM_EXPONENT, Plan, choose_plan, lengths
from prp.transform.rings import FP32M31M61, FP32M61, FP64, M31M61, M61, RINGS, Ring
from prp.units import format_length, parse_length

if TYPE_CHECKING:
    from prp.gpu.device import Device

# The rings' limits were measured on the fast engines, so the oracle keeps a margin.
_ORACLE_SPARE_BITS = 0.25
# Rings whose estimates are this close to the best are timed for real. Each must first be compiled,
# which would not pay in a short test.
_CLOSE, _MOST_RACERS, _LEAST_RACED_EXPONENT = 1.35, 3, 10_000_000

log = logging.getLogger(__name__)


def _rings_in_question(options: Options, device: "Device | None") -> list[Ring]:
    """fp32 and m31 alone are never the fastest, and on a CPU nothing beats fp64."""
    if options.ring in RINGS:
        return [RINGS[options.ring]]
    without_fp64 = [M31M61, FP32M61, FP32M31M61, M61]
    if options.ring == "no-fp64" or (device and not device.has_fp64):
        return without_fp64
    return [FP64, *without_fp64] if device and device.is_gpu else [FP64]


def _plan(modulus: SpecialModulus, ring: Ring, options: Options, least_length: int) -> Plan:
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


def _plans(
    modulus: SpecialModulus, rings: list[Ring], options: Options, least_length: int
) -> list[Plan]:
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


def _with_best_length(backend: Backend, least_length: int) -> Backend:
    plan = backend.plan
    if backend.options.length is None and backend.has_variants:
        first, *others = backend.family().plans(plan, least_length)
        return replace(backend, plan=first, other_plans=tuple(others))
    if backend.name != "cpu" and plan.length not in lengths(plan.ring):
        raise InputError(
            f"Only the CPU engine has the length {format_length(plan.length)}. "
            "Use --backend cpu, or omit --length."
        )
    return backend


def ring_choices(
    modulus: SpecialModulus, options: Options, least_length: int = 0
) -> list[tuple[float, Backend]]:
    """List a backend for each ring in question, the likely fastest first.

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
    backends = [
        _with_best_length(Backend(name, plan, options, device), least_length)
        for plan in _plans(modulus, _rings_in_question(options, device), options, least_length)
    ]
    if len(backends) > 1:
        estimate = backends[0].family().estimate
        with suppress(DeviceError):  # opening the engine will meet it again, and explain it
            times = Stop().watch(
                lambda: [estimate(one.plan) for one in backends], f"measuring {backends[0]}"
            )
            relative = (seconds / min(times) for seconds in times)
            return sorted(zip(relative, backends, strict=True), key=lambda choice: choice[0])
    return [(1, backends[0])]


def choose_backend(
    modulus: SpecialModulus, options: Options, tuned: bool = True, least_length: int = 0
) -> Backend:
    """Take the fastest ring: by what tuning found, or else by a short race or an estimate."""
    choices = ring_choices(modulus, options, least_length)
    first = choices[0][1].with_tuning() if tuned else choices[0][1]
    if first.tuned_seconds:
        timed = [first, *(backend.with_tuning() for _, backend in choices[1:])]
        return min(timed, key=lambda backend: backend.tuned_seconds or math.inf)
    close = [backend for estimate, backend in choices[:_MOST_RACERS] if estimate <= _CLOSE]
    worth_a_race = (
        first.device and first.device.is_gpu and modulus.exponent >= _LEAST_RACED_EXPONENT
    )
    return fastest(close) if worth_a_race and len(close) > 1 and not first.tuned else first
