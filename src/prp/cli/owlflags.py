"""gpuOwl's flags, from the command line or config.txt, turned into prp's own."""

import logging
import math
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from prp.errors import InputError
from prp.files.textfile import TextFile
from prp.units import parse_length

_SAME = ("user", "dir", "pool", "proof", "block", "log", "prp", "ll", "verify", "results")
RENAMED = {
    **{f"-{name}": f"--{name}" for name in _SAME},
    **dict.fromkeys(("-d", "-device", "-uid", "-pci"), "--device"),
    "-cpu": "--computer",
    "-fft": "--length",
    "-iters": "--stop-after",
    "-maxalloc": "--memory",
    "-b1": "--b1",
    "-b2": "--b2",
}
_WITHOUT_VALUE = (
    *("-yield", "-noclean", "-nospin", "-time", "-smallest", "-verbose", "-v", "-cache"),
    *("-safemath", "-unsafemath", "-cleanup", "-noconfig", "-info"),
)

log = logging.getLogger(__name__)


def is_owl_flag(word: str) -> bool:
    return bool(re.fullmatch(r"-[A-Za-z]\w*", word)) and word != "-h"


def _length(spec: str) -> str | None:
    """Give the size of "6.5M" or of width:middle:height, and None for what prp cannot follow."""
    size = r"[0-9]{1,9}[Kk]?"
    if shape := re.fullmatch(
        rf"(?:0:)?([1-9]{size}|[1-9][Kk]):({size}):({size})(?::[0-9]+){{0,2}}", spec
    ):
        return str(2 * math.prod(map(parse_length, shape.groups())))
    return None if ":" in spec or spec.startswith(("+", "-")) else spec


def translate(words: Sequence[str], own: dict[str, bool], noticed: set[str]) -> list[list[str]]:
    """Give each flag with its value, and each other word alone.

    `own` tells for each of the command's options whether it takes a value.
    """
    groups, rest = [], list(words)
    while rest:
        word = rest.pop(0)
        flag = RENAMED.get(word.lower(), word)
        if is_owl_flag(flag) and f"-{flag}" in own and flag != "-workers":  # a dash is missing
            flag = f"-{flag}"
        takes_value = own.get(flag, word.lower() in RENAMED)
        if is_owl_flag(flag):
            takes_value = flag.lower() not in _WITHOUT_VALUE and not (rest or "-")[0].startswith(
                "-"
            )
        group = [flag, *(rest.pop(0) for _ in rest[:takes_value])]
        shown = " ".join([word, *group[1:]])
        if word == "-fft" and group[1:]:
            length = _length(group[1])
            group = [flag, length] if length else [word]
        if not is_owl_flag(group[0]):
            groups.append(group)
        elif word not in noticed:
            noticed.add(word)
            log.info("%s has no meaning for prp, and is ignored.", shown)
    return groups


def read_config(folder: Path) -> list[str]:
    path, words = folder / "config.txt", []
    for number, line in enumerate(TextFile(path).lines, 1):
        lexer = shlex.shlex(line, posix=True)
        lexer.whitespace_split, lexer.escape, lexer.quotes = True, "", '"'  # C:\x and O'Neil
        lexer.commenters = "#" if line.lstrip().startswith("#") or " #" in line else ""
        try:
            words += list(lexer)
        except ValueError:
            raise InputError(f"Line {number} of {path} has a quote that is not closed.") from None
    return words
