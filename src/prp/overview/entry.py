"""One task as `prp status` shows it."""

from dataclasses import dataclass


@dataclass
class Entry:
    """Its fields are the keys of the JSON output. docs/commands.md lists the states."""

    state: str
    task: str
    exponent: int | None = None
    kind: str | None = None
    file: str | None = None  # the work file, if the task is in one
    aid: str | None = None
    reason: str | None = None  # why it cannot run
    stage: str = ""
    iteration: int = 0
    total: int = 0
    ms_per_iter: float | None = None
    errors: int = 0
    cross_checks: int = 0
    last_cross_check: str | None = None
    device: str | None = None
    host: str | None = None
    finish: str | None = None
    folder: str | None = None  # of its checkpoints
    advice: str | None = None  # for a task whose line has been deleted
    # Why a running task stands still: "request", "battery" or "suspended". This is not a state, so
    # that a script which starts prp when nothing is running does not start a second one.
    paused: str | None = None
    number: str | None = None  # its name, such as M9941 or F20
