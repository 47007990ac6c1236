"""Stage 1 of P-1 that comes from Prime95 or GMP-ECM, or goes to GMP-ECM."""

import math
import random
import shutil
import subprocess
from pathlib import Path

import pytest

import prp
from prp.algorithms.pm1.stage1 import Stage1
from tests.savefiles import ecm_line, prime95_pm1, put
from tests.support import (
    BIGINT,
    at_iteration,
    flip,
    hex64,
    result_lines,
    rewrite,
    run_cli,
    run_queue,
    write_work,
)

pytestmark = pytest.mark.quick

P, B1, NAME = 1279, 1000, "m0001279"  # M1279 is prime
M = 2**P - 1


def exponent(b1, p=P):
    return 2 * p * math.lcm(*range(1, b1 + 1))


def midway(bits, b1=B1):
    """Give Prime95's savefile after so many bits, of which it does not count the first."""
    first_bits = exponent(b1) >> exponent(b1).bit_length() - bits
    return prime95_pm1(P, 0, b1, pow(3, first_bits, M), position=bits - 1)


def stage_1(b1=B1):
    ran = run_cli("factor", P, "--b1", b1, "--b2", b1, "--backend", "bigint", "--json")
    assert run_cli("export", P, "--format", "gmp-ecm").status == 0
    assert f"X={pow(3, exponent(b1), M):#x};" in Path(f"M{P}.save").read_text()
    return ran


@pytest.mark.parametrize("bits", [1, 499, 500, 777, exponent(B1).bit_length() - 1])
def test_it_goes_on_from_the_middle_of_prime95s_stage_1(bits):
    put(NAME, midway(bits))
    outcome = stage_1().outcome
    assert (outcome["resumed_from"], outcome["unvouched"], outcome["errors"]) == (bits, bits, 0)
    assert result_lines()[0]["unvouched-iterations"] == bits


@pytest.mark.parametrize("step", [780, 999, 1000, 1400])
def test_a_fault_after_the_takeover_is_caught(step):
    put(NAME, midway(777))
    with at_iteration(step, rewrite(flip, "_x"), kinds=[Stage1]):
        assert stage_1().outcome["errors"] == 1


def test_a_larger_b1_finishes_prime95s_first_and_keeps_the_mark():
    put(NAME, midway(1400))
    assert stage_1(1100).outcome["unvouched"] == 1400
    Path(NAME).unlink()
    assert "NOTHING VOUCHES for the 1400" in prp.factor(P, BIGINT, b1=1200, b2=1300).final_line()


@pytest.mark.parametrize(
    ("phase", "version"),
    [(1, 8), (2, 8), ("pairing", 8), ("polynomial", 7), ("polynomial", 8), (4, 8), (5, 8)],
)
def test_a_finished_stage_1_of_prime95_leads_to_the_factor(phase, version):
    """800633263 needs B1 = 100 and the prime 101. Phase 1 is on its way from B1 = 10 to 100."""
    h = pow(3, exponent(100, 9239), 2**9239 - 1)
    b1, second_bound = (10, 100) if phase == 1 else (100, 5000)
    put("m0009239", prime95_pm1(9239, phase, b1, h, 101, second_bound, version))
    write_work("Pminus1=1,2,9239,-1,100,101")
    with at_iteration(1, None, kinds=[Stage1]):
        assert "Took over stage 1 with B1 = 100 from" in run_queue().err
    (line,) = result_lines()
    assert line["factors"] == ["800633263"] and "unvouched-iterations" not in line


def test_a_damaged_savefile_gives_way_to_its_backup():
    data = midway(900)
    put(NAME, data[:-1] + bytes([data[-1] ^ 1]))
    put(f"{NAME}.bu", midway(600))
    ran = stage_1()
    assert "its checksum is wrong" in ran.err and ran.outcome["resumed_from"] == 600


def test_no_damage_to_a_savefile_goes_unnoticed():
    rng, data = random.Random(1), prime95_pm1(P, "pairing", 100, 3**700)
    for _ in range(40):
        at = rng.randrange(48, len(data))
        flipped = data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :]
        put(NAME, rng.choice([data[:at], flipped]))
        ran = run_cli("import", NAME)
        assert ran.status == 2 and "is damaged" in ran.err


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (prime95_pm1(P, 5, 100, 7, version=6), "has version 6"),
        (prime95_pm1(P, 0, 10**9, 7, position=5), "until it has passed the prime 250000000"),
        (prime95_pm1(P, 0, 100, 7, position=500), "cannot hold a stage 1 with B1 = 100"),
        (prime95_pm1(P, 5, 100, M), "cannot hold a stage 1"),
        (prime95_pm1(P, 5, 10**13, 7), "from which prp cannot go on"),
        (ecm_line(f"2^{P}-1", M, 100).replace("B1=100", "B1=900").encode(), "checksum is wrong"),
        (ecm_line(f"2^{P}-1", M, 100).replace("P-1", "ECM").encode(), "is not from P-1"),
        (ecm_line(f"2^{P}-1", M, 100).replace("X=0x", "X=0y").encode(), "needs B1, N, X"),
        (ecm_line(f"(2^{P}-1)/7", M // 7, 100).encode(), "is not for 2^n - 1"),
        (ecm_line(10**50 + 151, 10**50 + 151, 100).encode(), "is not for 2^n - 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_used_gets_one_line(data, complaint):
    put("file", data)
    ran = run_cli("import", "file")
    assert ran.status == 2 and complaint in ran.err and len(ran.err.splitlines()) == 1


def test_each_line_of_gmp_ecm_leads_to_its_factor():
    """Its exponent lacks 2p, and its residues are those of the cofactors."""
    wagstaff = (2**1163 + 1) // 3
    lines = ecm_line("2^9239-1", 2**9239 - 1, 100) + ecm_line(wagstaff, wagstaff, 5)
    Path("file").write_text(lines, newline="\r\n")
    advice = run_cli("import", "file").out
    assert "prp factor M9239 --b1 100`" in advice and '"2^1163+1" --b1 5 --factors 3`' in advice
    with at_iteration(1, None, kinds=[Stage1]):
        assert prp.factor(9239, BIGINT, b1=100, b2=101).factors == ["800633263"]
        assert prp.factor("W1163", BIGINT, b1=5, b2=5099).factors == ["59301371"]


def test_a_factor_that_gmp_ecm_had_divided_out_is_not_lost():
    Path("file").write_text(ecm_line("(2^1063-1)/1485761479", (2**1063 - 1) // 1485761479, 50))
    run_cli("import", "file")
    assert prp.factor(1063, BIGINT, b1=50, b2=50).factors == ["1485761479"]


def test_prps_own_work_is_not_replaced():
    stage_1()
    Path("file").write_text(ecm_line(f"2^{P}-1", M, B1))
    assert "has got as far" in run_cli("import", "file").err
    assert stage_1().outcome["unvouched"] == 0


def test_an_export_has_the_largest_finished_stage_1():
    assert "no finished stage 1" in run_cli("export", P, "--format", "gmp-ecm").err
    stage_1(100)
    stage_1(120)
    run_cli("factor", P, "--b1", 5000, "--stop-after", 100, "--backend", "bigint")
    moved = run_cli("export", P, "--format", "gmp-ecm", "--to", "ecm", "--json").outcome
    h = pow(3, exponent(120), M)
    assert (moved["b1"], moved["res64"]) == (120, hex64(h))
    assert (
        Path(moved["file"])
        .read_text()
        .startswith(
            f"METHOD=P-1; B1=120; N=2^{P}-1; X={h:#x}; CHECKSUM={120 * M * h % 4294967291};"
        )
    )


@pytest.mark.sweep
@pytest.mark.skipif(not shutil.which("ecm"), reason="this needs GMP-ECM")
def test_both_ways_with_the_real_gmp_ecm():
    def ecm(*arguments, **given):
        command = ["ecm", "-pm1", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=False, **given).stdout

    assert not prp.factor(10223, BIGINT, b1=17, b2=17).factors
    run_cli("export", 10223, "--format", "gmp-ecm")
    assert "Factor found in step 2: 1846703167" in ecm("-resume", "M10223.save", 17, 23)
    ecm("-save", "file", 49, 0, input="2^26479-1")
    run_cli("import", "file")
    with at_iteration(1, None, kinds=[Stage1]):
        assert prp.factor(26479, BIGINT, b1=49, b2=59).factors == ["5511656809"]
