"""The checkpoints of one computation: which to keep, and which to resume from."""

import logging
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from prp.algorithms.base import State, StateKind
from prp.files.checkpoint import Checkpoint, DamagedError, read_checkpoint, write_checkpoint
from prp.modulus import SpecialModulus
from prp.system.disk import delete, delete_unless_in_use, explaining, rename

# A checkpoint's status, which is also the suffix of its file.
CHECKED, UNCHECKED = "checked", "unchecked"
_CHECKED_KEPT = 3
_UNCHECKED_KEPT = 2  # in case the newest turns out to be damaged

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class History:
    """The files <iteration>.checked and <iteration>.unchecked in one folder."""

    folder: Path
    modulus: SpecialModulus

    def _files(self, status: str) -> dict[int, Path]:
        """Map iterations to files, newest first."""
        with explaining("read", self.folder):
            paths = list(self.folder.glob(f"*.{status}"))
        found = {int(path.stem): path for path in paths if re.fullmatch(r"[0-9]+", path.stem)}
        return dict(sorted(found.items(), reverse=True))

    def _up_to(self, status: str, last: int) -> list[Path]:
        return [path for iteration, path in self._files(status).items() if iteration <= last]

    def reached(self) -> int:
        """Give the latest iteration that has a file, or 0."""
        return max([0, *self._files(CHECKED), *self._files(UNCHECKED)])

    def newest(self, kind: StateKind, status: str, first: int, last: int) -> Checkpoint | None:
        """Load the latest sound checkpoint in a range of iterations, setting damaged ones aside."""
        for iteration, path in self._files(status).items():
            if iteration > last:
                log.info("%s is past iteration %d; it stays for a later run.", path, last)
            elif iteration >= first:
                try:
                    return read_checkpoint(path, kind, self.modulus, iteration)
                except DamagedError as error:
                    _set_aside(path, error)
        return None

    def checked_at(self, kind: StateKind, iteration: int) -> State | None:
        """Give one checked state, if it is there and sound. This needs no lock on the folder."""
        if path := self._files(CHECKED).get(iteration):
            with suppress(DamagedError):
                return read_checkpoint(path, kind, self.modulus, iteration).state
        return None

    def save(self, status: str, state: State, seconds: float) -> None:
        """Write a checkpoint, and delete the older ones that are no longer needed."""
        write_checkpoint(self.folder / f"{state.iteration:010d}.{status}", state, seconds)
        unchecked_kept = _UNCHECKED_KEPT if status == UNCHECKED else 0
        delete_unless_in_use(self._up_to(UNCHECKED, state.iteration)[unchecked_kept:])
        delete_unless_in_use(self._up_to(CHECKED, state.iteration)[_CHECKED_KEPT:])

    def discard_unchecked(self, last: int) -> None:
        delete(self._up_to(UNCHECKED, last))

    def discard_before(self, iteration: int) -> None:
        delete(self._up_to(CHECKED, iteration - 1))

    def discard_after(self, iteration: int) -> None:
        for status in (UNCHECKED, CHECKED):
            delete(path for later, path in self._files(status).items() if later > iteration)


def _set_aside(path: Path, error: DamagedError) -> None:
    aside = path.with_name(f"{path.name}.damaged")
    rename(path, aside)
    log.warning(
        "%s is damaged: %s. It is renamed to %s, and the checkpoint before it is tried.",
        path,
        error,
        aside.name,
    )
