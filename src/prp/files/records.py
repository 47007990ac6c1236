"""JSON records: each is one object with a `version`, in the shape of a dataclass."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypeVar

import msgspec

from prp.system.disk import read_if_present, replace_file

Count: TypeAlias = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
# A duration, or a moment since 1970. The limit is within the calendar of every system.
Time: TypeAlias = Annotated[float, msgspec.Meta(ge=0, le=2**34)]

T = TypeVar("T")

log = logging.getLogger(__name__)

# msgspec checks the shapes, but the text goes through `json`. A work line or a user's name may
# hold bytes that are not UTF-8, and only `json` can write those and read them back.


def _encode(version: int, record: object) -> bytes:
    fields = {"version": version, **msgspec.to_builtins(record)}
    return json.dumps(fields, indent=1).encode() + b"\n"


def write_record(path: Path, version: int, record: object) -> None:
    replace_file(path, [_encode(version, record)])


def write_disposable_record(path: Path, version: int, record: object) -> None:
    """Write a record that no work depends on: do not wait for the disk, and ignore a failure."""
    draft = path.with_name(f"{path.name}.new")
    with suppress(OSError):
        draft.write_bytes(_encode(version, record))
        draft.replace(path)


@contextmanager
def ignoring_damage(path: Path, advice: str = "") -> Iterator[None]:
    """Turn a ValueError, which gives the reason, into a warning that the record is ignored."""
    try:
        yield
    except (RecursionError, ValueError, msgspec.ValidationError) as error:
        log.warning(f"Ignoring %s, which is damaged: %s. {advice}".rstrip(), path, error)


def decode_record(data: bytes, *versions: int) -> tuple[int, dict[str, Any]]:
    """Give the version and the other fields. Raise ValueError if it is in none of these formats."""
    fields = json.loads(data)
    if not isinstance(fields, dict) or fields.get("version") not in versions:
        raise ValueError(f"it is not in format {' or '.join(map(str, versions))}")
    return fields.pop("version"), fields


def read_record(path: Path, version: int, shape: type[T], advice: str = "") -> T | None:
    """Give None if the file is missing. If it is damaged, give None and a warning."""
    data = read_if_present(path)
    if data is not None:
        with ignoring_damage(path, advice):
            return msgspec.convert(decode_record(data, version)[1], shape, str_keys=True)
    return None
