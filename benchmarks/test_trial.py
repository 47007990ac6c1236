"""Trial factoring, untuned and with its checks. Here "ms/iter" is the seconds for a whole level."""

import time
from contextlib import closing
from unittest import mock

import peers
import pytest
from real_run import device_memory

import prp
from prp.algorithms.trial.audit import Audit
from prp.backends.trial import choose_trial_backend
from prp.modulus import SpecialModulus

GPU_LEVELS = [(136279841, 77), (136279841, 76), (332220523, 72)]


def time_a_stretch(search, level):
    began, host_began = time.perf_counter(), time.process_time()
    share = level.share(search.advance(level, 0).end)
    seconds = time.perf_counter() - began
    return {
        "ms/iter": seconds / share,
        "GHz-days a day": level.ghz_days * share * 86400 / seconds,
        "host share": (time.process_time() - host_began) / seconds,
        "method": level.method,
    }


def warm_search(p, bits, **options):
    search = choose_trial_backend(prp.Options(**options)).open(SpecialModulus(p))
    search.self_test()  # which compiles
    level = search.level(bits)
    search.advance(level, 0, end=level.tiles // level.round_shape[0] if level.rings else 30)
    return search, level


@pytest.mark.parametrize(("p", "bits"), GPU_LEVELS)
def test_gpu(gpu, in_turns, pytestconfig, p, bits):
    search, level = warm_search(p, bits, backend="gpu")

    def pair():
        figures = time_a_stretch(search, level)
        if binary := pytestconfig.getoption("mfaktc"):
            figures["peer"] = peers.mfaktc(binary, p, bits, seconds=2)
        return figures

    with closing(search):
        in_turns(pair)


def test_one_core(in_turns):
    """On an AVX-512 core, mprime takes as long for this level as prp for 11,000 iterations."""
    search, level = warm_search(136279841, 66, backend="cpu", threads=1)

    def pair():
        peer = prp.bench(77936863, prp.Options(backend="cpu", threads=1), iters=100)
        return time_a_stretch(search, level) | {"peer": 11 * peer.ms_per_iter}

    with closing(search):
        in_turns(pair)


@pytest.mark.parametrize("backend", ["gpu", "cpu"])
def test_cost_of_the_checks(request, measure, backend):
    """Give the share of a stretch that the host spends on them. A GPU works on during most."""
    if backend == "gpu":
        request.getfixturevalue("gpu")
    search, level = warm_search(136279841, 77, backend=backend, threads=1)
    spent = {"add": 0.0, "finish": 0.0}

    def timed(name):
        def method(*arguments, real=getattr(Audit, name)):  # noqa: B008
            began = time.thread_time()
            real(*arguments)
            spent[name] += time.thread_time() - began

        return mock.patch.object(Audit, name, method)

    def run():
        began = time.perf_counter()
        with timed("add"), timed("finish"):
            search.advance(level, 0)
        seconds = time.perf_counter() - began
        return {"near misses": spent["add"] / seconds, "second sieve": spent["finish"] / seconds}

    with closing(search):
        measure(run)


def test_device_memory(gpu, measure):
    def run():
        with device_memory() as peak:
            search, level = warm_search(*GPU_LEVELS[0], backend="gpu")
            with closing(search):
                search.advance(level, 0)
        return {"MiB": peak[0]}

    measure(run)
