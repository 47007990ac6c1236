"""gpuowl.log: progress in the few forms of gpuOwl's log that AutoPrimeNet reads."""

import time
from pathlib import Path

from prp.algorithms.base import State
from prp.modulus import res64
from prp.system.disk import append_line
from prp.units import format_length


class OwlLog:
    def __init__(self, path: Path, total: int) -> None:
        self._path, self._total = path, total
        self._announced_length: int | None = None

    def write(self, state: State, seconds_per_iteration: float, length: int) -> None:
        lines = []
        if length != self._announced_length:
            self._announced_length = length
            lines.append(f"FFT: {format_length(length)} (prp)")
            if state.kind == "stage1":
                lines.append(f"P1(0) {self._total} bits")
        lines.append(self._progress(state, seconds_per_iteration))
        prefix = f"{time.strftime('%Y%m%d %H:%M:%S')} {state.modulus.exponent}"
        append_line(self._path, "\n".join(f"{prefix} {line}" for line in lines))

    def _progress(self, state: State, seconds_per_iteration: float) -> str:
        if state.kind == "stage2":
            return f"P2 {state.iteration}/{self._total}:"
        label = {"ll": "LL", "stage1": "P1"}.get(state.kind, "OK")
        position = f"{state.iteration:04d} {state.iteration / self._total:.2%}"
        microseconds = max(1, round(seconds_per_iteration * 1e6))
        return f"{label} {position} {res64(state.residue)} {microseconds} us/it"
