"""Notice when the line of a running task leaves its work file."""

import logging
from contextlib import suppress

from prp.errors import PrpError
from prp.files.gimps.worktodo import WorkFile
from prp.worktypes.table import lines_of_number
from prp.worktypes.task import Assignment

GOES_ON = "It goes on, so that no work is thrown away. `prp skip` saves it and takes the next task."

log = logging.getLogger(__name__)


class LineWatch:
    def __init__(self, assignment: Assignment) -> None:
        self._task, self._path = assignment.task, assignment.paths.work_file
        self._was_there = True
        self._stamp = self._read_stamp()

    def _read_stamp(self) -> tuple[int, int] | None:
        with suppress(OSError):
            status = self._path.stat()
            return status.st_mtime_ns, status.st_size
        return None

    def _is_there(self) -> bool:
        lines = lines_of_number(WorkFile(self._path).lines, self._task.modulus)
        return any(self._task in line.tasks for _, line in lines)

    def look(self) -> None:
        """This is called often, so it reads the file only after a change."""
        stamp = self._read_stamp()
        if stamp == self._stamp:
            return
        self._stamp = stamp
        with suppress(PrpError):  # delivery will report a file that cannot be read
            is_there = self._is_there()
            if self._was_there and not is_there:
                log.warning("The line of the %s has left %s. %s", self._task, self._path, GOES_ON)
            self._was_there = is_there
