"""Taking tests over from Prime95, in files built from its format. interop.py runs real ones."""

import re
from pathlib import Path

import pytest

from prp.files.foreign import prime95
from prp.modulus import SpecialModulus
from tests.savefiles import (
    prime95_ll,
    prime95_proof,
    prime95_prp,
    prime95_residues,
    put,
    with_field,
)
from tests.support import (
    at_iteration,
    copy_fixture,
    final_res64,
    flip,
    hex64,
    plus_one_residue,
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


@pytest.mark.parametrize(
    ("state", "k"),
    [*((state, 505) for state in (0, 10, 11, 22, 23, 24, 25, 26, 27)), (22, 500), (23, P - 1)],
)
def test_a_prp_test_goes_on_from_its_latest_residue(state, k):
    put(NAME, prime95_prp(P, k, state, shift=1200, error_code=0x00200100))
    assert finish().outcome["resumed_from"] == k
    (line,) = result_lines()
    assert (line["error-code"], line["shift-count"]) == ("00200100", 1200 * 2 ** (P - k) % P)
    assert line["unvouched-iterations"] == k


@pytest.mark.parametrize("state", [10, 23])
def test_the_work_before_the_first_check_is_taken(state):
    put(NAME, prime95_prp(P, 55, state, behind=55))
    assert finish().outcome["resumed_from"] == 55


@pytest.mark.parametrize(
    ("state", "fault", "resumed_from"),
    [
        (10, {"wrong": ["x"]}, 475),
        (11, {"wrong": ["x"]}, 0),
        (23, {"wrong": ["x"]}, 475),
        (23, {"wrong": ["product"]}, 475),
        (23, {"counter": 501}, 475),
        (24, {"wrong": ["x"]}, 470),
        (25, {"wrong": ["x"]}, 400),
        (26, {"wrong": ["x"]}, 400),
        (27, {"wrong": ["x"]}, 0),
    ],
)
def test_a_residue_that_fails_the_files_own_check_gives_way_to_its_checked_one(
    state, fault, resumed_from
):
    put(NAME, prime95_prp(P, 500, state, **fault))
    ran = finish()
    assert ran.outcome["resumed_from"] == resumed_from and ran.err.count("fails its own") == 1
    imported = run_cli("import", NAME, "--backend", "bigint", "--json")
    assert [one["iterations"] for one in imported.outcomes] == [resumed_from] * bool(resumed_from)


def test_a_shift_that_went_wrong_in_prime95s_memory_is_noticed():
    """The residues themselves pass the check, since that is done on their shifted values."""
    sound = prime95_prp(P, 500, shift=1200)
    put(NAME, with_field(sound, 3, 1201))
    assert finish().outcome["resumed_from"] == 475


def test_a_long_first_run_is_taken_with_the_mark():
    put(NAME, prime95_prp(P, 900, state=10, behind=900))
    ran = finish()
    assert ran.outcome["unvouched"] == 900 and "Finishing the error check" not in ran.err


def test_a_wagstaff_test_goes_on():
    """Prime95 has no Gerbicz check and no proof where the base divides the number."""
    n = 1709
    put(f"p{n:07d}", prime95_prp(n, 900, 0, shift=0, c=1, only_squarings=0, residue_type=5))
    imported = run_cli("import", f"p{n:07d}", "--backend", "bigint", "--dir", "other")
    assert f"run `prp test W{n}`" in imported.out
    write_work(f'PRP=1,2,{n},1,"3"')
    outcome = run_queue("--json").outcome
    assert (outcome["resumed_from"], outcome["number"], outcome["status"]) == (900, f"W{n}", "P")
    assert outcome["res64"] == hex64(plus_one_residue(n, n))
    write_work(f"PRP={n}")  # the Mersenne number's savefile would have the same name
    outcome = run_queue("--json").outcome
    assert (outcome["resumed_from"], outcome["res64"]) == (0, final_res64(n))


def test_a_fermat_test_goes_on_with_its_proof():
    put("p0001024", prime95_prp(1024, 700, shift=0, c=1, power=3))
    put("p0001024.residues", prime95_residues(1024, 3, up_to=700, c=1))
    write_work("PRP=1,2,1024,1")
    outcome = run_queue("--json").outcome
    assert (outcome["resumed_from"], outcome["unvouched"]) == (700, 0)
    assert outcome["res64"] == hex64(plus_one_residue(1024, 1024))
    assert Path(outcome["proof"]) == Path("proof-plus-one/F10-3.proof")


@pytest.mark.parametrize(("power", "last_iteration"), [(0, P - 1), (2, P)])
@pytest.mark.parametrize("residue_type", [2, 4])
def test_a_proof_takes_the_shift_one_squaring_further(residue_type, power, last_iteration):
    put(NAME, prime95_prp(P, 700, shift=1200, residue_type=residue_type, power=power))
    put(f"{NAME}.residues", prime95_residues(P, power, up_to=700))
    write_work(f"PRP=1,2,{P},-1,99,0,3,{residue_type}")
    run_queue()
    assert result_lines()[0]["shift-count"] == 1200 * 2 ** (last_iteration - 700) % P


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
        (prime95_prp(P, 900, state=5), "contradicts"),
        (prime95_prp(P, 900, block=2**31), "contradicts"),
        (prime95_prp(P, 900, only_squarings=0), "does not square 3"),
        (prime95_prp(P, 900, base=5), "does not square 3"),
        (with_field(prime95_prp(P, 900), 3, P), "contradicts"),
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


def put_a_test_in_parts(k, parts=2, finished=1):
    put(NAME, prime95_prp(P, k, power=3, parts=parts))
    put(f"{NAME}.residues", prime95_residues(P, 3, up_to=k, parts=parts, part=finished))
    if finished:
        put(f"{NAME}.proof.tmp", prime95_proof(P, 3, parts, finished))


@pytest.mark.parametrize(
    ("k", "parts", "finished"),
    [(300, 2, 0), (639, 2, 0), (600, 2, 1), (640, 2, 1), (900, 2, 1), (700, 3, 1), (1200, 4, 3)],
)
def test_a_proof_in_parts_is_finished(k, parts, finished):
    put_a_test_in_parts(k, parts, finished)
    ran = finish()
    assert (ran.outcome["resumed_from"], ran.outcome["unvouched"]) == (k, 0)
    assert Path(ran.outcome["proof"]).read_bytes() == prime95_proof(P, 3, parts)
    assert result_lines()[0]["proof"]["power-multiplier"] == parts and "WARNING" not in ran.err


def test_a_stored_proof_in_parts_is_finished():
    copy_fixture("parts-1")
    assert Path(finish().outcome["proof"]).read_bytes() == prime95_proof(P, 3, 2)


@pytest.mark.parametrize("lost", ["part0-3.residue", "0000000719.residue"])
def test_a_proof_in_parts_falls_to_a_lower_power(lost):
    copy_fixture("parts-1")
    Path(f"checkpoints/M{P}-prp/residues", lost).unlink()
    assert Path(finish().outcome["proof"]).read_bytes() == prime95_proof(P, 2, 2)


def test_a_test_in_parts_that_went_astray_goes_back_no_further_than_it_must():
    put_a_test_in_parts(900)
    put(NAME, prime95_prp(P, 900, state=0, power=3, parts=2, wrong=["x"]))
    ran = finish()
    assert Path(ran.outcome["proof"]).read_bytes() == prime95_proof(P, 3, 2)
    assert int(re.search(r"Going back to iteration (\d+)", ran.err)[1]) >= 879


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("proof.tmp", None, "Part 1 of Prime95's proof is not in"),
        ("proof.tmp", prime95_proof(P, 3, 2, 1)[:-1] + b"\1", "does not pass verification"),
        ("proof.tmp", prime95_proof(P, 2, 2, 1), "another test"),
        ("residues", None, "came without residues"),
    ],
    ids=["no part", "a wrong part", "another power", "no residues"],
)
def test_a_proof_that_is_lost_gets_one_message_with_the_cause(name, content, cause):
    put_a_test_in_parts(1000)
    Path(f"{NAME}.{name}").unlink()
    if content:
        put(f"{NAME}.{name}", content)
    (message,) = (line for line in finish().err.splitlines() if "the proof" in line)
    assert cause in message and message.endswith("the proof is dropped.")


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
