"""One line of a work file. docs/volunteers.md lists the forms."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

from prp.errors import InputError
from prp.plan import parse_length
from prp.task import Task, parse_factors

LONGEST_LINE = 10_000
_LINE = re.compile(
    r"(?P<keyword>[a-z0-9+-]+)\s*=\s*"
    r"(?:(?P<aid>[0-9a-f]{32}|n/a|0)\s*,\s*)?(?:fft2?\s*=\s*(?P<length>[0-9.]+[km]?)\s*,)?"
    r'(?P<fields>[^"#]*?)(?:,\s*"(?P<factors>[^"]*)"\s*)?(?:#.*)?',
    re.IGNORECASE | re.ASCII,
)
_NUMBER = re.compile(r"[+-]?(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})")


@dataclass(frozen=True)
class Line:
    text: str
    task: Task
    aid: str | None


def _whole(field: str) -> int:
    integer, _, fraction = field.partition(".")
    if fraction.strip("0") or not integer.lstrip("+-"):
        raise InputError(f"{field} is not a whole number.")
    return int(integer)


def _exponent(fields: list[str]) -> int:
    k, b, n, c = fields[:4]
    if (float(k), float(b), float(c)) != (1, 2, -1):
        raise InputError(f"{k}*{b}^{n}{float(c):+g} is not a Mersenne number.")
    return _whole(n)


def _prp(fields: list[str], factors: tuple[str, ...]) -> Task:
    short = len(fields) <= 3
    p, rest = (_whole(fields[0]), fields[1:]) if short else (_exponent(fields), fields[4:])
    _, saved, base, residue_type = [*rest, *["0"] * 4][:4]
    if _whole(base) not in (0, 3):
        raise InputError(f"prp tests in base 3, not base {base}.")
    if _whole(residue_type) not in ((0, 5) if factors else (0, 1, 5)):
        raise InputError("prp gives residue type 1, or type 5 for a cofactor, and no other.")
    if float(saved):
        raise InputError("It owes P-1 factoring, which prp cannot do.")
    return Task("prp", p, factors)


def _ll(fields: list[str], factors: tuple[str, ...]) -> Task:
    if len(fields) == 3 and not _whole(fields[2]):
        raise InputError("It owes P-1 factoring, which prp cannot do.")
    return Task("ll", _whole(fields[0]))


def _cert(fields: list[str], factors: tuple[str, ...]) -> Task:
    p, squarings = _exponent(fields), _whole(fields[4])
    if not 0 < squarings <= p:
        raise InputError(f"A Cert of M{p} cannot have {squarings} squarings.")
    return Task("cert", p, squarings=squarings)


@dataclass(frozen=True)
class _Form:
    read: Callable[[list[str], tuple[str, ...]], Task]
    field_counts: tuple[int, ...]
    takes_factors: bool = False


_PRP, _LL = _Form(_prp, (1, 3, 4, 5, 6, 7, 8), takes_factors=True), _Form(_ll, (1, 2, 3))
_FORMS = {
    "prp": _PRP,
    "prpdc": _PRP,
    "test": _LL,
    "doublecheck": _LL,
    "advancedtest": _LL,
    "cert": _Form(_cert, (5,)),
}


def _parse(text: str) -> Line:
    if len(text) > LONGEST_LINE:
        raise InputError(f"It is over the limit of {LONGEST_LINE} characters.")
    match = _LINE.fullmatch(text)
    if not match:
        raise InputError("It is not a work line, such as PRP=1,2,136279841,-1.")
    keyword, fields = match["keyword"], [field.strip() for field in match["fields"].split(",")]
    if not (form := _FORMS.get(keyword.lower())):
        raise InputError(f"prp does not do work of the kind {keyword[:20]}.")
    if bad := [field for field in fields if not _NUMBER.fullmatch(field)]:
        raise InputError(f"{bad[0][:40]!r} is neither a number nor an assignment ID.")
    if len(fields) not in form.field_counts:
        raise InputError(f"A {keyword} line cannot have {len(fields)} fields.")
    factors = parse_factors(match["factors"]) if (match["factors"] or "").strip() else ()
    if factors and not form.takes_factors:
        raise InputError(f"A {keyword} line cannot have known factors.")
    task = form.read(fields, factors)
    if match["length"]:
        task = replace(task, least_length=parse_length(match["length"]))
    aid = match["aid"] or ""
    return Line(text, task, aid.upper() if len(aid) == 32 else None)


@lru_cache(maxsize=2**17)  # a queue is read again for each task
def parse_line(text: str) -> Line | str | None:
    """Give the line's meaning, or the reason why it cannot run, or None for a comment."""
    text = text.strip().lstrip("\ufeff")
    if not text[:1].isalnum():
        return None
    try:
        return _parse(text)
    except InputError as error:
        return str(error)
