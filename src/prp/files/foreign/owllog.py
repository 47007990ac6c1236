"""gpuowl.log: progress in the few forms of gpuOwl's log that AutoPrimeNet reads."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from prp.algorithms.base import State
from prp.errors import StorageError
from prp.modulus import SpecialModulus, res64
from prp.system.disk import append_line
from prp.units import format_length

_SEARCHED_BYTES = 2**23  # at the end of a log
QUIET_SECONDS = 300.0  # AutoPrimeNet reports a stall if the log has not changed in an hour


def logged_iterations(folder: Path, modulus: SpecialModulus, low_bits: str) -> dict[int, Path]:
    """Find where the logs in a folder show a residue. Map each iteration to its log."""
    line = rf"\b{modulus.exponent} +(?:OK +|LL +)?([0-9]{{1,10}}) [ -~]{{0,80}}?\b{low_bits}"
    found: dict[int, Path] = {}
    for path in folder.glob("gpuowl*.log"):
        with suppress(OSError), path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - _SEARCHED_BYTES))
            found |= {int(k): path for k in re.findall(line.encode(), file.read(_SEARCHED_BYTES))}
    return found


def _append(path: Path, modulus: SpecialModulus, lines: list[str]) -> None:
    prefix = f"{time.strftime('%Y%m%d %H:%M:%S')} {modulus.exponent}"
    text = "\n".join(f"{prefix} {line}" for line in lines)
    append_line(path, text, wait_if_in_use=False)  # a line of progress is not worth a pause


class SignsOfLife:
    """Keeps the log changing where no check does, with lines that AutoPrimeNet passes over."""

    def __init__(self, path: Path, modulus: SpecialModulus) -> None:
        self._path, self._modulus = path, modulus
        self._stage, self._written_at = "", time.monotonic()

    def note(self, stage: str) -> None:
        """Call this often, while the work is really going on."""
        if stage != self._stage or time.monotonic() - self._written_at >= QUIET_SECONDS:
            self._stage, self._written_at = stage, time.monotonic()
            with suppress(StorageError):  # the next check's line will warn of it
                _append(self._path, self._modulus, [f"{stage or 'test'} is under way"])


@dataclass(frozen=True)
class LogForm:
    """The lines that gpuOwl writes for one kind of computation.

    They may use {iteration}, {total} and {details}, which is the position, residue and speed.
    """

    progress: str = "OK {details}"
    heading: str | None = None  # it follows the line that names the length


class OwlLog:
    def __init__(self, path: Path, form: LogForm, total: int) -> None:
        self._path, self._form, self._total = path, form, total
        self._announced_length: int | None = None

    def write(self, state: State, seconds_per_iteration: float, length: int) -> None:
        lines = []
        if length != self._announced_length:
            self._announced_length = length
            lines.append(f"FFT: {format_length(length)} (prp)")
            if self._form.heading:
                lines.append(self._form.heading.format(total=self._total))
        lines.append(self._progress(state, seconds_per_iteration))
        _append(self._path, state.modulus, lines)

    def _progress(self, state: State, seconds_per_iteration: float) -> str:
        position = f"{state.iteration:04d} {state.iteration / self._total:.2%}"
        microseconds = max(1, round(seconds_per_iteration * 1e6))
        details = f"{position} {res64(state.residue)} {microseconds} us/it"
        return self._form.progress.format(
            iteration=state.iteration, total=self._total, details=details
        )
