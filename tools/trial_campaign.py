"""Inject faults into trial factoring's kernel, and count those that its running checks miss.

    python -m tools.trial_campaign --faults 1000 --jobs 8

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

LEVELS = [
    Level(SpecialModulus(136279841), 77, "lattice"),
    Level(SpecialModulus(332220523), 72, "linear"),
    Level(SpecialModulus(900000011, 1), 86, "lattice"),
]
_SOME_TILES = "own_tile() % 100 == 0"
_ONE_IN_50 = "(long)(own_tile() % 50 == 0)"  # the walks strike only half of the cells
_PRODUCT = "        if (k >= LIMBS) result"
_WALK = "    for (uint i = id; i < walk_count; i += THREADS) {"


def _before(file, line, added):
    return partial(editing_kernels, f"trial/{file}.cl", line, f"{added}\n{line}")


def _instead(file, old, new):
    return partial(editing_kernels, f"trial/{file}.cl", old, new)


def _dropping_launches():
    """Drop a launch, or the last hundredth of its tiles."""

    def launch(queue, kernel, size, group, offset, real=cl.enqueue_nd_range_kernel):
        kept = size[0] // group[0] * 99 // 100
        if kept and random.random() < 0.5:
            return real(queue, kernel, (kept * group[0],), group, offset)
        return cl.enqueue_marker(queue)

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


def count_alarms(name, stretches, tiles, levels=LEVELS):
    alarms, backend = 0, choose_trial_backend(prp.Options(backend="gpu"))
    with FAULTS.get(name, nullcontext)(), closing(backend.open(levels[0].modulus)) as search:
        for number in range(stretches):
            level = levels[number * len(levels) // stretches]
            position = random.Random(f"{name} {number}").randrange(level.tiles - tiles)
            while not _has_work(level, position):
                position = random.Random(position).randrange(level.tiles - tiles)
            try:
                search.advance(level, position, end=position + tiles)
            except ComputeError:
                alarms += 1
    return alarms


def _has_work(level, position):
    part, own = level.locate(position)
    return own.stop <= part.tiles and own.stop - own.start > 1000 and part.mask.cells > 10_000


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--tiles", type=int, default=20_000, help="in a stretch")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    each, names = arguments.faults // len(FAULTS), [*FAULTS, CONTROL]
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool:
        counts = pool.map(partial(count_alarms, stretches=each, tiles=arguments.tiles), names)
        alarms = dict(zip(names, counts, strict=True))
    for name in names:
        print(f"{name}: {alarms[name]} alarms in {each} stretches")
    sys.exit(alarms[CONTROL] > 0 or any(alarms[name] < each for name in FAULTS))
