"""Find the factors in a table by trial factoring, by both methods, in the tiles around each.

    python -m tools.known_trial_factors trial-factors.csv --backend gpu

The table's columns are exponent and factor. The factors of tests/trialplaces.py, which
include those of Wagstaff numbers, are added.
"""

import argparse
import csv
import sys
from contextlib import closing
from pathlib import Path

import prp
from prp.algorithms.trial.level import METHODS
from prp.backends.trial import choose_trial_backend
from prp.modulus import SpecialModulus
from tests.trialplaces import LONG_FACTORS, factors_around

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--backend", default="auto")
    arguments = parser.parse_args()
    rows = csv.DictReader(arguments.table.read_text().splitlines())
    known = [(SpecialModulus(int(row["exponent"])), int(row["factor"])) for row in rows]
    known += LONG_FACTORS
    backend, missed = choose_trial_backend(prp.Options(backend=arguments.backend)), 0
    with closing(backend.open(known[0][0])) as search:
        for modulus, factor in known:
            for method in METHODS:
                if factor not in factors_around(search, modulus, factor, method, tiles=10):
                    missed += 1
                    print(f"The {method} method missed {factor}, a factor of {modulus}.")
    print(f"{len(known)} factors by {len(METHODS)} methods on {backend}: {missed} missed.")
    sys.exit(bool(missed))
