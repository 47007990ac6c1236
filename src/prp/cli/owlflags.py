"""gpuOwl's flags, from the command line or config.txt, turned into prp's own."""

import logging
import math
import re
from collections.abc import Sequence

from prp.units import parse_length

# These flags mean the same to prp, with a second dash.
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
# Of the flags that prp ignores, these never take a value.
_WITHOUT_VALUE = {
    "-cache",
    "-cleanup",
    "-info",
    "-noclean",
    "-noconfig",
    "-nospin",
    "-safemath",
    "-smallest",
    "-time",
    "-unsafemath",
    "-v",
    "-verbose",
    "-yield",
}
# [0:]width:middle:height, and up to two more numbers that choose among PRPLL's kernels.
_FFT_SHAPE = re.compile(
    r"(?:0:)?([1-9][0-9]{1,9}[Kk]?|[1-9][Kk]):([0-9]{1,9}[Kk]?):([0-9]{1,9}[Kk]?)(?::[0-9]+){0,2}"
)

log = logging.getLogger(__name__)


def is_owl_flag(word: str) -> bool:
    return bool(re.fullmatch(r"-[A-Za-z]\w*", word)) and word != "-h"


def _length(spec: str) -> str | None:
    """Turn the value of -fft into that of --length. Give None if prp has nothing like it."""
    if shape := _FFT_SHAPE.fullmatch(spec):
        return str(2 * math.prod(map(parse_length, shape.groups())))
    if ":" in spec or spec.startswith(("+", "-")):  # an NTT, or a step from gpuOwl's own choice
        return None
    return spec


def _own_flag(word: str, own: dict[str, bool]) -> str:
    """Give prp's spelling of a flag, or the word itself if there is none."""
    if word.lower() in RENAMED:
        return RENAMED[word.lower()]
    # Forgive a missing dash. PRPLL's -workers, though, means something else than --workers.
    if is_owl_flag(word) and f"-{word}" in own and word != "-workers":
        return f"-{word}"
    return word


def translate(words: Sequence[str], own: dict[str, bool], noticed: set[str]) -> list[list[str]]:
    """Give each flag in prp's spelling, in a list with its value. Any other word stands alone.

    `own` tells for each of the command's options whether it takes a value. A flag that means
    nothing to prp is dropped with a notice, unless it is in `noticed`, to which it is then added.
    """
    groups, rest = [], list(words)
    while rest:
        word = rest.pop(0)
        flag = _own_flag(word, own)
        ignored = is_owl_flag(flag)
        if ignored:
            next_is_value = bool(rest) and not rest[0].startswith("-")
            takes_value = next_is_value and flag.lower() not in _WITHOUT_VALUE
        else:
            takes_value = own.get(flag, word.lower() in RENAMED)
        value = [rest.pop(0)] if takes_value and rest else []
        shown = " ".join([word, *value])
        if word == "-fft" and value:
            if length := _length(value[0]):
                value = [length]
            else:
                ignored = True
        if not ignored:
            groups.append([flag, *value])
        elif word not in noticed:
            noticed.add(word)
            log.info("%s has no meaning for prp, and is ignored.", shown)
    return groups
