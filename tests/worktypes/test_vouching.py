"""An imported iteration is only a claim, and a failed proof puts the result in doubt."""

import hashlib
import random
import re
import shutil
import signal
import struct
from pathlib import Path

import pytest

import prp
from prp.algorithms import proof
from prp.modulus import SpecialModulus
from prp.worktypes.proof.residues import Residues
from tests.savefiles import (
    OWL_FORMS,
    owl_name,
    owl_savefile,
    prime95_ll,
    prime95_prp,
    proof_points,
    put,
    put_owl_residues,
)
from tests.support import (
    BIGINT,
    at_iteration,
    checkpoints,
    copy_fixture,
    final_res64,
    hex64,
    proof_holds,
    prp_residue,
    replaying_at_most,
    result_lines,
    run_cli,
    run_queue,
    write_work,
)

pytestmark = pytest.mark.quick

P = 1279  # M1279 is prime, so a wrong iteration turns the verdict
MARK = "unvouched-iterations"
NAMELESS = f"{P}/{P}-unverified.prp"
ON_BIGINT = ("--backend", "bigint")


def run_test(*flags, ll=False):
    write_work(f"{'Test' if ll else 'PRP'}={P}")
    ran = run_queue("--json", *flags)
    assert ran.status == 0
    return ran


def assert_prime(ran, resumed_from):
    assert (ran.outcome["status"], ran.outcome["resumed_from"]) == ("P", resumed_from)
    assert MARK not in result_lines()[-1] and not ran.outcome["unvouched"]


@pytest.mark.parametrize("flags", [[], ["--ll"], ["--proof", 3]], ids=str)
def test_an_export_of_m9941_with_an_edited_iteration(flags):
    run_cli("test", 9941, "--iters", 4000, "--block", 400, "--dir", "old", *flags, *ON_BIGINT)
    made = Path(run_cli("export", 9941, "--dir", "old", "--to", ".", "--json").outcome["file"])
    made.write_bytes(made.read_bytes().replace(b"k=4000", b"k=4400"))
    write_work("Test=9941" if "--ll" in flags else "PRP=9941")
    ran = run_queue()
    assert f"{made} is refused" in ran.err and "its name" in ran.err
    assert (ran.status, result_lines()[0]["status"]) == (0, "P")


@pytest.mark.parametrize("form", ["PRP 13", "LL 13"])
def test_a_short_stretch_is_computed_again_and_the_next_file_is_taken(form):
    wrong = put(owl_name(form, P, 700), owl_savefile(form, P, 600, claim=700))
    put(owl_name(form, P, 500), owl_savefile(form, P, 500))
    ran = run_test(ll=form == "LL 13")
    assert re.search(rf"{re.escape(str(wrong))} is refused.*the start of the test", ran.err)
    assert_prime(ran, resumed_from=500)


def own_checkpoint():
    prp.test(P, BIGINT, iters=450)


def earlier_proof_residue():
    put_owl_residues(P, 3, up_to=480)


def later_proof_residue():
    for path in put_owl_residues(P, 3, up_to=640)[:-1]:
        path.unlink()


def named_savefile():
    put(owl_name("PRP 13", P, 400), owl_savefile("PRP 13", P, 400))


def line_in_the_log():
    Path("gpuowl-0.log").write_text(
        f"20260131 23:59:59 {P} OK    500 {hex64(prp_residue(P, 500))}\n"
    )


@pytest.mark.parametrize("claim", [500, 600])
@pytest.mark.parametrize(
    ("leave_evidence", "named"),
    [
        (own_checkpoint, "own checkpoint"),
        (earlier_proof_residue, "proof residue"),
        (later_proof_residue, "proof residue"),
        (named_savefile, "000000400.prp"),
        (line_in_the_log, "gpuowl-0.log"),
    ],
)
def test_all_evidence_can_refuse_but_only_prps_own_can_vouch(leave_evidence, named, claim):
    leave_evidence()
    put(NAMELESS, owl_savefile("PRP 13", P, 500, claim=claim))
    with replaying_at_most(200):
        ran = run_test("--proof", 0)
    resumed_from, is_own = ran.outcome["resumed_from"], leave_evidence is own_checkpoint
    assert bool(re.search(rf"unverified\.prp is refused.*{named}", ran.err)) == (claim == 600)
    assert ("vouched for by" in ran.err) == (is_own and claim == 500)
    assert (ran.outcome["status"], ran.outcome["unvouched"]) == ("P", 0 if is_own else resumed_from)
    assert (resumed_from == claim) == (claim == 500)


def test_a_savefile_whose_name_and_header_share_a_wrong_iteration_is_marked():
    p = 86243  # a Mersenne prime, and too large for a replay
    put(owl_name("PRP 13", p, 86000), owl_savefile("PRP 13", p, 100, claim=86000))
    write_work(f"PRP={p}")
    assert "NOTHING VOUCHES for the 86000 imported" in run_queue().out
    (line,) = result_lines()
    assert (line["status"], line[MARK]) == ("C", 86000)


@pytest.mark.parametrize("form", [*OWL_FORMS, "Prime95 PRP", "Prime95 LL"])
def test_no_name_or_checksum_clears_the_mark(form):
    if form.startswith("Prime95"):
        put(f"p{P:07d}", (prime95_ll if "LL" in form else prime95_prp)(P, 500))
    else:
        put(owl_name(form, P, 500), owl_savefile(form, P, 500))
    with replaying_at_most(200):
        ran = run_test(ll="LL" in form)
    assert (ran.outcome["status"], ran.outcome["unvouched"], result_lines()[0][MARK]) == (
        "P",
        500,
        500,
    )


def test_a_marked_checkpoint_vouches_for_nothing():
    with replaying_at_most(200):
        for k in (500, 600):
            run_cli("import", put("saved", owl_savefile("PRP 13", P, k)), *ON_BIGINT)
    assert prp.test(P, BIGINT).unvouched == 600


def test_an_earlier_savefile_refutes_a_name_that_agrees_with_its_header():
    named_savefile()
    wrong = put(owl_name("PRP 13", P, 600), owl_savefile("PRP 13", P, 500, claim=600))
    with replaying_at_most(200):
        ran = run_cli("import", wrong, *ON_BIGINT)
    assert ran.status == 2 and "000000400.prp" in ran.err


def test_a_proof_residue_outweighs_the_name():
    put_owl_residues(P, 3, up_to=480)
    put(owl_name("PRP 13", P, 600), owl_savefile("PRP 13", P, 500, claim=600))
    with replaying_at_most(200):
        assert_prime(run_test(), resumed_from=0)


def test_a_claim_that_would_end_the_proof_is_refused():
    put_owl_residues(P, 3, up_to=500)
    put(owl_name("PRP 13", P, 700), owl_savefile("PRP 13", P, 500, claim=700))
    with replaying_at_most(0):
        ran = run_test()
    assert "its proof residues end at 480" in ran.err
    assert_prime(ran, resumed_from=0)


def test_a_claim_before_the_first_residue_does_not_shake_off_the_proof():
    put_owl_residues(P, 3, up_to=500)
    put(owl_name("PRP 13", P, 100), owl_savefile("PRP 13", P, 500, claim=100))
    with replaying_at_most(0):
        assert_prime(run_test(), resumed_from=100)


def test_a_result_that_nothing_vouches_for_says_so_even_after_a_restart():
    put(NAMELESS, owl_savefile("PRP 13", P, 500, claim=600))
    with replaying_at_most(0):
        assert "Nothing vouches for iteration 600" in run_test("--stop-after", 100).err
    assert "Nothing vouched" in run_cli("export", P, "--to", "out", *ON_BIGINT).err
    assert "NOTHING VOUCHES for the 600 imported" in run_queue().out
    assert result_lines()[0][MARK] == 600


def test_a_checkpoint_in_format_2_keeps_its_mark_and_its_origin():
    copy_fixture("checkpoint-2")
    result = prp.test(1277, BIGINT)
    assert (result.resumed_from, result.res64, result.errors) == (700, final_res64(1277), 0)
    assert result.unvouched == result_lines()[0][MARK] == 505


def test_a_verified_proof_vouches_for_the_whole_test():
    put_owl_residues(P, 3, up_to=500)
    put(NAMELESS, owl_savefile("PRP 13", P, 500))
    with replaying_at_most(0):
        ran = run_test()
    assert "Nothing vouches" in ran.err and proof_holds(ran.outcome["proof"])
    assert_prime(ran, resumed_from=500)


def import_a_wrong_iteration_with_a_proof():
    """Its name agrees with its header, so that only the proof can show the fault."""
    put_owl_residues(P, 3, up_to=500)
    put(owl_name("PRP 13", P, 600), owl_savefile("PRP 13", P, 500, claim=600))
    write_work(f"PRP={P}")


@pytest.mark.parametrize("backend", ["bigint", "cpu"])
def test_a_failed_proof_takes_the_test_back_to_the_last_residue_that_holds(backend):
    import_a_wrong_iteration_with_a_proof()
    with replaying_at_most(0):
        ran = run_test("--backend", backend)
    assert re.search(
        r"in doubt(?s:.*)does not follow from 3\. Going back to iteration 960", ran.err
    )
    assert "status C" not in ran.err and proof_holds(f"proof/{P}-3.proof")
    assert_prime(ran, resumed_from=600)


@pytest.mark.parametrize("later_flags", [[], ["--proof", 0]], ids=str)
@pytest.mark.parametrize("stopped", ["in the audit", "after going back"])
def test_the_doubt_outlasts_a_stop(monkeypatch, stopped, later_flags):
    import_a_wrong_iteration_with_a_proof()
    joined_claim, refuted = proof.joined_claim, Path(f"checkpoints/M{P}-prp/refuted.proof")

    def stop(*_):
        if refuted.exists():
            signal.raise_signal(signal.SIGTERM)

    with replaying_at_most(0):
        with monkeypatch.context() as patch, at_iteration(1000, stop, times=2):
            if stopped == "in the audit":
                patch.setattr(proof, "joined_claim", lambda *a: stop() or joined_claim(*a))
            assert run_queue().status == 143 and not Path("results.txt").exists()
        # PRPLL has gone on from the wrong savefile meanwhile.
        put(owl_name("PRP 13", P, 1200), owl_savefile("PRP 13", P, 1100, claim=1200))
        assert run_queue(*later_flags).status == 0
    assert [line["status"] for line in result_lines()] == ["P"]


@pytest.mark.parametrize(
    ("wrong", "goes_back"),
    [([0], False), ([6], False), ([1, 2, 3], False), ([0, 2, 5, 6], False), ([1, 2, 3, 4], True)],
    ids=str,
)
def test_wrong_residues_with_good_checksums_are_computed_again(wrong, goes_back):
    prp.test(P, BIGINT, proof=3, iters=1200)
    residues, points = Residues(checkpoints()[0].parent, SpecialModulus(P)), proof_points(P, 3)
    for index in wrong:
        residues.write(points[index], 12345)
    ran = run_cli("test", P, "--json", *ON_BIGINT)
    assert (ran.outcome["status"], "Going back" in ran.err) == ("P", goes_back)
    assert proof_holds(f"proof/{P}-3.proof") and len(list(Path("proof").iterdir())) == 1


def test_a_prover_that_is_always_wrong_costs_the_proof_but_not_the_result(monkeypatch):
    middles = proof.middles
    monkeypatch.setattr(proof, "middles", lambda *a: (middle + 1 for middle in middles(*a)))
    result = prp.test(P, BIGINT, proof=1)
    assert (result.status, result.proof) == ("P", None) and not Path("proof").exists()
    assert "The residues are right" in Path("prp.log").read_text()


def edits_of_numbers(data, header_size, rng):
    """Change each number in a header of text, to a near value and to another."""
    for found in re.finditer(rb"\b[0-9][0-9a-f]*\b|\b[0-9a-f]{16}\b", data[:header_size]):
        old = found[0]
        if old.isdigit():
            near = int(old) + rng.choice([-100, 100, 4])  # 1283 is the next prime
            changed = [b"%d" % abs(near), b"%d" % rng.randrange(2 * int(old) + 9)]
        else:
            changed = [old[:-1] + (b"1" if old.endswith(b"0") else b"0")]
        for new in changed:
            yield data[: found.start()] + new + data[found.end() :]


def edits_of_words(data, offsets, rng):
    """Change each 32-bit word of Prime95's header."""
    for at in offsets:
        (old,) = struct.unpack_from("<I", data, at)
        new = (old + rng.choice([1, -1, 4, 100, rng.getrandbits(32)])) % 2**32
        yield data[:at] + struct.pack("<I", new) + data[at + 4 :]


def edited_savefiles(form, rng):
    """Give the file's place, and its content after each edit."""
    if form == "Prime95 LL":
        return f"p{P:07d}", edits_of_words(prime95_ll(P, 1100), range(0, 68, 4), rng)
    if form == "Prime95 PRP":
        offsets = [*range(0, 124, 4), *range(644, 664, 4)]
        return f"p{P:07d}", edits_of_words(prime95_prp(P, 1100), offsets, rng)
    data = owl_savefile(form, P, 1100)
    return owl_name(form, P, 1100), edits_of_numbers(data, data.index(b"\n"), rng)


@pytest.mark.parametrize("replayed", [0, P])
@pytest.mark.parametrize("form", [*OWL_FORMS, "Prime95 PRP", "Prime95 LL"])
def test_no_edit_of_a_foreign_header_gives_a_wrong_result_without_the_mark(form, replayed):
    name, contents = edited_savefiles(form, random.Random(f"{form} {replayed}"))
    nothing_can_refute = form in ("PRP 11", "PRP 10", "PRP 9") and not replayed
    ll, refusals = "LL" in form, 0
    for content in contents:
        path = put(name, content)
        with replaying_at_most(replayed):
            ran = run_test(ll=ll)
        line = result_lines()[-1]
        assert line.get(MARK, 0) == (0 if replayed else ran.outcome["resumed_from"])
        if not (MARK in line and nothing_can_refute):
            assert (line["status"], line["res64"].lower()) == ("P", final_res64(P, ll))
        if not ran.outcome["resumed_from"]:
            assert f"WARNING: {path}" in ran.err
            refusals += 1
    assert refusals > 3


@pytest.mark.parametrize("kind", ["prp", "ll", "marked", "residue"])
def test_no_edit_of_prps_own_header_gives_a_wrong_result(kind):
    ll = kind == "ll"
    if kind == "marked":
        with replaying_at_most(0):
            run_cli("import", put("saved", prime95_prp(P, 505, state=0)), "--dir", "start")
    prp.test(P, BIGINT, ll=ll, iters=1100, proof=2, folder="start")
    pattern = "*.residue" if kind == "residue" else "*.checked"
    newest = max(Path("start").rglob(pattern)).relative_to("start")
    data = Path("start", newest).read_bytes()
    edits = list(edits_of_numbers(data, data.index(b"}"), random.Random(kind)))
    # Even a new checksum must not let a wrong iteration through.
    body = data[:-32].replace(b'"iteration": %d' % int(newest.stem), b'"iteration": 1200')
    for nth, content in enumerate([*edits, body + hashlib.sha256(body).digest()]):
        folder = shutil.copytree("start", Path(f"edit-{nth}"))
        (folder / newest).write_bytes(content)
        result = prp.test(P, BIGINT, ll=ll, folder=folder)
        assert (result.status, result.res64) == ("P", final_res64(P, ll))
        assert (f"{newest} is damaged" in (folder / "prp.log").read_text()) == (content != data)
    assert len(edits) >= 12
