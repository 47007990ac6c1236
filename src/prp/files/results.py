"""The line that a finished test adds to results.txt, in the JSON that PrimeNet reads."""

import json
import sys
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from prp.algorithms.base import State
from prp.bigint import res64
from prp.files.atomic import append_line
from prp.version import __version__

# Prime95's error code: the first bit and the largest value of each counter.
_COUNTERS = {
    "jacobi": (4, 15),
    "roundoff": (8, 63),
    "stuck": (14, 1),
    "mismatch": (16, 15),
    "gerbicz": (20, 15),
}
_PORTS = {"win32": 4, "linux": 8, "darwin": 10}


def append_result(
    folder: Path, last: State, passed: bool, residue: int, length: int, errors: Counter[str]
) -> None:
    line: dict[str, Any] = {
        "status": "P" if passed else "C",
        "exponent": last.p,
        "worktype": "PRP-3" if last.kind == "prp" else "LL",
        "res64": res64(residue).upper(),
    }
    if last.kind == "prp":
        line |= {"residue-type": 1, "res2048": f"{residue & (2**2048 - 1):0512X}"}
        counts = {"gerbicz": 0, **errors}
    else:
        counts = {kind.capitalize(): count for kind, count in errors.items()}
    code = sum(min(errors[kind], most) << bit for kind, (bit, most) in _COUNTERS.items())
    port = {"port": _PORTS[sys.platform]} if sys.platform in _PORTS else {}
    line |= {
        "fft-length": length,
        "shift-count": last.shift,
        "error-code": f"{code:08X}",
        "errors": counts,
        "program": {"name": "prp", "version": __version__, **port},
        "timestamp": datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S"),
    }
    append_line(folder / "results.txt", json.dumps(line, separators=(",", ":")))
