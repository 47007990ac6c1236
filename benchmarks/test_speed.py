"""A real test's speed, beside the peers'. docs/performance.md has the commands and figures."""

import itertools
import math
import time
import timeit

import gmpy2
import peers
import pytest
from real_run import checked_res64, real_run

import prp
from prp.modulus import Modulus
from prp.system.processors import usable_cpus


def beside(ours, peer_times):
    figures = {"ms/iter": ours.ms_per_iter, "length": ours.length, "host share": ours.host_share}
    if peer_times:
        figures |= {"peer": min(peer_times), "ratio": ours.ms_per_iter / min(peer_times)}
    return figures


@pytest.mark.parametrize("p", peers.PRPLL_FFT)
def test_gpu(gpu, measure, pytestconfig, p):
    binary, use = pytestconfig.getoption("prpll"), pytestconfig.getoption("prpll_use")
    peer = [peers.prpll(binary, use, p)] if binary else []

    def compare():
        ours = real_run(p, prp.Options(backend="gpu"), seconds=3)
        assert ours.errors == 0
        return beside(ours, peer)

    measure(compare)


def test_gpu_m31m61(gpu, measure, pytestconfig):
    p, binary, use = 136279841, pytestconfig.getoption("prpll"), pytestconfig.getoption("prpll_use")
    peer = [peers.prpll(binary, use, p, peers.PRPLL_M31M61)] if binary else []

    def compare():
        ours = real_run(p, prp.Options(backend="gpu", ring="m31m61"), seconds=3)
        assert ours.errors == 0
        return beside(ours, peer)

    measure(compare)


@pytest.mark.parametrize("p", [6972593, 77936863])
def test_cpu_m61_against_gmp(measure, p):
    def compare():
        x = gmpy2.mpz(Modulus(p).dense_residue(seed=1))
        gmp = 1000 * min(timeit.repeat(lambda: Modulus(p).reduce(x * x), number=1, repeat=10))
        ours = real_run(p, prp.Options(backend="cpu", ring="m61", threads=1), seconds=3)
        assert ours.errors == 0
        return beside(ours, [gmp])

    measure(compare)


@pytest.mark.parametrize(
    ("p", "threads"), [(6972593, 1), (6972593, 2), (77936863, 1), (77936863, 2), (136279841, 16)]
)
def test_cpu(measure, pytestconfig, p, threads):
    if threads > usable_cpus():
        pytest.skip("too few cores")
    binaries = pytestconfig.getoption("mlucas")
    options = prp.Options(backend="cpu", threads=threads)
    timers = [peers.fastest_mlucas(binaries, p, threads)] if binaries else []

    def take_turns():
        """A shared processor's speed drifts, so give the median of five pairs of runs."""
        pairs = []
        for _ in range(5):
            ours = real_run(p, options, seconds=3)
            assert ours.errors == 0
            pairs.append(beside(ours, [time_peer() for time_peer in timers]))
        pairs.sort(key=lambda pair: pair.get("ratio", pair["ms/iter"]))
        return pairs[2] | {"ratios": " ".join(f"{pair.get('ratio', 0):.2f}" for pair in pairs)}

    measure(take_turns)


def test_gpu_has_no_cliffs(gpu, measure):
    def sweep():
        costs = []
        for step in range(30):
            p = int(gmpy2.next_prime(int(50e6 * 7 ** (step / 29))))
            result = prp.bench(p, iters=1000)
            assert result.res64 == checked_res64(p, prp.Options(), 1000)
            costs.append(result.ms_per_iter * 1e9 / (p * math.log(p)))
        jumps = [max(a / b, b / a) - 1 for a, b in itertools.pairwise(costs)]
        return {"largest jump": max(jumps), "ps per p ln p": " ".join(f"{c:.4f}" for c in costs)}

    measure(sweep)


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
