"""Square a dense value at the top exponent of each length, and print the worst round-off.

    python -m tools.roundoff --backend cpu --up-to 1M

It fails if any length reaches 0.4. The limits in transform/rings.py come from this. For an exact
ring it prints the largest sum, as a share of the modulus.
"""

import argparse
import multiprocessing
import sys
from functools import partial

import gmpy2

from prp.backends import Options, choose_backend
from prp.errors import RoundoffError
from prp.modulus import SpecialModulus
from prp.transform.plan import Plan, lengths, max_exponent
from prp.transform.rings import RINGS
from prp.units import format_length, parse_length


def worst_roundoff(backend, ring, c, count, length):
    modulus = SpecialModulus(int(gmpy2.prev_prime(max_exponent(length, ring) + 1)), c)
    chosen = choose_backend(
        SpecialModulus(1009), Options(backend=backend, threads=1, ring=ring.name), tuned=False
    )
    # The plan is made here, because prp chooses its longest lengths only after errors.
    engine = chosen.open(Plan(modulus, length, ring))
    x = engine.load(modulus.dense_residue(seed=modulus.exponent))
    engine.square(x, count if length <= 20 * 2**20 else count // 10)
    try:
        engine.read(x)
    except RoundoffError:
        return 0.5
    return engine.max_strain


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--from", dest="first", type=parse_length, default=0)
    parser.add_argument("--up-to", type=parse_length, default=2**32)
    parser.add_argument("--ring", choices=RINGS, default="fp64")
    parser.add_argument("--iters", type=int, default=10_000, help="a tenth beyond 20M words")
    parser.add_argument("--every", type=int, default=1, help="take every nth length")
    parser.add_argument("--plus-one", action="store_true", help="work modulo 2^p + 1")
    parser.add_argument("--jobs", type=int, default=1)
    wanted = parser.parse_args()
    ring = RINGS[wanted.ring]
    offered = lengths(ring, fine=wanted.backend == "cpu")
    chosen = [n for n in offered if wanted.first <= n <= wanted.up_to][:: -wanted.every]
    worst = 0.0
    with multiprocessing.get_context("spawn").Pool(wanted.jobs) as pool:
        c = 1 if wanted.plus_one else -1
        found = pool.imap(partial(worst_roundoff, wanted.backend, ring, c, wanted.iters), chosen)
        for length, roundoff in zip(chosen, found, strict=True):
            print(f"{format_length(length)} {roundoff:.3f}", flush=True)
            worst = max(worst, roundoff)
    print(f"worst of {len(chosen)} lengths: {worst:.3f}")
    sys.exit(worst >= 0.4)
