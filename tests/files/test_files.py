"""Checkpoints, the lock, the log and the result line, on a disk that lets them down."""

import hashlib
import itertools
import logging
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import prp
from prp.files import logfile
from prp.files.taskfolder import TaskFolder
from prp.modulus import SpecialModulus
from tests.support import (
    BIGINT,
    COMPOSITE,
    PRIME,
    FullDisk,
    checkpoints,
    copy_fixture,
    final_res64,
    result_lines,
    run_cli,
)

pytestmark = pytest.mark.quick

P = COMPOSITE


@pytest.mark.parametrize("ll", [False, True])
def test_a_work_folder_in_format_1_resumes(ll):
    copy_fixture("format-1")
    flags = ["--ll"] if ll else []
    ran = run_cli("test", 9973, "--backend", "cpu", "--json", *flags)
    # From the GIMPS test vectors, computed with GMP.
    assert ran.outcome["res64"] == ("18157db4bc99e72a" if ll else "36ea61ae9ebcde07")
    assert (ran.outcome["resumed_from"], ran.outcome["errors"]) == (5000, 0 if ll else 2)
    assert ran.outcome["length"] == (480 if ll else 512) and "WARNING" not in ran.err


def another_tests(data):
    prp.test(PRIME, BIGINT, iters=100, folder="other")
    return next(Path("other").glob("checkpoints/*/*.checked")).read_bytes()


def resealed(old, new):
    def change(data):
        body = data[:-32].replace(old, new, 1)
        return body + hashlib.sha256(body).digest()

    return change


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-1],
        lambda data: data[:300],
        lambda data: data + b"\n",
        lambda data: bytes(len(data)),
        lambda data: data[:500] + bytes([data[500] ^ 4]) + data[501:],
        lambda data: data.replace(b'"iteration": 2', b'"iteration": 3'),
        resealed(b'"block": 20', b'"block": 0'),
        resealed(b'"iteration": 2', b'"iteration": 3'),
        resealed(b'"kind"', b'"kin'),
        another_tests,
    ],
)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(damage):
    prp.test(P, BIGINT, iters=2000)
    *_, older, newest = checkpoints()
    newest.write_bytes(damage(newest.read_bytes()))
    ran = run_cli("test", P, "--backend", "bigint", "--iters", 2100, "--json")
    assert ran.outcome["resumed_from"] == int(older.stem)
    assert f"{newest} is damaged" in ran.err and checkpoints("*.damaged")
    assert prp.test(P, BIGINT).res64 == final_res64(P)


def test_a_newer_format_is_left_alone():
    prp.test(P, BIGINT, iters=100)
    newest = checkpoints()[-1]
    newest.write_bytes(resealed(b"checkpoint 3", b"checkpoint 4")(newest.read_bytes()))
    ran = run_cli("test", P)
    assert ran.status == 4 and "newer prp" in ran.err and newest.exists()


def test_old_checkpoints_do_not_pile_up():
    prp.test(P, BIGINT, iters=4000)
    assert len(checkpoints("*checked")) == 3
    prp.test(P, BIGINT)
    assert not checkpoints("*")


def test_a_full_disk_at_each_step_destroys_nothing():
    prp.test(P, BIGINT, iters=3600, folder="start")
    earlier = '{"status":"C","exponent":11}\n'
    Path("start/results.txt").write_text(earlier)
    failing = set()
    for nth in itertools.count():
        folder = shutil.copytree("start", f"full-{nth}")
        with FullDisk(nth) as disk:
            ran = run_cli("test", P, "--backend", "bigint", "--dir", folder)
        if not disk.failed:
            break
        failing.add(disk.failed[0])
        assert ran.status in (0, 4) and not list(Path(folder).glob("**/*.tmp"))
        if ran.status == 4:
            assert re.search(rf"prp: Cannot (write|rename) {folder}\S+: No space left", ran.err)
            assert Path(folder, "results.txt").read_text().startswith(earlier)
            assert prp.test(P, BIGINT, folder=folder).resumed_from >= 3600
        assert [line.get("res64") for line in result_lines(folder)] == [
            None,
            final_res64(P).upper(),
        ]
    assert failing == {"write", "fsync", "rename"}


def test_compiled_code_cut_short_is_compiled_again():
    script = (
        "from prp.modulus import SpecialModulus; from prp.transform.digits import Plan, to_digits\n"
        "print(to_digits(5, Plan(SpecialModulus(4423), 256))[0])"
    )

    def run():
        settings = os.environ | {"PRP_CACHE_DIR": "cache"}
        assert subprocess.check_output([sys.executable, "-c", script], env=settings).strip() == b"5"

    run()
    for pattern in ("*.nbi", "*.nbc"):
        (cached,) = Path("cache").rglob(pattern)
        cached.write_bytes(cached.read_bytes()[:20])
        run()
        assert cached.stat().st_size > 20


def test_a_result_does_not_join_a_line_that_lacks_its_end():
    Path("results.txt").write_text('{"exponent":11}')
    prp.test(13)
    assert [line["exponent"] for line in result_lines()] == [11, 13]


def test_the_result_line_has_what_submission_needs():
    prp.test(P, prp.Options(backend="cpu"))
    (line,) = result_lines()
    assert line["program"]["name"] == "prp" and line["program"]["version"] == prp.__version__
    assert (line["fft-length"], line["shift-count"], line["errors"]) == (256, 0, {"gerbicz": 0})
    assert line["res2048"].endswith(line["res64"])
    assert re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", line["timestamp"])


def test_one_test_has_one_process_but_others_may_share_the_folder():
    with TaskFolder(Path(), "prp", SpecialModulus(P)).locked():
        ran = run_cli("test", P)
        assert ran.status == 4 and "Another process" in ran.err
        assert prp.test(61).status == "P"


def test_a_folder_that_cannot_be_made():
    Path("file").touch()
    ran = run_cli("test", 61, "--dir", "file/below")
    assert ran.status == 4 and "file" in ran.err.splitlines()[-1]


def test_the_log_is_dated_prompt_and_bounded(monkeypatch):
    log, sizes = Path("prp.log"), []
    prp.test(P, BIGINT, iters=2000, on_progress=lambda now: sizes.append(log.stat().st_size))
    assert len(set(sizes)) > 3
    assert all(
        re.match(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d \S", x) for x in log.read_text().splitlines()
    )
    monkeypatch.setattr(logfile, "MAX_BYTES", 1000)
    for _ in range(3):
        prp.test(P, BIGINT)
    logs = list(Path().glob("prp.log*"))
    assert len(logs) <= 2 and all(path.stat().st_size < 1200 for path in logs)


def test_a_log_that_another_process_has_rotated_is_begun_anew():
    script = (
        "import logging, pathlib; from prp.files import logfile; logfile.MAX_BYTES = 50\n"
        "with logfile.logging_to(pathlib.Path()): logging.getLogger('prp').info('the second')"
    )
    with logfile.logging_to(Path()):
        logging.getLogger("prp").info("the first")
        subprocess.run([sys.executable, "-c", script], check=True)
        logging.getLogger("prp").info("the third")
    assert re.findall(r"the (\w+)", Path("prp.log.1").read_text()) == ["first"]
    assert re.findall(r"the (\w+)", Path("prp.log").read_text()) == ["second", "third"]


def test_a_log_that_cannot_be_written_gets_one_warning():
    Path("prp.log").mkdir()
    ran = run_cli("test", 61)
    assert ran.status == 0 and ran.err.count("Cannot write prp.log") == 1
    assert result_lines()[0]["status"] == "P"
