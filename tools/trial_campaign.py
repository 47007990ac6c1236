"""Inject faults into trial factoring's kernel, and count those that its running checks miss.

    python -m tools.trial_campaign --faults 1000

Each fault spoils about 1% of the candidates of a stretch, at a random place in a real level. The
stretches are far shorter than real ones, which makes a fault harder to see.
"""

import argparse
import multiprocessing
import random
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, nullcontext
from functools import partial
from unittest import mock

import pyopencl as cl

import prp
from prp.algorithms.trial.level import Level
from prp.backends.trial import choose_trial_backend
from prp.errors import ComputeError
from prp.modulus import SpecialModulus
from tests.support import editing_kernels

# Each level comes with the tiles of a stretch: just enough for the counts to show a loss of 1%.
LINEAR = Level(SpecialModulus(332220523), 72, "linear"), 100
LATTICE = Level(SpecialModulus(136279841), 77, "lattice"), 1500
LONG_WAGSTAFF = Level(SpecialModulus(900000011, 1), 86, "linear"), 100
MIX = 7 * [LINEAR] + 2 * [LATTICE] + [LONG_WAGSTAFF]
_SOME_TILES = "get_global_id(0) / 256 % 100 == 0"
_ONE_IN_50 = "(long)(get_global_id(0) / 256 % 50 == 0)"  # the walks strike only half of the cells
_PRODUCT = "        if (k >= LIMBS) result"
_WALK = "    for (uint i = id; i < walk_count; i += THREADS) {"


def _before(file, line, added):
    return partial(editing_kernels, f"trial/{file}.cl", line, f"{added}\n{line}")


def _instead(file, old, new):
    return partial(editing_kernels, f"trial/{file}.cl", old, new)


def _dropping_launches():
    """Drop the first launch of a batch, or cut it short."""

    def launch(queue, kernel, size, group, offset, real=cl.enqueue_nd_range_kernel):
        kept = size[0] // group[0] * 99 // 100 * group[0] if random.random() < 0.5 else 0
        if offset[0]:
            kept = size[0]
        return real(queue, kernel, (kept,), group, offset) if kept else cl.enqueue_marker(queue)

    return mock.patch.object(cl, "enqueue_nd_range_kernel", launch)


FAULTS = {
    "a launch is dropped or cut short": _dropping_launches,
    "the sieve strikes too much in every tile": _before(
        "search", _WALK, "for (uint c = id * 97; c < rows * 256; c += 97 * 256) strike(tile, c);"
    ),
    "the sieve wipes a few tiles": _before(
        "search", _WALK, f"if ({_SOME_TILES}) for (uint i = 0; i < 24; i++) tile[24 * id + i] = 0;"
    ),
    "a few tiles get another tile's patterns": _instead(
        "search", "patterns[id], corner)", f"patterns[id], corner + (long)({_SOME_TILES}))"
    ),
    "a few tiles get another tile's walks": _instead(
        "search", _WALK, f"{_WALK} const long2 corner = corners[own_tile()] + {_ONE_IN_50};"
    ),
    "threads skip their last candidates": _instead(
        "search", "tested < min(share,", "tested < min(share - (share + id % 100) / 100,"
    ),
    "a few candidates are wrong": _instead(
        "search",
        "candidate(grid, corner, cell), cell",
        "candidate(grid, corner, cell + (cell % 97 == 0)), cell",
    ),
    "a multiplier flips a bit": _before(
        "power", _PRODUCT, "if (k == 3 && (x.limb[0] >> 4) % 1900 == 7) column ^= 1UL << 40;"
    ),
    "a few threads' products are zero": _before(
        "power", _PRODUCT, "if (get_local_id(0) % 100 == 3) column = 0;"
    ),
    "a few tiles miss a squaring": _instead(
        "power", "i < schedule.squarings", f"i + ({_SOME_TILES}) < schedule.squarings"
    ),
}
CONTROL = "no fault"


def _random_start(level, tiles, seed):
    """Give a place from which that many tiles make one batch, and are not nearly empty."""
    rng = random.Random(seed)
    while True:
        position = rng.randrange(level.tiles)
        part, own = level.locate(position)
        if min(own.stop, part.tiles) - own.start >= tiles and part.mask.cells > 10_000:
            return position


def count_alarms(name, stretches):
    alarms, backend = 0, choose_trial_backend(prp.Options(backend="gpu"))
    with FAULTS.get(name, nullcontext)(), closing(backend.open(SpecialModulus(11))) as search:
        for number in range(stretches):
            level, tiles = MIX[number * len(MIX) // stretches]
            position = _random_start(level, tiles, seed=f"{name} {number}")
            search._batch_work = 1e15  # so that one tile in a hundred of a batch is just 1%
            try:
                search.advance(level, position, end=position + tiles)
            except ComputeError:
                alarms += 1
    return alarms


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    each, names = arguments.faults // len(FAULTS), [*FAULTS, CONTROL]
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool:
        counts = pool.map(partial(count_alarms, stretches=each), names)
        alarms = {}
        for name, count in zip(names, counts, strict=True):
            alarms[name] = count
            print(f"{name}: {count} alarms in {each} stretches", flush=True)
    sys.exit(alarms[CONTROL] > 0 or any(alarms[name] < each for name in FAULTS))
