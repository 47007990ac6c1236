"""The table of work types, and the reading of work lines and outcomes through it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from prp.errors import InputError
from prp.files.gimps.workline import COMMENT_MARKS, split_line
from prp.files.outcome import Outcome
from prp.files.taskfolder import TaskFolder
from prp.files.textfile import as_it_looks
from prp.modulus import SpecialModulus
from prp.worktypes.cert import Cert
from prp.worktypes.outcomecheck import read_verified_outcome
from prp.worktypes.pm1.task import Factoring
from prp.worktypes.primality import CofactorTest, LucasTest, PrpTest
from prp.worktypes.result import Result
from prp.worktypes.task import Task, WorkLine
from prp.worktypes.trial.task import TrialFactoring

# Each kind of work, and the keywords of its work lines.
WORK_TYPES: dict[type[Task], tuple[str, ...]] = {
    PrpTest: ("prp", "prpdc", "fermat,test"),
    CofactorTest: (),  # a PRP line may ask for it
    LucasTest: ("test", "doublecheck", "advancedtest"),
    Factoring: ("pfactor", "pminus1"),
    Cert: ("cert",),
    TrialFactoring: ("factor",),
}

BY_KIND = {work_type.kind: work_type for work_type in WORK_TYPES}
_BY_KEYWORD = {word: work_type for work_type, words in WORK_TYPES.items() for word in words}
_KEYWORD = re.compile(rf"\b(?:b[12]|{'|'.join(_BY_KEYWORD)})\s*+=", re.IGNORECASE)
_GIVE_BACK = "If you delete it, give the assignment back with AutoPrimeNet's --unreserve EXPONENT."
_ASK_FOR_OTHER_WORK = "To get no more like it, set AutoPrimeNet to fetch PRP, LL, P-1 or TF work."


@dataclass(frozen=True)
class BadLine:
    """A line of a work file that prp cannot run."""

    text: str
    reason: str


def _parse_line(text: str) -> WorkLine | BadLine | None:
    """Give None for a comment."""
    text = as_it_looks(text).strip()
    if text.startswith(COMMENT_MARKS):
        return None
    if not text[:1].isalnum():
        # For Prime95 this is a comment. But one that holds a task was probably pasted from a forum.
        if keyword := _KEYWORD.search(text):
            start = ascii(text[: keyword.start()][:20])
            return BadLine(text, f"It starts with {start}. Delete that, or put # before the line.")
        return None
    line = None
    try:
        line = split_line(text)
        if work_type := _BY_KEYWORD.get(line.keyword.lower()):
            return work_type.parse(line)
    except InputError as error:
        if line and line.aid:
            return BadLine(text, f"{error} Correct the line, or delete it. {_GIVE_BACK}")
        return BadLine(text, str(error))
    reason = (
        f"prp does not do work of the kind {line.keyword[:20]}. "
        "Move the line to a program that does, such as Prime95, or delete it."
    )
    return BadLine(text, f"{reason} {_GIVE_BACK} {_ASK_FOR_OTHER_WORK}" if line.aid else reason)


parse_line = lru_cache(maxsize=2**17)(_parse_line)  # a run reads the work files anew for each task


def parse_once(texts: Iterable[str]) -> Iterator[WorkLine | BadLine]:
    """Like `parse_lines`, for a caller that will not ask again: nothing is kept in memory."""
    return filter(None, map(_parse_line, texts))


def parse_lines(texts: Iterable[str]) -> list[WorkLine | BadLine]:
    """Parse a work file, leaving out its comments."""
    return [line for line in map(parse_line, texts) if line]


def looks_like_work(text: str) -> bool:
    return text.lstrip()[:1].isalnum()


def head_of(texts: list[str], count: int, begun: Iterable[SpecialModulus]) -> list[str]:
    """Keep the first `count` work lines, and any later one that may go first or may have begun.

    Nothing is parsed, so this is quick on a long file.
    """
    words = [word for word, work_type in _BY_KEYWORD.items() if work_type.goes_first]
    for modulus in begun:
        words += [str(modulus.exponent), "fermat"] if modulus.is_fermat else [str(modulus.exponent)]
    matters = re.compile("|".join(words))
    kept = []
    for text in texts:
        is_work = looks_like_work(text)
        count -= is_work
        if count >= 0 or not is_work or matters.search(as_it_looks(text).lower()):
            kept.append(text)
    return kept


def lines_of_number(texts: Iterable[str], modulus: SpecialModulus) -> list[tuple[int, WorkLine]]:
    """List the lines that hold a task on one number, each with its index."""
    found = []
    for index, text in enumerate(texts):
        # This is far quicker than parsing every line. A Fermat number's may lack its exponent.
        if modulus.is_fermat or str(modulus.exponent) in as_it_looks(text):
            line = parse_line(text)
            if isinstance(line, WorkLine) and line.task.modulus == modulus:
                found.append((index, line))
    return found


def find_lines(texts: Iterable[str], wanted: WorkLine) -> list[tuple[int, WorkLine]]:
    """List the lines that hold the same task, each with its index.

    The assignment ID need not match, since AutoPrimeNet may add one during a run. Lines in which
    it does match come first.
    """
    lines = lines_of_number(texts, wanted.task.modulus)
    found = [(index, line) for index, line in lines if line.task == wanted.task]
    return sorted(found, key=lambda pair: pair[1].aid != wanted.aid)


def waiting_outcome(folder: TaskFolder) -> Outcome[Result] | None:
    """Read the outcome in a task's folder, if it has one of a kind that this release knows."""
    if folder.kind not in BY_KIND:
        return None
    work_type = BY_KIND[folder.kind]
    return read_verified_outcome(
        folder.path, folder.modulus, work_type.result_type, work_type.recomputed_fields
    )
