"""How many tasks `prp run --workers` is to run at once on this machine."""

import logging
import re

from prp.backends import Options, choose_device, list_devices
from prp.diagnostics.throughput import best_worker_count
from prp.errors import InputError
from prp.queue.worklist import Queue
from prp.system.processors import usable_cores
from prp.units import counted

_MOST_WORKERS = 256

log = logging.getLogger(__name__)


def _one_for_each_gpu(options: Options) -> int:
    if options.on_host or options.device is not None:
        return 1
    return max(1, sum(device.is_gpu for device in list_devices()))


def _most_throughput(options: Options, queue: Queue, wait: bool) -> int:
    if choose_device(options):
        return _one_for_each_gpu(options)
    waiting = list(queue.assignments())
    if options.threads or options.backend in ("bigint", "oracle"):
        count = usable_cores() // (options.threads or 1)
    else:
        count = best_worker_count(waiting[0].task.modulus, options) if waiting else 1
    # A worker with no task would leave its share of the cores idle.
    return max(1, count if wait else min(count, len(waiting)))


def worker_count(text: str, options: Options, queue: Queue, wait: bool) -> int:
    """`text` is the value of the flag."""
    if text == "all":
        return _one_for_each_gpu(options)
    if text == "auto":
        count = _most_throughput(options, queue, wait)
        log.info("--workers auto chose %s.", counted(count, "worker"))
        return count
    if not (re.fullmatch(r"[0-9]{1,9}", text) and 1 <= int(text) <= _MOST_WORKERS):
        raise InputError(f"--workers {text[:20]} is not `auto`, `all` or 1 to {_MOST_WORKERS}.")
    return int(text)
