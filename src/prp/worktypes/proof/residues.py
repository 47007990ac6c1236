"""residues/: the residues that a test keeps for its proof, and the power that they are for."""

from dataclasses import dataclass
from pathlib import Path

from prp.algorithms.base import State, StateKind
from prp.files.checkpoint import DamagedError, read_checkpoint, write_checkpoint
from prp.files.records import Count, read_record, write_record
from prp.modulus import SpecialModulus
from prp.system.disk import delete, explaining, make_subfolder

VERSION = 1
_RESIDUE = StateKind("residue")


@dataclass(frozen=True)
class _Power:
    power: Count


class Residues:
    def __init__(self, task_folder: Path, modulus: SpecialModulus) -> None:
        self._folder, self._modulus = task_folder / "residues", modulus
        self._power_file = self._folder / "power.json"

    def _path(self, iteration: int) -> Path:
        return self._folder / f"{iteration:010d}.residue"

    def iterations(self) -> set[int]:
        with explaining("read", self._folder):
            names = [path.stem for path in self._folder.glob("*.residue")]
        return {int(name) for name in names if name.isdecimal()}

    def write(self, iteration: int, value: int) -> None:
        make_subfolder(self._folder)
        state = State(_RESIDUE, self._modulus, iteration, residue=value, block=1)
        write_checkpoint(self._path(iteration), state, seconds=0)

    def read(self, iteration: int) -> int:
        """Raise DamagedError if the residue is missing or unsound."""
        path = self._path(iteration)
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
