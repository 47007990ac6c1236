"""A text file as people save it, which can be written back with its other lines untouched."""

import codecs
import re
from pathlib import Path

from prp.errors import InputError
from prp.system.disk import explaining, replace_file

LARGEST_FILE = 8 * 2**20
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def _encoding(data: bytes) -> tuple[bytes, str]:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return mark, encoding
    unmarked = {b"\1\0\1\0": "utf-16-le", b"\0\1\0\1": "utf-16-be"}
    return b"", unmarked.get(bytes(map(bool, data[:4])), "utf-8")


class TextFile:
    """`lines` keep their endings. A missing file has none."""

    def __init__(self, path: Path) -> None:
        self.path, data = path, b""
        with explaining("read", path):
            if path.exists():
                with path.open("rb") as file:
                    data = file.read(LARGEST_FILE + 1)
        if len(data) > LARGEST_FILE:
            raise InputError(f"{path} is over the limit of {LARGEST_FILE >> 20} MiB. Shorten it.")
        self._mark, self._codec = _encoding(data)
        self._errors = "surrogateescape" if self._codec == "utf-8" else "surrogatepass"
        try:
            text = data[len(self._mark) :].decode(self._codec, self._errors)
        except UnicodeDecodeError:
            raise InputError(f"{path} is not whole UTF-16. Save it again as UTF-8.") from None
        self.lines: list[str] = re.findall(r"[^\r\n]*(?:\r\n|\n|\r)|[^\r\n]+", text)

    def insert(self, index: int, text: str) -> None:
        first = self.lines[0] if self.lines else ""
        ending = first[len(first.rstrip("\r\n")) :] or "\n"
        if index and not self.lines[index - 1].endswith(("\r", "\n")):
            self.lines[index - 1] += ending
        self.lines.insert(index, text + ending)

    def save(self) -> None:
        data = self._mark + "".join(self.lines).encode(self._codec, self._errors)
        replace_file(self.path.resolve() if self.path.is_symlink() else self.path, [data])
