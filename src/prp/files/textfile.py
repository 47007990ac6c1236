"""A text file as people save it, which can be written back with its other lines untouched."""

import codecs
import io
from pathlib import Path

from prp.errors import InputError
from prp.system.disk import explaining, replace_file

LARGEST_FILE = 8 * 2**20
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def line_ending(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :]


def _read(path: Path) -> bytes:
    with explaining("read", path):
        if not path.exists():
            return b""
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
    if len(data) > LARGEST_FILE:
        raise InputError(f"{path} is over the limit of {LARGEST_FILE >> 20} MiB. Shorten it.")
    if data[:2].count(0) == 1:
        raise InputError(
            f"{path} has a zero byte at its start, like UTF-16 without a byte-order mark. "
            "Save it again as UTF-8."
        )
    return data


class TextFile:
    """The file is UTF-8, unless a byte-order mark says otherwise.

    `lines` keep their endings. A missing file has no lines.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        data = _read(path)
        self._mark = next((mark for mark in _BYTE_ORDER_MARKS if data.startswith(mark)), b"")
        self._codec = _BYTE_ORDER_MARKS.get(self._mark, "utf-8")
        # Bytes that are not valid text, as in a comment, must be written back as they were.
        self._errors = "surrogateescape" if self._codec == "utf-8" else "surrogatepass"
        try:
            text = data[len(self._mark) :].decode(self._codec, self._errors)
        except UnicodeDecodeError:
            raise InputError(f"{path} is UTF-16 that is cut short. Save it as UTF-8.") from None
        self.lines = io.StringIO(text, newline="").readlines()

    def insert(self, index: int, text: str) -> None:
        """Add a line, with the same ending as the file's first."""
        ending = "\n"
        if self.lines and line_ending(self.lines[0]):
            ending = line_ending(self.lines[0])
        if index > 0 and not line_ending(self.lines[index - 1]):
            self.lines[index - 1] += ending
        self.lines.insert(index, text + ending)

    def save(self) -> None:
        data = self._mark + "".join(self.lines).encode(self._codec, self._errors)
        replace_file(self.path.resolve() if self.path.is_symlink() else self.path, [data])
