"""A text file as people save it, which can be written back with its other lines untouched."""

import codecs
import io
import unicodedata
from pathlib import Path

from prp.errors import InputError
from prp.system.disk import explaining, reading, replace_file
from prp.units import format_size

LARGEST_FILE = 8 * 2**20
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",  # it starts with the mark of UTF-16, so it must come first
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_LOOK_ALIKES = str.maketrans("\N{NO-BREAK SPACE}\u201c\u201d", ' ""')


def line_ending(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :]


def is_text(text: str) -> bool:
    """Tell whether all of a string's bytes could be decoded."""
    return all(unicodedata.category(character) != "Cs" for character in text)


def as_it_looks(line: str) -> str:
    """Undo what a web page or a word processor does to a line: hidden marks, odd blanks, quotes."""
    if line.isascii():
        return line
    seen = (character for character in line if unicodedata.category(character) != "Cf")
    return "".join(seen).translate(_LOOK_ALIKES)


def _read(path: Path, largest: int) -> bytes:
    with explaining("read", path):
        if not path.exists():
            return b""
    with reading(path) as file:
        data = file.read(largest + 1)
    if len(data) > largest:
        raise InputError(f"{path} is over the limit of {format_size(largest)}. Shorten it.")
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

    def __init__(self, path: Path, largest: int = LARGEST_FILE) -> None:
        self.path = path
        data = _read(path, largest)
        self._mark = next((mark for mark in _BYTE_ORDER_MARKS if data.startswith(mark)), b"")
        self._codec = _BYTE_ORDER_MARKS.get(self._mark, "utf-8")
        # Bytes that are not valid text, as in a comment, must be written back as they were.
        self._errors = "surrogateescape" if self._codec == "utf-8" else "surrogatepass"
        try:
            text = data[len(self._mark) :].decode(self._codec, self._errors)
        except UnicodeDecodeError:
            raise InputError(f"{path} is cut short or damaged. Save it as UTF-8.") from None
        self.lines = io.StringIO(text, newline="").readlines()

    def insert(self, index: int, text: str) -> None:
        """Add a line, with the same ending as the file's first."""
        ending = "\n"
        if self.lines and line_ending(self.lines[0]):
            ending = line_ending(self.lines[0])
        if index > 0 and not line_ending(self.lines[index - 1]):
            self.lines[index - 1] += ending
        self.lines.insert(index, text + ending)

    @property
    def is_plain_utf8(self) -> bool:
        return not self._mark and is_text("".join(self.lines))

    def convert_to_plain_utf8(self) -> None:
        """A byte that is not UTF-8 is taken for a letter of Western Europe, as Windows wrote it."""
        for index, line in enumerate(self.lines):
            if not is_text(line):
                encoding = "cp1252" if self._codec == "utf-8" else self._codec
                self.lines[index] = line.encode(self._codec, self._errors).decode(
                    encoding, "replace"
                )
        self._mark, self._codec, self._errors = b"", "utf-8", "surrogateescape"

    def save(self) -> None:
        data = self._mark + "".join(self.lines).encode(self._codec, self._errors)
        replace_file(self.path.resolve() if self.path.is_symlink() else self.path, [data])
