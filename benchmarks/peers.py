"""Milliseconds per iteration of other programs, by their own reports."""

import itertools
import re
import statistics
import subprocess
import tempfile
from pathlib import Path

# The fastest transforms that PRPLL's own tuner found on an H100.
PRPLL_FFT = {
    6972593: "256:3:256",
    77936863: "512:9:512:201",
    136279841: "512:15:512:201",
    332220523: "1K:9:1K:201",
    843112609: "4K:12:512",
}
PRPLL_M31M61 = "1:512:8:512"  # for 136279841
MLUCAS_KWORDS = {6972593: (352, 384), 77936863: (4096,), 136279841: (7168, 7680)}


def _run(folder, binary, flags):
    command = [binary, *flags.split()]
    ran = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    return ran.stdout + ran.stderr


def prpll(binary, use, p, fft=None):
    """Give the median of the times in PRPLL's log, but for the first, which includes its start."""
    iterations = 100_000 if p < 10**7 else 30_000 if p < 2 * 10**8 else 10_000
    log_every = 10_000 if iterations > 10_000 else 5000
    flags = f"-prp {p} -fft {fft or PRPLL_FFT[p]} -iters {iterations} -log {log_every}"
    if use:
        flags += f" -use {use}"
    with tempfile.TemporaryDirectory() as folder:
        log = _run(folder, binary, flags)
    times = re.findall(rf"{p} +(?:OK +)?\d+ [0-9a-f]{{16}} +([0-9.]+)", log)
    assert len(times) > 1, log
    return statistics.median(map(float, times[1:])) / 1000


def _mlucas(binary, p, kwords, threads, flags):
    """Give its log, and its table of the best radix sets."""
    with tempfile.TemporaryDirectory() as folder:
        log = _run(folder, binary, f"-m {p} -fft {kwords} -cpu 0:{threads - 1} -shift 0 {flags}")
        table = Path(folder, "mlucas.cfg")
        return log, table.read_text() if table.exists() else ""


def fastest_mlucas(binaries, p, threads):
    """Let its self-test choose a build, length and radix set. Give a function that times those."""
    found = []
    for binary, kwords in itertools.product(binaries, MLUCAS_KWORDS[p]):
        table = _mlucas(binary, p, kwords, threads, "-iters 100")[1]
        if best := re.search(r"msec/iter = *([0-9.]+).*radices = *((?:[1-9]\d* +)+)", table):
            found.append((float(best[1]), binary, kwords, ",".join(best[2].split())))
    found.sort()

    def run():
        """A longer run sometimes ends without a time. Then take the next best."""
        while True:
            ms, binary, kwords, radices = found[0]
            iterations = int(10_000 / ms)  # ten seconds, so that its set-up hardly counts
            log = _mlucas(binary, p, kwords, threads, f"-iters {iterations} -radset {radices}")[0]
            if clock := re.search(r"Clocks = (\d+):(\d+):([0-9.]+)", log):
                seconds = 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3])
                return 1000 * seconds / iterations
            print(f"Mlucas did not finish with {found.pop(0)}:\n{log[-600:]}")
            assert found

    return run
