"""Find how best to split the cores into workers, which each run a test, and their threads."""

import hashlib
import logging
import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from prp.backends import Backend, Options, choose_backend
from prp.diagnostics import startup
from prp.errors import ComputeError, DeviceError, InputError, MismatchError, StorageError
from prp.files.records import Count, read_record, write_record
from prp.files.tuning import read_winners, with_transform
from prp.modulus import SpecialModulus
from prp.system.cache import cache_folder
from prp.system.disk import make_folder
from prp.system.processors import usable_cores
from prp.system.stopping import Stop

_RECORD_VERSION = 1
_SECONDS = 2.0  # for each split
_WORKER_BYTES_PER_WORD = 80  # a whole test's memory
# A test that ends sooner is worth a little throughput.
_GAIN_FOR_MORE_WORKERS = 1.02

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Throughput:
    """`ms_per_iter` is one worker's, and `iterations_per_second` is that of all together."""

    exponent: int
    workers: int
    threads: int
    ring: str
    length: int
    ms_per_iter: float
    iterations_per_second: float
    number: str
    best: bool = False


def _on_cpu(modulus: SpecialModulus, options: Options, threads: int) -> Backend:
    return choose_backend(modulus, replace(options, backend="cpu", threads=threads))


def _time_split(backend: Backend, workers: int, threads: int) -> Throughput:
    """All workers square the same value, so they must agree at the end."""
    modulus = backend.plan.modulus
    engines = [startup.open_tested(backend, Stop()) for _ in range(workers)]
    registers = [engine.load(modulus.dense_residue(seed=1)) for engine in engines]
    with ThreadPoolExecutor(workers) as pool:

        def seconds_each(count: int) -> list[float]:
            times = pool.map(startup.time_squarings, engines, registers, [count] * workers)
            return [seconds / count for seconds in times]

        seconds_each(1)
        times = seconds_each(math.ceil(_SECONDS / max(seconds_each(10))))
    if len({engine.read(x) for engine, x in zip(engines, registers, strict=True)}) > 1:
        raise MismatchError("Workers that did the same squarings disagree")
    rate = sum(1 / seconds for seconds in times)
    plan = backend.plan
    return Throughput(
        modulus.exponent,
        workers,
        threads,
        plan.ring.name,
        plan.length,
        1000 * workers / rate,
        rate,
        number=str(modulus),
    )


@dataclass(frozen=True)
class _BestSplit:
    workers: Count
    kernels: str  # a digest of the source that was timed


@dataclass(frozen=True)
class _Record:
    """throughput-<digest>.json in the cache folder."""

    hardware: str
    best: dict[int, _BestSplit]  # by the shortest length that an exponent allows


def _hardware(backend: Backend) -> str:
    return with_transform(backend.family().hardware, backend.plan)


def _record_path(backend: Backend) -> Path:
    digest = hashlib.sha256(_hardware(backend).encode()).hexdigest()[:16]
    return cache_folder() / f"throughput-{digest}.json"


def _read_best_splits(backend: Backend) -> dict[int, _BestSplit]:
    with suppress(StorageError):  # the splits are then timed again
        if record := read_record(_record_path(backend), _RECORD_VERSION, _Record):
            return record.best
    # Release 0.2.0 kept each number of workers in a tuning file, in place of a variant.
    old_name = with_transform(f"{backend.family().hardware}, throughput", backend.plan)
    return {
        length: _BestSplit(int(winner.variant), winner.kernels)
        for length, winner in read_winners(old_name).items()
        if winner.variant.isdecimal()
    }


def _remember_best_split(backend: Backend, workers: int) -> None:
    path, split = _record_path(backend), _BestSplit(workers, backend.family().kernels)
    best = _read_best_splits(backend) | {backend.shortest_length: split}
    with suppress(StorageError):
        make_folder(path.parent)
        write_record(path, _RECORD_VERSION, _Record(_hardware(backend), best))


def run_throughput(modulus: SpecialModulus, options: Options) -> list[Throughput]:
    """Time each even split that memory has room for, and remember the best."""
    if options.backend not in ("auto", "cpu") or options.device is not None:
        raise InputError("--throughput measures the CPU engine. Omit --backend and --device.")
    cores = options.threads or usable_cores()
    whole = _on_cpu(modulus, options, cores)
    if not whole.has_variants:
        raise InputError(f"{modulus} is too small for the CPU engine. Give a larger exponent.")
    room = psutil.virtual_memory().available // (_WORKER_BYTES_PER_WORD * whole.plan.length)
    counts = [n for n in range(1, cores + 1) if cores % n == 0 and n <= max(1, room)]
    try:
        splits = [_time_split(_on_cpu(modulus, options, cores // n), n, cores // n) for n in counts]
    except ComputeError as error:
        raise DeviceError(
            f"{error} on the CPU, with all cores busy. Undo any overclocking."
        ) from error
    fastest = max(split.iterations_per_second for split in splits)
    best = next(s for s in splits if s.iterations_per_second * _GAIN_FOR_MORE_WORKERS >= fastest)
    _remember_best_split(whole, best.workers)
    return [replace(split, best=split is best) for split in splits]


def best_worker_count(modulus: SpecialModulus, options: Options) -> int:
    """Give what `run_throughput` found for this length, and run that if it has not run yet."""
    whole = _on_cpu(modulus, options, options.threads or usable_cores())
    if not whole.has_variants:
        return usable_cores()
    known = _read_best_splits(whole).get(whole.shortest_length)
    if known and known.kernels == whole.family().kernels:
        return known.workers
    log.info("Timing each way to split the cores into workers, at %s. This is done once.", modulus)
    return next(split.workers for split in run_throughput(modulus, options) if split.best)
