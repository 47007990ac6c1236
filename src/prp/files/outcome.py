"""outcome.json: a task that is finished, but whose result is not yet delivered."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Generic, TypeAlias, TypeVar

import msgspec

from prp.files.gimps.results import Fields
from prp.files.records import Count, decode_record, ignoring_damage, write_record
from prp.system.disk import read_if_present

VERSION = 2
_VERSION_WITHOUT_CHECKSUM = 1
PROOF_NAME = "built.proof"  # waits beside the outcome
_NAME = "outcome.json"

# Relative to the work folder, so that the folder can be moved. It must end in a file's name, and
# hold only characters that a path can have.
RelativePath: TypeAlias = Annotated[
    str, msgspec.Meta(pattern=r"^(?!(?:.*/)?\.{0,2}$)[^\x00\ud800-\udc7f\udd00-\udfff]+$")
]
JsonLine: TypeAlias = Annotated[str, msgspec.Meta(pattern=r"^\{[ -~]*\}$")]
# Delivery deletes these, so a damaged record must not be able to name anything else.
Leftover: TypeAlias = Annotated[
    str, msgspec.Meta(pattern=r"^(?:prp-[0-9]+|M[0-9]+\.cert|M[-_0-9]+\.ckp)$")
]
R = TypeVar("R")


class Outcome(msgspec.Struct, Generic[R], kw_only=True, rename={"result": "summary"}):
    """A result, and how to deliver it. The result's type depends on the kind of work."""

    task: str  # the task's key
    result: R  # what the user is shown
    fields: Fields  # of the result line; empty if there is to be no line
    results: RelativePath
    work: RelativePath | None = None  # the work file, if the task came from one
    work_line: str | None = None
    proof: RelativePath | None = None  # where the built proof is to go
    leftovers: list[Leftover] = []
    keep: bool = False  # whether to keep the checkpoints
    test_follows: bool = False  # whether a test that waits for this P-1 is still needed
    bounds_from_flags: tuple[Count, Count] = (0, 0)  # P-1's B1 and B2, where `task` lacks them
    # These are saved as delivery begins, so that a second try can tell which steps are done.
    result_line: JsonLine | None = None
    results_size: Count = 0  # of the results file, before the line was added
    work_lines: Count = 0  # how many lines of the work file held this task


def has_outcome(folder: Path) -> bool:
    return (folder / _NAME).exists()


def _checksum(fields: Fields) -> str:
    return hashlib.sha256(json.dumps(fields).encode()).hexdigest()


def write_outcome(folder: Path, outcome: Outcome[R]) -> None:
    fields = msgspec.to_builtins(outcome)
    write_record(folder / _NAME, VERSION, fields | {"sha256": _checksum(fields)})


def read_outcome(
    folder: Path, result_type: type[R], verify: Callable[[Outcome[R], bool], None]
) -> Outcome[R] | None:
    """A damaged outcome counts as none. The last checkpoint then gives the result again.

    `verify(outcome, has_checksum)` raises ValueError if what the outcome says is wrong.
    """
    data = read_if_present(folder / _NAME)
    if data is not None:
        with ignoring_damage(folder / _NAME):
            version, fields = decode_record(data, _VERSION_WITHOUT_CHECKSUM, VERSION)
            has_checksum = version == VERSION or "sha256" in fields
            if has_checksum and fields.pop("sha256", None) != _checksum(fields):
                raise ValueError("its checksum is wrong")
            shape = Outcome[result_type]  # type: ignore[valid-type]
            outcome = msgspec.convert(fields, shape, str_keys=True)
            verify(outcome, has_checksum)
            return outcome
    return None
