"""Proofs, cofactors and Certs. The vectors for 9973, 1063 and 6883 are GIMPS's, from GMP."""

import hashlib
import random
import shutil
import signal
from collections import namedtuple
from pathlib import Path

import gmpy2
import pytest

import prp
from prp.algorithms import proof
from prp.modulus import SpecialModulus
from prp.reference import BigintEngine
from prp.running.settings import Settings
from prp.worktypes.proof import proving
from tests.support import (
    BIGINT,
    COMPOSITE,
    PRIME,
    at_iteration,
    checkpoints,
    copy_fixture,
    final_res64,
    flip,
    hex64,
    proof_holds,
    result_lines,
    rewrite,
    run_cli,
    run_queue,
    write_work,
)

pytestmark = pytest.mark.quick

P = COMPOSITE
MD5_9973 = "d5c8a31d169630170f1ba67b24b39160"


def residues():
    return checkpoints("residues/*.residue")


def test_the_published_proof():
    assert proof.spans(9973, 4) == [9973, 4987, 2494, 1247, 624]
    points = "624 1247 1871 2494 3118 3741 4365 4987 5611 6234 6858 7481 8105 8728 9352"
    assert proof.points(9973, 4) == list(map(int, points.split()))
    data = Path(prp.test(9973, prp.Options(backend="cpu"), proof=4).proof).read_bytes()
    assert (len(data), hashlib.md5(data).hexdigest()) == (6288, MD5_9973)
    final, *middles = (int.from_bytes(data[i:][:1247], "little") for i in range(53, 6288, 1247))
    chain = proof._HashChain(SpecialModulus(9973), final)
    assert hex64(final) == "ee3d6f2394a3ce43"
    assert [(hex64(m), hex64(chain.challenge(m))) for m in middles] == [
        ("3ad8a209492d1c0a", "116ecd788c683308"),
        ("47ca11e6b9823809", "41890b5194b1f545"),
        ("30c3c842cc689ed3", "da328da281a34888"),
        ("0dd0cd90c867683a", "cd636d96cc99da45"),
    ]
    (line,) = result_lines()
    assert line["proof"] == {"version": 2, "power": 4, "hashsize": 64, "md5": MD5_9973}
    assert (line["res64"], line["res2048"][:16]) == ("36EA61AE9EBCDE07", "FA9A54ED08A5BB04")
    assert not checkpoints("*")


@pytest.mark.parametrize(
    ("p", "factors", "status", "res64", "res2048"),
    [
        (11213, [], "P", "0000000000000001", "0000000000000000"),
        (9973, [299191], "C", "36EA61AE9EBCDE07", "FA9A54ED08A5BB04"),
        (1063, [1485761479], "P", "E60E3BC81A3768F9", ""),
        (6883, [1885943, 2043031664890199], "P", "9CB63BD65F8F9905", ""),
    ],
)
def test_published_verdicts(p, factors, status, res64, res2048):
    prp.test(p, prp.Options(backend="cpu"), factors=factors)
    (line,) = result_lines()
    assert (line["status"], line["res64"]) == (status, res64)
    assert line["res2048"].startswith(res2048)
    assert line["residue-type"] == (5 if factors else 1)
    assert line.get("known-factors", []) == list(map(str, factors))


def test_a_cofactor_changes_the_verdict_but_not_the_residue():
    factors = [5399, 307687, 1187561, 7570504839257, 1987104667810711]
    four, five = (prp.test(2699, BIGINT, factors=factors[:n], proof=2) for n in (4, 5))
    first, second = result_lines()
    assert (four.status, five.status) == ("C", "P") and first["res2048"] == second["res2048"]
    assert (
        four.proof != five.proof and b"NUMBER=M2699/5399/307687/" in Path(four.proof).read_bytes()
    )
    assert [run_cli("verify", r.proof, "--json").outcome["status"] for r in (four, five)] == [
        "C",
        "P",
    ]


@pytest.mark.parametrize(
    "arguments",
    [(2699, f) for f in ("5399,307689", "5399,5399", "1", "0", "", "5399,x", "-5399")]
    + [(11, "23,89"), (2699, "5399", "--ll")],
)
def test_false_factors_are_refused_at_the_start(arguments):
    p, factors, *more = arguments
    ran = run_cli("test", p, f"--factors={factors}", *more)
    assert ran.status == 2 and ran.err.count("\n") == 1 and not list(Path().iterdir())


@pytest.mark.parametrize("backend", ["bigint", "cpu", "gpu"])
def test_each_power_passes_an_independent_verifier(backend):
    for power in (1, 2, 3, 5) if backend == "gpu" else range(1, 9):
        options = prp.Options(backend=backend)
        made = prp.test(P, options, proof=power, shift=power * 100).proof
        assert made == str(Path(f"proof/{P}-{power}.proof")) and proof_holds(made)
    ran = run_cli("verify", made, "--backend", backend, "--json")
    assert ran.status == 0 and ran.outcome["valid"] and ran.outcome["backend"] == backend
    assert (ran.outcome["status"], ran.outcome["res64"]) == ("C", final_res64(P))


@pytest.mark.parametrize("p", [3, 5, 7, 11, 13, 17, 61, 127, 131])
def test_a_tiny_exponent_gets_the_power_that_it_can_have(p):
    result = prp.test(p, proof=13)
    assert result.proof and proof_holds(result.proof)


def test_the_default_power_follows_the_exponent_and_the_disk():
    def power(p, **settings):
        return proving.wanted_power(SpecialModulus(p), Settings(**settings), None)

    assert [power(p) for p in (859433, 1257787, 6972593, 77936863, 136279841)] == [0, 6, 8, 9, 8]
    assert power(136279841, proof_disk=20 * 2**30) == power(136279841, proof=10) == 10
    assert power(136279841, proof=10, proof_disk=2**30) == 5 and power(9973, proof_disk=0) == 0


def test_both_entry_paths_give_the_same_result_and_proof(monkeypatch):
    monkeypatch.setattr(proving, "PROVED_FROM", 1000)
    Path("config.txt").write_text("-user me -cpu box\n")
    run_cli("test", P, "--backend", "bigint")
    made = Path(f"proof/{P}-3.proof").rename("first.proof")
    write_work(f"PRP=N/A,1,2,{P},-1")
    run_queue()
    first, second = (line | {"timestamp": ""} for line in result_lines())
    assert first == second and first["user"] == "me"
    assert made.read_bytes() == Path(f"proof/{P}-3.proof").read_bytes()


@pytest.mark.parametrize("harm", [Path.unlink, lambda f: f.write_bytes(f.read_bytes()[:-9])])
@pytest.mark.parametrize(("index", "power"), [(0, 3), (1, 2), (3, 1), (7, 0)])
@pytest.mark.parametrize("while_running", [False, True])
def test_a_lost_residue_lowers_the_power(harm, index, power, while_running):
    prp.test(P, BIGINT, proof=4, iters=3000)
    if not while_running:
        harm(residues()[index])
    with at_iteration(4000, lambda _: while_running and harm(residues()[index])):
        result = prp.test(P, BIGINT)
    assert result.res64 == final_res64(P) and not checkpoints("*")
    assert result_lines()[0].get("proof", {"power": 0})["power"] == power
    assert proof_holds(result.proof) if power else result.proof is None


@pytest.mark.parametrize(("later", "power"), [(2, 2), (6, 3), (0, 0)])
def test_the_power_can_change_on_resume(later, power):
    prp.test(P, BIGINT, proof=3, iters=3000)
    prp.test(P, BIGINT, proof=later)
    assert result_lines()[0].get("proof", {"power": 0})["power"] == power


def test_free_space_is_checked_first(monkeypatch):
    usage = namedtuple("usage", "free")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage(40 * (P // 8 + 512)))
    ran = run_cli("test", P, "--backend", "bigint", "--proof", 8, "--iters", 1)
    assert "is free in" in ran.err and "proof of power 4" in ran.err


def test_errors_before_a_residue_and_in_its_reading_do_not_reach_the_proof(monkeypatch):
    real, bad_reads = BigintEngine.read, []

    def read(engine, y):
        return real(engine, y) ^ bool(bad_reads and bad_reads.pop())

    monkeypatch.setattr(BigintEngine, "read", read)
    first, second, *_ = proof.points(P, 3)[2:]
    with at_iteration(first - 1, rewrite(flip, "_x")), at_iteration(second, bad_reads.append):
        result = prp.test(P, BIGINT, proof=3)
    assert result.errors == 2 and result.proof.endswith("-3.proof") and proof_holds(result.proof)


def test_a_fault_while_building_costs_only_a_second_build(monkeypatch):
    real, calls = proof.raised, []

    def faulty(engine, y, exponent):
        calls.append(1)
        return real(engine, y, exponent + (len(calls) == 2))

    monkeypatch.setattr(proof, "raised", faulty)
    result = prp.test(P, BIGINT, proof=3)
    assert result.errors == 1 and result.proof.endswith("-3.proof") and proof_holds(result.proof)
    calls.clear()
    assert run_cli("verify", result.proof, "--backend", "bigint").status == 0


@pytest.mark.parametrize("step", ["middles", "last_claim"])
def test_a_signal_while_proving_stops_and_resumes(monkeypatch, step):
    real = getattr(proof, step)
    with monkeypatch.context() as patch:
        patch.setattr(proof, step, lambda *a: signal.raise_signal(signal.SIGTERM) or real(*a))
        ran = run_cli("test", P, "--backend", "bigint", "--proof", 3)
    assert ran.status == 143 and not Path("proof").exists() and not Path("results.txt").exists()
    result = prp.test(P, BIGINT)
    assert result.resumed_from == P and proof_holds(result.proof)


def test_verification_shows_progress_but_logs_no_checks():
    seen = []
    made = prp.test(P, BIGINT, proof=1, on_progress=seen.append).proof
    verification = [progress for progress in seen if progress.stage == "verification"]
    assert {progress.total for progress in verification} == {(P + 1) // 2}
    assert verification[-1].iteration == (P + 1) // 2
    assert "checked at" not in Path("prp.log").read_text().split("Verifying the proof")[1]
    assert "checked at" not in run_cli("verify", made, "--backend", "bigint").err


def test_residues_in_format_1_open():
    copy_fixture("proof-1")
    assert prp.test(9973, BIGINT).resumed_from == 2000
    assert result_lines()[0]["proof"]["md5"] == MD5_9973


def test_verify_refuses_any_changed_bit_and_a_proof_of_zeros():
    data, rng = Path(prp.test(PRIME, BIGINT, proof=3).proof).read_bytes(), random.Random(1)
    start = len(data) - 4 * 553
    changed = [data[:start] + bytes(4 * 553), data[:start] + b"\xff" * (4 * 553)]
    for at in [start, len(data) - 1, *(rng.randrange(start, len(data)) for _ in range(8))]:
        changed.append(data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :])
    for content in changed:
        Path("bad.proof").write_bytes(content)
        ran = run_cli("verify", "bad.proof", "--backend", "bigint", "--json")
        assert (ran.status, ran.outcome["valid"], ran.outcome["status"]) == (1, False, None)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"M4423", b"M1199999993"),
        (b"M4423", b"M" + b"9" * 29),
        (b"M4423", b"M4425"),
        (b"M4423", b"M4423/7"),
        (b"M4423", b"F12"),
        *((b"POWER=1", b"POWER=" + power) for power in b"0 2 999999999 1x0 1x2 1x5 -1".split()),
        (b"VERSION=2", b"VERSION=1"),
        *((b"=64", size) for size in (b"=31", b"=65")),
        *((b"NUMBER", b"BASE=%d\nNUMBER" % base) for base in (0, 1, 2, 16)),
        (b"PRP PROOF\n", b""),
    ],
)
def test_verify_refuses_a_malformed_proof_before_opening_an_engine(monkeypatch, old, new):
    header = b"PRP PROOF\nVERSION=2\nHASHSIZE=64\nPOWER=1\nNUMBER=M4423\n"
    Path("bad.proof").write_bytes(header.replace(old, new) + b"\1" * 1106)
    monkeypatch.setattr("prp.running.settings.choose_backend", None)
    ran = run_cli("verify", "bad.proof")
    assert ran.status == 2 and "bad.proof" in ran.err


def proof_in_parts(p, power, parts, base, hash_size, number=""):
    """Make a proof as Prime95 does, by the definition: each middle value is really computed."""
    modulus, size = 2**p - 1, (p + 7) // 8
    start, body = pow(base, 2 ** (p % parts), modulus), b""
    for _ in range(parts):
        a, span = start, p // parts
        start = int(gmpy2.powmod(a, 2**span, modulus))
        body += start.to_bytes(size, "little")
        digest = hashlib.sha3_256(body[-size:]).digest()
        for _ in range(power):
            span = (span + 1) // 2
            middle = int(gmpy2.powmod(a, 2**span, modulus))
            body += middle.to_bytes(size, "little")
            digest = hashlib.sha3_256(digest + body[-size:]).digest()
            a = pow(a, int.from_bytes(digest, "little") % 2**hash_size, modulus) * middle % modulus
    lines = ["PRP PROOF", "VERSION=2", f"HASHSIZE={hash_size}"]
    lines.append(f"POWER={power}x{parts}" if parts > 1 else f"POWER={power}")
    lines += [f"BASE={base}"] * (base != 3) + [f"NUMBER=M{p}{number}", ""]
    return "\n".join(lines).encode() + body


def test_the_tests_own_prover_makes_the_published_proof():
    assert hashlib.md5(proof_in_parts(9973, 4, 1, 3, 64)).hexdigest() == MD5_9973


@pytest.mark.parametrize(
    ("p", "number", "status"), [(1279, "", "P"), (1277, "", "C"), (1063, "/1485761479", "P")]
)
@pytest.mark.parametrize(
    ("power", "parts", "base", "hash_size"),
    [(5, 2, 3, 64), (3, 3, 5, 64), (2, 4, 6, 47), (4, 1, 7, 32)],
)
def test_proofs_in_parts_with_other_bases_and_shorter_hashes(
    p, number, status, power, parts, base, hash_size
):
    data = proof_in_parts(p, power, parts, base, hash_size, number)
    Path("p.proof").write_bytes(data)
    ran = run_cli("verify", "p.proof", "--backend", "bigint", "--json")
    expected = {"status": status, "res64": hex64(pow(base, 2**p - 2, 2**p - 1))}
    assert ran.status == 0
    assert ran.outcome.items() >= (expected | {"parts": parts, "base": base}).items()
    for part in range(parts):
        at = len(data) - 9 - part * (power + 1) * ((p + 7) // 8)
        Path("p.proof").write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
        assert run_cli("verify", "p.proof", "--backend", "bigint").status == 1


def test_a_proof_decides_the_cofactor_of_a_new_factor():
    old, new = "1885943", "2043031664890199"
    assert gmpy2.is_prime((2**6883 - 1) // (int(old) * int(new)))
    made = prp.test(6883, BIGINT, factors=[old], proof=4)
    assert made.status == "C"
    for factors in (new, f"{new},{old}"):
        ran = run_cli("verify", made.proof, "--factors", factors, "--backend", "bigint", "--json")
        assert (ran.outcome["status"], ran.outcome["known_factors"]) == ("P", [old, new])
    ran = run_cli("verify", made.proof, "--factors", "7")
    assert ran.status == 2 and "7 is not a factor" in ran.err and len(result_lines()) == 1


@pytest.mark.parametrize("p", [2, 3, 11, 1277, 1279])
@pytest.mark.parametrize("residue_type", [1, 2, 3, 4])
def test_each_residue_type(p, residue_type):
    m = 2**p - 1
    residue = pow(3, {1: m - 1, 2: (m - 1) // 2, 3: m + 1, 4: (m + 1) // 2}[residue_type], m)
    write_work(f"PRPDC=1,2,{p},-1,70,0,3,{residue_type}")
    outcome = run_queue("--proof", 2, "--json").outcome
    (line,) = result_lines()
    assert line["residue-type"] == outcome["residue_type"] == residue_type
    assert line["res64"].lower() == outcome["res64"] == hex64(residue)
    assert int(line["res2048"], 16) == residue
    assert line["status"] == ("P" if gmpy2.is_prime(m) else "C")
    assert p == 2 or proof_holds(outcome["proof"])


def write_cert(p, value, squarings):
    Path(f"M{p}.cert").write_bytes(value.to_bytes((p + 7) // 8, "little"))
    write_work(f"Cert={'AB' * 16},1,2,{p},-1,{squarings}")
    end = int(gmpy2.powmod(value, 2**squarings, 2**p - 1))
    return hashlib.sha3_256(end.to_bytes((p + 7) // 8, "little")).digest()[::-1].hex()


def test_the_published_cert():
    write_cert(9973, 3, 1000)
    assert run_cli("run", "--backend", "cpu").status == 0
    (line,) = result_lines()
    assert line["sha3-hash"] == "9fe66b9074b547b914141436e385bc88c0eeb623a355abc26c88bccfd279b362"
    assert (line["worktype"], line["squarings"], line["aid"]) == ("Cert", 1000, "AB" * 16)
    assert not Path("M9973.cert").exists()


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_a_cert_is_checked_and_resumes(backend):
    expected = write_cert(P, random.Random(2).getrandbits(P - 1), 777)
    assert run_queue("-iters", 333, "--json").outcome["status"] == "stopped"
    with at_iteration(776, rewrite(flip, "_x")):
        outcome = run_cli("run", "--backend", backend, "--json").outcome
    assert (outcome["resumed_from"], outcome["errors"], outcome["sha3_hash"]) == (333, 1, expected)


def test_a_cert_does_not_resume_from_another_start():
    write_cert(P, 5, 777)
    run_queue("-iters", 333)
    expected = write_cert(P, 7, 777)
    assert run_queue("--json").outcome["sha3_hash"] == expected


@pytest.mark.parametrize("content", [None, b"", b"\3" * 555, bytes(556), b"\xff" * 556])
def test_a_cert_without_a_sound_start_waits(content):
    write_work(line := f"Cert=N/A,1,2,{P},-1,10")
    if content is not None:
        Path(f"M{P}.cert").write_bytes(content)
    ran = run_queue()
    assert ran.status == 2 and f"M{P}.cert" in ran.err
    assert f"M{P}.cert" in run_cli("status", "--json").outcome["reason"]
    assert Path("worktodo.txt").read_text() == line + "\n"


def test_a_cert_in_format_1_resumes():
    copy_fixture("cert-1")
    outcome = run_queue("--json").outcome
    assert (outcome["resumed_from"], outcome["sha3_hash"][:16]) == (30, "9fe66b9074b547b9")
