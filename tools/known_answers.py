"""Compare real tests with a table of residues from other programs.

    python -m tools.known_answers residues.csv --backend gpu --source mlucas --iterations 100

The table's columns are kind (prp or ll), exponent, iterations, res64 and source. A table for
2^n + 1 has only n, iterations and res64.
"""

import argparse
import csv
import itertools
import multiprocessing
import sys
from functools import partial
from pathlib import Path

from prp.algorithms.lucas import Lucas
from prp.algorithms.squarings import PrpSquarings
from prp.backends import Options, choose_backend
from prp.modulus import SpecialModulus, res64


def wrong_rows(options, rows):
    """Run one test through all of its rows."""
    modulus = SpecialModulus(int(rows[0]["exponent"]), rows[0]["c"])
    engine = choose_backend(modulus, options).open()
    if rows[0]["kind"] == "prp":
        test = PrpSquarings(engine, PrpSquarings.start(modulus, block=1000))
    else:
        test = Lucas(engine, Lucas.start(modulus, block=1000, shift=modulus.exponent // 3))
    wrong = []
    for row in sorted(rows, key=lambda row: int(row["iterations"])):
        test.advance(int(row["iterations"]) - test.iteration)
        if res64(test.snapshot().residue) != row["res64"]:
            wrong.append(row)
    return wrong


def with_all_columns(row):
    if "n" in row:
        return {"kind": "prp", "exponent": row["n"], "source": "", "c": 1} | row
    return {"c": -1} | row


def chosen_tests(wanted):
    with wanted.table.open(newline="") as file:
        rows = [
            row
            for row in map(with_all_columns, csv.DictReader(file))
            if row["kind"] in wanted.kind.split(",")
            and row["source"].startswith(tuple(wanted.source.split(",")))
            and wanted.iterations in (None, int(row["iterations"]))
            and int(row["exponent"]) <= wanted.up_to
        ]

    def test_of(row):
        return int(row["exponent"]), row["kind"]

    tests = [list(group) for _, group in itertools.groupby(sorted(rows, key=test_of), test_of)]
    return [*tests[: -1 : wanted.every], tests[-1]]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--ring", default="fp64")
    parser.add_argument("--kind", default="prp,ll")
    parser.add_argument("--source", default="", help="prefixes, with commas between")
    parser.add_argument("--iterations", type=int)
    parser.add_argument("--up-to", type=int, default=2**32, metavar="P")
    parser.add_argument("--every", type=int, default=1, help="take every nth test, and the last")
    parser.add_argument("--jobs", type=int, default=1)
    wanted = parser.parse_args()
    tests = chosen_tests(wanted)
    with multiprocessing.get_context("spawn").Pool(wanted.jobs) as pool:
        found = pool.imap(
            partial(wrong_rows, Options(backend=wanted.backend, ring=wanted.ring)), tests[::-1]
        )
        wrong = list(itertools.chain.from_iterable(found))
    for row in wrong:
        print(row)
    print(f"{sum(map(len, tests))} rows of {len(tests)} tests, {len(wrong)} wrong")
    sys.exit(bool(wrong))
