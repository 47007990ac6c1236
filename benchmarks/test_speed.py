"""prp's speed, beside the peers'. docs/performance.md has the commands and figures."""

import itertools
import math
import time
from dataclasses import replace
from pathlib import Path

import gmpy2
import peers
import pytest
from real_run import checked_res64, real_run

import prp
from prp.backends import choose_backend
from prp.diagnostics.startup import time_squarings
from prp.modulus import SpecialModulus, res64
from prp.system.processors import usable_cpus


def real_figures(p, options):
    ours = real_run(p, options, seconds=2)
    assert ours.errors == 0
    return {
        "ms/iter": ours.ms_per_iter,
        "ring": ours.ring,
        "length": ours.length,
        "host share": ours.host_share,
    }


@pytest.mark.parametrize(("ring", "p"), peers.PRPLL_FFT)
def test_gpu(gpu, in_turns, pytestconfig, ring, p):
    """The first turn tries every build of PRPLL, and the later ones keep to the fastest."""
    builds, use = list(pytestconfig.getoption("prpll")), pytestconfig.getoption("prpll_use")

    def pair():
        times = {build: peers.prpll(build, use, ring, p) for build in builds}
        builds[:] = sorted(times, key=times.get)[:1]
        peer = {"peer": times[builds[0]], "build": Path(builds[0]).name} if builds else {}
        return real_figures(p, prp.Options(backend="gpu", ring=ring)) | peer

    in_turns(pair)


def timed_squarings(engine, count):
    """Time them as the gwnum program does. Give the time and the res64, to compare with its own."""
    x = engine.load(3)
    engine.square(x, peers.GWNUM_UNTIMED)
    seconds = time_squarings(engine, x, count)
    return 1000 * seconds / count, res64(engine.read(x))


@pytest.mark.parametrize(
    ("ring", "p"), [key for key in peers.PRPLL_FFT if 10**7 < key[1] < 2 * 10**8]
)
def test_gpu_with_small_groups(gpu, in_turns, ring, p):
    """Many drivers allow only 256 threads in a work-group. The peer is prp without that limit."""
    usual = choose_backend(SpecialModulus(p), prp.Options(backend="gpu", ring=ring))
    capped = replace(usual.device, limits=replace(usual.device.limits, threads=256))
    engines = replace(usual, device=capped).open(), usual.open()

    def pair():
        (ms, residue), (peer_ms, peer_residue) = (timed_squarings(one, 1000) for one in engines)
        assert residue == peer_residue
        return {"ms/iter": ms, "peer": peer_ms}

    in_turns(pair)


@pytest.mark.parametrize("ring", ["fp64", "no-fp64"])
def test_gpu_has_no_cliffs(gpu, measure, ring):
    def sweep():
        costs = []
        for step in range(30):
            p = int(gmpy2.next_prime(int(50e6 * 7 ** (step / 29))))
            result = prp.bench(p, prp.Options(ring=ring), iters=500)  # this checks its own work
            assert result.iterations == 500 and result.backend == "gpu"
            costs.append(result.ms_per_iter * 1e9 / (p * math.log(p)))
        jumps = [max(a / b, b / a) - 1 for a, b in itertools.pairwise(costs)]
        return {"largest jump": max(jumps), "ps per p ln p": " ".join(f"{c:.4f}" for c in costs)}

    measure(sweep)


@pytest.mark.parametrize(
    ("p", "threads"),
    [
        (1257787, 1),
        (6972593, 1),
        (77936863, 1),
        (77936863, 2),
        (77936863, 4),
        (136279841, 8),
        (136279841, 16),
    ],
)
def test_cpu(in_turns, pytestconfig, p, threads):
    if threads > usable_cpus():
        pytest.skip("too few cores")
    program, options = pytestconfig.getoption("gwnum"), prp.Options(backend="cpu", threads=threads)
    engine = choose_backend(SpecialModulus(p), options, tuned=False).open()
    count = math.ceil(750 / timed_squarings(engine, 20)[0])

    def pair():
        ms, residue = timed_squarings(engine, count)
        figures = {"ms/iter": ms, "length": engine.info.length}
        if not program:
            assert residue == checked_res64(p, options, peers.GWNUM_UNTIMED + count)
            return figures
        peer_ms, peer_residue = peers.gwnum(program, p, peers.GWNUM_UNTIMED + count, threads)
        assert residue == peer_residue
        return figures | {"peer": peer_ms}

    in_turns(pair)


@pytest.mark.parametrize(
    ("backend", "ring", "p"),
    [
        *(("cpu", "fp64", p) for p in (141079, 986191, 4031399, 15135397, 77936863)),
        *(("gpu", "fp64", p) for p in (4031399, 15135397, 77936863, 136279841)),
        *(("gpu", "no-fp64", p) for p in (15135397, 77936863, 96000011, 136279841)),
    ],
)
def test_plus_one(request, in_turns, backend, ring, p):
    """The peer is prp itself, modulo 2^p - 1. Each timing passes the Gerbicz check."""
    if backend == "gpu":
        request.getfixturevalue("gpu")
    options = prp.Options(backend=backend, ring=ring, threads=1)
    iterations = 30 + math.ceil(500 / prp.bench(p, options, iters=50).ms_per_iter)

    def pair():
        plus, minus = (prp.bench(f"2^{p}{c}", options, iters=iterations) for c in ("+1", "-1"))
        return {"ms/iter": plus.ms_per_iter, "peer": minus.ms_per_iter, "ring": plus.ring}

    in_turns(pair)


@pytest.mark.parametrize("ring", ["m61", "no-fp64"])
@pytest.mark.parametrize("p", [6972593, 77936863])
def test_cpu_without_fp64_against_gmp(in_turns, ring, p):
    x = gmpy2.mpz(SpecialModulus(p).dense_residue(seed=1))
    engine = choose_backend(
        SpecialModulus(p), prp.Options(backend="cpu", ring=ring, threads=1)
    ).open()

    def pair():
        y, began = engine.load(x), time.perf_counter()
        expected = SpecialModulus(p).square(SpecialModulus(p).square(x))
        gmp_seconds = time.perf_counter() - began
        engine.square(y, 2)
        assert engine.read(y) == expected
        engine.square(y)
        return {
            "ms/iter": 100 * time_squarings(engine, y, 10),
            "peer": 500 * gmp_seconds,
            "ring": engine.info.ring,
        }

    in_turns(pair)


@pytest.mark.parametrize("backend", ["cpu", "gpu"])
def test_bench_agrees_with_the_wall_clock(request, measure, backend):
    """Two runs differ only by their extra iterations, so the set-up cancels."""
    if backend == "gpu":
        request.getfixturevalue("gpu")
    p, extra = (6972593, 20_000) if backend == "cpu" else (77936863, 100_000)
    options = prp.Options(backend=backend)

    def timed(iterations):
        start = time.perf_counter()
        result = prp.bench(p, options, iters=iterations)
        return time.perf_counter() - start, result

    def compare():
        timed(30)
        short_seconds, _ = timed(30)
        long_seconds, result = timed(30 + extra)
        assert result.res64 == checked_res64(p, options, 30 + extra)
        reported_seconds = result.ms_per_iter * extra / 1000
        return {"reported over wall": reported_seconds / (long_seconds - short_seconds)}

    measure(compare)
