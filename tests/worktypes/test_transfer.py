"""Savefiles of gpuOwl and PRPLL, built here from the published formats."""

import signal
import struct
import time
from functools import partial
from pathlib import Path

import pytest

import prp
from prp.system import helper
from tests.savefiles import (
    OWL_FORMS,
    crc,
    gerbicz_product,
    owl_savefile,
    put,
    put_owl_residues,
    words,
)
from tests.support import (
    BIGINT,
    hex64,
    ll_residue,
    prp_residue,
    result_lines,
    run_cli,
    run_queue,
    write_work,
)

pytestmark = pytest.mark.quick

P, K = 9973, 5000
ON_BIGINT = ("--backend", "bigint", "--json")


def saved(form):
    return owl_savefile(form, P, K, 1000)


def prp_13(k=K):
    return owl_savefile("PRP 13", P, k, 1000, errors=2)


def ll_13(value):
    return owl_savefile("LL 13", P, K, ll_value=value)


@pytest.mark.parametrize("form", OWL_FORMS)
def test_each_format_imports_and_finishes(form):
    put("saved", prp_13() if form == "PRP 13" else saved(form))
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
        saved("PRP 10")[:-9] + bytes(9),
        saved("PRP 12").replace(b"7309", b"7308"),
        saved("LL 1")[:-9] + bytes(9),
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


def test_the_warning_for_an_exponent_out_of_range_names_the_file():
    path = put("7/7.owl", prp_13().replace(b"2^9973", b"2^4294967311"))
    write_work("PRP=7")
    assert f"{path} has the exponent 4294967311" in run_queue().err


def test_a_signal_ends_the_jacobi_check_of_an_import(monkeypatch):
    helpers, start_helper = [], helper.Helper

    def endless(function):
        helpers.append(start_helper(partial(time.sleep, 1000)))
        signal.raise_signal(signal.SIGINT)
        return helpers[-1]

    monkeypatch.setattr("prp.worktypes.handover.importing.INLINE_JACOBI_BITS", 0)
    assert "Jacobi check failed" in run_cli("import", put("bad", ll_13(7)), *ON_BIGINT).err
    monkeypatch.setattr(helper, "Helper", endless)
    assert run_cli("import", put("saved", saved("LL 13")), *ON_BIGINT).status == 130
    assert helpers[0]._process.wait(60) != 0


def test_import_does_not_go_back():
    prp.test(P, BIGINT, iters=6000)
    put("saved", prp_13())
    assert run_cli("import", "saved", *ON_BIGINT).status == 2


@pytest.mark.parametrize("crc_first", [True, False])
def test_run_takes_over_a_test_with_its_proof_and_leaves_the_originals(crc_first):
    originals = {f"{P}/{P}-000004000.prp": prp_13(4000), f"{P}/{P}-000005000.prp": prp_13()}
    originals[f"{P}/{P}-unverified.prp"] = prp_13(6000).replace(b"res64=", b"res64=0")[:-1]
    originals[f"{P}/{P}-000007000.prp"] = prp_13(7000)[:-1] + b"\1"
    for name, content in originals.items():
        put(name, content)
    for path in put_owl_residues(P, 4, up_to=K, crc_first=crc_first):
        originals[path.as_posix()] = path.read_bytes()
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
    assert (
        body == struct.pack("<I", 3964277309) + words(P, gerbicz_product(P, K, 1000))
        and len(body) == 4 + 1248
    )
    assert hex64(int.from_bytes(body[4:], "little")) == "c911c151d6a6b45e"
    x = words(P, prp_residue(P, 4987))
    assert made["residues"] == 8 and Path(f"out/{P}/proof/4987").read_bytes() == crc(x) + x
    made = run_cli("export", P, "--format", "gpuowl", *ON_BIGINT).outcome
    assert Path(made["file"]).read_bytes() == saved("PRP 12")
    assert Path(f"{P}/proof/4987").read_bytes() == x + crc(x)


def test_ll_exports_without_its_shift():
    run_cli("test", P, "--ll", "--shift", 1234, "--iters", K, *ON_BIGINT)
    assert run_cli("export", P, *ON_BIGINT).status == 0
    header, body = Path(f"ll-{P}/{P}-000005000.ll").read_bytes().split(b"\n", 1)
    s = words(P, ll_residue(P, K))
    assert header.startswith(b"OWL LL 13 N=1*2^9973-1 k=5000 time=") and body == crc(s) + s
    run_cli("export", P, "--format", "gpuowl", *ON_BIGINT)
    assert Path(f"{P}/{P}.ll.owl").read_bytes() == saved("LL 1")


def test_export_needs_a_checkpoint():
    ran = run_cli("export", P)
    assert ran.status == 2 and "no checkpoint" in ran.err
