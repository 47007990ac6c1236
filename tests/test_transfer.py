"""Savefiles of gpuOwl and PRPLL, built here from the published formats."""

import hashlib
import math
import struct
import zlib
from pathlib import Path

import pytest
from support import (
    BIGINT,
    hex64,
    ll_residue,
    prp_residue,
    result_lines,
    run_cli,
    run_queue,
    write_work,
)

import prp

pytestmark = pytest.mark.quick

P, K = 9973, 5000
ON_BIGINT = ("--backend", "bigint", "--json")


def words(value):
    return value.to_bytes(1248, "little")


def crc(data):
    return struct.pack("<I", zlib.crc32(data))


def check(k=K, block=1000):
    return words(math.prod(prp_residue(P, j) for j in range(0, k, block)) % (2**P - 1))


def prp_13(k=K, block=1000):
    res64 = hex64(prp_residue(P, k))
    header = f"OWL PRP 13 N=1*2^{P}-1 k={k} block={block} res64={res64} err=2 time=12.500000\n"
    return header.encode() + crc(check(k, block)) + check(k, block)


def ll_13(value):
    return f"OWL LL 13 N=1*2^{P}-1 k={K} time=1.5\n".encode() + crc(words(value)) + words(value)


def savefiles():
    s = words(ll_residue(P, K))
    ll_hash = hashlib.blake2b(struct.pack("<II", P, K) + s, digest_size=8).digest()[::-1]
    common = f"{P} {K} 1000 b780b152ecf74278"
    return {
        "PRP 13": prp_13(),
        "PRP 12": f"OWL PRP 12 {common} 0 3964277309\n".encode() + check(),
        "PRP 11": f"OWL PRP 11 {common} 0 100 5 0 7 9\n".encode() + check() + b"more",
        "PRP 10": f"OWL PRP 10 {common} 0\n".encode() + check(),
        "PRP 9": f"OWL PRP 9 {common}\n".encode() + check(),
        "LL 13": ll_13(ll_residue(P, K)),
        "LL E=": f"OWL LL 1 E={P} k={K} CRC={zlib.crc32(s)}\n".encode() + s,
        "LL 1": f"OWL LL 1 {P} {K} 0 {int(ll_hash.hex(), 16):x}\n".encode() + s,
    }


def put(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content)


@pytest.mark.parametrize("form", savefiles())
def test_each_format_imports_and_finishes(form):
    put("saved", savefiles()[form])
    ll = form.startswith("LL")
    imported = run_cli("import", "saved", "--backend", "cpu", "--json").outcome
    assert imported["res64"] == ("3edc6bf7436f0a2c" if ll else "b780b152ecf74278")
    result = prp.test(P, BIGINT, ll=ll)
    assert result.res64 == ("18157db4bc99e72a" if ll else "36ea61ae9ebcde07")
    assert (result.resumed_from, result.errors) == (K, 2 * (form == "PRP 13"))


def test_the_published_shift():
    prp.test(P, prp.Options(backend="cpu"), ll=True, shift=1234)
    assert (result_lines()[0]["shift-count"], result_lines()[0]["res64"]) == (
        617,
        "18157DB4BC99E72A",
    )


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"OWL P1 3 E=9973 B1=1 k=1\n",
        prp_13()[:-1],
        prp_13() + b"x",
        prp_13()[:-1] + b"\1",
        prp_13().replace(b"res64=b", b"res64=c"),
        prp_13().replace(b"block=1000", b"block=0"),
        prp_13().replace(b"block=1000", b"block=500"),
        prp_13().replace(b"2^9973", b"2^1199999993"),
        savefiles()["PRP 10"][:-9] + bytes(9),
        savefiles()["PRP 12"].replace(b"7309", b"7308"),
        savefiles()["LL 1"][:-9] + bytes(9),
        ll_13(2),
        ll_13(0),
        ll_13(7),  # (45 | M) = +1
    ],
    ids=range(15),
)
def test_a_bad_savefile_is_refused(content):
    put("saved", content)
    ran = run_cli("import", "saved", *ON_BIGINT)
    assert ran.status == 2 and "saved" in ran.err and not list(Path().glob("checkpoints/*/"))


def test_import_does_not_go_back():
    prp.test(P, BIGINT, iters=6000)
    put("saved", prp_13())
    assert run_cli("import", "saved", *ON_BIGINT).status == 2


@pytest.mark.parametrize("crc_first", [True, False])
def test_run_takes_over_a_test_with_its_proof_and_leaves_the_originals(crc_first):
    originals = {f"{P}/{P}-000004000.prp": prp_13(4000), f"{P}/{P}-000005000.prp": prp_13()}
    originals[f"{P}/{P}-unverified.prp"] = prp_13(6000).replace(b"res64=", b"res64=0")[:-1]
    originals[f"{P}/{P}-000007000.prp"] = prp_13(7000)[:-1] + b"\1"
    for k in (624, 1247, 1871, 2494, 3118, 3741, 4365, 4987):
        x = words(prp_residue(P, k))
        originals[f"{P}/proof/{k}"] = crc(x) + x if crc_first else x + crc(x)
    for name, content in originals.items():
        put(name, content)
    write_work(f"PRP={P}")
    assert run_cli("status", "--json").outcome["iteration"] == 7000
    assert run_queue("--json").outcome["resumed_from"] == K
    assert result_lines()[0]["proof"]["md5"] == "d5c8a31d169630170f1ba67b24b39160"
    assert {
        f.as_posix(): f.read_bytes() for f in Path(str(P)).rglob("*") if f.is_file()
    } == originals


def test_export_runs_on_to_a_block_and_gives_the_published_savefile():
    run_cli("test", P, "--block", 1000, "--iters", 4321, "--proof", 4, "--shift", 5, *ON_BIGINT)
    made = run_cli("export", P, "--to", "out", *ON_BIGINT).outcome
    header, body = Path(f"out/{P}/{P}-000005000.prp").read_bytes().split(b"\n", 1)
    assert header.startswith(
        b"OWL PRP 13 N=1*2^9973-1 k=5000 block=1000 res64=b780b152ecf74278 err=0 "
    )
    assert body == struct.pack("<I", 3964277309) + check() and len(body) == 4 + 1248
    assert hex64(int.from_bytes(body[4:], "little")) == "c911c151d6a6b45e"
    x = words(prp_residue(P, 4987))
    assert made["residues"] == 8 and Path(f"out/{P}/proof/4987").read_bytes() == crc(x) + x
    made = run_cli("export", P, "--format", "gpuowl", *ON_BIGINT).outcome
    assert Path(made["file"]).read_bytes() == savefiles()["PRP 12"]
    assert Path(f"{P}/proof/4987").read_bytes() == x + crc(x)


def test_ll_exports_without_its_shift():
    run_cli("test", P, "--ll", "--shift", 1234, "--iters", K, *ON_BIGINT)
    assert run_cli("export", P, *ON_BIGINT).status == 0
    header, body = Path(f"ll-{P}/{P}-000005000.ll").read_bytes().split(b"\n", 1)
    s = words(ll_residue(P, K))
    assert header.startswith(b"OWL LL 13 N=1*2^9973-1 k=5000 time=") and body == crc(s) + s
    run_cli("export", P, "--format", "gpuowl", *ON_BIGINT)
    assert Path(f"{P}/{P}.ll.owl").read_bytes() == savefiles()["LL 1"]


def test_export_needs_a_checkpoint():
    ran = run_cli("export", P)
    assert ran.status == 2 and "no checkpoint" in ran.err
