"""Taking over from Prime95. The files are built from its format, since no real one is at hand."""

from pathlib import Path

import pytest

from prp.files.foreign import prime95
from prp.modulus import SpecialModulus
from tests.savefiles import prime95_ll, prime95_prp, prime95_residues, put
from tests.support import (
    at_iteration,
    final_res64,
    flip,
    proof_holds,
    replaying_at_most,
    result_lines,
    rewrite,
    run_cli,
    run_queue,
    write_work,
)

pytestmark = pytest.mark.quick

P, NAME = 1277, "p0001277"


@pytest.fixture(autouse=True)
def as_for_a_large_exponent():
    with replaying_at_most(0):
        yield


def finish(keyword="PRP"):
    write_work("[Worker #1]", f"{keyword}={P}")
    ran = run_queue("--json")
    assert (ran.status, ran.outcome["res64"]) == (0, final_res64(P, ll=keyword == "Test"))
    return ran


@pytest.mark.parametrize("k", [500, 505, P - 1])
@pytest.mark.parametrize("state", [0, 22, 23, 24])
def test_a_prp_test_goes_on_from_its_checked_residue(state, k):
    put(NAME, prime95_prp(P, k, state, shift=1200, error_code=0x00200100))
    assert finish().outcome["resumed_from"] == k
    (line,) = result_lines()
    assert (line["error-code"], line["shift-count"]) == ("00200100", 1200 * 2 ** (P - k) % P)
    assert line["unvouched-iterations"] == k


def test_an_ll_test_goes_on_with_its_shift():
    put(NAME, prime95_ll(P, 505, shift=1200, error_code=0x10))
    assert run_cli("status", "--json").outcomes == []
    assert finish("Test").outcome["resumed_from"] == 505
    (line,) = result_lines()
    assert (line["errors"], line["shift-count"]) == ({"Jacobi": 1}, 1200 * 2 ** (P - 507) % P)


@pytest.mark.parametrize("iteration", [506, 520, 521, 900])
def test_the_gerbicz_check_works_after_the_import(iteration):
    run_cli("import", put("saved", prime95_prp(P, 505)), "--backend", "bigint")
    with at_iteration(iteration, rewrite(flip, "_x")):
        assert finish().outcome["errors"] == 1


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (prime95_prp(P, 900)[:-1], "size"),
        (prime95_prp(P, 900)[:300], "ends inside its header"),
        (prime95_prp(P, 900)[:-9] + bytes(9), "checksum"),
        (prime95_prp(P, 900, state=25), "middle of a check"),
        (prime95_prp(P, 900, base=5), "does not square 3"),
        (prime95_prp(P, 900, shift=P), "contradicts"),
        (prime95_prp(P, P, state=22), "finished"),
        (prime95_prp(1279, 900), "M1279"),
        (b"", "not a PRP or LL savefile"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_used_gives_way_to_its_backup(content, reason):
    put(NAME, content)
    put(f"{NAME}.bu", prime95_prp(P, 700))
    put(f"{NAME}.bu2", prime95_prp(P, 600))
    ran = finish()
    warning, unvouched = (line for line in ran.err.splitlines() if "WARNING" in line)
    assert NAME in warning and reason in warning and ran.outcome["resumed_from"] == 700
    assert "Nothing vouches for iteration 700" in unvouched


@pytest.mark.parametrize("folder", ["", "elsewhere"])
def test_the_proof_comes_along(folder):
    put(NAME, prime95_prp(P, 700, power=3))
    put(Path(folder, f"{NAME}.residues"), prime95_residues(P, 3, up_to=725))
    Path("prime.txt").write_text(f"ProofResiduesDir={folder}\n")
    assert "WARNING" not in finish().err and proof_holds(f"proof/{P}-3.proof")


def test_a_proof_in_parts_stays_behind():
    put(NAME, prime95_prp(P, 700, power=3, parts=2))
    put(f"{NAME}.residues", prime95_residues(P, 3, up_to=725))
    assert "and 0 proof residues" in finish().err


def test_status_shows_the_progress_and_export_says_why_it_cannot():
    put(NAME, prime95_prp(P, 700))
    write_work(f"PRP={P}")
    assert run_cli("status", "--json").outcome["iteration"] == 700
    run_queue("--stop-after", 100)
    ran = run_cli("export", P, "--backend", "bigint")
    assert ran.status == 2 and "Finish it with prp" in ran.err


@pytest.mark.parametrize(
    ("p", "name"),
    [
        (6972593, "p6972593"),
        (13466917, "pD466917"),
        (32582657, "pW582657"),
        (37156667, "p1C56667"),
        (57885161, "p8W85161"),
        (74207281, "p20O7281"),
        (82589933, "p82589933"),
    ],
)
def test_the_names_of_savefiles(p, name):
    wanted = {put(name + suffix, b"") for suffix in ("", ".bu", ".bu3", ".write")}
    for suffix in (".residues", ".proof", ".bad1", "1"):
        put(name + suffix, b"")
    assert set(prime95.find_paths(Path(), SpecialModulus(p))) == wanted
