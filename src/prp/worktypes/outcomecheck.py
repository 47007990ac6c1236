"""Read a stored outcome, and verify what it says before anyone is told.

Factors are always verified by division. An outcome in version 1 has no checksum. It says most
things two or three times, so those must agree with each other, and with the last checkpoint.
"""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

import msgspec

from prp.files.gimps.results import Fields, number_fields
from prp.files.history import History
from prp.files.outcome import Outcome, read_outcome
from prp.modulus import SpecialModulus, factor_product
from prp.names import is_named
from prp.worktypes.result import Result

R = TypeVar("R", bound=Result)

# For each kind of work in version 1: the fields of its result line, and their names in a Result.
_OF_A_TEST = {
    "status": "status",
    "res64": "res64",
    "pepin": "pepin",
    "known-factors": "known_factors",
    "unvouched-iterations": "unvouched",
}
_REPEATED = {
    "prp": _OF_A_TEST,
    "ll": _OF_A_TEST,
    "cert": {"sha3-hash": "sha3_hash", "squarings": "iterations"},
    "pm1": {"known-factors": "known_factors"}
    | {name: name for name in ("status", "factors", "b1", "b2", "d")},
}


def are_factors(factors: Iterable[str], modulus: SpecialModulus) -> bool:
    """Tell whether these are factors of the number, each as often as it is listed."""
    listed = list(factors)
    if not all(text.isascii() and text.isdigit() and text != "1" for text in listed):
        return False
    return not listed or modulus.is_multiple_of(factor_product(listed))


def _require_true_factors(outcome: Outcome[R], modulus: SpecialModulus) -> None:
    result, line = outcome.result, json.loads(outcome.result_line or "{}")
    lists = [result.known_factors + result.new_factors]
    for fields in (outcome.fields, line):
        both = [fields.get("known-factors", []), fields.get("factors", [])]
        known, new = msgspec.convert(both, list[list[str]])
        lists.append(known + new)
    if not all(are_factors(factors, modulus) for factors in lists):
        raise ValueError(f"it has a factor that does not divide {modulus}")


def _as_text(value: object) -> str:
    """A line leaves out what is empty, and writes hex digits and keys in its own way."""
    return json.dumps(msgspec.to_builtins(value) or None).lower().replace("_", "-")


def _require_fields(outcome: Outcome[R], expected: Fields, source: str) -> None:
    for key, value in expected.items():
        if _as_text(outcome.fields.get(key)) != _as_text(value):
            raise ValueError(f"its {key} differs from that of {source}")


def _require_agreement(outcome: Outcome[R], modulus: SpecialModulus) -> None:
    result = outcome.result
    if result.exponent != modulus.exponent or not is_named(result.number, modulus):
        raise ValueError(f"it is not about {modulus}")
    if result.kind not in _REPEATED or result.status == "stopped":
        raise ValueError("it is not of a finished task")
    if (result.status == "F") != bool(result.new_factors):
        raise ValueError("its status does not fit its factors")
    if outcome.result_line is not None:
        line = json.loads(outcome.result_line)
        line.pop("aid", None)
        if line != outcome.fields:
            raise ValueError("its result line differs from its fields")
    if outcome.fields:
        repeated = {key: getattr(result, name, 0) for key, name in _REPEATED[result.kind].items()}
        _require_fields(outcome, repeated | number_fields(modulus), "its result")


def read_verified_outcome(
    folder: Path,
    modulus: SpecialModulus,
    result_type: type[R],
    recompute: Callable[[History, Outcome[R]], Fields] | None = None,
) -> Outcome[R] | None:
    """Give None if there is no outcome, or a damaged one.

    `recompute` gives those of the stored fields that follow from the last checkpoint.
    """

    def verify(outcome: Outcome[R], has_checksum: bool) -> None:
        _require_true_factors(outcome, modulus)
        if has_checksum:
            return
        _require_agreement(outcome, modulus)
        if recompute:
            expected = recompute(History(folder, modulus), outcome)
            _require_fields(outcome, expected, "the last checkpoint")

    return read_outcome(folder, result_type, verify)
