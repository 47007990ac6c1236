"""skip: an empty file in a task's folder, by which `prp skip` reaches the process that runs it."""

from pathlib import Path

from prp.system.disk import delete, explaining

_NAME = "skip"


def request_skip(folder: Path) -> None:
    with explaining("write", folder / _NAME):
        (folder / _NAME).touch()


def skip_requested(folder: Path) -> bool:
    return (folder / _NAME).exists()


def withdraw_skip(folder: Path) -> None:
    delete([folder / _NAME])
