"""config.txt: flags, as they would be written on the command line."""

import logging
import re
from itertools import takewhile
from pathlib import Path

from prp.errors import InputError
from prp.files.textfile import TextFile, as_it_looks

LARGEST_CONFIG = 2**18
# Double quotes hold a word together. A backslash or an apostrophe is part of a path or a name.
_WORD = re.compile(r'(?:"[^"]*+"|\S)++')
_QUOTED = re.compile(r'"([^"]*+)"')

log = logging.getLogger(__name__)


def config_path(folder: Path) -> Path:
    return folder / "config.txt"


def _is_no_comment(word: str) -> bool:
    return not word.startswith(("#", ";")) and word != "//"


def read_config(folder: Path) -> list[tuple[str, list[str]]]:
    """Give each line that has words: how to name it in a message, and the words."""
    path, lines = config_path(folder), []
    for number, line in enumerate(TextFile(path, LARGEST_CONFIG).lines, 1):
        place = f"Line {number} of {path}"
        words = list(takewhile(_is_no_comment, _WORD.findall(as_it_looks(line))))
        if any("\0" in word for word in words):
            raise InputError(f"{place} has a zero byte. Type it again, and save the file as UTF-8.")
        if any(word.count('"') % 2 for word in words):
            log.warning("%s has a quote that is not closed, so it is part of its word.", place)
        if words:
            lines.append((place, [_QUOTED.sub(r"\1", word) for word in words]))
    return lines


def add_to_config(folder: Path, flags: dict[str, str], comment: str) -> None:
    """Add a last line, whose flags then win over earlier ones."""
    values = (f'"{value}"' if " " in value else value for value in flags.values())
    line = " ".join(f"{name}={value}" for name, value in zip(flags, values, strict=True))
    config = TextFile(config_path(folder), LARGEST_CONFIG)
    config.insert(len(config.lines), f"{line}  # {comment}")
    config.save()
