"""Square a dense value at the top exponent of each length, and print the worst round-off.

    python benchmarks/roundoff.py --backend cpu --up-to 1M

It fails if any length reaches 0.4. The limits in prp/plan.py come from this.
"""

import argparse
import multiprocessing
import sys
from functools import partial

import gmpy2

from prp.backends import Options, choose_backend
from prp.bigint import dense_value
from prp.errors import RoundoffError
from prp.plan import LENGTHS, Plan, format_length, max_exponent, parse_length


def worst_roundoff(backend, length):
    p = int(gmpy2.prev_prime(max_exponent(length) + 1))
    chosen = choose_backend(1009, Options(backend=backend, threads=1), tuned=False)
    engine = chosen.open(Plan(p, length))  # the longest lengths are only reached after errors
    x = engine.load(dense_value(p, seed=p))
    engine.square(x, 10_000 if length <= 20 * 2**20 else 1000)
    try:
        engine.read(x)
    except RoundoffError:
        return 0.5
    return engine.max_roundoff


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--from", dest="first", type=parse_length, default=LENGTHS[0])
    parser.add_argument("--up-to", type=parse_length, default=LENGTHS[-1])
    parser.add_argument("--jobs", type=int, default=1)
    wanted = parser.parse_args()
    lengths = [n for n in LENGTHS if wanted.first <= n <= wanted.up_to]
    worst = 0.0
    with multiprocessing.get_context("spawn").Pool(wanted.jobs) as pool:
        found = pool.imap(partial(worst_roundoff, wanted.backend), lengths)
        for length, roundoff in zip(lengths, found, strict=True):
            print(f"{format_length(length)} {roundoff:.3f}", flush=True)
            worst = max(worst, roundoff)
    print(f"worst of {len(lengths)} lengths: {worst:.3f}")
    sys.exit(worst >= 0.4)
