"""The speeds of other programs, by their own reports."""

import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

# PRPLL's fastest transforms on an H100, for each ring of prp's that is to be compared with them.
PRPLL_FFT = {
    ("fp64", 6972593): "256:3:256",
    ("fp64", 77936863): "512:9:512:201",
    ("fp64", 136279841): "512:15:512:201",
    ("fp64", 332220523): "1K:9:1K:201",
    ("fp64", 843112609): "4K:12:512",
    ("no-fp64", 77936863): "1:512:4:512",
    ("no-fp64", 96000011): "4:512:4:512",
    ("no-fp64", 130000001): "2:512:8:512",
    ("no-fp64", 136279841): "1:512:8:512",
    ("no-fp64", 150000001): "1:512:8:512",
    ("no-fp64", 175000039): "4:512:8:512",
}
GWNUM_UNTIMED = 50  # squarings, until the residue is dense


def _run(*command, kernel_cache=None):
    with tempfile.TemporaryDirectory() as folder:
        if kernel_cache:
            kernel_cache.mkdir(exist_ok=True)
            Path(folder, "kernel-cache").symlink_to(kernel_cache)
        ran = subprocess.run(
            list(map(str, command)), cwd=folder, capture_output=True, text=True, check=False
        )
    return ran.stdout + ran.stderr


def prpll(binary, use, ring, p):
    """Give the median of the times in PRPLL's log, but for the first, which includes its start.

    Its CUDA build is slow to compile, so the kernels are kept in a folder beside the binary.
    """
    iterations = 100_000 if p < 10**7 else 10_000
    # A shorter interval would make PRPLL look slower, since it does extra work for each line.
    flags = ["-prp", p, "-fft", PRPLL_FFT[ring, p], "-iters", iterations, "-log", 10_000]
    options = [*filter(None, [use]), *(["MULTI_Q=1"] if ring == "no-fp64" else [])]
    flags += ["-use", ",".join(options)] if options else []
    log = _run(binary, "-cache", *flags, kernel_cache=Path(f"{binary}-kernels"))
    times = re.findall(rf"{p} +(?:OK +)?\d+ [0-9a-f]{{16}} +([0-9.]+)", log)
    assert len(times) > 1, log
    return statistics.median(map(float, times[1:])) / 1000


def gwnum(program, p, iterations, threads):
    """Give the time, and the res64 of 3^(2^iterations). See docs/performance.md."""
    report = _run(program, p, iterations, threads)
    found = re.search(r"ms_per_iter=([0-9.]+) res64=([0-9a-f]{16})", report)
    assert found, report
    return float(found[1]), found[2]


def mfaktc(binary, p, bits, seconds):
    """Give the seconds for a whole level, from the times at which some of its 960 classes end.

    The settings are those of the mfaktc.ini beside the binary, with the largest and fastest sieve.
    """
    settings = Path(binary).with_name("mfaktc.ini").read_text()
    for name, value in {"GPUSieveSize": 2047, "PrintMode": 0, "ProgressFormat": "done %C"}.items():
        settings = re.sub(rf"(?m)^{name}=.*", f"{name}={value}", settings)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "mfaktc.ini").write_text(settings)
        Path(folder, "worktodo.txt").write_text(f"Factor={p},{bits - 1},{bits}\n")
        command, ends = ["stdbuf", "-oL", binary], []
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
            for line in process.stdout:
                if line.startswith("done"):
                    ends.append(time.perf_counter())
                    if ends[-1] - ends[0] > seconds:
                        break
            process.kill()
    return 960 * (ends[-1] - ends[0]) / (len(ends) - 1)
