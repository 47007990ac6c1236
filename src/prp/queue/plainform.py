"""Rewrite assigned work lines in the one form that AutoPrimeNet reads.

prp reads far more forms. But AutoPrimeNet reports no progress on a line that it cannot read, so
PrimeNet would give the assignment to someone else.
"""

import logging
import re
from decimal import Decimal
from pathlib import Path

from prp.algorithms.depth import usual_bits
from prp.files.gimps.primeini import ini_path
from prp.files.gimps.workline import LineParts, split_line
from prp.files.gimps.worktodo import WorkFile
from prp.files.textfile import as_it_looks
from prp.worktypes.pm1.task import Factoring
from prp.worktypes.table import parse_line
from prp.worktypes.task import Task, WorkLine

# AutoPrimeNet knows only these spellings. For each kind of line, the usual one comes first.
_KEYWORDS = (
    *("PRP", "PRPDC", "Test", "DoubleCheck", "Factor", "Pfactor", "Pminus1", "Cert"),
    *("PFactor", "PMinus1", "CERT"),
)
_SYNONYMS = {"advancedtest": "test", "fermat,test": "prp"}
_SMALLEST_B1 = 50_000  # that AutoPrimeNet allows in a Pminus1 line
_PLAIN_DECIMAL = re.compile(r"[0-9]*\.?[0-9]*")
_MAY_HAVE_AID = re.compile(r"[0-9a-f]{32}|[^\0-\x7f]", re.IGNORECASE)  # hidden marks may split it

log = logging.getLogger(__name__)


def _whole(number: str | float) -> str:
    """Of the numbers in a line that prp runs, only the bits factored may have a fraction."""
    return str(int(Decimal(number)))


def _decimal(number: str) -> str:
    return number if _PLAIN_DECIMAL.fullmatch(number) else f"{abs(float(number)):f}"


def _keyword(line: LineParts) -> str:
    if line.keyword in _KEYWORDS:
        return line.keyword
    meaning = _SYNONYMS.get(line.keyword.lower(), line.keyword.lower())
    return next((keyword for keyword in _KEYWORDS if keyword.lower() == meaning), line.keyword)


def _number_fields(task: Task) -> list[str]:
    return ["1", "2", str(task.modulus.exponent), str(task.modulus.c)]


def _prp_fields(line: LineParts, task: Task) -> list[str]:
    """The optional fields come in pairs: bits and tests saved, and then base and residue type."""
    options = line.fields[1:] if line.is_short else line.fields[4:]
    options += ["0"] * (len(options) % 2)
    plain = [_decimal(one) if index == 1 else _whole(one) for index, one in enumerate(options)]
    return _number_fields(task) + plain


def _pfactor_fields(line: LineParts, task: Factoring) -> list[str]:
    bits = usual_bits(task.modulus.exponent) if task.bits is None else task.bits
    tests_saved = line.fields[5] if len(line.fields) == 6 else str(task.tests_saved)
    return [*_number_fields(task), _whole(bits), _decimal(tests_saved)]


def _fields(line: LineParts, keyword: str, task: Task) -> list[str]:
    if keyword in ("PRP", "PRPDC"):
        return _prp_fields(line, task)
    if keyword in ("Test", "DoubleCheck") and len(line.fields) > 1:
        is_pm1_done = line.decimal(2) != 0
        return [*map(_whole, line.fields[:2]), str(int(is_pm1_done))]
    if isinstance(task, Factoring) and keyword.lower() == "pfactor":
        return _pfactor_fields(line, task)
    if isinstance(task, Factoring) and keyword.lower() == "pminus1":
        bounds = (task.b1, task.b2) if line.bounds else (line.whole(4), line.whole(5))
        return [*_number_fields(task), *map(str, bounds), *map(_whole, line.fields[6:])]
    return list(map(_whole, line.fields))


def _plain_text(line: LineParts, task: Task) -> str:
    keyword = _keyword(line)
    fields = [str(line.aid), *_fields(line, keyword, task)]
    if line.factors:
        fields.append(f'"{",".join(line.factors)}"')
    text = f"{keyword}={','.join(fields)}"
    if line.bounds and keyword.lower() != "pminus1":
        named = (f"B{n}={bound}" for n, bound in enumerate(line.bounds, 1) if bound is not None)
        return f"{','.join(named)};{text}"
    return text


def warn_if_still_unreadable(line: WorkLine, folder: Path) -> None:
    """No other form has the same meaning, so this is for the user to mend."""
    has_small_b1 = isinstance(line.task, Factoring) and line.task.b1 < _SMALLEST_B1
    if has_small_b1 and line.text.lower().startswith("pminus1") and ini_path(folder).exists():
        log.warning(
            "AutoPrimeNet refuses a B1 below %d, so it reports no progress on %s. Raise the bound.",
            _SMALLEST_B1,
            line.text,
        )


def _make_line_plain(work_file: WorkFile, index: int, meaning: WorkLine) -> bool:
    """Give whether the line has changed. A comment at its end gets a line of its own."""
    written = work_file.lines[index].rstrip("\r\n")
    line = split_line(as_it_looks(written).strip())
    plain = _plain_text(line, meaning.task)
    # AutoPrimeNet allows blanks around the keyword's equals sign.
    if re.sub(rf"{line.keyword}\s*=\s*", f"{line.keyword}=", written, count=1) == plain:
        return False
    work_file.lines[index] = work_file.lines[index].replace(written, plain)
    if line.comment:
        work_file.insert(index, line.comment)
    log.warning(
        "AutoPrimeNet cannot read the line %a in %s, so prp has rewritten it as %s",
        written[:200],
        work_file.path,
        plain[:200],
    )
    return True


def make_plain(work_file: WorkFile) -> None:
    """Only lines that prp runs, and that have an assignment ID, are touched. Hold the lock."""
    lines = enumerate(work_file.lines)
    parsed = [(index, parse_line(text)) for index, text in lines if _MAY_HAVE_AID.search(text)]
    assigned = [(index, line) for index, line in parsed if isinstance(line, WorkLine) and line.aid]
    changes = [_make_line_plain(work_file, index, line) for index, line in reversed(assigned)]
    if assigned and not work_file.is_plain_utf8:
        work_file.convert_to_plain_utf8()
        log.warning(
            "AutoPrimeNet reads only UTF-8 with no byte-order mark, so prp has saved %s like that.",
            work_file.path,
        )
        changes.append(True)
    if any(changes):
        work_file.save()
