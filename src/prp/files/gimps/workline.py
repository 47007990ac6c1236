"""The syntax that all work lines share. Each work type gives the fields their meaning.

[B1=n,B2=n;]Keyword=[assignment ID,][FFT2=length,]field,field,...[,"factors"][comment]
"""

import re
from collections.abc import Container
from dataclasses import dataclass

from prp.errors import InputError
from prp.modulus import SpecialModulus
from prp.names import parse_factors
from prp.units import parse_length

LONGEST_LINE = 10_000
# The repeats are possessive (*+), so that a line that does not match is not tried in many ways.
_LINE = re.compile(
    r"""
    (?P<bounds>
        (?=b[12]\s*+=)
        (?: b1 \s*+=\s*+ (?P<b1>[0-9]{1,20}) \s*+,?\s*+ )?
        (?: b2 \s*+=\s*+ (?P<b2>[0-9]{1,20}) \s*+ )? ;\s*+
    )?
    (?P<keyword> fermat \s*+,\s*+ test | [a-z0-9+-]++ ) \s*+=\s*+
    (?: (?P<aid> [0-9a-f]{32} | n/a | 0 ) \s*+,\s*+ )?
    (?: fft2? \s*+=\s*+ (?P<length> [0-9.]++[km]? ) \s*+, )?
    (?P<fields> [^"\#]*? )
    (?: ,\s*+ "(?P<factors> [^"]*+ )" \s*+ )?
    # A semicolon needs a blank beside it to start a comment. Otherwise it may be meant as a comma.
    (?P<comment> (?: \# | // | (?<=\s); | ;(?=\s|$) ) .*+ )?
    """,
    re.IGNORECASE | re.ASCII | re.VERBOSE,
)
COMMENT_MARKS = ("#", ";", "//")
_NUMBER = re.compile(r"[+-]?(?:[0-9]{1,30}(?:\.[0-9]{0,30})?|\.[0-9]{1,30})")


@dataclass(frozen=True)
class LineParts:
    """A work line, cut up. Fields are numbered from 0, and the assignment ID is not one."""

    text: str
    keyword: str
    fields: list[str]
    _match: re.Match[str]

    @property
    def aid(self) -> str | None:
        """The assignment ID. "N/A" and "0" mean that there is none."""
        aid = self._match["aid"] or ""
        return aid.upper() if len(aid) == 32 else None

    @property
    def comment(self) -> str:
        """The one at the end of the line, with its mark."""
        return self._match["comment"] or ""

    @property
    def least_length(self) -> int:
        length = self._match["length"]
        return parse_length(length) if length else 0

    @property
    def factors(self) -> tuple[str, ...]:
        listed = self._match["factors"] or ""
        return parse_factors(listed) if listed.strip() else ()

    @property
    def bounds(self) -> tuple[int | None, int | None] | None:
        """B1 and B2, if the line starts with either of them."""
        if not self._match["bounds"]:
            return None
        b1, b2 = self._match["b1"], self._match["b2"]
        return (int(b1) if b1 else None), (int(b2) if b2 else None)

    def require_form(self, field_counts: Container[int], *, factors: bool, bounds: bool) -> None:
        """Refuse the line unless it has one of these counts of numbers, and only allowed extras."""
        for field in self.fields:
            if not _NUMBER.fullmatch(field):
                raise InputError(f"{field[:40]!r} is neither a number nor an assignment ID.")
        if len(self.fields) not in field_counts:
            raise InputError(f"A {self.keyword} line cannot have {len(self.fields)} fields.")
        if self.factors and not factors:
            raise InputError(f"A {self.keyword} line cannot have known factors.")
        if self.bounds and not bounds:
            raise InputError(f"A {self.keyword} line cannot have bounds.")

    def whole(self, index: int) -> int:
        """Give a field that must be a whole number. One that the line leaves out is 0."""
        if index >= len(self.fields):
            return 0
        integer, _, fraction = self.fields[index].partition(".")
        if fraction.strip("0") or not integer.lstrip("+-"):
            raise InputError(f"{self.fields[index]} is not a whole number.")
        return int(integer)

    def decimal(self, index: int) -> float | None:
        """Give a field that may have a fraction, or None if the line leaves it out."""
        return float(self.fields[index]) if index < len(self.fields) else None

    @property
    def is_short(self) -> bool:
        """Whether the number is given as an exponent alone, rather than as k,b,n,c."""
        return len(self.fields) < 4

    @property
    def modulus(self) -> SpecialModulus:
        if self.is_short:
            return SpecialModulus(self.whole(0))
        k, b, n, c = self.fields[:4]
        if (float(k), float(b), abs(float(c))) != (1, 2, 1):
            raise InputError(f"{k}*{b}^{n}{float(c):+g} is not a Mersenne number, nor 2^n+1.")
        return SpecialModulus(self.whole(2), self.whole(3))

    def rewritten(self, index: int, value: str) -> str:
        """Give the text without its bounds, and with a new value in a field, if it has that one."""
        match = self._match
        words = match["fields"].split(",")
        if index < len(words):
            words[index] = value + words[index][len(words[index].rstrip()) :]
        before = self.text[match.start("keyword") : match.start("fields")]
        return before + ",".join(words) + self.text[match.end("fields") :]


def split_line(text: str) -> LineParts:
    if len(text) > LONGEST_LINE:
        raise InputError(f"The line is over the limit of {LONGEST_LINE} characters.")
    match = _LINE.fullmatch(text)
    if not match:
        raise InputError(
            "It is not a work line, such as PRP=1,2,136279841,-1. A comment starts with #."
        )
    fields = [field.strip() for field in match["fields"].split(",")]
    return LineParts(text, "".join(match["keyword"].split()), fields, match)
