"""One checkpoint file. docs/files.md gives the format."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path

import msgspec

from prp.algorithms.base import State, StateKind
from prp.errors import StorageError
from prp.modulus import SpecialModulus
from prp.system.disk import reading, replace_file

VERSION = 3
LARGEST_BLOCK = 100_000
_DIGEST_SIZE = 32
_LONGEST_HEADER = 4096


class DamagedError(ValueError):
    """A checkpoint or a saved residue cannot be used. The message says why."""


@dataclass(frozen=True)
class Checkpoint:
    state: State
    seconds: float  # of all the work that led to the state


@dataclass(frozen=True)
class _Header:
    kind: str
    exponent: int
    iteration: int
    block: int
    first_shift: int
    seconds: float
    # Version 2 added these.
    own_origin: bool = False  # whether an origin follows the residues that the kind always has
    unvouched: int = 0
    c: int = -1  # version 3 added this: the number is 2^exponent + c

    def is_in_range(self, kind: StateKind) -> bool:
        within_test = self.iteration <= self.exponent or kind.may_outrun_exponent
        shift_fits = 0 <= self.first_shift < self.exponent
        counts_fit = 0 <= self.unvouched <= self.iteration and 0 < self.block <= LARGEST_BLOCK
        return within_test and shift_fits and counts_fit and self.seconds >= 0

    def residue_names(self, kind: StateKind) -> tuple[str, ...]:
        """Name the fields of a State that follow the header."""
        return kind.residues + (("origin",) if self.own_origin else ())


def write_checkpoint(path: Path, state: State, seconds: float) -> None:
    header = _Header(
        kind=state.kind.name,
        exponent=state.modulus.exponent,
        iteration=state.iteration,
        block=state.block,
        first_shift=state.first_shift,
        seconds=round(seconds, 3),
        own_origin=state.origin is not None and "origin" not in state.kind.residues,
        unvouched=state.unvouched,
        c=state.modulus.c,
    )
    parts = [f"prp checkpoint {VERSION}\n{json.dumps(asdict(header))}\n".encode()]
    names = header.residue_names(state.kind)
    parts += [state.modulus.to_bytes(getattr(state, name)) for name in names]
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    replace_file(path, [*parts, digest.digest()])


def _split(path: Path, data: bytes) -> tuple[_Header, memoryview]:
    """Check the digest, and give the header and the bytes of the residues."""
    content = memoryview(data)[:-_DIGEST_SIZE]
    if hashlib.sha256(content).digest() != data[-_DIGEST_SIZE:]:
        raise DamagedError("its checksum is wrong")
    lines = re.match(rb"prp checkpoint ([0-9]{1,9})\n(.*)\n", data[:_LONGEST_HEADER])
    if not lines:
        raise DamagedError("it does not start with a header")
    if int(lines[1]) > VERSION:
        raise StorageError(f"{path} was written by a newer prp. Upgrade prp to go on with it.")
    try:
        return msgspec.json.decode(lines[2], type=_Header), content[lines.end() :]
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise DamagedError(f"its header cannot be read ({error})") from None


def read_checkpoint(
    path: Path, kind: StateKind, modulus: SpecialModulus, iteration: int
) -> Checkpoint:
    """Raise DamagedError unless the file is sound, and of that kind, number and iteration."""
    size = modulus.residue_bytes
    with reading(path) as file:
        data = file.read(_LONGEST_HEADER + 4 * size)  # more than any sound file holds
    header, body = _split(path, data)
    its_modulus = SpecialModulus(header.exponent, header.c)
    if (header.kind, its_modulus) != (kind.name, modulus):
        raise DamagedError(f"it belongs to the {header.kind} test of {its_modulus}")
    if header.iteration != iteration:
        raise DamagedError(f"it belongs to iteration {header.iteration}")
    names = header.residue_names(kind)
    residues = {
        name: int.from_bytes(body[i * size : (i + 1) * size], "little")
        for i, name in enumerate(names)
    }
    reduced = max(residues.values()) < modulus.value
    if len(body) != len(names) * size or not header.is_in_range(kind) or not reduced:
        raise DamagedError("its contents do not fit its exponent")
    state = State(
        kind,
        modulus,
        iteration=header.iteration,
        block=header.block,
        first_shift=header.first_shift,
        unvouched=header.unvouched,
        **residues,
    )
    return Checkpoint(state, header.seconds)
