"""One line of a work file. docs/volunteers.md lists the forms."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

from prp.errors import InputError
from prp.running.task import Task, parse_factors, require_bounds
from prp.units import parse_length

LONGEST_LINE = 10_000
_FIRST_TEST_SAVES = 1.3
_LINE = re.compile(
    r"(?P<bounds>(?=b[12]=)(?:b1=(?P<b1>[0-9]{1,20}),?\s*)?(?:b2=(?P<b2>[0-9]{1,20}))?\s*;\s*)?"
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
    then: "Line | None" = None  # what it becomes if its task, a P-1, finds no factor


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
    p, rest = (_whole(fields[0]), fields[3:]) if short else (_exponent(fields), fields[6:])
    base, residue_type = [*rest, "0", "0"][:2]
    if _whole(base) not in (0, 3):
        raise InputError(f"prp tests in base 3, not base {base}.")
    if _whole(residue_type) not in ((0, 5) if factors else (0, 1, 5)):
        raise InputError("prp gives residue type 1, or type 5 for a cofactor, and no other.")
    return Task("prp", p, factors)


def _ll(fields: list[str], factors: tuple[str, ...]) -> Task:
    return Task("ll", _whole(fields[0]))


def _pfactor(fields: list[str], factors: tuple[str, ...]) -> Task:
    if len(fields) == 3:  # Prime95's old form
        saved = 1.0 if _whole(fields[2]) else _FIRST_TEST_SAVES
        return Task("pm1", _whole(fields[0]), factors, bits=float(fields[1]), saved=saved)
    if len(fields) == 6:
        bits, saved = map(float, fields[4:])
        return Task("pm1", _exponent(fields), factors, bits=bits, saved=saved)
    p = _whole(fields[0]) if len(fields) == 1 else _exponent(fields)
    return Task("pm1", p, factors, saved=_FIRST_TEST_SAVES)


def _pminus1(fields: list[str], factors: tuple[str, ...]) -> Task:
    b1, b2, start = (_whole(field) for field in [*fields[4:6], *fields[7:], "0"][:3])
    require_bounds(b1, None)
    bits = float(fields[6]) if fields[6:] else None
    return Task("pm1", _exponent(fields), factors, b1=b1, b2=max(b1, b2), b2_start=start, bits=bits)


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
    "pfactor": _Form(_pfactor, (1, 3, 4, 6), takes_factors=True),
    "pminus1": _Form(_pminus1, (6, 7, 8), takes_factors=True),
    "cert": _Form(_cert, (5,)),
}


def _with_owed_factoring(line: Line, match: re.Match[str], fields: list[str]) -> Line:
    """Put P-1 before a test that owes it, and word the line as it is to read afterwards."""
    test, at = line.task, 2 if len(fields) <= 3 else 5
    bits, saved, words = None, 0.0, match["fields"].split(",")
    if len(fields) > at:
        bits, saved, words[at] = float(fields[at - 1]), float(fields[at]), "0"
        if test.kind == "ll":  # its field says whether P-1 is done
            first = match["keyword"].lower() != "doublecheck"
            saved, words[at] = 0 if saved else _FIRST_TEST_SAVES if first else 1, "1"
    if not (saved or match["bounds"]):
        return line
    before, after = (
        line.text[match.start("keyword") : match.start("fields")],
        line.text[match.end("fields") :],
    )
    then = replace(line, text=before + ",".join(words) + after)
    return Line(line.text, replace(test, kind="pm1", bits=bits, saved=saved or 1), line.aid, then)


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
    task, aid = form.read(fields, factors), (match["aid"] or "").upper()
    if match["length"]:
        task = replace(task, least_length=parse_length(match["length"]))
    line = Line(text, task, aid if len(aid) == 32 else None)
    if task.kind in ("prp", "ll"):
        line = _with_owed_factoring(line, match, fields)
    if match["bounds"]:
        if line.task.kind != "pm1":
            raise InputError(f"A {keyword} line cannot have bounds.")
        b1, b2 = (int(match[name]) if match[name] else None for name in ("b1", "b2"))
        require_bounds(b1, b2 := b2 and max(b1 or 0, b2))
        line = replace(line, task=replace(line.task, b1=b1 or 0, b2=b2 or 0))
    return line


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
