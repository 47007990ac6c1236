"""Work lines, and work files as people save them."""

import random
import subprocess
import sys
from pathlib import Path

import pytest

from prp.modulus import SpecialModulus
from prp.worktypes.cert import Cert
from prp.worktypes.pm1.task import Factoring
from prp.worktypes.primality import LucasTest, PrpTest
from prp.worktypes.table import parse_line
from prp.worktypes.task import WorkLine
from tests.support import (
    AID,
    result_lines,
    run_queue,
    write_work,
)

pytestmark = pytest.mark.quick

M9973 = SpecialModulus(9973)
COFACTOR = PrpTest(SpecialModulus(6883), ("1885943", "2043031664890199"))


@pytest.mark.parametrize("aid", [f"{AID},", f"{AID.lower()},", "N/A,", "n/a , ", "0,", ""])
@pytest.mark.parametrize(
    ("form", "task"),
    [
        ("PRP={}1,2,9973,-1", PrpTest(M9973)),
        ("PRP={}1.0,2,9973,-1,77.5,0", PrpTest(M9973)),
        ("PRPDC={}1,2,9973,-1,77,0.0,3,1", PrpTest(M9973)),
        ("prp = {}1, 2, 9973, -1, 99, 0, 3, 5  # mine", PrpTest(M9973)),
        ("PRP={}9973", PrpTest(M9973)),
        ("PRP={}9973,77,0", PrpTest(M9973)),
        ("PRP={}FFT2=1K,1,2,9973,-1", PrpTest(M9973)),
        ('PRP={}1,2,6883,-1,"1885943,2043031664890199"', COFACTOR),
        ('PRP={}1,2,6883,-1,99,0,"1885943, 2043031664890199"', COFACTOR),
        ('PRPDC={}1,2,6883,-1,99,0,3,5,"1885943,2043031664890199"', COFACTOR),
        ("Test={}9973", LucasTest(M9973)),
        ("TEST={}9973,74", LucasTest(M9973)),
        ("DoubleCheck={}9973,74,1", LucasTest(M9973)),
        ("AdvancedTest={}9973", LucasTest(M9973)),
        ("Pfactor={}1,2,9973,-1,70.5,1.3", Factoring(M9973, bits=70.5, tests_saved=1.3)),
        ("PFactor={}9973", Factoring(M9973, tests_saved=1.3)),
        ("Pfactor={}9973,70,1", Factoring(M9973, bits=70, tests_saved=1)),
        ("B2=900;Pfactor={}1,2,9973,-1,70,2", Factoring(M9973, b2=900, bits=70, tests_saved=2)),
        ("Pminus1={}1,2,9973,-1,100,0", Factoring(M9973, b1=100, tests_saved=1.3)),
        ("Pminus1={}1,2,9973,-1,100,1", Factoring(M9973, b1=100, b2=100)),
        ("b1 = 100, b2 = 0; Pfactor={}9973", Factoring(M9973, b1=100, tests_saved=1.3)),
        ("Test={}9973 // my note, of 1/2", LucasTest(M9973)),
        ("Test={}9973,74,1; my note", LucasTest(M9973)),
        ('PRP={}1,2,6883,-1,"1885943,2043031664890199" ;"a" note', COFACTOR),
        ("\u200bPRP={}1,2,68\u200b83,\xa0-1,\u201c1885943,2043031664890199\u201d", COFACTOR),
        (
            'PMinus1={}1,2,9973,-1,100,900,70,500,"299191"',
            Factoring(M9973, ("299191",), b1=100, b2=900, b2_start=500, bits=70),
        ),
        ("Cert={}1,2,9973,-1,624", Cert(M9973, squarings=624)),
        ("CERT={}1,2,9973,-1,624", Cert(M9973, squarings=624)),
    ],
)
def test_line_forms(form, task, aid):
    line = parse_line(form.format(aid))
    assert (line.task, line.aid) == (task, AID if len(aid) > 32 else None)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("ECM2=N/A,1,2,9973,-1,50000,0,10", "kind ECM2"),
        ("ECM2=1,2,9973,-1,50000,5000000,10", "kind ECM2"),
        ("Pplus1=1,2,9973,-1,50000,5000000,1", "kind Pplus1"),
        ("PRP=1234,2,9973,1", "not a Mersenne"),
        ("PRP=1,3,9973,-1", "not a Mersenne"),
        ("PRP=1,2,9973,3", "not a Mersenne"),
        ("PRP=1,2,9975,-1", "divisible by 3"),
        ("PRP=1,2,9973.5,-1", "whole number"),
        ("PRP=1,2,4294967311,-1", "out of range"),
        ("PRP=1,2,9973,-1,77,0,5,1", "base 5"),
        ("PRP=1,2,9973,-1,77,0,3,6", "no residue type 6"),
        ('PRP=1,2,9973,-1,77,0,3,2,"299191"', "residue type"),
        ('PRP=1,2,9973,-1,"299191,7"', "7 is not a factor"),
        ('PRP=1,2,9973,-1,"299191,299191"', "repeats"),
        ('PRP=1,2,9973,-1,"299191', "not a work line"),
        ('Test=9973,"299191"', "known factors"),
        ("PRP=1,2", "2 fields"),
        ("PRP=", "neither"),
        (f"PRP={AID[1:]},1,2,9973,-1", "assignment ID"),
        ("Test=1,2,9973,-1", "4 fields"),
        ("Cert=1,2,9973,-1,0", "0 squarings"),
        ("Pminus1=1,2,9973,-1,1,900", "B1 1 is out of range"),
        ("B1=0;PRP=9973", "B1 0 is out of range"),
        ("B1=100;Cert=1,2,9973,-1,5", "cannot have bounds"),
        ("PRP=1,2,9973,-1,70,-1", "tests saved"),
        ("9973", "not a work line"),
        ("PRP=9973;70;2", "neither a number"),
        ("> PRP=9973", "starts with '> '"),
        ('"Test=9973"', """starts with '"'"""),
        ("[code]B1=100;PRP=9973[/code]", "starts with '[code]'"),
        ("\0\0\0PRP=9973", r"starts with '\x00\x00\x00'"),
        ("PRP=" + " " * 9900 + '"', "not a work line"),
        ("PRP=" + "1" * 20_000, "limit of 10000"),
    ],
)
def test_lines_that_cannot_run(text, reason):
    assert reason in parse_line(text).reason


@pytest.mark.parametrize(
    "text", ["", "# PRP=7", ";PRP=7", "//PRP=7", "[Worker #1]", "=== mine ==="]
)
def test_comments(text):
    assert parse_line(text) is None


def test_pasted_lines_run_or_are_explained():
    lines = ["\u200bPRP=1\u200b27", "> PRP=7", "Test=2281 // my note"]
    Path("worktodo.txt").write_text("\n".join(lines), "utf-8")
    ran = run_queue()
    assert ran.status == 2 and "It starts with '> '" in ran.err
    assert [(line["exponent"], line["status"]) for line in result_lines()] == [
        (127, "P"),
        (2281, "P"),
    ]
    assert Path("worktodo.txt").read_text() == "> PRP=7\n"


def test_long_runs_of_blanks_do_not_stall_the_parser():
    """If the time were quadratic, these lines would take the watchdog's minute many times over."""
    starts = ["PRP=", "PRP=0,", "B1=5", "B1=5,B2=6;", "PRP=1,", "PRP", ">PRP", "PRP=FFT2"]
    write_work(*(f'{start}{" " * (9900 - n)}"' for start in starts for n in range(100)))
    ran = subprocess.run([sys.executable, "-m", "prp", "run"], capture_output=True, timeout=60)
    assert ran.returncode == 2 and b"700 lines in worktodo.txt cannot run" in ran.stderr


@pytest.mark.parametrize(
    ("text", "task", "then"),
    [
        (
            "B1=8310000,B2=249300000;PRP=0,1,2,957156667,-1,86,2",
            Factoring(SpecialModulus(957156667), b1=8310000, b2=249300000, bits=86, tests_saved=2),
            "PRP=0,1,2,957156667,-1,86,0",
        ),
        (
            f'prp = {AID},1,2,9973,-1,70,1.3,3,5,"299191" # x',
            Factoring(M9973, ("299191",), bits=70, tests_saved=1.3),
            f'prp = {AID},1,2,9973,-1,70,0,3,5,"299191" # x',
        ),
        ("PRP=9973,70,2", Factoring(M9973, bits=70, tests_saved=2), "PRP=9973,70,0"),
        ("B1=100;PRP=9973", Factoring(M9973, b1=100, tests_saved=1), "PRP=9973"),
        ("Test=9973,70,0", Factoring(M9973, bits=70, tests_saved=1.3), "Test=9973,70,1"),
        (
            "DoubleCheck=9973,70,0",
            Factoring(M9973, bits=70, tests_saved=1),
            "DoubleCheck=9973,70,1",
        ),
    ],
)
def test_lines_that_owe_factoring(text, task, then):
    line = parse_line(text)
    assert (line.task, line.then.text, line.then) == (task, then, parse_line(then))


def test_a_mangled_line_never_raises_or_names_a_number_that_it_does_not_hold():
    rng, sound = random.Random(1), f'PRP={AID},FFT2=1K,1,2,9973,-1,77,0,3,5,"299191"'
    pm1 = "B1=5,B2=9;Pminus1=1,2,9973,-1,100,900,70,500"
    for _ in range(5000):
        text = list(rng.choice([sound, "Test=9973,74,1", "Cert=1,2,9973,-1,624", pm1]))
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(text))
            text[at : at + rng.randrange(3)] = rng.choice(['"', "", *",.-+=09eKx;\0\u0663\udc80"])
        line = parse_line("".join(text))
        assert not isinstance(line, WorkLine) or str(line.task.modulus.exponent) in "".join(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("endings", [["\n"], ["\r\n"], ["\r\n", "\n", "\r"]])
@pytest.mark.parametrize("last", ["test=13", "; the end"])
def test_only_the_finished_lines_leave_the_file(encoding, endings, last):
    lines = ["[Worker #1]", "PRP=11", "# café", "", "  prp = 1,2,7,-1 ", "[Worker #2]"]
    lines = [line + endings[i % len(endings)] for i, line in enumerate(lines)]
    lines.append(last)  # with no ending
    Path("worktodo.txt").write_bytes("".join(lines).encode(encoding))
    assert run_queue().status == 0
    assert [line["exponent"] for line in result_lines()] == (
        [11, 7, 13] if "=" in last else [11, 7]
    )
    kept = "".join(line for line in lines if "=" not in line)
    assert Path("worktodo.txt").read_bytes() == kept.encode(encoding)


def test_additions_join_their_sections_and_not_the_last_line():
    Path("worktodo.txt").write_bytes(b"[Worker #1]\r\nFactor=1\r\n[Worker #2]\r\nFactor=2")
    write_work("[Worker #2]", "Factor=3", "[Worker #1]", "Factor=4", "PRP=7", name="worktodo.add")
    assert run_queue().status == 2 and result_lines()[0]["exponent"] == 7
    lines = "[Worker #1],Factor=1,Factor=4,[Worker #2],Factor=2,Factor=3,"
    assert Path("worktodo.txt").read_bytes() == lines.replace(",", "\r\n").encode()
    assert not Path("worktodo.add").exists()


@pytest.mark.posix_only(reason="Windows has no permission bits, and links need a privilege")
def test_an_edit_keeps_a_link_and_the_permissions():
    write_work("PRP=7", "# kept", name="real.txt")
    Path("real.txt").chmod(0o660)
    Path("worktodo.txt").symlink_to("real.txt")
    run_queue()
    assert (
        Path("real.txt").read_text() == "# kept\n"
        and Path("real.txt").stat().st_mode & 0o777 == 0o660
    )


def test_big_endian_utf_16_is_read_and_kept():
    Path("worktodo.txt").write_bytes("\ufeffPRP=7\r\n# café".encode("utf-16-be"))
    assert run_queue().status == 0 and result_lines()[0]["exponent"] == 7
    assert Path("worktodo.txt").read_bytes() == "\ufeff# café".encode("utf-16-be")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"#" * (8 * 2**20 + 1), "over the limit"),
        (b"\xff\xfeP\0R", "cut short"),
        ("PRP=7\n".encode("utf-16-le"), "without a byte-order mark"),
        ("PRP=7\n".encode("utf-16-be"), "without a byte-order mark"),
    ],
    ids=["huge", "cut", "unmarked-le", "unmarked-be"],
)
def test_a_file_that_cannot_be_read_is_refused_whole(content, cause):
    Path("worktodo.txt").write_bytes(content)
    ran = run_queue()
    assert ran.status == 2 and "worktodo.txt" in ran.err and cause in ran.err
    assert Path("worktodo.txt").read_bytes() == content
