"""One checkpoint file. docs/files.md gives the format."""

import hashlib
import json
import math
import re
from pathlib import Path

from prp.algorithms.base import State
from prp.errors import StorageError
from prp.modulus import Modulus
from prp.system.disk import explaining, replace_file

VERSION = 1
_DIGEST_SIZE = 32
_LONGEST_HEADER = 4096
_RESIDUES = {
    "prp": ("residue", "product"),
    "ll": ("residue",),
    "cert": ("residue", "product", "origin"),
    "stage1": ("residue", "product"),
    "stage2": ("residue",),
    "residue": ("residue",),  # kept for a proof
}


class DamagedError(ValueError):
    pass


def write_checkpoint(path: Path, state: State, seconds: float) -> None:
    header = {
        "kind": state.kind,
        "exponent": state.modulus.exponent,
        "iteration": state.iteration,
        "block": state.block,
        "first_shift": state.first_shift,
        "seconds": round(seconds, 3),
    }
    parts = [f"prp checkpoint {VERSION}\n{json.dumps(header)}\n".encode()]
    parts += [state.modulus.to_bytes(getattr(state, name)) for name in _RESIDUES[state.kind]]
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    replace_file(path, [*parts, digest.digest()])


def read_checkpoint(path: Path, kind: str, p: int) -> tuple[State, float]:
    """Give the state, and the seconds of work that led to it."""
    size, count = (p + 7) // 8, len(_RESIDUES[kind])
    with explaining("read", path), path.open("rb") as file:
        data = file.read(_LONGEST_HEADER + 4 * size)
    body = memoryview(data)[:-_DIGEST_SIZE]
    if hashlib.sha256(body).digest() != data[-_DIGEST_SIZE:]:
        raise DamagedError("its checksum is wrong")
    head = re.match(rb"prp checkpoint ([0-9]{1,9})\n(.*)\n", data[:_LONGEST_HEADER])
    if head and int(head[1]) > VERSION:
        raise StorageError(f"{path} was written by a newer prp. Upgrade prp to go on with it.")
    try:
        assert head is not None
        header = json.loads(head[2])
        owner = header["kind"], header["exponent"]
        iteration, block, shift = (
            int(header[key]) for key in ("iteration", "block", "first_shift")
        )
        seconds = float(header["seconds"])
    except (AssertionError, KeyError, TypeError, ValueError):
        raise DamagedError("its header cannot be read") from None
    if owner != (kind, p):
        raise DamagedError(f"it belongs to the {owner[0]} test of M{owner[1]}")
    body = body[head.end() :]
    residues = [int.from_bytes(body[i * size : (i + 1) * size], "little") for i in range(count)]
    last = math.inf if kind.startswith("stage") else p
    sound = (
        0 <= iteration <= last and block > 0 and 0 <= shift < p and max(residues) < Modulus(p).value
    )
    if len(body) != count * size or not sound:
        raise DamagedError("its contents do not fit its exponent")
    values = dict(zip(_RESIDUES[kind], residues, strict=True))
    return State(kind, Modulus(p), iteration, block=block, first_shift=shift, **values), seconds
