"""`prp tune`, and what runs make of its file."""

import json
import shutil
from pathlib import Path
from unittest import mock

import pytest

from prp.cpu.engine import CpuEngine
from prp.cpu.family import CpuFamily
from prp.diagnostics import tuner
from prp.errors import DeviceError
from prp.files import tuning
from prp.modulus import SpecialModulus
from tests.support import COMPOSITE, FIXTURES, final_res64, run_cli

P = 400_009  # it fits 20K, and the CPU has further lengths just above that


@pytest.fixture(autouse=True)
def quick(private_cache, monkeypatch):
    monkeypatch.setattr(tuner, "_SAMPLE_SECONDS", 0.001)


def timing_by(seconds):
    return mock.patch.object(tuner, "_time", seconds)


def prefer_longer(engine):
    return 1 / (engine.plan.length + engine.variant.height / 10)


def tune(*arguments):
    return run_cli("tune", P, "--backend", "cpu", "--json", *arguments)


def bench(*arguments):
    return run_cli("bench", P, "--backend", "cpu", "--json", "--iters", 30, *arguments)


def test_runs_use_the_winner_unless_told_otherwise():
    default = bench().outcome
    with timing_by(prefer_longer):
        won = tune().outcome
    assert won["length"] > default["length"] and won["rejected"] == 0
    tuned = bench().outcome
    assert (tuned["length"], tuned["variant"]) == (won["length"], won["variant"])
    assert tuned["res64"] == default["res64"]
    assert (
        run_cli("test", P, "--iters", 5, "--backend", "cpu", "--json").outcome["length"]
        == won["length"]
    )
    assert bench("--length", default["length"]).outcome["variant"] == default["variant"]


def test_the_gain_is_told_and_a_run_says_that_it_is_tuned():
    assert "prp tune" not in run_cli("test", P, "--iters", 5, "--backend", "cpu").err
    with timing_by(
        lambda engine: (
            1e-3
            if engine.plan.length == 20480
            and engine.variant == CpuFamily(None).shapes(engine.plan)[0]
            else 0.8e-3
        )
    ):
        assert "20.0% less time" in run_cli("tune", P, "--backend", "cpu").out
    assert "`prp tune` chose" in run_cli("test", P, "--iters", 10, "--backend", "cpu").err


def test_a_fast_wrong_variant_and_one_that_does_not_open_are_rejected():
    from prp.transform.plan import choose_plan

    _, wrong, broken, *_ = CpuFamily(None).shapes(choose_plan(SpecialModulus(P)))
    square, opening = CpuEngine.square, CpuFamily.open_variant

    def careless(engine, x, count=1, plus=0, **others):  # the known-answer test catches this
        square(engine, x, count, 0 if engine.variant == wrong else plus, **others)

    def fussy(family, plan, variant):
        if variant == broken:
            raise DeviceError("It did not build.")
        return opening(family, plan, variant)

    with (
        mock.patch.object(CpuEngine, "square", careless),
        mock.patch.object(CpuFamily, "open_variant", fussy),
        timing_by(lambda engine: 1e-9 if engine.variant in (wrong, broken) else 1e-3),
    ):
        ran = tune()
    assert (ran.outcome["rejected"], ran.outcome["ms_per_iter"]) == (2, 1.0)
    assert f"({wrong}) is rejected" in ran.err and f"({broken}) is rejected" in ran.err


def test_with_no_right_variant_nothing_is_stored(private_cache):
    with mock.patch.object(CpuFamily, "open_variant", side_effect=DeviceError("No.")):
        assert tune().status == 3
    assert not list(private_cache.glob("tuning-*"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:40], "damaged"),
        (lambda text: "[1]", "damaged"),
        (lambda text: text.replace('"variant"', '"other"'), "damaged"),
        (lambda text: text.replace('"kernels": "', '"kernels": "0'), "stale"),
        (lambda text: text.replace("lanes", "roads"), "stale"),
        (lambda text: text.replace('"length": ', '"length": 25'), "stale"),
    ],
)
def test_a_stale_or_damaged_file_is_ignored_with_a_message(change, message):
    default = bench().outcome
    with timing_by(prefer_longer):
        path = Path(tune().outcome["file"])
    record = json.loads(path.read_text())
    path.write_text(change(json.dumps(record)))
    ran = bench()
    assert message in ran.err and ran.outcome["variant"] == default["variant"]
    assert tune().status == 0 and "WARNING" not in bench().err


def test_format_1_is_read(private_cache):
    private_cache.mkdir()
    shutil.copy(FIXTURES / "tuning-1.json", tuning.tuning_path("Example GPU"))
    variant = "15.8.16 x 16.16.8, relay carry, 256 spans, nvidia"
    assert tuning.read_winners("Example GPU") == {
        7864320: tuning.Winner(7864320, variant, "0123456789abcdef")
    }


def test_opencl_is_tuned_and_then_tests_right():
    won = run_cli("tune", COMPOSITE, "--backend", "gpu", "--length", 256, "--json").outcome
    assert won["tried"] > 1 and won["rejected"] == 0
    ran = run_cli("test", COMPOSITE, "--backend", "gpu", "--json")
    assert won["variant"] in ran.err and ran.outcome["res64"] == final_res64(COMPOSITE)
