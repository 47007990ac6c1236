"""A work file: its tasks, and edits that leave every other line alone. Hold its shared lock."""

import re
from pathlib import Path

from prp.files.sharedlock import lock_path, shared_lock
from prp.files.textfile import TextFile
from prp.files.workline import Line, parse_line
from prp.system.disk import delete
from prp.system.stopping import Stop

ADDITIONS = (".add", ".add.txt")  # the suffixes of the files that join a work file
_SECTION = re.compile(r"\s*\[worker\s*#\s*([0-9]{1,9})\]\s*", re.IGNORECASE)


def _workers(lines: list[str]) -> list[int]:
    """Give the worker of each line. Those above the first header belong to worker 1."""
    workers, worker = [], 1
    for line in lines:
        header = _SECTION.fullmatch(line)
        worker = int(header[1]) if header else worker
        workers.append(worker)
    return workers


class WorkFile(TextFile):
    def parsed(self) -> list[Line | str | None]:
        return [parse_line(text) for text in self.lines]

    def find(self, wanted: Line) -> list[tuple[int, Line]]:
        """List the lines with the same task, the same assignment first: a line may gain an ID."""
        digits = str(wanted.task.p)
        lines = [(i, parse_line(text)) for i, text in enumerate(self.lines) if digits in text]
        same = [
            (i, line) for i, line in lines if isinstance(line, Line) and line.task == wanted.task
        ]
        return sorted(same, key=lambda found: found[1].aid != wanted.aid)

    def change(self, index: int, text: str | None) -> None:
        """Rewrite a line or, with None, remove it."""
        old = self.lines[index]
        self.lines[index] = "" if text is None else text + old[len(old.rstrip("\r\n")) :]
        self.save()

    def take_additions(self, stop: Stop) -> None:
        for suffix in ADDITIONS:
            path = self.path.with_suffix(suffix)
            if path.exists() or lock_path(path).exists():  # the lock may be one that a kill left
                with shared_lock(path, stop):
                    self._merge(path)

    def _merge(self, path: Path) -> None:
        added = TextFile(path).lines
        # A kill before the deletion below leaves the same lines in both files.
        present = {line.strip() for line in self.lines}
        ends = {worker: i + 1 for i, worker in enumerate(_workers(self.lines))}
        sectioned = any(map(_SECTION.fullmatch, added))
        for line, worker in zip(added, _workers(added), strict=True):
            if line.strip() in present or (_SECTION.fullmatch(line) and worker in ends):
                continue
            at = ends.get(worker, len(self.lines)) if sectioned else len(self.lines)
            self.insert(at, line.rstrip("\r\n"))
            ends = {other: end + (end > at) for other, end in ends.items()} | {worker: at + 1}
        if added:
            self.save()
        delete([path])
