"""The residues that a test keeps for its proof, and the power that they are for."""

import logging
from pathlib import Path

from prp.algorithms.base import State
from prp.files.checkpoint import DamagedError, read_checkpoint, write_checkpoint
from prp.modulus import Modulus
from prp.system.disk import (
    delete,
    explaining,
    make_folder,
    read_record,
    write_record,
)

VERSION = 1

log = logging.getLogger(__name__)


class Residues:
    def __init__(self, test_folder: Path, p: int) -> None:
        self.folder, self.p = test_folder / "residues", p
        self._record = self.folder / "power.json"

    def _path(self, iteration: int) -> Path:
        return self.folder / f"{iteration:010d}.residue"

    def iterations(self) -> set[int]:
        with explaining("read", self.folder):
            return {int(f.stem) for f in self.folder.glob("*.residue") if f.stem.isdigit()}

    def write(self, iteration: int, value: int) -> None:
        make_folder(self.folder)
        write_checkpoint(
            self._path(iteration), State("residue", Modulus(self.p), iteration, value, 1), 0
        )

    def read(self, iteration: int) -> int:
        """Raise DamagedError if the residue is missing or unsound."""
        path = self._path(iteration)
        if not path.is_file():
            raise DamagedError(f"{path} is missing")
        try:
            state, _ = read_checkpoint(path, "residue", self.p)
        except DamagedError as error:
            raise DamagedError(f"{path} is damaged: {error}") from None
        if state.iteration != iteration:
            raise DamagedError(f"{path} belongs to iteration {state.iteration}")
        return state.residue

    def discard(self, iterations: set[int]) -> None:
        delete(map(self._path, iterations))

    def recorded_power(self) -> int | None:
        try:
            record = read_record(self._record, VERSION)
            return None if record is None else max(0, int(record["power"]))
        except (KeyError, TypeError, ValueError) as error:
            log.warning("Ignoring %s, which is damaged: %s.", self._record, error)
            return None

    def record_power(self, power: int) -> None:
        make_folder(self.folder)
        write_record(self._record, VERSION, {"power": power})
