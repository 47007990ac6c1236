"""`prp check` against kernels with planted faults."""

import shlex
from pathlib import Path
from unittest import mock

import pytest
from support import editing_kernels, hex64, prp_residue, run_cli

import prp
from prp.cpu.engine import CpuEngine
from prp.gpu.engine import GpuEngine
from prp.transform import tables
from prp.transform.passes import Pass

P = 44497  # each work-group has several strips, so every path of the carry runs
# 3^(2^k) has 2^k log2(3) bits: for k = 4 it outgrows a digit, and for k = 15 the modulus.
FAULTS = {
    "a wrong twiddle": (
        (
            "product.cl",
            "BACK] + line * radix",
            "BACK] + (line + (line == 3)) * radix",
        ),
        ("product", range(1, 12)),
    ),
    "a wrong weight": (
        ("rings/floating.cl", "return digit * weight;", "return digit * weight * 1.01;"),
        ("columns", [1]),
    ),
    "a dropped carry": (
        ("carry.cl", "own_lane() == 0 && any_kept", "own_lane() == 0 && any_kept && thread_id()"),
        ("carry", range(5, 17)),
    ),
    "a dropped carry round the end": (
        (
            "carry.cl",
            "return carries[span > 0 ?",
            "return span + row == 0 ? 0 : carries[span > 0 ?",
        ),
        ("carry", [15]),
    ),
    "swapped indices": (
        (
            "product.cl",
            "*a = u + round * last.size + 2 * i,",
            "*a = u + round * last.size + 2 * (i ^ 1),",
        ),
        ("product", range(5, 12)),
    ),
    "a fault that starts late": (
        (
            "product.cl",
            "    product(SQUARE, plane, matrix, none, tables);",
            """    product(SQUARE, plane, matrix, none, tables);
            global uint *launches = (global uint *)tables->middle_twiddles;  // unused, and 0
            if (get_global_id(0) == 0 && ++*launches >= 57) matrix[0].x *= 1.01;""",
        ),
        ("product", [57]),
    ),
}


@pytest.fixture(autouse=True)
def two_spans():
    """The same variant on any device, however many units it has."""
    from prp.gpu import variant

    with (
        mock.patch.object(variant, "_even_spans", return_value=2),
        mock.patch.object(variant, "_default_carry", return_value="stitch"),
    ):
        yield


def test_sound_kernels_match():
    ran = run_cli("check", P, "--iters", 70, "--json")
    assert (ran.status, ran.outcome["match"], ran.outcome["iterations"]) == (0, True, 70)
    assert ran.outcome["res64"] == hex64(prp_residue(P, 70))
    assert not list(Path().iterdir())


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_located(name, device):
    edit, (stage, iterations) = FAULTS[name]
    with editing_kernels(*edit):
        ran = run_cli("check", P, "--iters", 70, "--json")
        found = ran.outcome
        assert (ran.status, found["match"], found["wrong_side"]) == (1, False, "gpu")
        assert found["stage"] == stage and found["first_bad_iteration"] in iterations
        report = Path(found["report"]).read_text()
        assert all(fact in report for fact in (device.name, device.driver, "CL1.2", edit[2]))
        command = shlex.split(report.split("Reproduce with: prp ")[1].splitlines()[0])
        again = run_cli(*command, "--json").outcome
        assert again["first_bad_iteration"] == found["first_bad_iteration"]


def test_a_fault_that_sparse_values_hide_is_found_from_the_dense_one():
    with editing_kernels(*FAULTS["a dropped carry round the end"][0]):
        result = prp.check(P, iters=10)
    assert (result.start, result.first_bad_iteration, result.stage) == ("dense", 1, "carry")


def spoiling_products(engine_class, when):
    run = engine_class.run

    def spoiled(engine, passes, x, *arguments, **named):
        run(engine, passes, x, *arguments, **named)
        if Pass.SQUARE in passes and when():
            run(engine, [Pass.FUSED, Pass.SQUARE], x)

    return mock.patch.object(engine_class, "run", spoiled)


def test_the_cpu_can_be_the_wrong_side():
    with spoiling_products(CpuEngine, lambda: True):
        result = prp.check(P, iters=10)
    assert (result.wrong_side, result.first_bad_iteration, result.stage) == ("cpu", 1, "product")


def test_a_fault_that_does_not_repeat_is_called_transient():
    pending = [True]
    with spoiling_products(GpuEngine, lambda: pending and pending.pop()):
        result = prp.check(P, iters=10)
    assert (result.match, result.wrong_side, result.stage) == (False, "gpu", "transient")


def test_a_wrong_shared_table_is_laid_to_both():
    from prp.cpu import layout as cpu
    from prp.gpu import layout as gpu

    def doubled(plan, height):
        weights = tables.row_weights(plan, height)
        return weights._replace(inverse=2 * weights.inverse)

    with (
        mock.patch.object(cpu, "row_weights", doubled),
        mock.patch.object(gpu, "row_weights", doubled),
    ):
        result = prp.check(P, iters=10)
    assert (result.wrong_side, result.first_bad_iteration, result.stage) == ("both", 1, "carry")
