"""Milliseconds per iteration of other programs, by their own reports."""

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


def _run(folder, *command):
    command = [str(word) for word in command]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stdout


def prpll(binary, use, p, fft=None):
    """Leave out the first log line, which includes the start."""
    iterations = 100_000 if p < 10**7 else 30_000 if p < 2 * 10**8 else 10_000
    options = ["-use", use] if use else []
    with tempfile.TemporaryDirectory() as folder:
        log = _run(
            *(folder, binary, "-prp", p, "-fft", fft or PRPLL_FFT[p], "-iters", iterations),
            *("-log", 10_000 if iterations > 10_000 else 5000, *options),
        )
    times = re.findall(rf"{p} +(?:OK +)?\d+ [0-9a-f]{{16}} +([0-9.]+)", log)
    assert len(times) > 1, log
    return statistics.median(map(float, times[1:])) / 1000


def mlucas(binary, p, threads):
    """Find the best radix set in a short self-test, then give it a longer run as well."""
    times = []
    for kwords in MLUCAS_KWORDS[p]:
        with tempfile.TemporaryDirectory() as folder:
            common = (
                folder,
                binary,
                "-m",
                p,
                "-fft",
                kwords,
                "-cpu",
                f"0:{threads - 1}",
                "-shift",
                0,
            )
            log = _run(*common, "-iters", 100)
            config = Path(folder, "mlucas.cfg")
            pattern = r"msec/iter = *([0-9.]+).*radices = *((?:[1-9]\d* +)+)"
            if best := config.exists() and re.search(pattern, config.read_text()):
                log = _run(*common, "-iters", 1000, "-radset", ",".join(best[2].split()))
                times.append(float(best[1]))
                for clock in re.findall(r"Clocks = (\d+):(\d+):([0-9.]+)", log):
                    times.append(3600 * int(clock[0]) + 60 * int(clock[1]) + float(clock[2]))
    assert times, log
    return min(times)
