import os

import pytest

from prp.backends import list_devices

FIGURES = []


def pytest_addoption(parser):
    path = {"metavar": "PATH", "type": os.path.abspath}  # the benchmarks run in other folders
    builds = {"action": "append", "default": []}
    parser.addoption("--prpll", help="a build of PRPLL; the fastest is the peer", **builds, **path)
    parser.addoption("--gwnum", help="time Prime95's library with this program", **path)
    parser.addoption("--mfaktc", help="time this mfaktc binary too", **path)
    parser.addoption("--release", help="the folder src of release 5187cc9, to compare with", **path)
    parser.addoption("--hurry", action="store_true", help="run whole P-1s at once, not in turns")
    parser.addoption("--pairs", type=int, default=5, help="how often to take turns with a peer")
    parser.addoption("--prpll-use", metavar="K=V,...", help="the options that PRPLL's -tune chose")


@pytest.fixture(autouse=True)
def work_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def gpu():
    if not any(device.is_gpu for device in list_devices()):
        pytest.skip("this figure means nothing without a real GPU")


@pytest.fixture
def measure(benchmark, request):
    """Give a function that runs a measurement once, and records its dict of figures."""

    def run(function):
        figures = benchmark.pedantic(function, rounds=1)
        benchmark.extra_info.update(figures)
        FIGURES.append((request.node.name, figures))

    return run


@pytest.fixture
def in_turns(measure, pytestconfig):
    """Speeds drift, so take turns with the peer, and record the pair with the median ratio."""

    def run(time_a_pair):
        def median_pair():
            pairs = [time_a_pair() for _ in range(pytestconfig.getoption("pairs"))]
            if "peer" not in pairs[0]:
                return sorted(pairs, key=lambda pair: pair["ms/iter"])[len(pairs) // 2]
            pairs = [pair | {"ratio": pair["ms/iter"] / pair["peer"]} for pair in pairs]
            pairs.sort(key=lambda pair: pair["ratio"])
            ratios = " ".join(f"{pair['ratio']:.3f}" for pair in pairs)
            return pairs[len(pairs) // 2] | {"ratios": ratios}

        measure(median_pair)

    return run


def pytest_terminal_summary(terminalreporter):
    for name, figures in FIGURES:
        shown = (f"{k} {v:.4g}" if isinstance(v, float) else f"{k} {v}" for k, v in figures.items())
        terminalreporter.write_line(f"{name}: {', '.join(shown)}")
