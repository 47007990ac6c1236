"""The latest results of a folder, for `prp status`."""

import logging
from dataclasses import dataclass

from prp.errors import StorageError
from prp.files.gimps.pastresults import read_last_results
from prp.files.gimps.workpaths import WorkPaths
from prp.modulus import SpecialModulus
from prp.units import format_moment

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recent:
    """Its fields are the keys of the JSON output."""

    result: str  # the result line's status, or "done" for a Cert
    exponent: int
    worktype: str
    time: str
    res64: str | None
    factors: list[str]
    known_factors: list[str]
    errors: int
    file: str
    number: str
    b1: int | None
    b2: int | None  # None if there was no stage 2


def recent_results(
    all_paths: list[WorkPaths], count: int, only: SpecialModulus | None = None
) -> list[Recent]:
    """List the last `count` results in all the results files, the oldest first."""
    files = dict.fromkeys(paths.results_file for paths in all_paths)
    found = []
    for path in files:
        try:
            found += [(line, path) for line in read_last_results(path)]
        except StorageError as error:
            log.warning("%s", error)
    found = [(line, path) for line, path in found if only in (None, line.modulus)]
    found.sort(key=lambda pair: pair[0].moment)
    return [
        Recent(
            result=line.status,
            exponent=line.modulus.exponent,
            worktype=line.worktype,
            time=format_moment(line.moment),
            res64=line.res64.lower() or None,
            factors=line.factors,
            known_factors=line.known_factors,
            errors=sum(line.errors.values()),
            file=str(path),
            number=str(line.modulus),
            b1=line.b1 or None,
            b2=line.b2 if line.b2 > line.b1 else None,
        )
        for line, path in found[max(0, len(found) - count) :]
    ]
