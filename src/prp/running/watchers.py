"""Interim residues for the user, and progress in the forms that AutoPrimeNet reads."""

import logging
import time
from collections import Counter
from collections.abc import Callable

from prp.algorithms.base import State, Test
from prp.engine import EngineInfo
from prp.errors import StorageError
from prp.files import owl
from prp.files.desk import Desk, mirror_folder
from prp.modulus import res64
from prp.running.computation import Watcher, Work
from prp.system.disk import append_line, delete
from prp.units import format_length

log = logging.getLogger(__name__)


class InterimLog(Watcher):
    def __init__(self, work: Work, every: int) -> None:
        self._name, self._every = work.name, every

    def next_wanted(self, iteration: int) -> int:
        return (iteration // self._every + 1) * self._every

    def reached(self, test: Test, speed: float) -> None:
        where = self._name, test.iteration, res64(test.residue(reload=False))
        log.info("%s at iteration %d: res64 %s, %.3f ms/iter", *where, 1000 * speed)


def owl_header(state: State, errors: Counter[str], seconds: float) -> tuple[owl.Header, int]:
    residue = res64(state.residue)
    header = owl.Header(
        state.kind,
        state.modulus.exponent,
        state.iteration,
        state.block,
        residue,
        errors.total(),
        seconds,
    )
    return header, state.residue if state.product is None else state.product


class AutoPrimeNetReport(Watcher):
    """A log in gpuOwl's style and, for PRPLL's layout, a copy of each checkpoint in its format."""

    def __init__(self, work: Work, desk: Desk, errors: Callable[[], Counter[str]]) -> None:
        self._total, self._desk, self._errors = work.total, desk, errors
        self._length: int | None = None

    def checked(self, state: State, speed: float, info: EngineInfo) -> None:
        try:
            self._write_log(state, speed, info)
            exportable = state.kind == "ll" or (state.kind == "prp" and state.on_a_block)
            if self._desk.layout == "prpll" and exportable:
                self._write_savefile(state, speed)
        except StorageError as error:
            log.warning("AutoPrimeNet will miss some progress. %s", error)

    def _write_log(self, state: State, speed: float, info: EngineInfo) -> None:
        start, k = f"{time.strftime('%Y%m%d %H:%M:%S')} {state.modulus.exponent}", state.iteration
        lines = []
        if info.length != self._length:
            lines.append(f"FFT: {format_length(info.length)} (prp)")
            lines += [f"P1(0) {self._total} bits"] * (state.kind == "stage1")
            self._length = info.length
        if state.kind == "stage2":
            lines.append(f"P2 {k}/{self._total}:")
        else:
            label = {"ll": "LL", "stage1": "P1"}.get(state.kind, "OK")
            where = f"{label} {k:04d} {k / self._total:.2%} {res64(state.residue)}"
            lines.append(f"{where} {max(1, round(speed * 1e6))} us/it")
        append_line(self._desk.log, "\n".join(f"{start} {line}" for line in lines))

    def _write_savefile(self, state: State, speed: float) -> None:
        # AutoPrimeNet takes time / k for the speed, which should be today's.
        header, value = owl_header(state, self._errors(), speed * state.iteration)
        folder = mirror_folder(self._desk.folder, state.modulus.exponent)
        path = folder / owl.savefile_path(folder, header, "prpll").name
        owl.write_savefile(path, header, value, "prpll")
        delete([older for older in folder.iterdir() if older != path])
