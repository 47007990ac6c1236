"""config.txt: flags, as they would be written on the command line."""

import shlex
from pathlib import Path

from prp.errors import InputError
from prp.files.textfile import TextFile


def config_path(folder: Path) -> Path:
    return folder / "config.txt"


def read_config(folder: Path) -> list[str]:
    """Give the file's words."""
    path, words = config_path(folder), []
    for number, line in enumerate(TextFile(path).lines, 1):
        lexer = shlex.shlex(line, posix=True)
        lexer.whitespace_split = True
        lexer.escape = ""  # a backslash is part of a Windows path
        lexer.quotes = '"'  # an apostrophe is part of a name
        has_comment = line.lstrip().startswith("#") or " #" in line
        lexer.commenters = "#" if has_comment else ""
        try:
            words += list(lexer)
        except ValueError:
            raise InputError(f"Line {number} of {path} has a quote that is not closed.") from None
    return words
