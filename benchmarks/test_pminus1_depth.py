"""How deep P-1 gets for its time and memory, in whole runs, against release 5187cc9."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest

import prp

OWN_SOURCE = Path(prp.__file__).parents[1]
ONE_THREAD = ("--backend", "cpu", "--threads", 1)


@dataclass
class Run:
    result: dict
    seconds: float
    peak_mib: float
    lines: list[tuple[float, str]]  # of the log, each with the seconds at which it came

    def seconds_at(self, words):
        return [seconds for seconds, line in self.lines if words in line]

    @property
    def estimate(self):
        """Give the seconds that the run expected to take."""
        log = "".join(line for _, line in self.lines)
        number, unit = re.search(r"takes about ([0-9.]+) (\w+)", log).groups()
        return float(number) * {"s": 1, "min": 60, "hours": 3600, "days": 86400}[unit]


def factor(source, p, *flags, until=None):
    """Stop the run at a line of its log that matches `until`."""
    command = [sys.executable, "-m", "prp", "factor", *map(str, (p, *flags)), "--json", "-v"]
    search_path = os.pathsep.join([str(source), *sys.path])
    environment = os.environ | {"PYTHONPATH": search_path, "PRP_PRIORITY": "normal"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    began = time.perf_counter()
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, env=environment, **pipes) as process,
    ):
        lines = []
        for line in process.stderr:
            lines.append((time.perf_counter() - began, line))
            if until and re.search(until, line):
                process.terminate()
        output, usage = process.stdout.read(), os.wait4(process.pid, 0)[2]
    assert output and not json.loads(output)["errors"], lines
    return Run(json.loads(output), time.perf_counter() - began, usage.ru_maxrss / 1024, lines)


def warm(source):
    """Have most of the CPU engine compiled, so that no timed run does it."""
    factor(source, 216091, "--b1", 100, "--b2", "5M", *ONE_THREAD)


@pytest.fixture
def release(pytestconfig):
    return pytestconfig.getoption("release") or pytest.skip("this needs --release")


@pytest.fixture
def each(pytestconfig):
    """Give a `map`, which with --hurry runs all its calls at once."""
    with ThreadPoolExecutor(4 if pytestconfig.getoption("hurry") else 1) as pool:
        yield lambda *arguments: list(pool.map(*arguments))


def with_b1_of_50000(p, source, b2):
    return factor(source, p, "--b1", 50_000, "--b2", b2, "--memory", "2G", *ONE_THREAD)


@pytest.mark.parametrize(
    ("p", "b2", "bar", "part"), [(216091, 10**9, 0.09, 7), (1257787, 10**8, 0.32, 3.2)]
)
def test_a_deep_stage_2(measure, pytestconfig, each, release, p, b2, bar, part):
    """With --hurry, the release's time is extrapolated from two runs with its highest degree."""
    shorter = [int(b2 / part), 2 * int(b2 / part)] if pytestconfig.getoption("hurry") else [b2]

    def compare():
        each(warm, [OWN_SOURCE, release])
        sources = [OWN_SOURCE, release, release]
        own, *theirs = each(partial(with_b1_of_50000, p), sources, [b2, *shorter])
        seconds = theirs[0].seconds + (part - 1) * (theirs[-1].seconds - theirs[0].seconds)
        times = {"seconds": own.seconds, "release": seconds, "ratio": own.seconds / seconds}
        steps = [run.result["d"] for run in (own, *theirs)]
        return times | {"bar": bar, "d": steps, "peak MiB of 2048": own.peak_mib}

    measure(compare)


def test_ten_times_the_b2(measure, each):
    def compare():
        warm(OWN_SOURCE)
        shorter, longer = each(partial(with_b1_of_50000, 216091, OWN_SOURCE), ["500M", "5G"])
        return {"ratio": longer.seconds / shorter.seconds, "peak MiB of 2048": longer.peak_mib}

    measure(compare)


@pytest.mark.parametrize(
    ("p", "bits", "memory", "bar"), [(10000019, 69, "2G", 3.1), (136279841, 77, "8G", 3.8)]
)
def test_free_bounds(measure, each, release, p, bits, memory, bar):
    """The larger number would take hours, so there each program's own estimate stands in."""
    is_whole = p < 10**8
    flags = ["--bits", bits, "--memory", memory, "--backend", "cpu", "--threads", 3]
    flags += [] if is_whole else ["--stop-after", 1]

    def compare():
        figures, sources = {"bar": bar}, {"own": OWN_SOURCE, "release": release}
        each(warm, sources.values())
        runs = each(lambda source: factor(source, p, *flags), sources.values())
        for name, run in zip(sources, runs, strict=True):
            bounds = re.search(r"B1 = \d+ and B2 = \d+", "".join(line for _, line in run.lines))
            figures |= {name: bounds[0], f"{name} %": 100 * run.result["chance"]}
            figures[f"{name} estimate"] = run.estimate
            if is_whole:
                figures |= {f"{name} seconds": run.seconds, f"{name} peak MiB": run.peak_mib}
        return figures

    measure(compare)


@pytest.mark.parametrize(
    ("p", "memory", "b2"),
    [
        (136279841, "8G", 2 * 10**6),
        (136279841, "24G", 8 * 10**6),
        (136279841, "70G", 25 * 10**6),
        (10000019, "24G", 3 * 10**8),
    ],
)
def test_a_stretch_of_stage_2_on_a_gpu(gpu, measure, release, p, memory, b2):
    """The runs are stopped before their last GCD."""
    flags = ["--b1", 100, "--b2", b2, "--memory", memory, "--backend", "gpu", "--ring", "fp64"]

    def compare():
        figures = {}
        for name, source in ("own", OWN_SOURCE), ("release", release):
            run = factor(source, p, *flags, until=rf"stage 2 checked at \w+ {b2} ")
            (began, plan), *_ = (line for line in run.lines if "Stage 2 has" in line[1])
            figures[name] = run.seconds_at("stage 2 checked")[-1] - began
            figures[f"{name} plan"] = plan.partition("Stage 2 has")[2].strip()
        return figures | {"ratio": figures["own"] / figures["release"]}

    measure(compare)
