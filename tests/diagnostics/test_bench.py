"""`prp bench`: its comparisons, and hardware that lets it down."""

import itertools
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest

import prp
from prp.cpu.engine import CpuEngine
from prp.diagnostics import throughput
from prp.errors import DeviceError
from prp.gpu.family import GpuFamily
from prp.modulus import SpecialModulus
from tests.support import COMPOSITE, flip, hex64, pretending, prp_residue, run_cli


@pytest.mark.parametrize("spoiled", [1, 1500, 2500, 2501, 5000])
def test_a_wrong_squaring_is_reported_instead_of_a_result(spoiled):
    square, wanted = CpuEngine.square, prp_residue(COMPOSITE, spoiled)
    once = itertools.chain([True], itertools.repeat(False))

    def spoiling(engine, x, count=1, covered=False, **addend):
        if addend:
            return square(engine, x, count, **addend)
        for _ in range(count):
            square(engine, x)
            if engine.read(x) == wanted and next(once):
                x.array[...] = engine.load(flip(wanted)).array

    with (
        mock.patch.object(CpuEngine, "square", spoiling),
        mock.patch("prp.diagnostics.startup.seconds_per_iteration", return_value=1e-5),
    ):
        ran = run_cli("bench", COMPOSITE, "--backend", "cpu", "--iters", 5000)
    assert (ran.status, ran.out) == (3, "") and "Gerbicz" in ran.err


def test_the_profile_is_the_cpus_after_a_fall_back(device):
    with (
        pretending(replace(device, is_gpu=True)),
        mock.patch.object(GpuFamily, "open_default", side_effect=DeviceError("No driver.")),
    ):
        ran = run_cli("bench", COMPOSITE, "--ring", "fp64", "--iters", 30, "--profile", "--json")
    assert (ran.outcome["backend"], ran.outcome["res64"]) == (
        "cpu",
        hex64(prp_residue(COMPOSITE, 30)),
    )
    assert "carry" in [part["name"] for part in ran.outcome["profile"]]


def test_lists_give_a_table_and_a_curve_for_each_setting():
    lists = "--ring", "fp64,m61", "--threads", "1, 2", "--iters", 30
    ran = run_cli("bench", COMPOSITE, 9973, *lists, "--plot", "curves.svg")
    title, *table = ran.out.split("\n\n", 1)[1].split("\n")
    assert title.startswith(f"prp {prp.__version__} on ") and "unknown" not in title
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table[3:-1]]
    assert [(row[0], row[1], row[3]) for row in rows] == list(
        itertools.product([str(COMPOSITE), "9973"], ["fp64", "m61"], "12")
    )
    assert "ring m61, threads 2" in Path("curves.svg").read_text()
    outcomes = run_cli("bench", COMPOSITE, *lists, "--json").outcomes
    assert [one["res64"] for one in outcomes] == [hex64(prp_residue(COMPOSITE, 30))] * 4


def test_a_comparison_leaves_out_what_does_not_fit():
    flags = "--backend", "cpu", "--iters", 30, "--json", "--length"
    ran = run_cli("bench", 9973, *flags, "256,512")
    assert ran.outcome["length"] == 512 and "Leaving out" in ran.err
    assert run_cli("bench", 9973, *flags, "256,288").status == 2


@pytest.mark.parametrize(
    "flags",
    [
        *(["--threads", text] for text in ("1,", "1,two", "0,1", "")),
        *(["--ring", "fp64,fp65"], ["--length", "4M,four"], ["--throughput", "--threads", "1,2"]),
        *(["--throughput", "--backend", "gpu"], ["--throughput", "--iters", 5]),
    ],
    ids=str,
)
def test_bad_lists_are_refused_before_any_work(flags):
    ran = run_cli("bench", COMPOSITE, *flags)
    assert (ran.status, ran.out) == (2, "") and "Traceback" not in ran.err


@pytest.fixture
def four_cores(private_cache, monkeypatch):
    monkeypatch.setattr(throughput, "usable_cores", lambda: 4)
    monkeypatch.setattr(throughput, "_SECONDS", 1e-3)


def test_throughput_names_the_best_split_and_remembers_it(four_cores):
    def seconds(engine, x, count):
        engine.square(x, count)
        return count * {4: 1.0, 2: 1.5, 1: 2.99}[engine.threads] * 1e-3

    with mock.patch("prp.diagnostics.startup.time_squarings", seconds):
        splits = run_cli("bench", COMPOSITE, "--throughput", "--json").outcomes
    found = [
        (one["workers"], one["threads"], round(one["iterations_per_second"])) for one in splits
    ]
    assert found == [(1, 4, 1000), (2, 2, 1333), (4, 1, 1338)]
    assert [one["best"] for one in splits] == [False, True, False]
    with mock.patch.object(throughput, "run_throughput") as again:
        assert throughput.best_worker_count(SpecialModulus(COMPOSITE), prp.Options()) == 2
    assert not again.called
    assert run_cli("bench", COMPOSITE, "--throughput").out.count("best") == 1


def test_throughput_fails_if_workers_disagree(four_cores):
    extra = itertools.count()

    def careless(engine, x, count):
        engine.square(x, count + next(extra) % 4)
        return 1e-3

    with mock.patch("prp.diagnostics.startup.time_squarings", careless):
        ran = run_cli("bench", COMPOSITE, "--throughput")
    assert (ran.status, ran.out) == (3, "") and "disagree" in ran.err
