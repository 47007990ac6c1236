"""The fields of a result line, in the JSON that PrimeNet reads."""

import hashlib
import json
import sys
from collections import Counter
from datetime import UTC, datetime
from typing import Any, TypeAlias

from prp.algorithms.base import State
from prp.modulus import res64
from prp.running.task import Settings, Task
from prp.version import __version__

Fields: TypeAlias = dict[str, Any]

# Prime95's error code: the first bit and the largest value of each counter.
_COUNTERS = {
    "jacobi": (4, 15),
    "roundoff": (8, 63),
    "stuck": (14, 1),
    "mismatch": (16, 15),
    "gerbicz": (20, 15),
}
_PORTS = {"win32": 4, "linux": 8, "darwin": 10}


def verdict_fields(task: Task, passed: bool, residue: int) -> Fields:
    fields: Fields = {
        "status": "P" if passed else "C",
        "exponent": task.p,
        "worktype": "PRP-3" if task.kind == "prp" else "LL",
        "res64": res64(residue).upper(),
    }
    if task.kind == "prp":
        fields["residue-type"] = 5 if task.factors else 1
        fields["res2048"] = f"{residue & (2**2048 - 1):0512X}"
    return fields


def cert_fields(last: State) -> Fields:
    digest = hashlib.sha3_256(last.modulus.to_bytes(last.residue)).digest()[::-1].hex()
    return {
        "worktype": "Cert",
        "exponent": last.modulus.exponent,
        "sha3-hash": digest,
        "squarings": last.iteration,
    }


def run_fields(task: Task, length: int, shift: int, errors: Counter[str]) -> Fields:
    if task.kind == "ll":
        counts = {kind.capitalize(): count for kind, count in errors.items()}
    else:
        counts = {"gerbicz": 0, **errors}
    code = sum(min(errors[kind], most) << bit for kind, (bit, most) in _COUNTERS.items())
    return {
        **({"known-factors": list(task.factors)} if task.factors else {}),
        "fft-length": length,
        "shift-count": shift,
        "error-code": f"{code:08X}",
        "errors": counts,
    }


def sender_fields(settings: Settings, layout: str) -> Fields:
    port = {"port": _PORTS[sys.platform]} if sys.platform in _PORTS else {}
    names = {"user": settings.user, "computer": settings.computer}
    return {
        "program": {"name": "prp", "version": __version__, **port},
        "file-layout": layout,  # AutoPrimeNet sends only lines that hold a name that it knows
        "timestamp": datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S"),
        **{key: name for key, name in names.items() if name},
    }


def result_line(fields: Fields, aid: str | None) -> str:
    return json.dumps(fields | ({"aid": aid} if aid else {}), separators=(",", ":"))
