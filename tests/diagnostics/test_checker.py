"""`prp check` against kernels with planted faults."""

import contextlib
import re
import shlex
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pyopencl as cl
import pytest

import prp
from prp.backends import choose_backend
from prp.cpu.engine import CpuEngine
from prp.diagnostics import checker, startup
from prp.errors import ComputeError
from prp.gpu import program
from prp.gpu.engine import GpuEngine
from prp.gpu.family import GpuFamily
from prp.modulus import SpecialModulus
from prp.oracle import OracleEngine
from prp.transform import tables
from prp.transform.passes import Pass
from prp.transform.rings import M31M61
from tests.support import COMPOSITE, editing_kernels, hex64, pretending, prp_residue, run_cli

P = 44497  # each work-group has several strips, so every path of the carry runs
CPU, GPU = prp.Options(backend="cpu"), prp.Options(backend="gpu")
SQUARINGS_IN_THE_OPERATIONS = 1 + 2 + 3 + 3 + 2 + 3 + 1 + 2
# Each has an edit, and the operation, stage and iteration at which it must be found.
FAULTS = {
    "a wrong twiddle": (
        (
            "product.cl",
            "tables->row_twiddles[0][own_line()]);",
            "tables->row_twiddles[0][own_line() + (own_line() == 3)]);",
        ),
        ("square", "product", 1),
    ),
    "a wrong weight": (
        ("fields/floating.cl", "(digit) * weight;", "(digit) * weight * 1.01;"),
        ("square", "columns", 1),
    ),
    "a dropped carry": (
        ("chains.cl", "own_lane() == 0 && any_kept", "own_lane() == 0 && any_kept && thread_id()"),
        ("square", "carry", 1),
    ),
    "a dropped carry round the end": (
        (
            "chains.cl",
            "carry = carries[span > 0 ?",
            "carry = span + chain == 0 ? 0 : carries[span > 0 ?",
        ),
        ("square", "carry", 1),
    ),
    "swapped indices": (
        (
            "product.cl",
            "square_sides(sides_of(u, round, i),",
            "square_sides(sides_of(u, round, i ^ 1),",
        ),
        ("square", "product", 1),
    ),
    "a fault that starts late": (
        (
            "product.cl",
            "    EACH_FIELD(SQUARE)",
            """    EACH_FIELD(SQUARE)
            global uint *launches = (global uint *)tables->middle_twiddles_fp64;  // unused, and 0
            if (get_global_id(0) == 0 && ++*launches >= 57) *(global double *)matrix *= 1.01;""",
        ),
        ("square", "product", 57 - SQUARINGS_IN_THE_OPERATIONS),
    ),
    "a dropped addend on odd words": (
        ("carry.cl", "? extra->odd_addend : 0", "? 0 : 0"),
        ("add to an odd word", "carry", 1),
    ),
    "a dropped addend on even words": (
        ("carry.cl", "? extra->even_addend : 0", "? 0 : 0"),
        ("add to an even word", "carry", 1),
    ),
    "a difference that is not taken": (
        ("product.cl", "difference ? other", "false ? other"),
        ("multiply by a difference", "product", 2),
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
    assert (ran.outcome["backend"], ran.outcome["against"]) == ("gpu", "oracle")
    assert not list(Path().iterdir())


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_located(name, device):
    edit, place = FAULTS[name]
    with editing_kernels(*edit):
        ran = run_cli("check", P, "--iters", 70, "--json")
        found = ran.outcome
        assert (ran.status, found["match"], found["wrong_side"]) == (1, False, "gpu")
        assert (found["operation"], found["stage"], found["first_bad_iteration"]) == place
        report = Path(found["report"]).read_text()
        assert all(fact in report for fact in (device.name, device.driver, "CL1.2", edit[2]))
        command = shlex.split(report.split("Reproduce with: prp ")[1].splitlines()[0])
        again = run_cli(*command, "--json").outcome
        assert again["first_bad_iteration"] == found["first_bad_iteration"]


def test_the_start_up_test_catches_a_fault_in_any_operation():
    for name in FAULTS.keys() - {"a fault that starts late"}:
        with editing_kernels(*FAULTS[name][0]), pytest.raises(ComputeError):
            startup.check_known_answer(choose_backend(SpecialModulus(P), GPU).open())


@contextlib.contextmanager
def emptying(kernel):
    """Make a kernel return at once, in every program that is built.

    It comes from a twin program in which all kernels do, so the sound ones are compiled only once.
    """
    build, make_kernel, twins = program.build, cl.Kernel, {}

    def build_with_twin(context, device, source, dialect):
        text = re.sub(
            r"(?m)^(kernel void|KERNEL\(\w+\)) \w+\([^{]*{", r"\g<0> return;", source.text
        )
        sound = build(context, device, source, dialect)
        twins[sound.program] = partial(build, context, device, replace(source, text=text), dialect)
        return sound

    def make_sound_or_empty(sound, name):
        return make_kernel(twins[sound]().program if name == kernel else sound, name)

    with (
        mock.patch.object(program, "build", build_with_twin),
        mock.patch.object(cl, "Kernel", make_sound_or_empty),
    ):
        yield


def test_no_kernel_can_be_emptied_unnoticed(monkeypatch):
    shapes, new_spectrum, bank = GpuFamily.shapes, GpuEngine._new_spectrum, GpuEngine.bank

    def open_with_a_middle_stage(family, plan, safe, checksum):
        variant = next(shape for shape in shapes(family, plan) if shape.middle_stages)
        return family.open_variant(plan, variant, checksum)

    def blank_spectrum(engine):
        """Memory that an earlier check has freed may still hold the right answer."""
        return engine._store(np.zeros(new_spectrum(engine).size, np.uint8))

    def blank_bank(engine, count):
        slots = bank(engine, count)
        for slot in slots:
            engine._write(slot.spectrum, np.zeros(slot.spectrum.size, np.uint8))
        return slots

    monkeypatch.setattr(GpuEngine, "bank", blank_bank)
    monkeypatch.setattr(GpuFamily, "open_default", open_with_a_middle_stage)
    monkeypatch.setattr(GpuEngine, "_new_spectrum", blank_spectrum)
    options = replace(GPU, length=512)
    engine = (
        replace(choose_backend(SpecialModulus(COMPOSITE * 2 + 1), options), checksums=True)
        .open()
        .inner
    )
    engine.bank(1)  # this builds the last program
    kernels = {name for build in engine.builds for name in build.program.kernel_names.split(";")}
    assert len(kernels) >= 12 and prp.check(COMPOSITE * 2 + 1, options, iters=2).match
    for kernel in kernels:
        with emptying(kernel):
            ran = run_cli("check", COMPOSITE * 2 + 1, "--length", 512, "--iters", 2, "--json")
        assert (ran.status, ran.outcome["wrong_side"]) == (1, "gpu"), kernel


def test_the_safe_variant_is_checked_too():
    square_and_triple = CpuEngine.square_and_triple

    def wrong_when_safe(engine, x, bits):
        square_and_triple(engine, x, bits if engine.variant.fused else [0] * len(bits))

    with mock.patch.object(CpuEngine, "square_and_triple", wrong_when_safe):
        result = prp.check(P, CPU, iters=2)
    assert (result.operation, result.wrong_side) == (
        "square and triple, in the safe variant",
        "cpu",
    )


@pytest.mark.parametrize(("method", "operation"), [("_duplicate", "copy"), ("digits_of", "load")])
def test_a_fault_outside_the_passes_is_laid_to_memory(method, operation):
    real = getattr(CpuEngine, method)
    with mock.patch.object(CpuEngine, method, lambda engine, y: real(engine, engine.load(5))):
        result = prp.check(P, CPU, iters=2)
    assert (result.operation, result.stage) == (operation, "memory")


def test_without_opencl_the_cpu_engine_is_checked():
    with pretending():
        ran = run_cli("check", P, "--iters", 30)
    assert ran.status == 0 and "on cpu" in ran.out and hex64(prp_residue(P, 30)) in ran.out
    assert "the oracle checked each operation and 30 iterations" in ran.out


@pytest.mark.parametrize("options", [CPU, GPU], ids=["cpu", "gpu"])
def test_the_cpu_engine_stands_in_when_the_oracle_would_be_slow(monkeypatch, options):
    monkeypatch.setattr(checker, "_ORACLE_PATIENCE_SECONDS", 0)
    result = prp.check(P, options, iters=30)
    assert (result.match, result.against, result.res64) == (True, "cpu", hex64(prp_residue(P, 30)))
    assert "the oracle checked each operation once" in result.method
    assert prp.check(P, options, iters=30, against="oracle").against == "oracle"


def test_the_oracle_can_be_the_wrong_side():
    assert prp.check(P, prp.Options(backend="oracle"), iters=5).match
    with mock.patch.object(OracleEngine, "square_and_triple", lambda engine, x, bits: None):
        for options in (CPU, prp.Options(backend="oracle")):
            result = prp.check(P, options, iters=5)
            assert (result.wrong_side, result.operation) == ("oracle", "square and triple")


def test_rings_with_no_length_in_common_are_still_compared():
    m61 = choose_backend(SpecialModulus(1199999989), prp.Options(backend="cpu", ring="m61"))
    tested, runner = checker._with_ring(m61, M31M61)
    assert tested.plan == m61.plan and runner.plan.ring == M31M61
    assert runner.plan.length < tested.plan.length


def spoiling_products(engine_class, when):
    run = engine_class.run

    def spoiled(engine, passes, x, *arguments, **named):
        run(engine, passes, x, *arguments, **named)
        if Pass.SQUARE in passes and when():
            run(engine, [Pass.FUSED, Pass.SQUARE], x)

    return mock.patch.object(engine_class, "run", spoiled)


def test_the_cpu_can_be_the_wrong_side():
    with spoiling_products(CpuEngine, lambda: True):
        result = prp.check(P, iters=10, against="fp64")
    assert (result.wrong_side, result.first_bad_iteration, result.stage) == ("cpu", 1, "product")


def test_a_fault_that_does_not_repeat_is_called_transient():
    pending = [True, False]
    with spoiling_products(GpuEngine, lambda: pending and pending.pop()):
        result = prp.check(P, iters=10)
    assert (result.match, result.wrong_side, result.stage) == (False, "gpu", "transient")


@pytest.mark.parametrize("against", [None, "fp64"])
def test_the_oracle_catches_one_wrong_entry_in_a_shared_table(against):
    row_weights = tables.row_weights

    def one_wrong(plan, field, words, radices):
        weights = row_weights(plan, field, words, radices)
        weights.inverse[words == 0] *= 2  # so that no round-off shows it
        return weights

    with mock.patch.object(tables, "row_weights", one_wrong):
        result = prp.check(P, iters=10, against=against)
    assert (result.wrong_side, result.first_bad_iteration, result.stage) == ("gpu", 1, "carry")


@pytest.mark.parametrize(
    "name", ["a dropped addend on odd words", "a difference that is not taken"]
)
def test_the_cross_check_catches_what_plain_squarings_would_not(monkeypatch, name):
    monkeypatch.setattr(startup, "check_known_answer", lambda engine: None)
    monkeypatch.setattr(
        "prp.running.recovery.Ladder.failed", mock.Mock(side_effect=InterruptedError)
    )
    with editing_kernels(*FAULTS[name][0]), pytest.raises(InterruptedError):
        prp.test(P, GPU, iters=10, cross_check=True)
    (report,) = Path().glob("prp-check-*.txt")
    assert f"Operation: {FAULTS[name][1][0]}" in report.read_text()
