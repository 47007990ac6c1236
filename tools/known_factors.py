"""Have each method of stage 2 find the factors in a table, at their smallest bounds.

    python -m tools.known_factors factors.csv --backend gpu --memory 4G --jobs 8

The table's columns are exponent, factor, b1 and b2.
"""

import argparse
import csv
import itertools
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from unittest import mock

import prp
from prp.algorithms.pm1.pairplan import Pairing
from prp.algorithms.pm1.polynomial import PolynomialStage2
from prp.algorithms.pm1.polyplan import PolynomialPlan

_RIVALS = {"pairing": PolynomialPlan, "polynomial": Pairing}


def is_found(options, memory, row, method):
    set_up = mock.Mock()

    def noting(stage, real=PolynomialStage2._set_up):
        set_up()
        return real(stage)

    with (
        mock.patch.object(_RIVALS[method], "seconds", return_value=1e6),
        mock.patch.object(PolynomialStage2, "_set_up", noting),
    ):
        bounds = {"b1": int(row["b1"]), "b2": int(row["b2"])}
        result = prp.factor(int(row["exponent"]), options, memory=memory, folder=None, **bounds)
    found = any(int(factor) % int(row["factor"]) == 0 for factor in result.factors)
    print(f"{method}, {result.ring}, D = {result.d}: {result.final_line()}", flush=True)
    return found and not result.errors and set_up.called == (method == "polynomial")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--ring", default="fp64")
    parser.add_argument("--methods", default=",".join(_RIVALS))
    parser.add_argument("--memory", default="2G")
    parser.add_argument("--up-to", type=int, default=2**32, metavar="P")
    parser.add_argument("--jobs", type=int, default=1)
    wanted = parser.parse_args()
    with wanted.table.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if int(row["exponent"]) <= wanted.up_to]
    runs = list(itertools.product(rows[::-1], wanted.methods.split(",")))
    one_run = partial(
        is_found, prp.Options(backend=wanted.backend, ring=wanted.ring), wanted.memory
    )
    with ProcessPoolExecutor(wanted.jobs, multiprocessing.get_context("spawn")) as pool:
        missed = list(pool.map(one_run, *zip(*runs, strict=True))).count(False)
    print(f"{len(runs)} runs, {missed} missed")
    sys.exit(bool(missed))
