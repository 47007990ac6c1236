"""What the checksum on every product costs. The peer is always prp without it."""

import time
from dataclasses import replace

import pytest
from real_run import real_run

import prp
from prp.algorithms.lucas import Lucas
from prp.algorithms.pm1.pairing import PairingStage2
from prp.algorithms.pm1.pairplan import Pairing
from prp.algorithms.pm1.polynomial import PolynomialStage2
from prp.algorithms.pm1.polyplan import PolynomialPlan
from prp.algorithms.squarings import PrpSquarings
from prp.backends import choose_backend
from prp.modulus import SpecialModulus
from prp.worktypes.pm1.method import highest_degree

P = 77936863
GPU_RINGS = ["fp64", "m31m61", "fp32m61", "fp32m31m61", "m61"]


@pytest.mark.parametrize("ring", GPU_RINGS[:2])
def test_gpu_ll(gpu, in_turns, ring):
    options = prp.Options(backend="gpu", ring=ring)

    def pair():
        ll, fermat = (real_run(P, options, seconds=1.5, ll=ll) for ll in (True, False))
        assert ll.errors == fermat.errors == 0
        return {"ms/iter": ll.ms_per_iter, "peer": fermat.ms_per_iter}

    in_turns(pair)


def compare_stretches(in_turns, engines, algorithms, count):
    """Advance both algorithms in turns, and check them at the end."""

    def milliseconds(engine, algorithm):
        began = time.perf_counter()
        algorithm.advance(count)
        engine.wait()
        return 1000 * (time.perf_counter() - began) / count

    def pair():
        ours, peer = map(milliseconds, engines, algorithms)
        return {"ms/iter": ours, "peer": peer, "length": engines[0].info.length}

    pair()  # which includes any set-up
    in_turns(pair)
    for algorithm in algorithms:
        algorithm.check(algorithm.snapshot(), lambda count: [count])


def with_and_without_checksums(backend):
    return replace(backend, checksums=True).open(), backend.open()


@pytest.mark.parametrize("p", [1257787, 6972593, P])
def test_cpu_ll(in_turns, p):
    modulus = SpecialModulus(p)
    backend = choose_backend(modulus, prp.Options(backend="cpu", threads=1))
    checked, plain = engines = with_and_without_checksums(backend)
    block = 1000 if p < P else 200
    ll, fermat = Lucas.start(modulus, block, shift=p // 3), PrpSquarings.start(modulus, block)
    algorithms = Lucas(checked, ll), PrpSquarings(plain, fermat)
    compare_stretches(in_turns, engines, algorithms, count=max(30, 2 * 10**9 // p))


@pytest.mark.parametrize("method", ["pairing", "polynomial"])
@pytest.mark.parametrize(
    ("hardware", "ring"), [("cpu", "fp64"), *(("gpu", r) for r in GPU_RINGS[:2])]
)
def test_stage_2(request, in_turns, hardware, ring, method):
    """Here an iteration is one number between the bounds."""
    if hardware == "gpu":
        request.getfixturevalue("gpu")
    modulus, plan = (
        SpecialModulus(P if hardware == "gpu" else 6972593),
        PolynomialPlan(210, 32, True),
    )
    backend = choose_backend(modulus, prp.Options(backend=hardware, ring=ring, threads=1))
    while method == "polynomial" and highest_degree(backend.plan, plain=True) < plan.degree:
        backend = replace(backend, plan=backend.plan.longer(), tuned=None)
    engines, start = with_and_without_checksums(backend), PairingStage2.start(modulus, 10**6, 10**8)
    shared = {"h": modulus.dense_residue(seed=1), "b2": 10**8, "raise_if_stopped": lambda: None}

    def open_stage(engine):
        if method == "polynomial":
            return PolynomialStage2(engine, start, plan=plan, **shared)
        return PairingStage2(
            engine, start, buffers=48, choose_pairing=lambda *_: Pairing(210, 48), **shared
        )

    rounds = 16 if hardware == "gpu" else 2
    compare_stretches(in_turns, engines, list(map(open_stage, engines)), rounds * 32 * 210)


def test_no_false_alarm_on_a_gpu(gpu, measure):
    def run():
        results = [
            prp.test(P, prp.Options(backend="gpu", ring=ring), ll=True, iters=100_000, folder=None)
            for ring in GPU_RINGS
        ]
        assert not any(result.errors for result in results)
        (res64,) = {result.res64 for result in results}
        return {"res64": res64}

    measure(run)


def test_no_false_alarm_on_the_cpu(measure):
    def run():
        result = prp.test(1257787, prp.Options(backend="cpu"), ll=True, folder=None)
        assert (result.status, result.errors) == ("P", 0)
        return {"length": result.length}

    measure(run)
