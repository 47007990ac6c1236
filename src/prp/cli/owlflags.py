"""The flags of gpuOwl and PRPLL, from the command line or config.txt, turned into prp's own."""

import logging
import math
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from prp.errors import InputError
from prp.running.settings import Settings
from prp.units import parse_length

# These flags mean the same to prp, with a second dash.
_SAME = ("user", "dir", "pool", "proof", "block", "log", "results", "fft")
_JOBS = ("prp", "ll", "pm1", "verify")
_RENAMED = {
    **{f"-{name}": f"--{name}" for name in (*_SAME, *_JOBS)},
    **dict.fromkeys(("-d", "-device", "-uid", "-pci"), "--device"),
    "-cpu": "--computer",
    "-v": "--verbose",
    "-iters": "--stop-after",
    "-maxalloc": "--memory",
    "-b1": "--b1",
    "-b2": "--b2",
}
# These look like flags of prp's, but mean something else.
_FALSE_FRIENDS = {"-workers", "-D"}

# These ask for something other than a test: a command of prp's, a report, or work that it lacks.
_COMMANDS = {
    **dict.fromkeys(("-tune", "-ctune", "-qtune"), "tune"),
    "-bench": "bench",
    "-selftest": "selftest",
    "-list": "devices",
}
_OWL_REPORTS = ("-carrytune", "-info", "-qroetune", "-roetune", "-version", "-ztune")
_OTHER_WORK = (  # most are PrMers's
    *("-b1old", "-config", "-ecm", "-filemers", "-llsafe2", "-llunsafe", "-memtest", "-tf"),
    *("-wagstaff", "-worktodo"),
)

# These seldom take a value, so a word after one may be an exponent.
_WITHOUT_VALUE = (
    *("-cache", "-cleanup", "-noclean", "-noconfig", "-nospin", "-roe", "-safemath", "-smallest"),
    *("-time", "-unsafemath", "-v", "-verbose", "-yield"),
)
# The other programs allow numbers here that prp does not, such as -block 2000 or -B1 0. Ignoring
# one of the second kind would change the job, so that is done only in config.txt.
_HARMLESS_NUMBERS, _OTHER_NUMBERS = ("--block", "--log"), ("--b1", "--b2", "--stop-after")

# [0:]width:middle:height, and up to two more numbers that choose among PRPLL's kernels.
_FFT_SHAPE = re.compile(
    r"(?:0:)?([1-9][0-9]{1,9}[Kk]?|[1-9][Kk]):([0-9]{1,9}[Kk]?):([0-9]{1,9}[Kk]?)(?::[0-9]+){0,2}"
)

log = logging.getLogger(__name__)


def is_owl_flag(word: str) -> bool:
    return bool(re.fullmatch(r"-[A-Za-z]\w*", word)) and word != "-h"


@dataclass(frozen=True)
class Flag:
    """A flag in prp's spelling. Any other word, such as an exponent, is a name with no value."""

    name: str
    value: str | None
    written: str  # as the user wrote it, cut short for messages

    def __str__(self) -> str:
        return self.name if self.value is None else f"{self.name}={self.value}"


class Notices:
    """Says once for each flag that it is ignored."""

    def __init__(self, silent: bool = False) -> None:
        self._silent = silent
        self._given: set[str] = set()

    def ignore(self, written: str, reason: str = "has no meaning for prp") -> None:
        flag = "!" if written.startswith("!") else written.split(" ")[0].lower()
        if flag not in self._given and not self._silent:
            self._given.add(flag)
            log.info("%s %s, and is ignored.", written, reason)


def _length(spec: str) -> str | None:
    """Turn the value of -fft into a length. Give None if prp has nothing like it.

    Of a list or a range, PRPLL too takes the first.
    """
    first = re.split(r"[,-]", spec, maxsplit=1)[0]
    if shape := _FFT_SHAPE.fullmatch(first):
        return str(2 * math.prod(map(parse_length, shape.groups())))
    # The others are an NTT, or a step from gpuOwl's own choice.
    return first if re.fullmatch(r"[0-9.]+[KkMm]?", first) else None


def _is_unusable_number(name: str, value: str) -> bool:
    if re.fullmatch(r"[0-9]{1,20}", value):
        try:
            Settings(**{name[2:].replace("-", "_"): int(value)})  # type: ignore[arg-type]
        except InputError:
            return True
    return False


@dataclass(frozen=True, kw_only=True)
class Translator:
    """Flags that mean nothing to prp are dropped with a notice, unless they ask for other work."""

    own: dict[str, bool]  # for each option of the command, whether it takes a value
    has_arguments: bool  # whether the command takes an exponent or a file
    in_config: bool
    notices: Notices

    def translate(self, words: Sequence[str]) -> Iterator[Flag]:
        rest = deque(words)
        while rest:
            word = rest.popleft()
            if is_owl_flag(word):
                yield from self._foreign_flag(word, rest)
                continue
            name, equals, value = word.partition("=")
            if name.lower() not in self.own:
                yield Flag(word, None, word[:60])
            elif equals:
                yield Flag(name.lower(), value, word[:60])
            elif self.own[name.lower()] and rest:
                yield Flag(name.lower(), rest[0], f"{word} {rest.popleft()}"[:60])
            else:
                yield Flag(name.lower(), None, word[:60])

    def _own_name(self, word: str) -> str | None:
        if {word, word.lower()} & _FALSE_FRIENDS:
            return None
        with_second_dash = f"-{word.lower()}"
        return _RENAMED.get(
            word.lower(), with_second_dash if with_second_dash in self.own else None
        )

    def _takes_next(self, word: str, name: str | None, following: str) -> bool:
        if name and name != "--verbose":
            is_flag = is_owl_flag(following) or following.startswith("--")
            return self.own.get(name, True) and not is_flag
        may_be_argument = self.has_arguments and word.lower() in _WITHOUT_VALUE
        return not (following.startswith("-") or may_be_argument)

    def _foreign_flag(self, word: str, rest: deque[str]) -> Iterator[Flag]:
        name, lower = self._own_name(word), word.lower()
        value = rest.popleft() if rest and self._takes_next(word, name, rest[0]) else None
        written = (word if value is None else f"{word} {value}")[:60]
        lenient = _HARMLESS_NUMBERS + (_OTHER_NUMBERS if self.in_config else ())
        if lower in _OTHER_WORK or (lower in _OWL_REPORTS and not self.in_config):
            raise InputError(f"{word} asks for something that prp does not do. See `prp --help`.")
        if lower in _COMMANDS and not self.in_config:
            if "--instead" not in self.own:
                raise InputError(f"{word} asks for another command. Use `prp {_COMMANDS[lower]}`.")
            if value:
                self.notices.ignore(f"{value[:60]} after {word}")
            yield Flag("--instead", _COMMANDS[lower], written)
        elif name is None:
            self.notices.ignore(written)
        elif value is None and self.own.get(name):
            if not self.in_config or name[2:] in _JOBS:
                raise InputError(f"{word} needs a value after it.")
            self.notices.ignore(written, "has no value")
        elif value is None or name == "--verbose":  # PRPLL's may have a level, and prp's has none
            yield Flag(name, None, written)
        elif name == "--fft":
            if length := _length(value):
                yield Flag(name, length, written)
            else:
                self.notices.ignore(written)
        elif name in lenient and _is_unusable_number(name, value):
            self.notices.ignore(written, "is not a value that prp can use")
        else:
            yield Flag(name, value, written)
