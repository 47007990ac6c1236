"""residues/: the residues that a test keeps for its proof, and the form of that proof."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec

from prp.algorithms.base import State, StateKind
from prp.algorithms.proof import Layout
from prp.files.checkpoint import DamagedError, read_checkpoint, write_checkpoint
from prp.files.gimps.proof import MOST_PARTS
from prp.files.records import Count, read_record, write_record
from prp.modulus import SpecialModulus
from prp.system.disk import delete, explaining, make_subfolder

VERSION = 1
_RESIDUE = StateKind("residue")


@dataclass(frozen=True)
class _Power:
    power: Count


@dataclass(frozen=True)
class _Parts:
    parts: Annotated[int, msgspec.Meta(ge=2, le=MOST_PARTS)]
    finished: Count

    def __post_init__(self) -> None:
        if self.finished >= self.parts:
            raise ValueError("it leaves no part to finish")


class Residues:
    def __init__(self, task_folder: Path, modulus: SpecialModulus) -> None:
        self._folder, self._modulus = task_folder / "residues", modulus
        self._power_file = self._folder / "power.json"
        self._parts_file = self._folder / "parts.json"

    def _path(self, iteration: int) -> Path:
        return self._folder / f"{iteration:010d}.residue"

    def iterations(self) -> set[int]:
        with explaining("read", self._folder):
            names = [path.stem for path in self._folder.glob("*.residue")]
        return {int(name) for name in names if name.isdecimal()}

    def _part_path(self, part: int, index: int) -> Path:
        return self._folder / f"part{part}-{index}.residue"

    def write(self, iteration: int, value: int) -> None:
        self._write(self._path(iteration), iteration, value)

    def read(self, iteration: int) -> int:
        """Raise DamagedError if the residue is missing or unsound."""
        return self._read(self._path(iteration), iteration)

    def write_part(self, part: int, index: int, value: int) -> None:
        """Keep a finished part's final residue, which has index 0, or one of its middle values."""
        self._write(self._part_path(part, index), index, value)

    def read_part(self, part: int, index: int) -> int:
        return self._read(self._part_path(part, index), index)

    def _write(self, path: Path, iteration: int, value: int) -> None:
        make_subfolder(self._folder)
        state = State(_RESIDUE, self._modulus, iteration, residue=value, block=1)
        write_checkpoint(path, state, seconds=0)

    def _read(self, path: Path, iteration: int) -> int:
        if not path.is_file():
            raise DamagedError(f"{path} is missing")
        try:
            return read_checkpoint(path, _RESIDUE, self._modulus, iteration).state.residue
        except DamagedError as error:
            raise DamagedError(f"{path} is damaged: {error}") from None

    def discard(self, iterations: set[int]) -> None:
        delete(map(self._path, iterations))

    def recorded_power(self) -> int | None:
        record = read_record(self._power_file, VERSION, _Power)
        return record.power if record else None

    def record_power(self, power: int) -> None:
        make_subfolder(self._folder)
        write_record(self._power_file, VERSION, _Power(power))

    def layout(self) -> Layout:
        record, p = read_record(self._parts_file, VERSION, _Parts), self._modulus.exponent
        return Layout(p, record.parts, record.finished) if record else Layout(p)

    def record_layout(self, layout: Layout) -> None:
        if layout.parts == 1:
            delete([self._parts_file])
        else:
            make_subfolder(self._folder)
            write_record(self._parts_file, VERSION, _Parts(layout.parts, layout.finished))
