"""The savefiles and proof residues of gpuOwl and PRPLL."""

import hashlib
import re
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path

from prp.errors import InputError
from prp.modulus import Modulus, with_prime_exponent
from prp.system.disk import explaining, make_folder, replace_file

_FIELDS = {"res64": "[0-9a-f]{16}", "hash": "[0-9a-f]{1,16}", "time": r"[0-9]{1,15}(?:\.[0-9]*)?"}
_HEADERS = [
    re.compile(
        re.sub(
            r"(?<!P)<(\w+)>", lambda f: f"(?P<{f[1]}>{_FIELDS.get(f[1], '[0-9]{1,15}')})", form
        ).encode()
    )
    for form in (
        r"OWL PRP 13 N=1\*2\^<p>-1 k=<k> block=<block> res64=<res64> err=<errors> time=<time>",
        r"OWL PRP 12 <p> <k> <block> <res64> <errors> <crc>",
        r"OWL PRP 11 <p> <k> <block> <res64> <errors>(?P<trailer>[ 0-9]*)",
        r"OWL PRP 10 <p> <k> <block> <res64> <errors>",
        r"OWL PRP 9 <p> <k> <block> <res64>",
        r"OWL LL 13 N=1\*2\^<p>-1 k=<k> time=<time>",
        r"OWL LL 1 E=<p> k=<k> CRC=<crc>",
        r"OWL LL 1 <p> <k> 0 <hash>",
    )
]
_LARGEST_BLOCK = 100_000


@dataclass(frozen=True)
class Header:
    """The body of a PRP file is the Gerbicz product, from which x_k follows. For LL it is s_k."""

    kind: str
    p: int
    iteration: int
    block: int = 0
    res64: str = ""
    errors: int = 0
    seconds: float = 0.0


def _size(p: int) -> int:
    return 4 * -(-p // 32)


def _crc(words: bytes) -> bytes:
    return struct.pack("<I", zlib.crc32(words))


def _ll_hash(header: Header, words: bytes) -> int:
    digest = hashlib.blake2b(struct.pack("<II", header.p, header.iteration) + words, digest_size=8)
    return int.from_bytes(digest.digest(), "little")


def _parse(path: Path) -> tuple[Header, dict[str, str], int]:
    with explaining("read", path), path.open("rb") as file:
        line = file.readline(300)
    match = next(filter(None, (form.fullmatch(line.rstrip(b"\r\n")) for form in _HEADERS)), None)
    if not match:
        raise InputError(f"{path} is not a PRP or LL savefile of gpuOwl or PRPLL.")
    fields = {name: value.decode() for name, value in match.groupdict().items()}
    p, k, block, errors = (int(fields.get(name, 0)) for name in ("p", "k", "block", "errors"))
    kind = "prp" if "block" in fields else "ll"
    on_a_block = 0 < block <= _LARGEST_BLOCK and k % block == 0
    if not (k < p and on_a_block if kind == "prp" else k <= p - 2):
        raise InputError(f"{path} is damaged: its header contradicts itself.")
    res64, seconds = fields.get("res64", ""), float(fields.get("time", 0))
    return (
        Header(kind, with_prime_exponent(p).exponent, k, block, res64, errors, seconds),
        fields,
        len(line),
    )


def read_header(path: Path) -> Header:
    return _parse(path)[0]


def read_savefile(path: Path) -> tuple[Header, int]:
    header, fields, start = _parse(path)
    crc_size = 4 * ("time" in fields)
    with explaining("read", path), path.open("rb") as file:
        spare = path.stat().st_size - start - crc_size - _size(header.p)
        if spare < 0 or (spare and "trailer" not in fields):
            raise InputError(f"{path} is damaged: its size does not fit M{header.p}.")
        file.seek(start)
        crc, words = file.read(crc_size), file.read(_size(header.p))
    if (
        (crc and crc != _crc(words))
        or ("crc" in fields and int(fields["crc"]) != zlib.crc32(words))
        or ("hash" in fields and int(fields["hash"], 16) != _ll_hash(header, words))
    ):
        raise InputError(f"{path} is damaged: its checksum is wrong.")
    return header, Modulus(header.p).reduce(int.from_bytes(words, "little"))


def savefile_path(folder: Path, header: Header, program: str) -> Path:
    p, k = header.p, header.iteration
    if header.kind == "prp":
        return folder / f"{p}/{p}-{k:09d}.prp"
    return folder / (f"ll-{p}/{p}-{k:09d}.ll" if program == "prpll" else f"{p}/{p}.ll.owl")


def write_savefile(path: Path, header: Header, value: int, program: str) -> None:
    p, k, block, errors = header.p, header.iteration, header.block, header.errors
    words = value.to_bytes(_size(p), "little")
    if program == "prpll":
        check = f" block={block} res64={header.res64} err={errors}" * (header.kind == "prp")
        line = f"OWL {header.kind.upper()} 13 N=1*2^{p}-1 k={k}{check} time={header.seconds:f}"
    elif header.kind == "prp":
        line = f"OWL PRP 12 {p} {k} {block} {header.res64} {errors} {zlib.crc32(words)}"
    else:
        line = f"OWL LL 1 {p} {k} 0 {_ll_hash(header, words):x}"
    make_folder(path.parent)
    replace_file(path, [f"{line}\n".encode(), _crc(words) * (program == "prpll"), words])


def find_savefiles(folder: Path, p: int) -> list[Path]:
    homes = (folder / str(p), folder / f"ll-{p}")
    return [f for home in homes for f in home.glob(f"{p}*") if f.suffix in (".prp", ".ll", ".owl")]


def read_residue(path: Path, p: int) -> int | None:
    """PRPLL puts the checksum first, and gpuOwl last. Give None if neither fits."""
    with explaining("read", path):
        data = path.read_bytes() if path.stat().st_size == _size(p) + 4 else b""
    for crc, words in ((data[:4], data[4:]), (data[-4:], data[:-4])):
        if crc == _crc(words):
            return Modulus(p).reduce(int.from_bytes(words, "little"))
    return None


def write_residue(path: Path, p: int, value: int, program: str) -> None:
    words = value.to_bytes(_size(p), "little")
    make_folder(path.parent)
    replace_file(path, [_crc(words), words] if program == "prpll" else [words, _crc(words)])
