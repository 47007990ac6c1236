"""outcome.json: a finished task, from its last computation until its result is delivered."""

import logging
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from prp.system.disk import read_record, write_record

NAME, VERSION = "outcome.json", 1
PROOF_NAME = "built.proof"

log = logging.getLogger(__name__)


@dataclass
class Outcome:
    """Paths are relative to the work folder, which may move."""

    task: str
    summary: dict[str, Any]  # for the user
    fields: dict[str, Any]  # for the result line; empty if there is to be none
    results: str
    work: str | None = None
    work_line: str | None = None
    proof: str | None = None  # where the built proof is to go
    leftovers: list[str] = field(default_factory=list)
    keep: bool = False  # whether the checkpoints outlive the task
    test_follows: bool = False  # if the work line has one after this P-1
    # Fixed before delivery begins, so that a second try can tell which steps are done.
    result_line: str | None = None
    results_size: int = 0
    work_lines: int = 0


def write_outcome(folder: Path, outcome: Outcome) -> None:
    write_record(folder / NAME, VERSION, asdict(outcome))


def read_outcome(folder: Path) -> Outcome | None:
    try:
        record = read_record(folder / NAME, VERSION)
        return None if record is None else Outcome(**record)
    except (TypeError, ValueError) as error:  # the last checkpoint gives the result again
        log.warning("Ignoring %s, which is damaged: %s.", folder / NAME, error)
        return None
