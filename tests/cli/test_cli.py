"""Commands, their output and their exit statuses."""

import re
import sys
from pathlib import Path
from unittest import mock

import pytest

import prp
from prp.cli import display
from prp.diagnostics import selftest
from tests.support import COMPOSITE, hex64, prp_residue, run_cli

pytestmark = pytest.mark.quick

P = COMPOSITE


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("test -1", "negative"),
        ("test -- -1", "from 2 to 1200000000"),
        ("test 0", "out of range"),
        ("test 1", "out of range"),
        ("test 4294967311", "4294967311 is out of range"),
        ("test 1200000041", "out of range"),
        ("test " + "9" * 5000, "not an exponent"),
        ("test 62000001", "divisible by 3"),
        ("test 9941.0", "not an exponent"),
        ("test 1e6", "not an exponent"),
        ("test abc", "not an exponent"),
        ("test", "Missing argument"),
        ("test 9941 9973", "extra argument"),
        ("test 136279841 --length 4M", "Use --length 7.5M"),
        ("test 136279841 --length 7M --ll", "Use --length 7.5M"),
        ("test 9941 --length 1M", "at least 3"),
        ("test 9941 --length 1000", "or 15 times a power of two"),
        ("test 9941 --length big", "not a length"),
        ("test 9941 --device 99", "prp devices"),
        ("test 61 --device 99", "prp devices"),
        ("test 9941 --device 0 --backend cpu", "Omit one"),
        ("test 9941 --backend cuda", "Choose from auto, cpu, gpu, bigint"),
        ("test 9941 --ring m127", "Choose from"),
        ("test 9941 --threads 0", "--threads"),
        ("test 9941 --iters -5", "--iters"),
        ("test 9941 --iters many", "--iters"),
        ("test 9941 --ll --shift 9941", "0 to 9940"),
        ("test 9941 --cross-check --backend cpu", "--backend gpu"),
        ("test 9941 --fast", "No such option"),
        ("check 9942", "even"),
        ("check 61", "too small"),
        ("check 9941 --iters 0", "--iters"),
        ("bench 9941 10", "even"),
        ("bench 9941 --plot speeds.txt", ".png"),
        ("bench 9941 --plot nowhere/speeds.png", "folder"),
        ("tune 9941 --backend bigint", "nothing to tune"),
        ("tset 9941", "No such command"),
    ],
    ids=lambda value: value[:40],
)
def test_bad_input_gets_one_line_and_touches_nothing(command, words):
    ran = run_cli(*command.split())
    assert (ran.status, ran.out, ran.err.count("\n")) == (2, "", 1)
    assert words in ran.err
    assert not list(Path().iterdir())


def test_the_outcome_of_a_test():
    ran = run_cli("test", "M9941", "--backend", "cpu", "--json", "--dir", "new/folder")
    expected = {"exponent": 9941, "status": "P", "iterations": 9941, "res64": "0000000000000001"}
    expected |= {"resumed_from": 0, "backend": "cpu", "ring": "fp64", "length": 480}
    assert ran.status == 0 and ran.outcome.items() >= expected.items()
    assert Path("new/folder/results.txt").exists()


def test_a_tiny_exponent_says_that_big_integers_ran():
    ran = run_cli("test", 61, "--backend", "cpu")
    assert "big integers" in ran.err and "probable prime" in ran.out and "bigint" in ran.out


def test_progress_is_dated_lines_off_a_terminal(monkeypatch):
    monkeypatch.setattr(display, "_FIRST_LINE_SECONDS", 0)
    err = run_cli("test", P).err
    assert all(re.match(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d ", line) for line in err.splitlines())
    assert re.search(r"ms/iter, .* left, ends \d{4}-", err) and "\x1b" not in err


def test_progress_is_a_bar_on_a_terminal(monkeypatch, capsys):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    with display.showing_progress() as shown:
        shown.on_progress(prp.Progress(136279841, 34069960, 136279841, 10.0))
    assert re.search(
        r"M136279841.*25\.00%.*10\.000 ms/iter, 11\.8 days left", capsys.readouterr().err
    )


@pytest.mark.parametrize("backend", ["bigint", "cpu", "gpu"])
@pytest.mark.parametrize("iterations", [1, 100])
def test_bench_squares_exactly_as_often_as_asked(backend, iterations):
    found = run_cli("bench", P, "--backend", backend, "--iters", iterations, "--json").outcome
    assert (found["iterations"], found["res64"]) == (iterations, hex64(prp_residue(P, iterations)))
    assert found["backend"] == backend and found["ms_per_iter"] > 0 and found["device"]
    assert (0 < found["max_roundoff"] < 0.4) == (backend != "bigint")
    assert not list(Path().iterdir())


def test_bench_takes_a_composite_exponent_as_it_is():
    result = prp.bench(9945, prp.Options(backend="cpu"), iters=50)
    assert (result.exponent, result.res64) == (9945, hex64(prp_residue(9945, 50)))


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_bench_profiles_each_kernel(backend):
    found = run_cli("bench", P, "--backend", backend, "--iters", 20, "--profile", "--json").outcome
    parts = {part["name"]: part for part in found["profile"]}
    assert {"carry", "square", "copy"} <= parts.keys()
    assert parts["square"]["bytes"] == 2 * 8 * 256 and parts["copy"]["share_of_copy"] == 1


def test_bench_plots():
    assert (
        run_cli("bench", P, 9941, "--backend", "cpu", "--iters", 20, "--plot", "a.png").status == 0
    )
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")


def test_dump_writes_source_log_and_binary():
    run_cli("bench", P, "--backend", "gpu", "--iters", 2, "--dump", "dump")
    files = {path.suffix: path.read_bytes() for path in Path("dump").iterdir()}
    assert files.keys() == {".cl", ".log", ".bin"} and b"#define HEIGHT" in files[".cl"]


def test_dump_covers_trial_factoring():
    run_cli("trial", 136279841, "--from", 50, "--to", 51, "--backend", "gpu", "--dump", "dump")
    files = {path.suffix: path.read_bytes() for path in Path("dump").iterdir()}
    assert files.keys() == {".cl", ".log", ".bin"} and b"#define LIMBS" in files[".cl"]


def test_selftest_passes_and_can_fail():
    ran = run_cli("selftest", "--backend", "cpu", "--json")
    assert ran.status == 0 and [row["passed"] for row in ran.outcomes] == [True] * 5
    with mock.patch.object(selftest, "KNOWN_ANSWERS", [("prp", P, 50, "0" * 16)]):
        ran = run_cli("selftest", "--backend", "gpu")
    assert ran.status == 1 and f"FAILED: {hex64(prp_residue(P, 50))}" in ran.out


def test_devices(device):
    first = run_cli("devices", "--json").outcomes[device.index]
    assert (first["name"], first["rings"]) == (
        device.name,
        ["fp64", "fp32", "m31", "m61", "m31m61", "fp32m61", "fp32m31m61"],
    )


def test_help():
    for command in ((), ("--help",), ("test", "-h")):
        ran = run_cli(*command)
        assert ran.status == 0 and "Usage: prp" in ran.out


def test_the_api_refuses_what_the_command_line_does():
    for p in (9941.0, "9941.0", 9945, -7, 10**5000):
        with pytest.raises(prp.InputError):
            prp.test(p)
    assert all(hasattr(prp, name) for name in prp.__all__)
