"""The savefiles and proof residues of gpuOwl and PRPLL."""

import hashlib
import re
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path

from prp.algorithms.base import State
from prp.algorithms.lucas import LL
from prp.algorithms.squarings import PRP
from prp.errors import InputError
from prp.files.checkpoint import LARGEST_BLOCK
from prp.files.foreign.savefile import GerbiczProduct, Savefile, modulus_in_file
from prp.modulus import SpecialModulus, res64
from prp.system.disk import make_subfolder, reading, replace_file

# The first line of each version of savefile. <name> stands for a field.
_HEADER_FORMS = (
    r"OWL PRP 13 N=1\*2\^<p>-1 k=<k> block=<block> res64=<res64> err=<errors> time=<time>",
    r"OWL PRP 12 <p> <k> <block> <res64> <errors> <crc>",
    r"OWL PRP 11 <p> <k> <block> <res64> <errors><extra>",
    r"OWL PRP 10 <p> <k> <block> <res64> <errors>",
    r"OWL PRP 9 <p> <k> <block> <res64>",
    r"OWL LL 13 N=1\*2\^<p>-1 k=<k> time=<time>",
    r"OWL LL 1 E=<p> k=<k> CRC=<crc>",
    r"OWL LL 1 <p> <k> 0 <hash>",
)
# Any other field is a whole number.
_FIELD_PATTERNS = {
    "res64": r"[0-9a-f]{16}",
    "hash": r"[0-9a-f]{1,16}",
    "time": r"[0-9]{1,15}(?:\.[0-9]*)?",
    "extra": r"[ 0-9]*",  # version 11 has more fields, and more data after the residue
}
_NUMBERED_NAME = re.compile(r"(?P<p>[0-9]+)[-.](?P<k>[0-9]+)\.(?:prp|ll|owl|ll\.owl)")
_LONGEST_HEADER = 300
_CRC_SIZE = 4


def _field_pattern(placeholder: re.Match[str]) -> str:
    name = placeholder[1]
    return f"(?P<{name}>{_FIELD_PATTERNS.get(name, '[0-9]{1,15}')})"


_HEADERS = [re.compile(re.sub(r"<(\w+)>", _field_pattern, form).encode()) for form in _HEADER_FORMS]


def _body_size(modulus: SpecialModulus) -> int:
    """A residue is stored in whole 32-bit words."""
    return 4 * ((modulus.exponent + 31) // 32)


def _crc(words: bytes) -> bytes:
    return struct.pack("<I", zlib.crc32(words))


def _ll_hash(modulus: SpecialModulus, iteration: int, words: bytes) -> int:
    hashed = struct.pack("<II", modulus.exponent, iteration) + words
    return int.from_bytes(hashlib.blake2b(hashed, digest_size=8).digest(), "little")


@dataclass(frozen=True, kw_only=True)
class _OwlSavefile(Savefile):
    fields: dict[str, str]
    header_size: int

    def read_body(self) -> int | GerbiczProduct:
        path, modulus, fields = self.path, self.modulus, self.fields
        # Version 13, the only one with a time, has its checksum between the header and the body.
        crc_size = _CRC_SIZE if "time" in fields else 0
        with reading(path) as file:
            surplus = path.stat().st_size - self.header_size - crc_size - _body_size(modulus)
            if surplus < 0 or (surplus > 0 and "extra" not in fields):
                raise InputError(f"{path} is damaged: its size does not fit {modulus}.")
            file.seek(self.header_size)
            crc = file.read(crc_size)
            words = file.read(_body_size(modulus))
        sound = True
        if crc:
            sound = crc == _crc(words)
        elif "crc" in fields:
            sound = int(fields["crc"]) == zlib.crc32(words)
        elif "hash" in fields:
            sound = int(fields["hash"], 16) == _ll_hash(modulus, self.iteration, words)
        if not sound:
            raise InputError(f"{path} is damaged: its checksum is wrong.")
        value = modulus.reduce(int.from_bytes(words, "little"))
        if self.kind == "ll":
            return value
        return GerbiczProduct(value, int(fields["block"]), fields["res64"])

    def proof_residues(self) -> dict[int, Path]:
        paths = self.path.parent.glob("proof/*") if self.kind == "prp" else ()
        numbered = (path for path in paths if re.fullmatch(r"[1-9][0-9]*", path.name))
        return {int(path.name): path for path in numbered if path.is_file()}

    def read_proof_residue(self, iteration: int) -> int | None:
        path = self.path.parent / "proof" / str(iteration)
        with reading(path) as file:
            if path.stat().st_size != _body_size(self.modulus) + _CRC_SIZE:
                return None
            data = file.read()
        as_prpll = data[:_CRC_SIZE], data[_CRC_SIZE:]
        as_gpuowl = data[-_CRC_SIZE:], data[:-_CRC_SIZE]
        for crc, words in (as_prpll, as_gpuowl):
            if crc == _crc(words):
                return self.modulus.reduce(int.from_bytes(words, "little"))
        return None


def _fields(path: Path, line: bytes) -> dict[str, str]:
    for form in _HEADERS:
        if match := form.fullmatch(line.rstrip(b"\r\n")):
            return {name: value.decode() for name, value in match.groupdict().items()}
    raise InputError(f"{path} is not a PRP or LL savefile of gpuOwl, PRPLL or Prime95.")


def _is_self_checked(path: Path, fields: dict[str, str]) -> bool:
    """Only one version has a checksum that covers the header, but most names repeat it."""
    if name := _NUMBERED_NAME.fullmatch(path.name):
        if any(int(name[field]) != int(fields[field]) for field in ("p", "k")):
            raise InputError(
                f"{path} is refused: its header claims iteration {fields['k']} of M{fields['p']}, "
                "which disagrees with its name."
            )
        return True
    return "hash" in fields


def open_savefile(path: Path) -> Savefile:
    with reading(path) as file:
        line = file.readline(_LONGEST_HEADER)
    fields = _fields(path, line)
    modulus, iteration = modulus_in_file(path, int(fields["p"])), int(fields["k"])
    is_self_checked, block = _is_self_checked(path, fields), int(fields.get("block", 1))
    if iteration > modulus.exponent or not 0 < block <= LARGEST_BLOCK or iteration % block:
        raise InputError(f"{path} is damaged: its header contradicts itself.")
    return _OwlSavefile(
        path=path,
        kind="prp" if "block" in fields else "ll",
        modulus=modulus,
        iteration=iteration,
        is_self_checked=is_self_checked,
        errors={"gerbicz": int(fields.get("errors", 0))},
        seconds=float(fields.get("time", 0)),
        fields=fields,
        header_size=len(line),
    )


def can_hold(state: State) -> bool:
    """Tell whether a savefile can be written for this state."""
    return state.kind == LL or (state.kind == PRP and state.on_a_block)


def savefile_path(folder: Path, state: State, program: str) -> Path:
    """Give the place in a work folder where "prpll" or "gpuowl" looks for this state."""
    p, k = state.modulus.exponent, state.iteration
    if state.kind == PRP:
        return folder / f"{p}/{p}-{k:09d}.prp"
    if program == "prpll":
        return folder / f"ll-{p}/{p}-{k:09d}.ll"
    return folder / f"{p}/{p}.ll.owl"


def write_savefile(path: Path, state: State, program: str, *, errors: int, seconds: float) -> None:
    p, k, block = state.modulus.exponent, state.iteration, state.block
    low_bits = res64(state.residue)
    body = state.residue if state.product is None else state.product
    words = body.to_bytes(_body_size(state.modulus), "little")
    if program == "prpll":
        check = f" block={block} res64={low_bits} err={errors}" if state.kind == PRP else ""
        line = f"OWL {state.kind.name.upper()} 13 N=1*2^{p}-1 k={k}{check} time={seconds:f}"
    elif state.kind == PRP:
        line = f"OWL PRP 12 {p} {k} {block} {low_bits} {errors} {zlib.crc32(words)}"
    else:
        line = f"OWL LL 1 {p} {k} 0 {_ll_hash(state.modulus, k, words):x}"
    crc = _crc(words) if program == "prpll" else b""
    make_subfolder(path.parent)
    replace_file(path, [f"{line}\n".encode(), crc, words])


def subfolders(modulus: SpecialModulus) -> tuple[str, str]:
    """Name the folders of a number's PRP test and LL test."""
    return str(modulus.exponent), f"ll-{modulus.exponent}"


def find_paths(folder: Path, modulus: SpecialModulus) -> list[Path]:
    p = modulus.exponent
    paths = [path for name in subfolders(modulus) for path in folder.glob(f"{name}/{p}*")]
    return [path for path in paths if path.suffix in (".prp", ".ll", ".owl")]


def write_residue(path: Path, modulus: SpecialModulus, value: int, program: str) -> None:
    words = value.to_bytes(_body_size(modulus), "little")
    make_subfolder(path.parent)
    replace_file(path, [_crc(words), words] if program == "prpll" else [words, _crc(words)])
