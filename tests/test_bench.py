"""`prp bench` on hardware that lets it down."""

import itertools
from dataclasses import replace
from unittest import mock

import pytest
from support import COMPOSITE, flip, hex64, pretending, prp_residue, run_cli

from prp.cpu.engine import CpuEngine
from prp.errors import DeviceError
from prp.gpu.family import GpuFamily


@pytest.mark.parametrize("spoiled", [1, 1500, 2500, 2501, 5000])
def test_a_wrong_squaring_is_reported_instead_of_a_result(spoiled):
    square, wanted = CpuEngine.square, prp_residue(COMPOSITE, spoiled)
    once = itertools.chain([True], itertools.repeat(False))

    def spoiling(engine, x, count=1, **addend):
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
