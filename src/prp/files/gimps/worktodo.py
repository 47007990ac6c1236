"""A work file, and edits to it that leave every other line alone."""

import re
from pathlib import Path

from prp.files.gimps.sharedlock import lock_path, shared_lock
from prp.files.textfile import TextFile, line_ending
from prp.system.disk import delete
from prp.system.stopping import Stop

ADDITION_SUFFIXES = (".add", ".add.txt")  # the lines of such a file are moved into the work file
_SECTION_HEADER = re.compile(r"\s*\[worker\s*#\s*([0-9]{1,9})\]\s*", re.IGNORECASE)


def _sections(lines: list[str]) -> list[int]:
    """Give the n of the [Worker #n] section of each line. Above the first header, n is 1."""
    sections, section = [], 1
    for line in lines:
        if header := _SECTION_HEADER.fullmatch(line):
            section = int(header[1])
        sections.append(section)
    return sections


class WorkFile(TextFile):
    """To edit one, hold its shared lock from before it is read."""

    def rewrite(self, index: int, text: str) -> None:
        self.lines[index] = text + line_ending(self.lines[index])
        self.save()

    def remove(self, index: int) -> None:
        del self.lines[index]
        self.save()

    def take_additions(self, stop: Stop) -> None:
        """Move in the lines of worktodo.add."""
        for suffix in ADDITION_SUFFIXES:
            path = self.path.with_suffix(suffix)
            # If a kill left only the lock, taking it clears it away.
            if path.exists() or lock_path(path).exists():
                with shared_lock(path, stop):
                    self._merge(path)

    def _merge(self, path: Path) -> None:
        """Put each line at the end of its section, or of the file if it names no section."""
        added = TextFile(path).lines
        has_sections = any(map(_SECTION_HEADER.fullmatch, added))
        # A kill before the deletion below leaves the same lines in both files.
        present = {line.strip() for line in self.lines}
        section_ends = {section: i + 1 for i, section in enumerate(_sections(self.lines))}
        for line, section in zip(added, _sections(added), strict=True):
            is_known_header = _SECTION_HEADER.fullmatch(line) and section in section_ends
            if line.strip() in present or is_known_header:
                continue
            index = len(self.lines)
            if has_sections:
                index = section_ends.get(section, index)
            self.insert(index, line.rstrip("\r\n"))
            for other, end in section_ends.items():
                if end > index:
                    section_ends[other] = end + 1
            section_ends[section] = index + 1
        if added:
            self.save()
        delete([path])
