"""`prp torture`: load the hardware with checked work, to prove a new or overclocked machine."""

import logging
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice
from threading import Event

import psutil

from prp.algorithms.squarings import PrpSquarings
from prp.backends import Backend, Options, choose_backend, choose_device
from prp.diagnostics import startup
from prp.engine import Engine
from prp.errors import ComputeError, DeviceError, InputError
from prp.modulus import SpecialModulus
from prp.system import workclock
from prp.system.processors import usable_cpus
from prp.system.stopping import Stop

# On a CPU, the short transforms stay in the caches and make the most heat. The long ones test the
# memory. A GPU is full only with long ones.
CPU_EXPONENTS = (216_091, 1_257_787, 6_972_593, 24_036_583, 77_232_917)
GPU_EXPONENTS = (24_036_583, 57_885_161, 77_232_917, 136_279_841, 332_192_831)
_TURN_SECONDS = 60.0  # at most, before the check and the next length
_BLOCK_SECONDS, _LONGEST_BLOCK = 0.2, 1000
_BYTES_PER_WORD = 80  # of one worker's transform
_MEMORY_SHARE = 0.5
# At the very limit of a length, sound hardware has a rare round-off error too.
_LEAST_SPARE_BITS = 0.5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TortureResult:
    """One turn at one length. `iterations` counts the checked squarings of all workers."""

    exponent: int
    passed: bool
    error: str | None
    iterations: int
    workers: int
    backend: str
    device: str
    ring: str
    length: int


def _with_margin(modulus: SpecialModulus, options: Options) -> Backend:
    backend = choose_backend(modulus, options)
    while backend.has_variants and backend.plan.spare_bits < _LEAST_SPARE_BITS:
        tight = backend.plan
        same_ring = replace(options, ring=tight.ring.name)
        backend = choose_backend(modulus, same_ring, least_length=tight.length + 1)
        if backend.plan.length <= tight.length:
            raise InputError(f"The ring {tight.ring.name} has no room for {modulus}. Omit --ring.")
    return backend


def _fits_in_memory(backend: Backend, workers: int) -> bool:
    memory = backend.device.memory if backend.device else psutil.virtual_memory().available
    return workers * _BYTES_PER_WORD * backend.plan.length <= _MEMORY_SHARE * memory


def _choose_loads(options: Options) -> tuple[list[Backend], int]:
    """Give a backend for each length, and how many workers are to run it at once."""
    device, workers = choose_device(options), 1
    if not device and options.backend in ("auto", "cpu"):
        # Workers with one thread each never wait for one another, so no core is ever idle.
        workers = options.threads or usable_cpus()
        options = replace(options, backend="cpu", threads=1)
    backends: list[Backend] = []
    for p in GPU_EXPONENTS if device and device.is_gpu else CPU_EXPONENTS:
        try:
            backend = _with_margin(SpecialModulus(p), options)
        except InputError:  # the ring that was asked for does not reach this far
            if not backends:
                raise
            break
        if backends and not _fits_in_memory(backend, workers):
            log.info("There is too little memory for M%d, so it is left out.", p)
            break
        backends.append(backend)
    return backends, workers


def _square_and_check(engine: Engine, seed: int, block: int, is_over: Callable[[], bool]) -> int:
    """Square until the turn is over. Give how often, or raise ComputeError if any was wrong."""
    start = PrpSquarings.start_from(engine.modulus, engine.modulus.dense_residue(seed))
    chain = PrpSquarings(engine, replace(start, block=block))
    while not (chain.iteration and is_over()):
        chain.advance(block)
    chain.check(chain.snapshot(), lambda count: [count])
    return chain.iteration


def _load(engines: list[Engine], seconds: float, stop: Stop) -> int:
    """Keep all the engines busy at once. Give the sum of their checked squarings."""
    fitting = int(_BLOCK_SECONDS / startup.seconds_per_iteration(engines[0]))
    block = max(2, min(fitting, _LONGEST_BLOCK))
    over, end = Event(), workclock.seconds() + seconds
    with ThreadPoolExecutor(len(engines)) as pool:
        work = partial(_square_and_check, block=block, is_over=over.is_set)
        chains = [pool.submit(work, engine, seed) for seed, engine in enumerate(engines, 1)]
        try:
            while workclock.seconds() < end and stop.signal is None:
                if wait(chains, timeout=0.05).done:  # only a failure ends a chain early
                    break
        finally:
            over.set()
    return sum(chain.result() for chain in chains)


def _take_turn(backend: Backend, workers: int, seconds: float, stop: Stop) -> TortureResult:
    engines, iterations, error = [], 0, None
    try:
        for _ in range(workers):
            engines.append(startup.open_tested(backend, stop))
        iterations = _load(engines, seconds, stop)
    except (ComputeError, DeviceError) as failure:
        could_not_start = isinstance(failure, DeviceError) and len(engines) < workers
        if could_not_start or isinstance(failure, MemoryError):  # neither is a wrong result
            raise
        error = str(failure)
    return TortureResult(
        exponent=backend.plan.exponent,
        passed=error is None,
        error=error,
        iterations=iterations,
        workers=workers,
        backend=backend.name,
        device=str(backend),
        ring=backend.plan.ring.name if backend.plan.length else "integer",
        length=backend.plan.length,
    )


def run_torture(options: Options, minutes: float, stop: Stop) -> Iterator[TortureResult]:
    """Give each length equal turns. Nothing is tried again: the first error ends it all."""
    backends, workers = _choose_loads(options)
    rounds = math.ceil(60 * minutes / (_TURN_SECONDS * len(backends)))
    turns = rounds * len(backends)
    log.info("Loading %s for %g min, at %d lengths.", backends[0], minutes, len(backends))
    for backend in islice(cycle(backends), turns):
        result = _take_turn(backend, workers, 60 * minutes / turns, stop)
        yield result
        if not result.passed:
            return
        stop.raise_if_requested()
